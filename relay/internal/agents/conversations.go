package agents

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/compose"
)

const projectsAtOnce = 4

// Conversations lists the past conversations in a project or, if none is named,
// in all, the latest first. If which names an agent, only that one's.
func (s *Service) Conversations(ctx context.Context, id *auth.Identity, machine, project, which string) ([]api.Conversation, error) {
	caller, err := s.caller(ctx, id, machine)
	if err != nil {
		return nil, err
	}
	s.audit.Record(id.Event("conversations", machine, "", project))
	all, err := s.listProject(ctx, caller, machine, project, "")
	if ask, ok := errors.AsType[*protocol.Error](err); ok && ask.Code == protocol.CodeWhichProject {
		all, err = s.listProjects(ctx, caller, machine, ask.Choices)
	}
	if err != nil {
		return nil, err
	}
	open, err := s.store.OpenConversations(ctx, machine)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b api.Conversation) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	conversations, seen := []api.Conversation{}, map[string]bool{}
	for _, c := range all {
		if seen[c.ID] || which != "" && c.Agent != which { // projects may nest
			continue
		}
		seen[c.ID] = true
		if session := open[c.ID]; session != "" {
			if found, err := s.hub.Find(ctx, id, session, auth.View); err == nil && !found.State.Ended() {
				c.Session = session
			}
		}
		conversations = append(conversations, c)
	}
	return conversations, nil
}

// listProjects leaves out a project that fails, such as one whose folder is gone, unless all do.
func (s *Service) listProjects(ctx context.Context, caller protocol.Caller, machine string, projects []string) (all []api.Conversation, _ error) {
	var mu sync.Mutex
	var listed bool
	var group errgroup.Group
	group.SetLimit(projectsAtOnce)
	for _, project := range projects {
		group.Go(func() error {
			some, err := s.listProject(ctx, caller, machine, project, "")
			mu.Lock()
			defer mu.Unlock()
			all, listed = append(all, some...), listed || err == nil
			return err
		})
	}
	if err := group.Wait(); err != nil && (!listed || temporary(err)) {
		return nil, err
	}
	return all, nil
}

// listProject runs farhand-agent for its list, under the policy like any command.
func (s *Service) listProject(ctx context.Context, caller protocol.Caller, machine, project, near string) ([]api.Conversation, error) {
	var printed []byte
	o := output{limit: maxLine, line: func(line []byte, _ uint64) error {
		printed = append(printed, line...)
		return nil
	}}
	open := protocol.Open{Session: protocol.NewID(), Caller: caller, Start: compose.Conversations(project, near)}
	exit, err := s.readAll(ctx, machine, open, &o)
	if exit != nil {
		// If this fails, the machine prunes it in time.
		_, _ = s.query(ctx, machine, protocol.Open{Session: open.Session, Caller: caller, Query: &protocol.Query{Op: protocol.OpRemove}})
	}
	var found []agent.Conversation
	switch {
	case errors.Is(err, errTooMuch):
		return nil, protocol.Errorf(protocol.CodeLimit, "the list of conversations passes the limit of 16 MiB")
	case err != nil:
		return nil, hintSetup(machine, err)
	case exit.Error != nil:
		return nil, hintSetup(machine, exit.Error)
	case exit.Status() != 0 || json.Unmarshal(append(printed, o.partial...), &found) != nil:
		return nil, protocol.Errorf(protocol.CodeInternal, "%s cannot list its conversations: %s", machine, explain(exit, "", &o)).
			WithHint("on that machine, run: farhand-agent doctor")
	}
	conversations := make([]api.Conversation, len(found))
	for i, c := range found {
		conversations[i] = api.Conversation{ID: c.ID, Agent: c.Agent, Title: c.Title, Cwd: c.Cwd, UpdatedAt: c.UpdatedAt, Project: o.project}
	}
	return conversations, nil
}

// latest finds the conversation that --continue means, and its project.
func (s *Service) latest(ctx context.Context, caller protocol.Caller, machine string, r api.StartAgent) (id, project string, err error) {
	all, err := s.listProject(ctx, caller, machine, r.Project, r.ProjectHint)
	if err != nil {
		return "", "", err
	}
	all = slices.DeleteFunc(all, func(c api.Conversation) bool { return c.Agent != r.Agent })
	if len(all) == 0 {
		return "", "", protocol.Errorf(protocol.CodeNotFound, "the project has no conversation with %s to continue", r.Agent).
			WithHint("leave out --continue to start one")
	}
	newest := slices.MaxFunc(all, func(a, b api.Conversation) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
	return newest.ID, newest.Project, nil
}
