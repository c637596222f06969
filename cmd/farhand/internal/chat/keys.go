package chat

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/farhand/farhand/protocol/agent"
)

const (
	pasteOn    = "\x1b[?2004h"
	pasteOff   = "\x1b[?2004l"
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"

	maxSequence = 32
)

// Keys, as the control characters of their Emacs equivalents.
const (
	keyHome      = "\x01"
	keyLeft      = "\x02"
	keyInterrupt = "\x03"
	keyEnd       = "\x05"
	keyEOF       = "\x04"
	keyRight     = "\x06"
	keyNewline   = "\n"
	keyKillAfter = "\x0b"
	keyEnter     = "\r"
	keyDown      = "\x0e"
	keyUp        = "\x10"
	keyKillLine  = "\x15"
	keyKillWord  = "\x17"
	keyEscape    = "\x1b"
	keyDetach    = "\x1d"
	keyBackspace = "\x7f"
	keyDelete    = "\x1b[3~"
	keyWordLeft  = "\x1bb"
	keyWordRight = "\x1bf"
)

var spellings = map[string]string{
	"\x1b[A": keyUp, "\x1b[B": keyDown, "\x1b[C": keyRight, "\x1b[D": keyLeft, "\x1b[H": keyHome, "\x1b[F": keyEnd,
	"\x1bOA": keyUp, "\x1bOB": keyDown, "\x1bOC": keyRight, "\x1bOD": keyLeft, "\x1bOH": keyHome, "\x1bOF": keyEnd,
	"\x1b[1~": keyHome, "\x1b[4~": keyEnd, "\x1b[1;5D": keyWordLeft, "\x1b[1;5C": keyWordRight,
	"\x1b[1;3D": keyWordLeft, "\x1b[1;3C": keyWordRight, "\x1b\r": keyNewline, "\x1b\x7f": keyKillWord, "\b": keyBackspace,
}

// key is one key, or a paste. A paste is only ever text: it sends and approves nothing.
type key struct {
	text   string
	pasted bool
}

// keyboard splits what a terminal sends into keys.
type keyboard struct {
	held    []byte // the start of a key, or of a paste's end
	pasting bool
	paste   []byte
}

func (k *keyboard) read(typed []byte) (keys []key) {
	data := append(k.held, typed...)
	for len(data) > 0 {
		if k.pasting {
			content, rest, ended := bytes.Cut(data, []byte(pasteEnd))
			if !ended {
				keep := len(data) - min(len(data), len(pasteEnd)-1)
				content, rest = data[:keep], data[keep:]
			}
			// One byte past the limit is kept, so that the prompt is refused and not cut.
			k.paste, data = append(k.paste, content[:min(len(content), agent.MaxPrompt+1-len(k.paste))]...), rest
			if !ended {
				break
			}
			keys = append(keys, key{strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(k.paste)), true})
			k.pasting, k.paste = false, nil
			continue
		}
		size := keySize(data)
		if size == 0 {
			break
		}
		spelled := string(data[:size])
		if name, ok := spellings[spelled]; ok {
			spelled = name
		}
		if data, k.pasting = data[size:], spelled == pasteStart; !k.pasting {
			keys = append(keys, key{text: spelled})
		}
	}
	k.held = bytes.Clone(data)
	return keys
}

// keySize is the length of the first key, or 0 if it is incomplete.
func keySize(data []byte) int {
	switch {
	case data[0] != '\x1b':
		if !utf8.FullRune(data) {
			return 0
		}
		_, size := utf8.DecodeRune(data)
		return size
	case len(data) == 1 || data[1] == '\x1b':
		return 1
	case data[1] != '[' && data[1] != 'O':
		return 2
	}
	for i := 2; i < len(data); i++ {
		if data[i] >= '@' || data[i] < ' ' || i == maxSequence {
			return i + 1
		}
	}
	return 0
}
