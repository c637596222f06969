package protocol

import (
	"slices"
	"strings"
)

// Kind says what a channel is for.
type Kind string

// The kinds of channel.
const (
	KindAttach  Kind = "attach"
	KindQuery   Kind = "query"
	KindCopy    Kind = "copy"
	KindForward Kind = "forward"
)

// Open opens a channel. The answer is Opened or Close.
type Open struct {
	Kind     Kind     `msgpack:"kind"`
	Session  string   `msgpack:"session,omitempty"`
	Requires []string `msgpack:"requires,omitempty"` // features without which it must be refused
	Window   int      `msgpack:"window"`             // how much output may be under way
	Caller   Caller   `msgpack:"caller"`             // the relay overwrites it

	// Start starts the session, unless this user has already started one with
	// this id: so an Open that is sent again never starts twice.
	Start   *Start   `msgpack:"start,omitempty"`
	Attach  *Attach  `msgpack:"attach,omitempty"`
	Query   *Query   `msgpack:"query,omitempty"`
	Copy    *Copy    `msgpack:"copy,omitempty"`
	Forward *Forward `msgpack:"forward,omitempty"`
}

// Caller is who the relay says is asking, and with what rights.
type Caller struct {
	User  string `msgpack:"user"`
	Owner bool   `msgpack:"owner,omitempty"` // of the machine
	// Shared says that the session's user gave this caller a link to it.
	Shared bool `msgpack:"shared,omitempty"`
	// Write allows input, resizes, signals, and queries that change something.
	Write bool `msgpack:"write,omitempty"`
}

// Start asks for a new session.
type Start struct {
	Command  []string          `msgpack:"command,omitempty"` // none means the owner's shell
	Name     string            `msgpack:"name,omitempty"`
	Project  string            `msgpack:"project,omitempty"`
	Near     string            `msgpack:"near,omitempty"` // the project to take when there are several and none is named
	Cwd      string            `msgpack:"cwd,omitempty"`  // relative to the project
	Env      map[string]string `msgpack:"env,omitempty"`
	Grants   []string          `msgpack:"grants,omitempty"`
	Terminal *Terminal         `msgpack:"terminal,omitempty"` // none means pipes
	NoInput  bool              `msgpack:"no_input,omitempty"` // on pipes, input has ended from the start
	ReadOnly bool              `msgpack:"read_only,omitempty"`
	Timeout  int64             `msgpack:"timeout_ms,omitempty"`
	// KillOnDisconnect ends the session when its foreground client leaves.
	KillOnDisconnect bool `msgpack:"kill_on_disconnect,omitempty"`
	// Labels are set by the relay, and only stored by the runner.
	Labels map[string]string `msgpack:"labels,omitempty"`
}

// Terminal asks for a pty.
type Terminal struct {
	Term  string `msgpack:"term"`
	Light bool   `msgpack:"light,omitempty"` // its background is, which programs may ask
	Size  Size   `msgpack:"size"`
}

// Size is a terminal's size in cells.
type Size struct {
	Cols int `msgpack:"cols" json:"cols"`
	Rows int `msgpack:"rows" json:"rows"`
}

// Valid reports whether s is within the limits.
func (s Size) Valid() bool {
	return s.Cols >= 1 && s.Cols <= MaxTerminalSide && s.Rows >= 1 && s.Rows <= MaxTerminalSide
}

// Clamped is the valid size that is nearest to s.
func (s Size) Clamped() Size {
	return Size{Cols: min(max(s.Cols, 1), MaxTerminalSide), Rows: min(max(s.Rows, 1), MaxTerminalSide)}
}

// From says where an attachment's output starts.
type From string

// The places to start.
const (
	// FromOffset gives the log from Attach.Offset, after a Gap if that is gone.
	FromOffset From = "offset"
	// FromNow gives a pty's screen and what follows. On pipes it goes on where
	// the last foreground client stopped.
	FromNow From = "now"
	// FromNowhere gives no output, only the Exit.
	FromNowhere From = "nowhere"
)

// Attach says how to join a session.
type Attach struct {
	From   From   `msgpack:"from"`
	Offset uint64 `msgpack:"offset,omitempty"`
	// Display says that a terminal shows the output. Such a client gets the
	// screen afresh in place of a Gap, or of old output that holds queries.
	Display bool `msgpack:"display,omitempty"`
	// Foreground makes the command wait for this client, so that nothing is
	// lost: on pipes also through a break. It needs a Writer.
	Foreground bool `msgpack:"foreground,omitempty"`
	// NoFollow closes the channel after the output that there is now.
	NoFollow bool `msgpack:"no_follow,omitempty"`
	// Writer names this client's input across reconnects. A viewer has none.
	Writer string `msgpack:"writer,omitempty"`
	// Attempt counts the writer's Opens. A higher one fences the lower ones.
	Attempt uint64 `msgpack:"attempt,omitempty"`
	Size    *Size  `msgpack:"size,omitempty"`
}

// Op is what a query does.
type Op string

