package screen

import "strconv"

// color is 0 for the default, or a kind in the top byte and a value below it.
// The kinds stay apart because terminals draw bold "31" and "38;5;1" differently.
type color uint32

const (
	basicColor   color = 1 << 24 // 0 to 15
	indexedColor color = 2 << 24
	rgbColor     color = 3 << 24
	colorKind    color = 0xff << 24
)

type style struct {
	fg, bg, underlineColor color
	attrs                  uint16
	link                   uint16 // in Screen.links
}

const (
	bold uint16 = 1 << iota
	faint
	italic
	blink
	reverse
	hidden
	strike
	overline

	// The bits above hold the underline's shape, from 1 (single) to 5 (dashed).
	underlineShift        = 8
	underline      uint16 = 7 << underlineShift
)

// attributes gives the SGR parameters that set and clear each attribute.
var attributes = [...]struct {
	bit     uint16
	on, off int
}{
	{bold, 1, 22}, {faint, 2, 22}, {italic, 3, 23}, {blink, 5, 25},
	{reverse, 7, 27}, {hidden, 8, 28}, {strike, 9, 29}, {overline, 53, 55},
}

// apply is SGR.
func (st *style) apply(params []param) {
	for len(params) > 0 {
		n := 1
		for n < len(params) && params[n].sub {
			n++
		}
		switch code := params[0].value; {
		case code == 0:
			*st = style{link: st.link}
		case code >= 30 && code <= 37:
			st.fg = basicColor | color(code-30)
		case code >= 90 && code <= 97:
			st.fg = basicColor | color(code-90+8)
		case code >= 40 && code <= 47:
			st.bg = basicColor | color(code-40)
		case code >= 100 && code <= 107:
			st.bg = basicColor | color(code-100+8)
		case code == 38:
			n = st.fg.parse(params, n)
		case code == 48:
			n = st.bg.parse(params, n)
		case code == 58:
			n = st.underlineColor.parse(params, n)
		case code == 39:
			st.fg = 0
		case code == 49:
			st.bg = 0
		case code == 59:
			st.underlineColor = 0
		case code == 4 && n > 1:
			st.setUnderline(params[1].value)
		case code == 4:
			st.setUnderline(1)
		case code == 21:
			st.setUnderline(2)
		case code == 24:
			st.setUnderline(0)
		case code == 6:
			st.attrs |= blink
		default:
			st.setAttribute(code)
		}
		params = params[n:]
	}
}

func (st *style) setAttribute(code int) {
	for _, a := range attributes {
		switch code {
		case a.on:
			st.attrs |= a.bit
		case a.off:
			st.attrs &^= a.bit
		}
	}
}

func (st *style) setUnderline(shape int) {
	if shape <= 5 {
		st.attrs = st.attrs&^underline | uint16(shape)<<underlineShift
	}
}

// parse reads the colour that follows SGR 38, 48 or 58, and returns how many
// parameters it took. group is how many are joined to the first by colons.
func (c *color) parse(params []param, group int) int {
	args := params[1:]
	if group > 1 {
		args = params[1:group]
	}
	switch {
	case len(args) >= 2 && args[0].value == 5:
		*c = indexedColor | color(args[1].value&0xff)
		return max(group, 3)
	case len(args) >= 4 && args[0].value == 2:
		if group > 5 {
			args = args[1:] // 38:2:SPACE:R:G:B names a colour space first
		}
		*c = rgbColor | color(args[1].value&0xff<<16|args[2].value&0xff<<8|args[3].value&0xff)
		return max(group, 5)
	}
	return 1 + len(args)
}

// appendParams appends the colour's SGR parameters; base is 30, 40 or 50.
func (c color) appendParams(buf []byte, base int) []byte {
	value := int(c &^ colorKind)
	switch c & colorKind {
	case basicColor:
		return appendParams(buf, base+value%8+value/8*60)
	case indexedColor:
		return appendParams(buf, base+8, 5, value)
	case rgbColor:
		return appendParams(buf, base+8, 2, value>>16, value>>8&0xff, value&0xff)
	}
	return buf
}

func appendParams(buf []byte, values ...int) []byte {
	for _, v := range values {
		buf = strconv.AppendInt(append(buf, ';'), int64(v), 10)
	}
	return buf
}

// appendParams appends the SGR parameters that select the style from any other.
func (st style) appendParams(buf []byte) []byte {
	buf = append(buf, '0')
	for _, a := range attributes {
		if st.attrs&a.bit != 0 {
			buf = appendParams(buf, a.on)
		}
	}
	if shape := byte(st.attrs >> underlineShift); shape == 1 {
		buf = append(buf, ";4"...)
	} else if shape > 1 {
		buf = append(buf, ';', '4', ':', '0'+shape)
	}
	return st.bg.appendParams(st.fg.appendParams(buf, 30), 40)
}

// appendPen appends what changes a terminal's pen from one style to another.
func (s *Screen) appendPen(buf []byte, from, to style) []byte {
	if from.link != to.link {
		link := s.links.get(to.link)
		if link == "" {
			link = ";"
		}
		buf = append(append(append(buf, "\x1b]8;"...), link...), st...)
		from.link = to.link
	}
	if from == to {
		return buf
	}
	buf = append(to.appendParams(append(buf, csi...)), 'm')
	if c := to.underlineColor; c != 0 {
		// On its own and with colons, so that a terminal which lacks SGR 58
		// does not read the colour's numbers as attributes.
		buf = append(buf, csi+"58"...)
		values := []int{5, int(c & 0xff)}
		if c&colorKind == rgbColor {
			values = []int{2, 0, int(c >> 16 & 0xff), int(c >> 8 & 0xff), int(c & 0xff)}
		}
		for _, v := range values {
			buf = strconv.AppendInt(append(buf, ':'), int64(v), 10)
		}
		buf = append(buf, 'm')
	}
	return buf
}
