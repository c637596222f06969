package runner

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/runner/enrollment"
)

func TestSecondLaneIsKeptUntilFiveMinutesAfterTheLastChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(runner)
		// A credential never goes out in plain HTTP, so each dial fails before it reaches the network.
		rl := &relay{Enrollment: enrollment.Enrollment{URL: "http://relay.invalid"}, runner: r, ctx: t.Context()}
		count := func(change int) {
			r.mu.Lock()
			defer r.mu.Unlock()
			rl.countChannelLocked(change)
		}
		for range 2 { // it comes back for the next work
			count(+1)
			count(-1)
			time.Sleep(4 * time.Minute)
			count(+1)
			count(+1)
			count(-1)
			time.Sleep(time.Hour)
			count(-1)
			idle := time.Now()
			r.running.Wait()
			require.Equal(t, 5*time.Minute, time.Since(idle))
		}
	})
}
