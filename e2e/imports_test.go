package e2e

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// eachFile calls check with each file of the repository that ends in suffix.
func eachFile(t *testing.T, suffix string, check func(path, content string)) {
	root, seen := os.DirFS(testkit.Root()), 0
	require.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "bin", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix):
			content, err := fs.ReadFile(root, path)
			check(path, string(content))
			seen++
			return err
		}
		return nil
	}))
	require.NotZero(t, seen)
}

func TestPartsImportOnlyWhatTheyMay(t *testing.T) {
	const module = "github.com/farhand/farhand/"
	unguarded := regexp.MustCompile(`msgpack\.(Unmarshal|NewDecoder|GetDecoder)`)
	allowed := map[string][]string{
		"protocol": {"protocol"}, "runner": {"protocol", "runner"}, "relay": {"protocol", "relay"}, "agentcli": {"protocol", "agentcli"},
		"cmd/farhand": {"protocol", "cmd"}, "cmd/internal": {"protocol", "cmd"},
		"cmd/farhand-runner": {"protocol", "cmd", "runner"}, "cmd/farhand-relay": {"protocol", "cmd", "relay"},
		"cmd/farhand-agent": {"protocol", "cmd", "agentcli"},
	}
	eachFile(t, ".go", func(path, content string) {
		if strings.HasSuffix(path, "_test.go") {
			return
		}
		if path != "protocol/guard.go" {
			assert.False(t, unguarded.MatchString(content), "%s must decode with protocol.Unmarshal", path)
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, content, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			assert.NotEqual(t, "github.com/charmbracelet/x/ansi", imported, "%s: its start-up takes longer than a whole farhand run", path)
			imported, ours := strings.CutPrefix(imported, module)
			top, _, _ := strings.Cut(imported, "/")
			for part, may := range allowed {
				if !ours || !strings.HasPrefix(path, part+"/") || top == "e2e" && strings.HasSuffix(filepath.Dir(path), "test") {
					continue
				}
				assert.Contains(t, may, top, "%s imports %s", path, imported)
				assert.False(t, strings.HasSuffix(part, "runner") && imported == "protocol/agent", "%s knows about agents", path)
			}
		}
	})
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	eachFile(t, ".md", func(path, content string) {
		for _, match := range link.FindAllStringSubmatch(content, -1) {
			_, err := os.Stat(filepath.Join(testkit.Root(), filepath.Dir(path), match[1]))
			assert.NoError(t, err, path)
		}
	})
}
