package agent

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLineThatIsNoObjectIsAPrompt(t *testing.T) {
	for _, line := range []string{"hello", "--help", "42", `["a"]`, `"quoted"`, "{ not json", "  indented"} {
		in, err := ParseInput([]byte(line + "\r"))
		require.NoError(t, err)
		require.Equal(t, Input{Type: TypePrompt, Text: line}, in)
	}
}

func TestBadInputNamesItsFault(t *testing.T) {
	for line, want := range map[string]string{
		`{"text":"hi"}`:                `no "type"`,
		`{"type":"prompt","text":" "}`: "empty",
		`{"type":"prompt","text":5}`:   "malformed",
		`{"type":"prompt","images":[{"media_type":"text/html","data":"eA=="}]}`:   "PNG",
		`{"type":"prompt","text":"x","preapproved":[{"kind":"disk","name":"a"}]}`: "file, dir or branch",
		`{"type":"approval_decision","decision":"allow"}`:                         "request_id",
		`{"type":"approval_decision","request_id":"r","decision":"yes"}`:          "allow_always",
		`{"type":"set_mode","mode":"fast"}`:                                       "accept-edits",
		strings.Repeat("x", MaxPrompt+1):                                          "4 MiB",
	} {
		_, err := ParseInput([]byte(line))
		require.ErrorContains(t, err, want)
	}
}

func TestLinesAroundAnOverlongOneAreDelivered(t *testing.T) {
	r := NewLineReader(strings.NewReader("a\n12345\n"+strings.Repeat("x", 40000)+"\nlast"), 5)
	for _, want := range []string{"a", "12345", "", "last"} {
		line, err := r.Next()
		if want == "" {
			require.ErrorIs(t, err, ErrLineTooLong)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, want, string(line))
	}
	_, err := r.Next()
	require.ErrorIs(t, err, io.EOF)
}

func TestDeletionsAreWholeLinesOfAPlan(t *testing.T) {
	plan := "1. Delete: file old notes.txt\r\n- Delete: dir `build`\nDelete: branch wip\nDelete: branch wip\n" +
		"Do not Delete: file keep\nDelete: disk sda\nDelete: file\n"
	require.Equal(t, []Deletion{{"file", "old notes.txt"}, {"dir", "build"}, {"branch", "wip"}}, Deletions(plan))
}

func TestOptionsCannotSmuggleAFlag(t *testing.T) {
	for _, o := range []Options{{Agent: "setup"}, {Agent: Claude, Resume: "--plan"}, {Agent: Claude, Resume: "../x"}, {Agent: Codex, Mode: "--x"}} {
		require.Error(t, o.Validate(), "%+v", o)
	}
	o := Options{Agent: Claude, Resume: "abc", Args: []string{"--model", "m"}}
	require.NoError(t, o.Validate())
	require.Equal(t, []string{"farhand-agent", "claude", "--resume", "abc", "--", "--model", "m"}, o.Argv())
}

func FuzzParseInput(f *testing.F) {
	f.Add([]byte(`{"type":"prompt","text":"hi","images":[{"media_type":"image/png","data":"eA=="}]}`))
	f.Add([]byte("Delete: file `a`"))
	f.Fuzz(func(t *testing.T, line []byte) {
		Deletions(string(line))
		if in, err := ParseInput(line); err == nil {
			require.Equal(t, 1, strings.Count(string(in.Line()), "\n"))
		}
	})
}
