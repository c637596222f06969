package store

import (
	"context"
	"errors"
	"time"
)

// Why an agent's session takes no more input.
var (
	ErrInputClosed = errors.New("the input has ended")
	ErrInputFull   = errors.New("too much input waits")
)

// AgentSession is where the relay stands in an agent's session.
type AgentSession struct {
	Session, Machine, User string

	// What its events have said, up to ReadOffset.
	Conversation, Cwd, Mode, Activity, Title string
	ReadOffset                               int64

	// Writer and Attempt are the relay's, as the session's one writer.
	Writer   string
	Attempt  int64
	InputEnd int64
	// InputEnded says that InputEnd is final: no more prompts are taken, and the
	// last has its result. Until then its turn may need a decision.
	InputEnded bool
}

const agentColumns = `session, machine, user_name, conversation, cwd, mode, activity, title, read_offset, writer, attempt, input_end,
	input_closed AND awaited = ''`

func scanAgent(row Scanner) (a AgentSession, err error) {
	err = row.Scan(&a.Session, &a.Machine, &a.User, &a.Conversation, &a.Cwd, &a.Mode, &a.Activity, &a.Title,
		&a.ReadOffset, &a.Writer, &a.Attempt, &a.InputEnd, &a.InputEnded)
	return a, err
}

// AddAgentSession adds a session, unless it is there. If it is there for
// another machine or user, the error is ErrNotFound.
func (t *Tx) AddAgentSession(ctx context.Context, a AgentSession) (added bool, err error) {
	n, err := t.Exec(ctx, `INSERT INTO agent_sessions (session, machine, user_name, conversation, writer, created_at,
			cwd, mode, activity, title, read_offset, attempt, input_end, input_closed, awaited)
		VALUES ($1, $2, $3, $4, $5, $6, '', '', '', '', 0, 0, 0, FALSE, '') ON CONFLICT (session) DO NOTHING`,
		a.Session, a.Machine, a.User, a.Conversation, a.Writer, nowMillis())
	if err == nil && n == 0 {
		_, err = scanString(t.QueryRow(ctx, `SELECT session FROM agent_sessions WHERE session = $1 AND machine = $2 AND user_name = $3`,
			a.Session, a.Machine, a.User))
	}
	return n > 0, err
}

// AgentSession returns one session.
func (s *Store) AgentSession(ctx context.Context, session string) (AgentSession, error) {
	return scanAgent(s.QueryRow(ctx, `SELECT `+agentColumns+` FROM agent_sessions WHERE session = $1`, session))
}

// NextAgentAttempt counts an attachment, which fences every earlier one.
func (t *Tx) NextAgentAttempt(ctx context.Context, session string) (AgentSession, error) {
	return scanAgent(t.QueryRow(ctx, `UPDATE agent_sessions SET attempt = attempt + 1 WHERE session = $1 RETURNING `+agentColumns, session))
}

// RemoveAgentSession forgets a session that never started.
func (s *Store) RemoveAgentSession(ctx context.Context, session string) error {
	_, err := s.Exec(ctx, `DELETE FROM agent_sessions WHERE session = $1`, session)
	return err
}

// OpenConversations maps the conversations that are open on a machine to their sessions.
func (s *Store) OpenConversations(ctx context.Context, machine string) (map[string]string, error) {
	open := map[string]string{}
	rows, err := s.Query(ctx, `SELECT a.conversation, a.session FROM sessions s JOIN agent_sessions a ON a.session = s.id
		WHERE s.machine = $1 AND NOT s.ended AND a.conversation <> ''`, machine)
	_, err = Collect(rows, err, func(row Scanner) (session string, err error) {
		var conversation string
		err = row.Scan(&conversation, &session)
		open[conversation] = session
		return session, err
	})
	return open, err
}

// AdvanceAgent stores what the events up to a.ReadOffset have said. It reports
// false if they have been read before, so each event takes effect once.
func (t *Tx) AdvanceAgent(ctx context.Context, a AgentSession) (bool, error) {
	n, err := t.Exec(ctx, `UPDATE agent_sessions SET conversation = $2, cwd = $3, mode = $4, activity = $5, title = $6, read_offset = $7
		WHERE session = $1 AND read_offset < $7`, a.Session, a.Conversation, a.Cwd, a.Mode, a.Activity, a.Title, a.ReadOffset)
	return n > 0, err
}

// UnreadSessions lists a machine's agent sessions that FinishAgent has not been called for.
func (s *Store) UnreadSessions(ctx context.Context, machine string) ([]string, error) {
	rows, err := s.Query(ctx, `SELECT id FROM sessions WHERE machine = $1 AND unread`, machine)
	return Collect(rows, err, scanString)
}

// SessionUnread reports whether UnreadSessions lists a session.
func (s *Store) SessionUnread(ctx context.Context, session string) (unread bool, err error) {
	err = s.QueryRow(ctx, `SELECT unread FROM sessions WHERE id = $1`, session).Scan(&unread)
	return unread, err
}

