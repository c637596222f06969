// Package protocol is what Farhand's parts say to each other: frames, the
// values in them, tokens, and the one guarded msgpack decoder.
//
// A frame is the msgpack array [type, channel, body]. Channel 0 is the link:
//
//	both ends   Hello at once, Ping and Pong, Close to say why it ends
//	runner      Machine and Report after Hello, and again at each change
//
// A client opens the other channels, and numbers them. An attachment runs:
//
//	client      Open; after Opened, Data, End, Resize, Signal and Ack
//	holder      Opened, then Data, Gap, Resize, Notice, State and Ack, then Exit
//	runner      Yield, to whichever of the two sends bulk
//	either      Close
//
// A query, copy or forward is Open, Opened, a byte stream each way (Data, Ack,
// End) and Close. Unknown frame types and fields are skipped.
package protocol

import "time"

// Type says what a frame's body is.
type Type uint8

// The frame types. The body of each is the struct of the same name.
const (
	TypeData    Type = 1
	TypeAck     Type = 2
	TypeHello   Type = 3
	TypePing    Type = 4
	TypePong    Type = 5
	TypeMachine Type = 6
	TypeReport  Type = 7
	TypeOpen    Type = 8
	TypeOpened  Type = 9
	TypeClose   Type = 10
	TypeEnd     Type = 11
	TypeResize  Type = 12
	TypeSignal  Type = 13
	TypeGap     Type = 14
	TypeNotice  Type = 15
	TypeState   Type = 16
	TypeExit    Type = 17
	TypeYield   Type = 18
)

// Message is the body of a frame.
type Message interface{ Type() Type }

// Stream names the bytes in a Data frame.
type Stream uint8

// Stdout and Stderr share one run of offsets, that of the session's log. A pty
// has only Stdout. On channels that are not attachments the client sends Stdin
// and the machine Stdout.
const (
	Stdin  Stream = 0
	Stdout Stream = 1
	Stderr Stream = 2
	// Screen draws a terminal afresh. Its bytes take up no offsets: each piece
	// of a drawing carries the offset at which output goes on after it, and an
	// End for this stream follows the last piece.
	Screen Stream = 3
)

// Data carries bytes. Its body is the array [stream, offset, ack, bytes].
type Data struct {
	Stream Stream
	Offset uint64 // of the first byte
	Ack    bool   // the sender wants an Ack once these bytes are consumed
	Bytes  []byte
}

// Ack says how far the receiver has consumed, and so gives credit: a sender
// keeps no more than the receiver's window beyond Bytes under way. It is sent
// only for Data that asks. Its body is the array [bytes, offset].
type Ack struct {
	Bytes  uint64 // Data bytes of every stream since this channel opened
	Offset uint64 // where the receiver would resume
}

// Hello is each end's first frame on a WebSocket.
type Hello struct {
	Version  string   `msgpack:"version"`
	Features []string `msgpack:"features,omitempty"`
	Window   int      `msgpack:"window,omitempty"` // from the relay: the largest that a channel may use
	Lane     int      `msgpack:"lane,omitempty"`   // from a runner: 0, or 1 for its second link
}

// Ping asks for a Pong.
type Ping struct{}

// Pong answers a Ping.
type Pong struct{}

// Machine is what a runner says about itself.
type Machine struct {
	OS       string   `msgpack:"os"`
	Arch     string   `msgpack:"arch"`
	Sandbox  string   `msgpack:"sandbox"`
	Users    []string `msgpack:"users"`
	Projects []string `msgpack:"projects"`
	Grants   []string `msgpack:"grants"`
	Standing []string `msgpack:"standing,omitempty"` // the grants that nobody has to ask for
	Problem  string   `msgpack:"problem,omitempty"`  // why the policy refuses every new session
}

// Report tells the relay about the sessions that it opened. The Reports after
// a Hello, up to the one with Complete set, list them all.
type Report struct {
	Sessions Sessions `msgpack:"sessions,omitempty"`
	Removed  []string `msgpack:"removed,omitempty"`
	Complete bool     `msgpack:"complete,omitempty"`
}

// Opened accepts an Open.
type Opened struct {
	Session *Session `msgpack:"session,omitempty"`
	Window  int      `msgpack:"window"`            // how much input may be under way
	Offset  uint64   `msgpack:"offset,omitempty"`  // where output starts on this channel
	Input   uint64   `msgpack:"input,omitempty"`   // how much of this writer's input the command has got
	Signals uint64   `msgpack:"signals,omitempty"` // the number of this writer's last signal
	Write   bool     `msgpack:"write,omitempty"`   // input, resizes and signals are taken
}

// Close ends a channel, or on channel 0 the link, and gets no answer. Without
// an Error it is deliberate: from a client, a detach. When a link breaks, the
// relay closes its channels for it with CodeUnavailable.
type Close struct {
	Error *Error `msgpack:"error,omitempty"`
}

// End says that a stream's sender has no more after Offset. From the client of
// an attachment, an End for Stdout or Stderr says that its reader has gone, and
// the command gets a closed pipe. Repeating an End is harmless.
type End struct {
	Stream Stream `msgpack:"stream"`
	Offset uint64 `msgpack:"offset"`
}

// Resize gives a writer's new terminal size or, from the holder, the pty's.
type Resize Size

// Signal signals the command. A writer numbers its signals from 1, and the
// holder acts on each number once.
type Signal struct {
	Number uint64 `msgpack:"number"`
	Name   string `msgpack:"name"` // without "SIG"
}

// Gap says that the output before Offset is gone from the log.
type Gap struct {
	Offset uint64 `msgpack:"offset"`
	Missed uint64 `msgpack:"missed"`
}

// Notice is a line for the person, outside the command's output.
type Notice struct {
	Text string `msgpack:"text"`
}

// State tells an attached client that a waiting session now runs.
type State struct {
	Session Session `msgpack:"session"`
}

// Exit is how a session ended. As a frame it follows the last output; the
// client answers with Close once it has consumed that.
type Exit struct {
	Code     int    `msgpack:"code"`             // 128+n after signal n
	Signal   string `msgpack:"signal,omitempty"` // without "SIG"
	TimedOut bool   `msgpack:"timed_out,omitempty"`
	Error    *Error `msgpack:"error,omitempty"` // it never started, or was lost
}

// Yield tells a sender of bulk that somebody is typing on the machine. For
// YieldTime it should keep no more under way than just fills the link.
type Yield struct{}

// YieldTime is how long a Yield holds.
const YieldTime = time.Second

func (Data) Type() Type    { return TypeData }
func (Ack) Type() Type     { return TypeAck }
func (Hello) Type() Type   { return TypeHello }
func (Ping) Type() Type    { return TypePing }
func (Pong) Type() Type    { return TypePong }
func (Machine) Type() Type { return TypeMachine }
func (Report) Type() Type  { return TypeReport }
func (Open) Type() Type    { return TypeOpen }
func (Opened) Type() Type  { return TypeOpened }
func (Close) Type() Type   { return TypeClose }
func (End) Type() Type     { return TypeEnd }
func (Resize) Type() Type  { return TypeResize }
func (Signal) Type() Type  { return TypeSignal }
func (Gap) Type() Type     { return TypeGap }
func (Notice) Type() Type  { return TypeNotice }
func (State) Type() Type   { return TypeState }
func (Exit) Type() Type    { return TypeExit }
func (Yield) Type() Type   { return TypeYield }
