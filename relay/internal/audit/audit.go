// Package audit records who did what, and who was refused, without making
// any request wait for the database.
package audit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	maxPending   = 20_000 // events held while the database is away
	maxName      = 128
	maxDetail    = 4096
	batchDelay   = 200 * time.Millisecond // keeps the write out of the way of the command that caused it
	retryDelay   = 2 * time.Second
	writeTimeout = 30 * time.Second
)

// Log is the audit log. Run writes what Record takes.
type Log struct {
	store *store.Store
	log   *slog.Logger
	node  string // keeps the ids of different processes apart
	wake  wake.Signal

	flushing sync.Mutex // held across a write, so that Flush also waits for one under way

	mu      sync.Mutex
	pending []api.AuditEvent
	last    int64 // the latest id's time, so that ids rise whatever the clock does
	spilled int
}

// New returns a log that writes to st. What cannot be stored goes to log.
func New(st *store.Store, log *slog.Logger) *Log {
	var node [3]byte
	_, _ = rand.Read(node[:])
	return &Log{store: st, log: log, node: hex.EncodeToString(node[:]), wake: wake.New()}
}

// Record stamps an event with its id and time, and queues it.
func (l *Log) Record(e api.AuditEvent) {
	e.Time = time.Now()
	e.Detail = storable(e.Detail, maxDetail)
	for _, field := range []*string{&e.User, &e.Action, &e.Machine, &e.Session, &e.Address} {
		*field = storable(*field, maxName)
	}

	l.mu.Lock()
	l.last = max(l.last+1, e.Time.UnixMicro())
	e.ID = fmt.Sprintf("%014x%s", l.last, l.node)
	full := len(l.pending) >= maxPending
	if full {
		l.spilled++
	} else {
		l.pending = append(l.pending, e)
	}
	l.mu.Unlock()

	if full {
		l.spill(e)
	}
	l.wake.Send()
}

// storable bounds text and removes what PostgreSQL refuses, since one such
// event would hold up all that follow it.
func storable(text string, limit int) string {
	if len(text) > limit {
		text = fmt.Sprintf("%s… (%d bytes in all)", text[:limit], len(text))
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func (l *Log) spill(e api.AuditEvent) {
	l.log.Error("audit event not stored", "at", e.Time, "user", e.User, "action", e.Action,
		"machine", e.Machine, "session", e.Session, "refused", e.Refused, "address", e.Address)
}

// Flush writes what is queued. After a failure it stays queued.
func (l *Log) Flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	batch := l.pending
	l.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := l.store.AddAuditEvents(ctx, batch); err != nil {
		return err
	}

	l.mu.Lock()
	l.pending = append([]api.AuditEvent(nil), l.pending[len(batch):]...)
	spilled := l.spilled
	l.spilled = 0
	l.mu.Unlock()
	if spilled > 0 {
		l.Record(api.AuditEvent{Action: "audit.gap", Detail: fmt.Sprintf("%d events are only in the relay's log", spilled)})
	}
	return nil
}

// Run writes events in batches until ctx ends, and then writes the rest.
func (l *Log) Run(ctx context.Context) {
	defer l.drain()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		for delay := batchDelay; wake.Sleep(ctx, delay); delay = retryDelay {
			err := l.Flush(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			l.log.Warn("cannot write the audit log; will retry", "error", err)
		}
	}
}

func (l *Log) drain() {
	if l.Flush(context.Background()) == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.pending {
		l.spill(e)
	}
}

// Prune deletes the events older than keep, now and every hour until ctx ends.
func (l *Log) Prune(ctx context.Context, keep time.Duration) {
	for more := true; more; more = wake.Sleep(ctx, time.Hour) {
		if err := l.store.PruneAuditEvents(ctx, time.Now().Add(-keep)); err != nil && ctx.Err() == nil {
			l.log.Warn("cannot prune the audit log", "error", err)
		}
	}
}