// FinishAgent records that a session's last event has been read, and drops the input that it never got.
func (t *Tx) FinishAgent(ctx context.Context, session string) error {
	if _, err := t.Exec(ctx, `UPDATE agent_sessions SET input_closed = TRUE, awaited = '' WHERE session = $1`, session); err != nil {
		return err
	}
	if _, err := t.Exec(ctx, `UPDATE agent_inputs SET line = $2 WHERE session = $1 AND length(line) > 0`, session, []byte{}); err != nil {
		return err
	}
	_, err := t.Exec(ctx, `UPDATE sessions SET unread = FALSE WHERE id = $1`, session)
	return err
}

// AgentInput is a line for an agent.
type AgentInput struct {
	ID     string
	Line   []byte
	Prompt bool
}

// AddAgentInput puts a line at the end of a session's input, unless one with
// that id has been. No more than limit bytes may wait.
func (t *Tx) AddAgentInput(ctx context.Context, session string, in AgentInput, limit int) (added bool, err error) {
	var end, waiting, repeats int64
	var closed bool
	var awaited string
	// The write takes the row's lock, which puts the session's inputs in one order.
	if err := t.QueryRow(ctx, `UPDATE agent_sessions SET input_end = input_end WHERE session = $1 RETURNING input_end, input_closed, awaited`,
		session).Scan(&end, &closed, &awaited); err != nil {
		return false, err
	}
	if err := t.QueryRow(ctx, `SELECT coalesce(sum(length(line)), 0), count(CASE WHEN id = $2 THEN 1 END) FROM agent_inputs WHERE session = $1`,
		session, in.ID).Scan(&waiting, &repeats); err != nil || repeats > 0 {
		return false, err
	}
	switch {
	case closed && (in.Prompt || awaited == ""):
		return false, ErrInputClosed
	case waiting+int64(len(in.Line)) > int64(limit):
		return false, ErrInputFull
	case in.Prompt:
		awaited = in.ID
	}
	end += int64(len(in.Line))
	if _, err := t.Exec(ctx, `INSERT INTO agent_inputs (session, id, end_offset, line) VALUES ($1, $2, $3, $4)`, session, in.ID, end, in.Line); err != nil {
		return false, err
	}
	_, err = t.Exec(ctx, `UPDATE agent_sessions SET input_end = $2, awaited = $3 WHERE session = $1`, session, end, awaited)
	return true, err
}

// HasAgentInput reports whether a session has taken an input with that id.
func (s *Store) HasAgentInput(ctx context.Context, session, id string) (has bool, err error) {
	err = s.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM agent_inputs WHERE session = $1 AND id = $2)`, session, id).Scan(&has)
	return has, err
}

// AgentAnswered records that a prompt has its result or, if none is named, that all have.
func (t *Tx) AgentAnswered(ctx context.Context, session, prompt string) error {
	_, err := t.Exec(ctx, `UPDATE agent_sessions SET awaited = '' WHERE session = $1 AND $2 IN ('', awaited)`, session, prompt)
	return err
}

// CloseAgentInput takes no more prompts for a session.
func (t *Tx) CloseAgentInput(ctx context.Context, session string) error {
	_, err := t.Exec(ctx, `UPDATE agent_sessions SET input_closed = TRUE WHERE session = $1`, session)
	return err
}

// AgentInputAt returns the input from offset to the end of that line, or ErrNotFound.
func (s *Store) AgentInputAt(ctx context.Context, session string, offset int64) ([]byte, error) {
	var end int64
	var line []byte
	if err := s.QueryRow(ctx, `SELECT end_offset, line FROM agent_inputs WHERE session = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 1`,
		session, offset).Scan(&end, &line); err != nil {
		return nil, err
	}
	if end-offset > int64(len(line)) {
		return nil, errors.New("the machine asks again for input that it has acknowledged")
	}
	return line[int64(len(line))-(end-offset):], nil
}

// AgentInputArrived drops the lines that end at or before offset. If the
// machine has got more than is known here, as after a restore from a backup,
// the input goes on from there.
func (s *Store) AgentInputArrived(ctx context.Context, session string, offset int64) error {
	return s.Tx(ctx, func(tx *Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE agent_sessions SET input_end = $2 WHERE session = $1 AND input_end < $2`, session, offset); err != nil {
			return err
		}
		// The relay's own ids have a colon. No client repeats them, and a machine can cause any number.
		if _, err := tx.Exec(ctx, `DELETE FROM agent_inputs WHERE session = $1 AND end_offset <= $2 AND id LIKE '%:%'`, session, offset); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE agent_inputs SET line = $3 WHERE session = $1 AND end_offset <= $2 AND length(line) > 0`, session, offset, []byte{})
		return err
	})
}

// PruneAgentSessions forgets the sessions from before a time that the index does not have.
func (s *Store) PruneAgentSessions(ctx context.Context, before time.Time) error {
	_, err := s.Exec(ctx, `DELETE FROM agent_sessions WHERE created_at < $1
		AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = agent_sessions.session)`, before.UnixMilli())
	return err
}
