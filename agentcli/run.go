package agentcli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/farhand/farhand/agentcli/claude"
	"github.com/farhand/farhand/agentcli/codex"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

var agents = map[string]driver.Agent{agent.Claude: claude.Agent{}, agent.Codex: codex.Agent{}}

// Config is one session.
type Config struct {
	agent.Options
	Continue bool // resume the latest conversation in or beneath Dir
	Dir      string
	Env      []string
	Stdin    io.Reader
	Stdout   io.Writer
	// OwnsProcess says that the session is all this process does. It then hides its descriptors
	// from the agent's commands, and at the end kills every descendant.
	OwnsProcess bool
}

// Run serves a session until its input ends and the queued turns are done, or until ctx ends.
// A failure is also written as an error event. A read of Stdin may still be under way when Run returns.
func Run(ctx context.Context, config Config) error {
	s, err := start(ctx, config)
	if err != nil {
		_ = json.NewEncoder(config.Stdout).Encode(errorEvent(err)) // the caller gets err either way
		return err
	}
	return s.run(ctx, config.Stdin)
}

func (s *session) run(ctx context.Context, stdin io.Reader) error {
	defer s.driver.Close()
	done := make(chan struct{})
	defer close(done)
	input := make(chan line)
	go func() {
		readLines(stdin, agent.MaxInputLine, input, done)
		close(input)
	}()
	return s.serve(ctx, input)
}

func start(ctx context.Context, config Config) (*session, error) {
	if err := config.Validate(); err != nil {
		return nil, driver.Errorf(agent.CodeBadInput, "%v", err)
	}
	env := driver.Env(config.Env)
	path, err := env.Program(config.Agent)
	if err != nil {
		return nil, err
	}
	box := readBox(env)
	launch := driver.Launch{Options: config.Options, Env: env, Project: box.Project, Boxed: box.confined(), Box: box.explain(env)}
	if launch.Mode != "" {
		launch.Mode, _ = agent.ParseMode(string(launch.Mode)) // validated above
	}
	if launch.Dir, err = realPath(config.Dir); err != nil {
		return nil, err
	}
	if config.Continue || config.Resume != "" {
		if err := resume(&launch); err != nil {
			return nil, err
		}
	}
	s := newSession(launch, box, config.Stdout)
	if !launch.Plan {
		s.config = watchConfig(cmp.Or(box.Project, launch.Dir), launch.Dir)
	}
	command, adapter, err := agents[config.Agent].Prepare(launch, s)
	if err != nil {
		return nil, err
	}
	s.driver = adapter
	if err = context.Cause(ctx); err == nil {
		// Under a runner, the shim already collects and ends what the agent leaves behind.
		s.program, err = startProcess(path, command, launch, config.OwnsProcess, config.OwnsProcess && box.Backend == "")
	}
	if err != nil {
		adapter.Close()
		return nil, err
	}
	return s, nil
}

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
	past, err := agents[launch.Agent].Find(launch.Env, launch.Resume)
	if errors.Is(err, fs.ErrNotExist) {
		return driver.Errorf(agent.CodeNoConversation,
			"%s has no conversation %s here; farhand conversations MACHINE lists them", launch.Agent, launch.Resume)
	} else if err != nil {
		return fmt.Errorf("cannot read conversation %s: %w", launch.Resume, err)
	}
	if launch.Project != "" && !driver.Within(launch.Project, past.Cwd) {
		return driver.Errorf(agent.CodeNoConversation,
			"conversation %s was held in %s, outside this project; name its project with --project", launch.Resume, past.Cwd)
	}
	dir, err := realPath(past.Cwd)
	if err != nil || launch.Project != "" && !driver.Within(launch.Project, dir) {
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
	for kind, a := range agents {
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

// readLines passes on the lines of r until it ends or done is closed.
func readLines(r io.Reader, limit int, to chan<- line, done <-chan struct{}) {
	for lines := agent.NewLineReader(r, limit); ; {
		data, err := lines.Next()
		if err != nil && !errors.Is(err, agent.ErrLineTooLong) {
			return
		}
		select {
		case to <- line{data, err}:
		case <-done:
			return
		}
	}
}
