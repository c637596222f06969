package codex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/text"
)

const (
	maxToolAnswer = 32 << 10
	maxToolLine   = 500
	searchTime    = 20 * time.Second // a search runs on the session's goroutine
)

// lockDown leaves the planner no tool that acts. Codex reads files only through its shell, so it is
// given tools of ours, which read and cannot leave the project.
func (s *session) lockDown(params, config object) {
	params["approvalPolicy"], params["sandbox"], params["ephemeral"] = "never", "read-only", true
	params["environments"] = []object{}
	config["web_search"], config["agents.enabled"], config["notify"] = "disabled", false, []string{}
	for _, feature := range []string{
		"shell_tool", "view_image", "multi_agent", "goals", "hooks", "image_generation", "apps", "plugins", "memories", "browser_use", "computer_use",
	} {
		config["features."+feature] = false
	}
	servers := object{}
	for name := range s.config.Servers {
		servers[name] = object{"enabled": false}
	}
	config["mcp_servers"] = servers

	tool := func(name, description string, properties object) object {
		properties["path"] = object{"type": "string", "description": "relative to the working directory"}
		return object{"type": "function", "name": name, "description": description, "inputSchema": object{"type": "object", "properties": properties}}
	}
	params["dynamicTools"] = []object{
		tool("read_file", "Read a file of the project, from an optional first line.", object{"line": object{"type": "integer"}}),
		tool("list_files", "List a folder of the project.", object{}),
		tool("search_files", "Find lines that match a regular expression, beneath a path of the project.", object{"pattern": object{"type": "string"}}),
	}
}

// answer is a tool's output, which says so when it is cut.
type answer struct{ strings.Builder }

func (a *answer) add(format string, args ...any) (room bool) {
	a.WriteString(text.Shorten(fmt.Sprintf(format, args...), maxToolLine) + "\n")
	if a.Len() > maxToolAnswer {
		a.WriteString("[cut here; ask for less, or from a later line]\n")
	}
	return a.Len() <= maxToolAnswer
}

func (s *session) runReadTool(tool string, arguments json.RawMessage) (string, error) {
	args, _ := driver.Decode[struct {
		Path, Pattern string
		Line          int
	}](arguments)
	top, path := cmp.Or(s.launch.Project, s.launch.Dir), filepath.Clean(args.Path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.launch.Dir, path)
	}
	if !s.launch.Plan || !home.Within(top, path) {
		return "", errors.New("only the project's files can be read")
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return "", err
	}
	defer root.Close()
	var out answer
	switch name := driver.Relative(top, path); tool {
	case "read_file":
		err = readFile(&out, top, name, args.Line)
	case "list_files":
		err = listFiles(&out, root, name)
	case "search_files":
		err = searchFiles(&out, root, name, args.Pattern)
	default:
		err = fmt.Errorf("there is no tool %q", tool)
	}
	return out.String(), err
}

func readFile(out *answer, top, name string, first int) error {
	content, err := driver.ReadBeneath(top, name, driver.MaxFile)
	number := 0
	for line := range bytes.Lines(content) {
		if number++; number >= first && !out.add("%d\t%s", number, bytes.TrimRight(line, "\r\n")) {
			break
		}
	}
	return err
}

func listFiles(out *answer, root *os.Root, name string) error {
	if info, err := root.Stat(name); err != nil || !info.IsDir() { // opening a FIFO would block
		return cmp.Or(err, errors.New(name+" is not a folder"))
	}
	entries, err := fs.ReadDir(root.FS(), name)
	for _, entry := range entries {
		if !out.add("%s", fs.FormatDirEntry(entry)) {
			break
		}
	}
	return err
}

func searchFiles(out *answer, root *os.Root, name, expression string) error {
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(searchTime)
	return fs.WalkDir(root.FS(), name, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && path == name:
			return err
		case time.Now().After(deadline):
			out.add("[out of time; search a smaller folder]")
			return fs.SkipAll
		case entry.IsDir() && path != name && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		}
		content, _ := driver.ReadBeneath(root.Name(), path, driver.MaxFile) // folders and huge files have no lines
		if bytes.IndexByte(content, 0) >= 0 {
			return nil
		}
		number := 0
		for line := range bytes.Lines(content) {
			line = bytes.TrimRight(line, "\r\n")
			if number++; pattern.Match(line) && !out.add("%s:%d:%s", path, number, line) {
				return fs.SkipAll
			}
		}
		return nil
	})
}
