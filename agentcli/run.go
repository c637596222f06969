package agentcli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/farhand/farhand/agentcli/internal/adapters"
	"github.com/farhand/farhand/agentcli/internal/driver"
	"github.com/farhand/farhand/protocol/agent"
)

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
		_ = json.NewEncoder(config.Stdout).Encode(stamped(errorEvent(err))) // the caller gets err either way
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
	command, adapter, err := adapters.ByName[config.Agent].Prepare(launch, s)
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
