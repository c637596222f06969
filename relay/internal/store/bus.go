package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	sendNotice  = `SELECT pg_notify('farhand', $1)`
	maxNotice   = 7900 // PostgreSQL refuses a payload of 8,000 bytes
	relistenGap = 500 * time.Millisecond
	quietProbe  = 15 * time.Second // silence after which the listener checks its connection
)

// bus hands each notice to this node's subscribers. On PostgreSQL the notices
// of all nodes, this one included, arrive through LISTEN.
type bus struct {
	mu     sync.Mutex
	topics map[string]map[*subscriber]struct{}

	stop context.CancelFunc // nil on SQLite
	done sync.WaitGroup
}

type subscriber struct{ deliver func(payload string) }

// Publish tells every node's subscribers of a change, after it is committed.
// The payload is a short, non-empty text that names what changed.
func (s *Store) Publish(ctx context.Context, topic, payload string) error {
	if size := len(topic) + len(payload); size > maxNotice {
		return fmt.Errorf("a notice of %d bytes on %q is over the limit of %d", size, topic, maxNotice)
	}
	if !s.Postgres() {
		s.bus.deliver(topic, payload)
		return nil
	}
	_, err := s.Exec(ctx, sendNotice, topic+" "+payload)
	return err
}

// Subscribe calls deliver for each notice on a topic, which is one word.
// An empty payload means that notices may have been missed, so the subscriber
// should read the store afresh. Calls may overlap, and must not block.
func (s *Store) Subscribe(topic string, deliver func(payload string)) (cancel func()) {
	b, sub := &s.bus, &subscriber{deliver}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.topics == nil {
		b.topics = map[string]map[*subscriber]struct{}{}
	}
	if b.topics[topic] == nil {
		b.topics[topic] = map[*subscriber]struct{}{}
	}
	b.topics[topic][sub] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.topics[topic], sub)
		if len(b.topics[topic]) == 0 {
			delete(b.topics, topic)
		}
	}
}

func (b *bus) deliver(topic, payload string) {
	b.mu.Lock()
	subs := slices.Collect(maps.Keys(b.topics[topic]))
	b.mu.Unlock()
	for _, sub := range subs {
		sub.deliver(payload)
	}
}

func (b *bus) announceGap() {
	b.mu.Lock()
	topics := slices.Collect(maps.Keys(b.topics))
	b.mu.Unlock()
	for _, topic := range topics {
		b.deliver(topic, "")
	}
}

// listen returns once notices flow, and keeps them flowing until close.
func (b *bus) listen(ctx context.Context, config *pgx.ConnConfig) error {
	conn, err := dialListener(ctx, config)
	if err != nil {
		return err
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.done.Go(func() {
		for {
			b.receive(ctx, conn)
			for conn = nil; conn == nil; conn, _ = dialListener(ctx, config) {
				select {
				case <-ctx.Done():
					return
				case <-time.After(relistenGap):
				}
			}
			b.announceGap()
		}
	})
	return nil
}

func dialListener(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, `LISTEN farhand`); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// receive delivers notices until the connection fails or ctx ends.
func (b *bus) receive(ctx context.Context, conn *pgx.Conn) {
	defer conn.Close(ctx)
	for {
		wait, cancel := context.WithTimeout(ctx, quietProbe)
		notice, err := conn.WaitForNotification(wait)
		cancel()
		if err == nil {
			topic, payload, _ := strings.Cut(notice.Payload, " ")
			b.deliver(topic, payload)
			continue
		}
		probe, cancel := context.WithTimeout(ctx, connectTimeout)
		err = conn.Ping(probe)
		cancel()
		if err != nil {
			return
		}
	}
}

func (b *bus) close() {
	if b.stop != nil {
		b.stop()
		b.done.Wait()
	}
}

// TxAndPublish is Tx and then Publish, with no moment between them at which the
// death of this node could leave the others unaware of the change.
func (s *Store) TxAndPublish(ctx context.Context, topic, payload string, fn func(*Tx) error) error {
	err := s.Tx(ctx, func(tx *Tx) error {
		err := fn(tx)
		if err == nil && s.Postgres() {
			_, err = tx.Exec(ctx, sendNotice, topic+" "+payload)
		}
		return err
	})
	if err == nil && !s.Postgres() {
		s.bus.deliver(topic, payload)
	}
	return err
}
