package agentcli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/farhand/farhand/agentcli/internal/adapters"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/home"
)

// resume finds the conversation, and moves to its folder: neither agent does that reliably.
func resume(launch *driver.Launch) error {
	if launch.Resume == "" {
		past, err := Conversations(launch.Env, launch.Dir, launch.Agent)
		if err != nil {
			return err
		}
		if len(past) == 0 {
			return driver.Errorf(agent.CodeNoConversation, "%s has no conversation in %s to continue", launch.Agent, launch.Dir)
		}
		launch.Resume = past[0].ID
	}
	past, err := adapters.ByName[launch.Agent].Find(launch.Env, launch.Resume)
	if errors.Is(err, fs.ErrNotExist) {
		return driver.Errorf(agent.CodeNoConversation,
			"%s has no conversation %s here; farhand conversations MACHINE lists them", launch.Agent, launch.Resume)
	} else if err != nil {
		return fmt.Errorf("cannot read conversation %s: %w", launch.Resume, err)
	}
	if launch.Project != "" && !home.Within(launch.Project, past.Cwd) {
		return driver.Errorf(agent.CodeNoConversation,
			"conversation %s was held in %s, outside this project; name its project with --project", launch.Resume, past.Cwd)
	}
	dir, err := realPath(past.Cwd)
	if err != nil || launch.Project != "" && !home.Within(launch.Project, dir) {
		return driver.Errorf(agent.CodeNoConversation,
			"conversation %s was held in %s, which is gone; create that folder to resume it", launch.Resume, past.Cwd)
	}
	launch.Dir, launch.Past = dir, past
	return nil
}

// Conversations lists those held in or beneath dir, newest first: one agent's, or with no name all.
func Conversations(env []string, dir, name string) ([]agent.Conversation, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	all := []agent.Conversation{}
	for kind, a := range adapters.ByName {
		if name != "" && name != kind {
			continue
		}
		found, err := a.Conversations(env, dir)
		if err != nil {
			return nil, fmt.Errorf("cannot list %s's conversations: %w", kind, err)
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b agent.Conversation) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(b.ID, a.ID))
	})
	return all, nil
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
