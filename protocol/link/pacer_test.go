package link

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
)

// simulate sends for 20 s over a link of rate bytes a second. Of the second half
// it gives the share of the link that was used, and the longest wait in its queue.
func simulate(t *testing.T, p *Pacer, rate float64, roundTrip time.Duration, typing bool) (used float64, queue time.Duration) {
	type ack struct {
		bytes uint64
		due   time.Time
	}
	var acks []ack
	sent, counted := p.sent, uint64(0)
	half, free := time.Now().Add(10*time.Second), time.Now()
	for end := half.Add(10 * time.Second); time.Now().Before(end); {
		if typing {
			p.Yield()
		}
		n := p.Room()
		if n == 0 {
			time.Sleep(time.Until(acks[0].due))
			require.NoError(t, p.Acked(acks[0].bytes))
			acks = acks[1:]
			continue
		}
		if free.Before(time.Now()) {
			free = time.Now()
		}
		if time.Now().After(half) {
			counted, queue = counted+uint64(n), max(queue, time.Until(free))
		}
		free = free.Add(time.Duration(float64(n) / rate * float64(time.Second)))
		if sent += uint64(n); p.Sent(n, false) {
			acks = append(acks, ack{sent, free.Add(roundTrip)})
		}
	}
	for _, a := range acks {
		time.Sleep(time.Until(a.due))
		require.NoError(t, p.Acked(a.bytes))
	}
	return float64(counted) / rate / 10, queue
}

func TestWindowsFillAFarLinkAndDoNotFloodASlowOne(t *testing.T) {
	for _, c := range []struct {
		terminal         bool
		rate             float64
		roundTrip, queue time.Duration
	}{
		{false, 50e6, 50 * time.Millisecond, 100 * time.Millisecond},
		{false, 1e6, 200 * time.Millisecond, time.Second},
		{true, 1e6, time.Millisecond, 30 * time.Millisecond},
		{true, 100e3, 50 * time.Millisecond, 200 * time.Millisecond},
		{true, 5e6, 50 * time.Millisecond, 100 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			used, queue := simulate(t, NewPacer(protocol.MaxWindow, c.terminal), c.rate, c.roundTrip, false)
			require.Greater(t, used, 0.9, "%+v", c)
			require.Less(t, queue, c.queue, "%+v", c)
		})
	}
}

func TestBulkThatYieldsShortensItsQueueAndStillFillsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(protocol.MaxWindow, false)
		_, alone := simulate(t, p, 50e6, 50*time.Millisecond, false)
		used, typing := simulate(t, p, 50e6, 50*time.Millisecond, true)
		require.Less(t, typing, alone*2/3)
		require.Greater(t, used, 0.9)
		_, after := simulate(t, p, 50e6, 50*time.Millisecond, false)
		require.Greater(t, after, 2*typing)
	})
}

func TestBulkFillsALinkWhoseRoundTripHasGrown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(protocol.MaxWindow, false)
		simulate(t, p, 10e6, 5*time.Millisecond, false)
		used, _ := simulate(t, p, 10e6, 100*time.Millisecond, false)
		require.Greater(t, used, 0.9)
	})
}

func TestPacerStaysWithinTheReceiversWindowAndAlwaysAwaitsAnAck(t *testing.T) {
	for _, size := range []int{1, 1000, MaxData} {
		p, underWay, frames, asked := NewPacer(100<<10, false), 0, 0, false
		for ; p.Room() > 0; frames++ {
			n := min(size, p.Room())
			asked = p.Sent(n, false) || asked
			underWay += n
		}
		require.True(t, asked)
		require.LessOrEqual(t, underWay, 100<<10)
		require.LessOrEqual(t, frames, framesPerMark*maxMarks)
		require.Error(t, p.Acked(uint64(underWay+1)))
	}
}

// Here the processors are the link, and its round trip is whatever the first frames happened to take.
func TestBulkThatYieldsOnANearLinkKeepsASmallWindow(t *testing.T) {
	for _, roundTrip := range []time.Duration{100 * time.Microsecond, time.Millisecond, 1500 * time.Microsecond} {
		synctest.Test(t, func(t *testing.T) {
			p := NewPacer(protocol.MaxWindow, false)
			simulate(t, p, 400e6, roundTrip, false)
			require.Greater(t, p.window, 4*nearWindow)
			simulate(t, p, 400e6, roundTrip, true)
			require.InDelta(t, nearWindow, p.window, 1<<10, roundTrip)
		})
	}
}
