package link

import (
	"fmt"
	"time"

	"github.com/farhand/farhand/protocol"
)

// pace is a kind of traffic's trade between speed and what stands in queues.
type pace struct {
	start, floor, ceiling int
	slack                 time.Duration // of queue, on top of two round trips
	growth                float64       // of the window, for each byte acknowledged
}

var (
	// What is under way on a terminal must be shown before Ctrl-C shows.
	terminalPace = pace{start: 8 << 10, floor: 8 << 10, ceiling: 1 << 20, slack: 8 * time.Millisecond, growth: 0.5}
	bulkPace     = pace{start: 256 << 10, floor: 64 << 10, ceiling: protocol.MaxWindow, slack: 10 * time.Millisecond, growth: 2}
)

const (
	// yieldTrips is what a sender that yields keeps under way: a little more than one
	// round trip's worth, so that it can still find out when the link has become faster.
	yieldTrips = 1.5
	// So much of a round trip may be the programs' own work and not distance. More than
	// nearWindow for that part keeps every processor busy, and keystrokes waiting for one.
	nearTrip   = 2 * time.Millisecond
	nearWindow = 384 << 10
)

// Together these bound the frames under way, however small they are.
const (
	framesPerMark = 256
	maxMarks      = 32
)

// minWindow is what a receiver must take, whatever it announces.
const minWindow = 4 << 10

// Pacer decides how much a sender keeps under way on one channel. Its window
// follows what the receiver consumes in two round trips, so a far link is kept
// full and a slow one is not flooded. It is not safe for concurrent use.
type Pacer struct {
	pace
	terminal    bool
	window      int
	sent, acked uint64
	marks       []mark // the frames that asked for an Ack, oldest first
	lastMark    uint64
	unmarked    int // frames since then
	fastest     time.Duration
	yieldUntil  time.Time
}

type mark struct {
	sent, acked uint64 // as they stood after the frame
	at          time.Time
}

// NewPacer paces what is sent to a receiver that announced window.
func NewPacer(window int, terminal bool) *Pacer {
	p := &Pacer{pace: bulkPace, terminal: terminal}
	if terminal {
		p.pace = terminalPace
	}
	p.ceiling = min(p.ceiling, max(window, minWindow))
	p.floor = min(p.floor, p.ceiling)
	p.window = min(p.start, p.ceiling)
	return p
}

// Room is how many bytes the next Data frame may carry. After 0, an Ack is due.
func (p *Pacer) Room() int {
	piece, underWay := min(p.window/2, MaxData), int(p.sent-p.acked)
	switch {
	case len(p.marks) == 0:
		return min(piece, p.ceiling-underWay)
	case len(p.marks) >= maxMarks, p.window-underWay < piece/2:
		return 0
	}
	return min(piece, p.window-underWay)
}

// Sent counts a frame of n bytes, and gives the value for its Ack field. With
// ask it is true in any case.
func (p *Pacer) Sent(n int, ask bool) bool {
	p.sent += uint64(n)
	p.unmarked++
	if !ask && p.sent-p.lastMark < uint64(p.window/4) && p.unmarked < framesPerMark {
		return false
	}
	p.lastMark, p.unmarked = p.sent, 0
	p.marks = append(p.marks, mark{p.sent, p.acked, time.Now()})
	return true
}

// Acked takes an Ack's Bytes.
func (p *Pacer) Acked(bytes uint64) error {
	if bytes < p.acked || bytes > p.sent {
		return fmt.Errorf("%w: %d bytes acknowledged, after %d, of %d sent", protocol.ErrMalformed, bytes, p.acked, p.sent)
	}
	newly := bytes - p.acked
	p.acked = bytes
	reached := 0
	for reached < len(p.marks) && p.marks[reached].sent <= bytes {
		reached++
	}
	if reached > 0 {
		p.adapt(p.marks[reached-1], newly)
		p.marks = p.marks[:copy(p.marks, p.marks[reached:])]
	}
	return nil
}

// Yield gives up the queue that keeps bulk at full speed, since keystrokes would wait in it.
func (p *Pacer) Yield() { p.yieldUntil = time.Now().Add(protocol.YieldTime) }

func (p *Pacer) adapt(m mark, newly uint64) {
	now := time.Now()
	trip := max(now.Sub(m.at), time.Microsecond)
	yielding := now.Before(p.yieldUntil)
	// A queue that is still there at the smallest window is somebody else's, or the way has become longer.
	crowded := p.window == p.floor && !p.terminal && !yielding
	if p.fastest == 0 || trip < p.fastest || crowded {
		p.fastest = trip
	}
	rate := float64(p.acked-m.acked) / float64(trip)
	target := rate * float64(2*p.fastest+p.slack)
	if yielding {
		distance := max(p.fastest-nearTrip, 0)
		target = min(rate*yieldTrips*float64(nearTrip), nearWindow) + rate*yieldTrips*float64(distance)
	}
	next := min(target, float64(p.ceiling), float64(p.window)+p.growth*float64(newly))
	if next < float64(p.window) {
		next = (float64(p.window)*3 + next) / 4
	}
	p.window = max(int(next), p.floor)
}
