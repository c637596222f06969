package shim

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// Kind says what a Message is. The holder and the shim are the same program, so
// none of this need stay the same from one release to the next.
//
//	holder: socket | mounts ...   launch            signal | kill | socket ...
//	shim:   socket | mounts ...          started    socket | mounts ...           exited
//	                                     (or failed)
//
// The shim takes the end of the stream as kill.
type Kind int

// The kinds. An answer to the first two has Files, or else its one field says why not.
const (
	KindSocket  Kind = iota + 1 // Value: an address family; answered with a socket of the box's network
	KindMounts                  // answered, also unasked after each change, with the mount namespace and its table
	KindLaunch                  // a Launch
	KindSignal                  // Value: the signal
	KindKill                    // nothing
	KindStarted                 // Value: the command's process id, as the shim sees it
	KindFailed                  // a Failure
	KindExited                  // Value: the wait status
)

// Launch is what the shim needs to start the command.
type Launch struct {
	Path      string
	Args, Env []string
	Root      string
	Dir       string // relative to Root
	Stdio     [3]*os.File
	Terminal  bool
	Scratch   string // to remove at the end

	// On Linux:
	Filter      string   // a seccomp program; without one, nothing is confined
	Ruleset     *os.File // for Landlock, if any
	WatchMounts bool
}

// Message encodes l.
func (l *Launch) Message() Message {
	m := Message{Kind: KindLaunch, Value: len(l.Args), Files: l.Stdio[:]}
	m.Fields = slices.Concat([]string{l.Path, l.Root, l.Dir, l.Scratch, l.Filter, flag(l.Terminal), flag(l.WatchMounts), flag(l.Ruleset != nil)}, l.Args, l.Env)
	if l.Ruleset != nil {
		m.Files = append(m.Files, l.Ruleset)
	}
	return m
}

func parseLaunch(m Message) (Launch, error) {
	const fixed = 8
	f := m.Fields
	if len(f) < fixed+m.Value || len(m.Files) != 3+len(f[7]) {
		return Launch{}, errors.New("the shim did not get all of the command's description and streams")
	}
	l := Launch{
		Path: f[0], Root: f[1], Dir: f[2], Scratch: f[3], Filter: f[4], Terminal: f[5] != "", WatchMounts: f[6] != "",
		Args: f[fixed:][:m.Value], Env: f[fixed+m.Value:], Stdio: [3]*os.File(m.Files),
	}
	if len(m.Files) > 3 {
		l.Ruleset = m.Files[3]
	}
	return l, nil
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}

// Step is a part of the command's start.
type Step string

// The steps.
const (
	StepEnter   Step = "enter"
	StepConfine Step = "confine"
	StepExecute Step = "execute"
)

// Failure is why the command did not start.
type Failure struct {
	Step  Step
	Errno syscall.Errno
	Text  string
	// What the box sees of the program, after StepExecute:
	Exists, NotExecutable bool
}

func failure(step Step, err error) *Failure {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &Failure{Step: step, Errno: errno, Text: err.Error()}
}

func (f *Failure) message() Message {
	return Message{Kind: KindFailed, Value: int(f.Errno), Fields: []string{string(f.Step), f.Text, flag(f.Exists), flag(f.NotExecutable)}}
}

// Failure decodes a message of KindFailed.
func (m Message) Failure() Failure {
	var f [4]string
	copy(f[:], m.Fields)
	return Failure{Step: Step(f[0]), Errno: syscall.Errno(m.Value), Text: f[1], Exists: f[2] != "", NotExecutable: f[3] != ""}
}
