package protocol

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

var update = flag.Bool("update", false, "append new samples to testdata/frames.txt")

var sampleSession = Session{
	ID: "abcdefgh", Name: "build", User: "alice", Command: []string{"make", "test"}, Project: "api", Cwd: ".",
	Mode: ModePTY, Size: &Size{80, 24}, Grants: []string{"git"}, ReadOnly: true, Labels: map[string]string{"k": "v"},
	State: Exited, StartedAt: 1700000000000, EndedAt: 1700000001000,
	Approval: &Approval{Grants: []string{"git"}, Approvers: []string{"bob"}, Env: map[string]string{"CI": "1"}, ExpiresAt: 5},
	Exit:     &Exit{Code: 143, Signal: "TERM", TimedOut: true},
}

var samples = map[string]Message{
	"data":    Data{Stream: Stderr, Offset: 1 << 40, Ack: true, Bytes: []byte("hi")},
	"ack":     Ack{Bytes: 2, Offset: 1 << 40},
	"hello":   Hello{Version: "v1", Features: []string{FeatureTimeout}, Window: 65536, Lane: 1},
	"ping":    Ping{},
	"yield":   Yield{},
	"pong":    Pong{},
	"machine": Machine{OS: "linux", Arch: "arm64", Sandbox: "off", Users: []string{"*"}, Projects: []string{"api"}, Grants: []string{"git"}, Problem: "p"},
	"report":  Report{Sessions: Sessions{sampleSession}, Removed: []string{"12345678"}, Complete: true},
	"open-attach": Open{
		Kind: KindAttach, Session: "abcdefgh", Requires: []string{FeatureReadOnly}, Window: 65536,
		Caller: Caller{User: "alice", Owner: true, Shared: true, Write: true},
		Start: &Start{
			Command: []string{"ls"}, Name: "n", Project: "api", Near: "x", Cwd: "sub", Env: map[string]string{"CI": "1"},
			Grants: []string{"git"}, Terminal: &Terminal{"xterm", true, Size{80, 24}}, NoInput: true, ReadOnly: true,
			Timeout: 1500, KillOnDisconnect: true, Labels: map[string]string{"k": "v"},
		},
		Attach: &Attach{From: FromOffset, Offset: 9, Display: true, Foreground: true, NoFollow: true, Writer: "writer01", Attempt: 2, Size: &Size{1, 2}},
	},
	"open-query":   Open{Kind: KindQuery, Session: "abcdefgh", Query: &Query{Op: OpDecide, Signal: "HUP", Approve: true, Reason: "r"}},
	"open-copy":    Open{Kind: KindCopy, Copy: &Copy{Project: "api", Near: "x", Path: "p", Upload: true, Recursive: true, Name: "n", Into: true}},
	"open-forward": Open{Kind: KindForward, Session: "abcdefgh", Forward: &Forward{Port: 5173}},
	"opened":       Opened{Session: &sampleSession, Window: 4096, Offset: 1, Input: 2, Signals: 3, Write: true},
	"close":        Close{Error: &Error{Code: CodeWhichProject, Message: "m", Hint: "h", Choices: []string{"a"}}},
	"end":          End{Stream: Screen, Offset: 3},
	"resize":       Resize{Cols: 132, Rows: 50},
	"signal":       Signal{Number: 1, Name: "INT"},
	"gap":          Gap{Offset: 10, Missed: 4},
	"notice":       Notice{Text: "t"},
	"state":        State{Session: sampleSession},
	"exit":         Exit{Code: 127, Error: &Error{Code: CodeNoCommand, Message: "m"}},
}

// decodeLike decodes f into a value of like's type.
func decodeLike(f Frame, like Message) (Message, error) {
	switch like.(type) {
	case Data:
		return f.Data()
	case Ack:
		return f.Ack()
	}
	v := reflect.New(reflect.TypeOf(like))
	err := f.Decode(v.Interface().(Message))
	return v.Elem().Interface().(Message), err
}

func TestPinnedFramesAreStillReadAndWritten(t *testing.T) {
	content, err := os.ReadFile("testdata/frames.txt")
	require.NoError(t, err)
	pinned := map[string]string{}
	for line := range strings.Lines(string(content)) {
		name, frame, _ := strings.Cut(strings.TrimSpace(line), " ")
		pinned[name] = frame
	}
	for name, sample := range samples {
		written, err := AppendFrame(nil, 7, sample)
		require.NoError(t, err)
		if pinned[name] == "" && *update {
			pinned[name] = hex.EncodeToString(written)
			content = fmt.Appendf(content, "%s %s\n", name, pinned[name])
			require.NoError(t, os.WriteFile("testdata/frames.txt", content, 0o644))
		}
		require.Equal(t, pinned[name], hex.EncodeToString(written), name)
		f, err := ParseFrame(written)
		require.NoError(t, err)
		read, err := decodeLike(f, sample)
		require.NoError(t, err)
		require.Equal(t, sample, read)
	}
}

