package screen

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	// Keys of settings.colors, after the 256 of the palette.
	dynamicColor    = 256
	foregroundColor = dynamicColor + 10
	backgroundColor = dynamicColor + 11
	cursorColor     = dynamicColor + 12

	maxColorName = 64
	maxTitle     = 1024
	maxLink      = 2083 // the longest address that browsers agree on
)

// SetLight has a program that asks told of dark text on a light background.
func (s *Screen) SetLight() { s.light = true }

// osc carries out an operating system command.
func (s *Screen) osc(body, terminator string) outputEdit {
	name, text, _ := strings.Cut(body, ";")
	code, err := strconv.Atoi(name)
	if err != nil {
		return outputEdit{}
	}
	text = withoutControls(text)
	switch code {
	case 0, 2:
		s.title = strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxTitle)], ""))
	case 4, 10, 11, 12:
		return s.changeColors(code, strings.Split(text, ";"), terminator)
	case 8:
		s.pen.link = 0
		if _, address, _ := strings.Cut(text, ";"); address != "" && len(text) <= maxLink {
			s.pen.link = s.links.intern(strings.Clone(text), s.visitLinks)
		}
	case 104:
		s.resetPalette(text)
	case 110, 111, 112:
		delete(s.colors, dynamicColor+code-100)
	case 52:
		if strings.HasSuffix(text, ";?") {
			return s.reply("\x1b]52;c;%s", terminator) // a machine may not read the clipboard
		}
	case 5, 13, 14, 15, 16, 17, 18, 19, 21, 22, 50:
		if strings.Contains(text, "?") {
			return unanswered // other colours, the pointer, the font
		}
	}
	return outputEdit{}
}

func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, text)
}

// changeColors sets and reports colours. One command may do both, and terminals
// then get only the settings.
func (s *Screen) changeColors(code int, args []string, terminator string) outputEdit {
	var edit outputEdit
	var sets strings.Builder
	for key := dynamicColor + code; len(args) > 0 && key <= cursorColor; key++ {
		if code == 4 {
			index, err := strconv.ParseUint(args[0], 10, 8)
			if err != nil || len(args) < 2 {
				break
			}
			key, args = int(index), args[1:]
		}
		switch value := args[0]; {
		case value == "?":
			edit = s.reply("%s", colorCommand(key, s.color(key).String(), terminator))
		case value != "" && len(value) <= maxColorName:
			if s.colors == nil {
				s.colors = map[int]string{}
			}
			s.colors[key] = strings.Clone(value)
			sets.WriteString(colorCommand(key, value, st))
		}
		args = args[1:]
	}
	edit.instead = sets.String()
	return edit
}

func colorCommand(key int, value, terminator string) string {
	if key < dynamicColor {
		return fmt.Sprintf("\x1b]4;%d;%s%s", key, value, terminator)
	}
	return fmt.Sprintf("\x1b]%d;%s%s", key-dynamicColor, value, terminator)
}

// resetPalette resets the entries in a list, or all of them.
func (s *Screen) resetPalette(list string) {
	for key := range s.colors {
		if key < dynamicColor && (list == "" || strings.Contains(";"+list+";", ";"+strconv.Itoa(key)+";")) {
			delete(s.colors, key)
		}
	}
}

// rgb is a colour with 16 bits a channel.
type rgb [3]uint16

func (c rgb) String() string { return fmt.Sprintf("rgb:%04x/%04x/%04x", c[0], c[1], c[2]) }

func isDark(c rgb) bool { return 299*int(c[0])+587*int(c[1])+114*int(c[2]) < 1000*0x8000 }

func parseColor(spec string) (c rgb, ok bool) {
	var channels []string
	if rest, found := strings.CutPrefix(spec, "rgb:"); found {
		channels = strings.Split(rest, "/")
	} else if len(spec) == len("#rrggbb") && spec[0] == '#' {
		channels = []string{spec[1:3], spec[3:5], spec[5:]}
	}
	if len(channels) != len(c) {
		return c, false
	}
	for i, digits := range channels {
		value, err := strconv.ParseUint(digits, 16, 16)
		if err != nil || len(digits) > 4 {
			return c, false
		}
		c[i] = uint16(value * 0xffff / (1<<(4*len(digits)) - 1))
	}
	return c, true
}

// basicColors are xterm's first sixteen.
var basicColors = [16]uint32{
	0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5,
	0x7f7f7f, 0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
}

// color returns the colour that a query for key is answered with.
func (s *Screen) color(key int) rgb {
	c, ok := parseColor(s.colors[key])
	switch {
	case ok:
	case key >= foregroundColor:
		if (key == backgroundColor) == s.light {
			c = rgb{0xffff, 0xffff, 0xffff}
		}
	case key < 16:
		v := basicColors[key]
		c = rgb{uint16(v>>16) * 0x101, uint16(v>>8&0xff) * 0x101, uint16(v&0xff) * 0x101}
	case key < 232:
		for i, step := range [3]int{(key - 16) / 36, (key - 16) / 6 % 6, (key - 16) % 6} {
			if step > 0 {
				c[i] = uint16(55+40*step) * 0x101
			}
		}
	default:
		grey := uint16(8+10*(key-232)) * 0x101
		c = rgb{grey, grey, grey}
	}
	return c
}
