package runner

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/farhand/farhand/runner/policy"
)

// maxEnded bounds the ended sessions that are kept, however small their logs.
const maxEnded = 10_000

// enforceLimits removes ended sessions that are too old or too many for the disk.
func (r *runner) enforceLimits() {
	r.mu.Lock()
	var doomed []*entry
	if r.policy != nil { // a policy that cannot be read may well have said to keep them
		doomed = r.enforceLimitsLocked(r.policy.Limits)
	}
	r.mu.Unlock()
	for _, e := range doomed {
		if err := os.RemoveAll(string(e.folder)); err != nil {
			r.log.Warn("cannot remove an old session", "error", err)
		}
	}
}

func (r *runner) enforceLimitsLocked(limits policy.Limits) (doomed []*entry) {
	var total int64
	var idle []*entry
	expired := time.Now().Add(-limits.Keep)
	overdue := false
	for _, e := range r.sessions {
		total += e.usage
		if !e.endedAt.IsZero() && e.users == 0 {
			idle = append(idle, e)
			overdue = overdue || e.endedAt.Before(expired)
		}
	}
	if overdue || total > limits.Disk || len(idle) > maxEnded {
		slices.SortFunc(idle, func(a, b *entry) int { return a.endedAt.Compare(b.endedAt) })
		for i, e := range idle {
			// Removing a session without a log would free nothing.
			if e.endedAt.Before(expired) || total > limits.Disk && e.usage > 0 || len(idle)-i > maxEnded {
				total -= e.usage
				r.forgetLocked(e)
				doomed = append(doomed, e)
			}
		}
	}
	r.shareDiskLocked(limits.Disk)
	return doomed
}

// shareDiskLocked caps the largest logs of live sessions where together they pass the limit.
func (r *runner) shareDiskLocked(disk int64) {
	var usages []int64
	for e := range r.live {
		usages = append(usages, e.usage)
	}
	limit := fairShare(disk, usages)
	for e := range r.live {
		// Small changes are not worth waking a holder for.
		if told := cmp.Or(e.logLimit, disk); e.watch != nil && (e.usage > limit && told > limit || told < limit*3/4) {
			e.logLimit = limit
			e.watch.LimitLog(limit)
		}
	}
}

// fairShare returns the size to which the largest of usages may grow, with all of them within total.
func fairShare(total int64, usages []int64) int64 {
	slices.Sort(usages)
	for i, usage := range usages {
		if share := total / int64(len(usages)-i); usage > share || i == len(usages)-1 {
			return max(share, 1)
		}
		total -= usage
	}
	return total
}