func TestAnyEncodersFramesAreReadAndRenumbered(t *testing.T) {
	for _, channel := range []any{uint8(5), uint64(5), 5} {
		compact, err := msgpack.Marshal([]any{1, channel, []any{1, 9, true, []byte("hi"), "a later field"}})
		require.NoError(t, err)
		f, err := ParseFrame(compact)
		require.NoError(t, err)
		f, err = ParseFrame(f.Renumbered(70000))
		require.NoError(t, err)
		d, err := f.Data()
		require.NoError(t, err)
		require.Equal(t, uint32(70000), f.Channel)
		require.Equal(t, Data{Stdout, 9, true, []byte("hi")}, d)
	}
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	b, err := msgpack.Marshal(map[string]any{"text": "t", "later": []any{1.5, -3, nil, map[string]int{"a": 1}}})
	require.NoError(t, err)
	var notice Notice
	require.NoError(t, Unmarshal(b, &notice))
	require.Equal(t, "t", notice.Text)
}

func TestClaimsBeyondTheBytesAreRefused(t *testing.T) {
	field := func(value string) []byte { return []byte("\x81\xa1x" + value) }
	for name, b := range map[string][]byte{
		"bin":       field("\xc6\xff\xff\xff\xff"),
		"array":     field("\xdd\xff\xff\xff\xff"),
		"map":       field("\xdf\xff\xff\xff\xff"),
		"nesting":   field(strings.Repeat("\x91", 17) + "\x00"),
		"items":     field("\xdd\x00\x01\x00\x01" + strings.Repeat("\x00", 1<<16+1)),
		"extension": field("\xd4\x01\x00"),
		"trailing":  field("\x00\x00"),
		"empty":     nil,
		"sessions":  []byte("\x81\xa8sessions\xdc\x01\x01" + strings.Repeat("\x80", 257)),
	} {
		require.ErrorIs(t, Unmarshal(b, new(Report)), ErrMalformed, name)
	}
}

func TestDataFramesCostNoAllocation(t *testing.T) {
	buffer, d := make([]byte, 0, 64), Data{Stream: Stdout, Bytes: []byte("x")}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		f, _ := ParseFrame(append(AppendDataHead(buffer, 1, d), d.Bytes...))
		_, _ = f.Data()
		f.Renumbered(2)
	}))
}

func FuzzFrame(f *testing.F) {
	for _, sample := range samples {
		b, _ := AppendFrame(nil, 1, sample)
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		frame, err := ParseFrame(bytes.Clone(b))
		if err != nil {
			return
		}
		for _, like := range samples {
			m, err := decodeLike(frame, like)
			if open, ok := m.(Open); ok && err == nil {
				_ = open.Check()
			}
		}
		again, err := ParseFrame(frame.Renumbered(9))
		require.NoError(t, err)
		require.Equal(t, frame.Type, again.Type)
		require.True(t, bytes.HasSuffix(b, again.body))
	})
}

func TestOpensPastALimitOrFeatureAreRefused(t *testing.T) {
	valid := func() *Open {
		return &Open{Kind: KindAttach, Session: NewID(), Attach: &Attach{From: FromNow}, Start: &Start{
			Command: []string{strings.Repeat("x", MaxArguments)}, Terminal: &Terminal{"xterm-256color", false, Size{1000, 1000}},
		}}
	}
	require.NoError(t, valid().Check())
	for message, spoil := range map[string]func(*Open){
		"512 KiB":       func(o *Open) { o.Start.Command = append(o.Start.Command, "x") },
		"1000×1000":     func(o *Open) { o.Start.Terminal.Size.Cols++ },
		"feature":       func(o *Open) { o.Requires = []string{"later"} },
		"kind":          func(o *Open) { o.Kind = "later" },
		"session id":    func(o *Open) { o.Session = "abcd/../efgh" },
		"NUL":           func(o *Open) { o.Start.Command = []string{"a\x00b"} },
		"variable":      func(o *Open) { o.Start.Env = map[string]string{"A=B": ""} },
		"not a name":    func(o *Open) { o.Start.Name = "-x" },
		"terminal type": func(o *Open) { o.Start.Terminal.Term = "../x" },
		"needs":         func(o *Open) { o.Attach = nil },
	} {
		open := valid()
		spoil(open)
		require.ErrorContains(t, open.Check(), message)
	}
}

func TestTokensAreReadAsPeoplePasteThem(t *testing.T) {
	token := Token{Kind: LoginToken, URL: "https://relay.example:7480/sub", Pin: "pin", Secret: "secret"}
	word := token.Encode()
	for _, pasted := range []string{word, " " + word + "\r\n", `"` + word + `"`, "\ufeff“" + word + "”", word[:20] + "\n  " + word[20:], "`" + word + "`\u00a0"} {
		got, err := ParseToken(pasted, LoginToken)
		require.NoError(t, err)
		require.Equal(t, token, got)
	}
	for cut := len("fhl_"); cut < len(word); cut++ {
		_, err := ParseToken(word[:cut], LoginToken)
		require.ErrorContains(t, err, "cut short")
	}
	_, err := ParseToken(word, EnrollToken)
	require.ErrorContains(t, err, "farhand login")
}

func FuzzToken(f *testing.F) {
	f.Add(Token{Kind: LoginToken, URL: "http://localhost", Secret: "s"}.Encode())
	f.Fuzz(func(t *testing.T, pasted string) {
		if token, err := ParseToken(pasted, LoginToken); err == nil {
			again, err := ParseToken(token.Encode(), LoginToken)
			require.NoError(t, err)
			require.Equal(t, token, again)
		}
	})
}
