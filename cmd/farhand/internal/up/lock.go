package up

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// A lock is a file that processes take turns with. It is let go when they end.
type lock struct{ *os.File }

func openLock(dir, name string) (*lock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	return &lock{f}, err
}

// try also succeeds on a file system without locks, which should not keep one up from working.
func (l *lock) try(how int) bool {
	return syscall.Flock(int(l.Fd()), how|syscall.LOCK_NB) != syscall.EWOULDBLOCK
}

func (l *lock) take(ctx context.Context, how int) error {
	for !l.try(how) {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
