package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/protocol/transfer"
)

const (
	redrawEvery = 100 * time.Millisecond
	barCells    = 20
	eraseRest   = "\x1b[K"
)

// progressBar keeps one line of stderr up to date.
type progressBar struct {
	name    string
	enabled bool

	began, drawn time.Time
	showing      bool
}

func newProgressBar(name string, enabled bool) *progressBar {
	return &progressBar{name: text.Line(name), enabled: enabled, began: time.Now()}
}

func (b *progressBar) update(p transfer.Progress) {
	if b.enabled && time.Since(b.drawn) >= redrawEvery {
		b.draw(p)
	}
}

// finish leaves the last state on the screen.
func (b *progressBar) finish(p transfer.Progress) {
	if b.enabled {
		p.TotalBytes = p.Bytes
		b.draw(p)
		fmt.Fprintln(os.Stderr)
	}
}

// clear makes room for a notice.
func (b *progressBar) clear() {
	if b.showing {
		fmt.Fprint(os.Stderr, "\r"+eraseRest)
		b.showing = false
	}
}

func (b *progressBar) draw(p transfer.Progress) {
	b.drawn, b.showing = time.Now(), true
	done := 1.0
	if p.Bytes < p.TotalBytes { // the totals come from the sender, and may be anything
		done = float64(p.Bytes) / float64(p.TotalBytes)
	}
	filled := int(done * barCells)
	rate := float64(p.Bytes-p.Reused) / max(time.Since(b.began).Seconds(), 0.001)
	figures := fmt.Sprintf(" [%-*s] %3d%% %s, %s/s", barCells, strings.Repeat("=", filled), int(done*100), byteSize(float64(p.Bytes)), byteSize(rate))
	if p.TotalFiles > 1 {
		figures += fmt.Sprintf(", %d/%d files", p.Files, p.TotalFiles)
	}
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil || width < 10 {
		width = 80
	}
	// No character takes more cells than bytes, so this line never wraps.
	name := text.Shorten(b.name, max(width-1-len(figures), 8))
	fmt.Fprint(os.Stderr, "\r"+text.Shorten(name+figures, width-1)+eraseRest)
}

func byteSize(n float64) string {
	if n < 1024 {
		return fmt.Sprintf("%.0f B", n)
	}
	units := "KMGT"
	for n /= 1024; n >= 1024 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", n, units[0])
}
