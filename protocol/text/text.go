// Package text makes other people's text safe to show, and words safe for a shell.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Hidden reports whether r could make text read differently from what it is:
// a control, bidirectional or otherwise invisible character.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	const brailleBlank = 0x2800
	return r == brailleBlank || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp,
		unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Line shows s on one line, with hidden characters and stray bytes as escapes.
func Line(s string) string { return escape(s, Hidden, "") }

// Lines is like Line, but keeps line breaks and tabs.
func Lines(s string) string { return escape(s, Hidden, "\n\t") }

// Controls is Lines for text that is only read, never approved: it escapes what
// could act on a terminal, and keeps the joiners and marks of ordinary writing.
func Controls(s string) string { return escape(s, unicode.IsControl, "\n\t") }

func escape(s string, hidden func(rune) bool, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case hidden(r) && !strings.ContainsRune(keep, r):
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Shorten cuts s to at most limit bytes, between characters, and marks the cut.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := max(limit-len("…"), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "…"
}

// Command writes words as a line that a POSIX shell reads back as those words.
func Command(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@%:,./"
	quoted := make([]string, len(words))
	for i, word := range words {
		assignment := i == 0 && strings.Contains(word, "=")
		if word == "" || assignment || strings.Trim(word, plain) != "" {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// Nearest returns the name that typed is most likely a slip for, or "".
func Nearest(typed string, names []string) (nearest string) {
	if len(typed) > 256 {
		return ""
	}
	best := min(max(2, len(typed)/3)+1, len(typed)) // something of what was typed must remain
	for _, name := range names {
		if d := distance(strings.ToLower(typed), strings.ToLower(name)); d < best {
			best, nearest = d, name
		}
	}
	return nearest
}

// distance counts the insertions, deletions, replacements and swaps of neighbours between a and b.
func distance(a, b string) int {
	before, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		before, above, row = above, row, before
		row[0] = i + 1
		for j := range len(b) {
			replace := above[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, above[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
