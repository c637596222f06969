package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDetachKeyInEverySpelling(t *testing.T) {
	for _, c := range []struct {
		typed, sent string // a space in typed parts two reads
		detach      bool
	}{
		{"add93", "add93", false},
		{"a\x1dd", "a", true},
		{"\x1d d", "", true},
		{"\x1d \x1d d", "\x1dd", false},
		{"\x1d x", "\x1dx", false},
		{"\x1b[93;5u d", "", true},
		{"\x1b[27;5;93~ d", "", true},
		{"\x1b[93;133:1u \x1b[93;133:3u \x1b[57442;1:3u \x1b[100;129u", "\x1b[93;133:3u\x1b[57442;1:3u", true},
		{"\x1b[93;5u \x1b[93;5u d", "\x1b[93;5ud", false},
		{"\x1b[93u d", "\x1b[93ud", false},
	} {
		var key escapeKey
		var sent string
		var detached bool
		for read := range strings.SplitSeq(c.typed, " ") {
			send, detach := key.filter([]byte(read))
			sent, detached = sent+string(send), detach
		}
		require.Equal(t, c.sent, sent, "%q", c.typed)
		require.Equal(t, c.detach, detached, "%q", c.typed)
	}
}

func TestDisplayLeavesTheAlternateScreenOnlyWhenOnIt(t *testing.T) {
	for output, leaves := range map[string]bool{
		"\x1b[?1049h": true, "\x1b[?25;47h": true, "\x1b[?1049h\x1b[?1049l": false, "\x1b[?1049h\x1bc": false, "\x1b[1049h": false,
	} {
		var shown strings.Builder
		d := display{out: &shown}
		for _, b := range []byte(output) {
			_, _ = d.Write([]byte{b})
		}
		shown.Reset()
		d.restore(false)
		require.Equal(t, leaves, strings.Contains(shown.String(), "\x1b[?1049l"), "%q", output)
	}
}
