package main

import (
	"bytes"
	"regexp"
	"strconv"
	"sync"
)

// escapeKey finds Ctrl-] among typed keys, also where the remote program has
// switched the terminal to kitty's or xterm's way of spelling them.
type escapeKey struct {
	held []byte // Ctrl-] as it was spelt, while the next key is awaited
}

const ctrlBracket = 0x1d

type keyMeaning int

const (
	otherKey keyMeaning = iota
	escapePressed
	detachPressed
	noKey // a release, or a modifier alone
)

// filter returns what to send of typed, and whether the user asked to detach.
func (e *escapeKey) filter(typed []byte) (send []byte, detach bool) {
	if e.held == nil && bytes.IndexByte(typed, ctrlBracket) < 0 && !bytes.Contains(typed, []byte("93")) {
		return typed, false
	}
	for len(typed) > 0 {
		meaning, size := nextKey(typed)
		key := typed[:size]
		typed = typed[size:]
		switch {
		case meaning == noKey:
			send = append(send, key...)
		case e.held == nil && meaning == escapePressed:
			e.held = bytes.Clone(key)
		case e.held != nil && meaning == detachPressed:
			return send, true
		case meaning == escapePressed:
			send, e.held = append(send, key...), nil
		default:
			send, e.held = append(append(send, e.held...), key...), nil
		}
	}
	return send, false
}

// spelledKey matches kitty's CSI code;modifiers:event u and xterm's CSI 27;modifiers;code ~.
var spelledKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\x1b\[(?:(\d+)[\d:]*(?:;(\d*)(?::(\d))?)?(?:;[\d:]*)?u|27;(\d+);(\d+)~)`)
})

func nextKey(typed []byte) (_ keyMeaning, size int) {
	switch typed[0] {
	case ctrlBracket:
		return escapePressed, 1
	case 'd':
		return detachPressed, 1
	}
	m := spelledKey().FindSubmatch(typed)
	if m == nil {
		return otherKey, 1
	}
	const ctrl, locks, release, firstModifier, lastModifier = 4, 64 | 128, "3", 57441, 57454
	code, _ := strconv.Atoi(string(m[1]) + string(m[5]))
	modifiers, _ := strconv.Atoi(string(m[2]) + string(m[4]))
	modifiers = max(modifiers-1, 0) &^ locks
	switch {
	case string(m[3]) == release, code >= firstModifier && code <= lastModifier:
		return noKey, len(m[0])
	case code == ']' && modifiers == ctrl:
		return escapePressed, len(m[0])
	case code == 'd' && modifiers == 0:
		return detachPressed, len(m[0])
	}
	return otherKey, len(m[0])
}
