package cli

import (
	"os"
	"strings"

	"rsc.io/qr"
)

// ShowQR draws content as a QR code on stderr, if that is a terminal.
func ShowQR(content string) {
	code, err := qr.Encode(content, qr.L)
	if err != nil || !IsTerminal(os.Stderr) {
		return
	}
	// Light modules are drawn. With colour that is right on any background.
	start, end := "", "\n"
	if Colorful(os.Stderr) {
		start, end = "\x1b[97;40m", "\x1b[m\n"
	}
	const margin = 2
	var picture strings.Builder
	for y := -margin; y < code.Size+margin; y += 2 {
		picture.WriteString(start)
		for x := -margin; x < code.Size+margin; x++ {
			switch upper, lower := code.Black(x, y), code.Black(x, y+1); {
			case upper && lower:
				picture.WriteString(" ")
			case upper:
				picture.WriteString("▄")
			case lower:
				picture.WriteString("▀")
			default:
				picture.WriteString("█")
			}
		}
		picture.WriteString(end)
	}
	_, _ = os.Stderr.WriteString(picture.String())
}
