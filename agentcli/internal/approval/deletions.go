package approval

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/protocol/agent"
)

func (d *Desk) normalize(deletion agent.Deletion) (agent.Deletion, bool) {
	if deletion.Kind == agent.DeleteBranch {
		return deletion, true
	}
	name, ok := d.beneath(d.config.Dir, deletion.Name)
	return agent.Deletion{Kind: deletion.Kind, Name: name}, ok
}

// useDeletion uses up the preapproved deletion that is all this request does.
func (d *Desk) useDeletion(req Request) bool {
	if len(d.deletions) == 0 || req.Unusual {
		return false
	}
	deletion, ok := d.loneDeletion(req)
	i := slices.Index(d.deletions, deletion)
	if !ok || i < 0 {
		return false
	}
	d.deletions = slices.Delete(d.deletions, i, i+1)
	return true
}

func (d *Desk) loneDeletion(req Request) (agent.Deletion, bool) {
	if len(req.Changes) == 1 && req.Changes[0].Delete {
		return d.pathDeletion(agent.DeleteFile, d.config.Dir, req.Changes[0].Path)
	}
	words, _ := Words(req.Command)
	switch {
	case len(words) == 4 && slices.Equal(words[:3], []string{"git", "branch", "-D"}):
		// "-" and "@{-1}" stand for other branches, and another folder may be another repository.
		plain := !strings.HasPrefix(words[3], "-") && !strings.Contains(words[3], "@{")
		return agent.Deletion{Kind: agent.DeleteBranch, Name: words[3]}, plain && req.Dir == d.config.Dir
	case len(words) >= 2 && words[0] == "rm":
		if kind, ok := removalKind(words[1:]); ok {
			return d.pathDeletion(kind, req.Dir, words[len(words)-1])
		}
	}
	return agent.Deletion{}, false
}

// removalKind reads the arguments of rm, which must be plain flags and then one name.
func removalKind(args []string) (kind string, ok bool) {
	flags, name := args[:len(args)-1], args[len(args)-1]
	if n := len(flags); n > 0 && flags[n-1] == "--" {
		flags = flags[:n-1]
	} else if strings.HasPrefix(name, "-") {
		return "", false
	}
	kind = agent.DeleteFile
	for _, flag := range flags {
		switch flag {
		case "-f":
		case "-r", "-R", "-rf", "-fr", "-Rf", "-fR":
			kind = agent.DeleteDir
		default:
			return "", false
		}
	}
	return kind, true
}

func (d *Desk) pathDeletion(kind, dir, path string) (agent.Deletion, bool) {
	name, ok := d.beneath(dir, path)
	if !ok {
		return agent.Deletion{}, false
	}
	// "rm -r link/" empties the link's target, so a dir must be a real one.
	info, err := os.Lstat(filepath.Join(d.config.Dir, name))
	return agent.Deletion{Kind: kind, Name: name}, err == nil && info.IsDir() == (kind == agent.DeleteDir)
}