// The queries. Each is answered by Opened, its output if any, and Close.
const (
	OpStart  Op = "start"  // just Open.Start, with nobody attached
	OpKill   Op = "kill"   // TERM, and after 5 s the whole tree; closes once the session has ended
	OpSignal Op = "signal" // just Query.Signal
	OpRemove Op = "remove" // forget an ended session and its log
	OpScreen Op = "screen" // the screen as text
	OpExport Op = "export" // the log as asciicast v2
	OpDecide Op = "decide" // settle a waiting session's grants
)

// Query asks one thing of a session.
type Query struct {
	Op      Op     `msgpack:"op"`
	Signal  string `msgpack:"signal,omitempty"`
	Approve bool   `msgpack:"approve,omitempty"`
	Reason  string `msgpack:"reason,omitempty"`
}

// The features that an Open may require. Every option that narrows what a
// command may do has one, since a peer that skipped it would fail open.
const (
	FeatureReadOnly         = "read-only"
	FeatureTimeout          = "timeout"
	FeatureKillOnDisconnect = "kill-on-disconnect"
)

// Features lists what this release understands.
func Features() []string {
	return []string{FeatureReadOnly, FeatureTimeout, FeatureKillOnDisconnect}
}

// Requires lists the features that s depends on.
func (s *Start) Requires() (features []string) {
	if s.ReadOnly {
		features = append(features, FeatureReadOnly)
	}
	if s.Timeout > 0 {
		features = append(features, FeatureTimeout)
	}
	if s.KillOnDisconnect {
		features = append(features, FeatureKillOnDisconnect)
	}
	return features
}

// Check refuses an Open that this release cannot honour or that passes a
// limit. Whoever acts on an Open, or encodes it anew, calls it first.
func (o *Open) Check() error {
	for _, feature := range o.Requires {
		if !slices.Contains(Features(), feature) {
			return Errorf(CodeUnsupported, "Farhand %s does not know the feature %.40q", Version(), feature).
				WithHint("upgrade the relay and the runner")
		}
	}
	switch {
	case !slices.Contains([]Kind{KindAttach, KindQuery, KindCopy, KindForward}, o.Kind):
		return Errorf(CodeUnsupported, "Farhand %s has no channels of kind %.40q", Version(), o.Kind).
			WithHint("upgrade the relay and the runner")
	case o.Session != "" && !ValidID(o.Session), o.Session == "" && o.Kind != KindCopy:
		return Errorf(CodeInvalid, "session id %.70q is not 8 to 64 lower-case letters and digits", o.Session)
	case o.Kind == KindAttach && o.Attach == nil, o.Kind == KindQuery && o.Query == nil,
		o.Kind == KindCopy && o.Copy == nil, o.Kind == KindForward && o.Forward == nil:
		return Errorf(CodeInvalid, "an open of kind %s needs the field %[1]q", o.Kind)
	}
	if o.Attach != nil {
		if err := o.Attach.check(); err != nil {
			return err
		}
	}
	if o.Start != nil {
		return o.Start.check()
	}
	return nil
}

func (a *Attach) check() error {
	switch {
	case !slices.Contains([]From{FromOffset, FromNow, FromNowhere}, a.From):
		return Errorf(CodeUnsupported, "cannot attach from %.40q", a.From)
	case a.Writer != "" && !ValidID(a.Writer):
		return Errorf(CodeInvalid, "writer %.70q is not 8 to 64 lower-case letters and digits", a.Writer)
	case a.Size != nil && !a.Size.Valid():
		return errSize(*a.Size)
	}
	return nil
}

func (s *Start) check() error {
	size := 0
	words := slices.Concat(s.Command, s.Grants, []string{s.Project, s.Near, s.Cwd})
	for name, value := range s.Env {
		if name == "" || strings.Contains(name, "=") {
			return Errorf(CodeInvalid, "%.40q is not the name of a variable", name).WithHint("write -e NAME=VALUE")
		}
		words = append(words, name, value)
	}
	for _, word := range words {
		if strings.ContainsRune(word, 0) {
			return Errorf(CodeInvalid, "%.40q holds a NUL byte, which no program can receive", word)
		}
		size += len(word)
	}
	switch {
	case size > MaxArguments, len(s.Command) > maxItems:
		return Errorf(CodeLimit, "%d arguments of %d bytes pass the limit of 512 KiB and %d words", len(s.Command), size, maxItems).
			WithHint("send long input on stdin")
	case s.Name != "" && !ValidName(s.Name):
		return Errorf(CodeInvalid, "%.70q is not a name", s.Name).WithHint(NameRule)
	case s.Timeout < 0 || s.Timeout > maxTimeout.Milliseconds():
		return Errorf(CodeInvalid, "a timeout of %d ms is negative or longer than ten years", s.Timeout)
	case s.Terminal == nil:
		return nil
	case !s.Terminal.Size.Valid():
		return errSize(s.Terminal.Size)
	case s.Terminal.Term != "" && !ValidName(strings.ReplaceAll(s.Terminal.Term, "+", "-")):
		return Errorf(CodeInvalid, "%.70q is not a terminal type", s.Terminal.Term).WithHint("set TERM=xterm-256color")
	}
	return nil
}

func errSize(s Size) error {
	return Errorf(CodeLimit, "a terminal of %d×%d is outside the limits, 1×1 to %d×%[3]d", s.Cols, s.Rows, MaxTerminalSide)
}
