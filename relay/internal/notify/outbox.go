package notify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/wake"
)

const (
	sendTimeout = 45 * time.Second
	// claimTime is how long a message stays with a node that has died.
	claimTime = 2 * time.Minute

	firstRetry = 2 * time.Second
	lastRetry  = 15 * time.Minute
	giveUp     = 24 * time.Hour

	// A wake-up comes before its transaction commits, so the outbox is read soon
	// after one and then ever more rarely. That also finds the retries that fall due.
	firstPoll = 20 * time.Millisecond
	lastPoll  = 15 * time.Second

	// maxSending is for each kind, so that a slow mail server holds up no webhook.
	maxSending = 64
)

var (
	// errPermanent marks a failure that no retry would mend.
	errPermanent = errors.New("refused")
	// errGone says that a browser has dropped its subscription.
	errGone = fmt.Errorf("%w: the subscription has ended", errPermanent)
)

// Run delivers messages until ctx ends, one at a time to each target.
func (s *Service) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer s.http.CloseIdleConnections()
	defer senders.Wait()
	if !s.store.Postgres() {
		// There is no other node, so any claim is left from before a crash.
		s.report(ctx, s.store.ReleaseDeliveries(ctx))
	}

	busy, sending := map[string]bool{}, map[string]int{}
	finished := make(chan store.Target)
	for pause := lastPoll; ; {
		due, err := s.store.DueTargets(ctx, s.now())
		s.report(ctx, err)
		for _, t := range due {
			if busy[t.ID] || sending[t.Kind] == maxSending {
				continue
			}
			busy[t.ID] = true
			sending[t.Kind]++
			senders.Go(func() {
				if s.report(ctx, s.deliverNext(ctx, t)) {
					wake.Sleep(ctx, firstRetry) // the message is still due, and would be tried without a pause
				}
				select {
				case finished <- t:
				case <-ctx.Done():
				}
			})
		}
		select {
		case t := <-finished:
			delete(busy, t.ID)
			sending[t.Kind]--
			pause = firstPoll
		case <-s.wakeUp:
			pause = firstPoll
		case <-time.After(pause):
			pause = min(2*pause, lastPoll)
		case <-ctx.Done():
			return
		}
	}
}

// report logs a failure of the store, and says whether there was one.
func (s *Service) report(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot use the outbox", "error", err)
	}
	return err != nil
}

// deliverNext makes one attempt at t's oldest due message. Its error is the store's.
func (s *Service) deliverNext(ctx context.Context, t store.Target) error {
	d, err := s.store.ClaimDelivery(ctx, t.ID, s.now(), s.now().Add(claimTime))
	if errors.Is(err, store.ErrNotFound) {
		return nil // another node has it
	}
	if err != nil {
		return err
	}
	failure := s.send(ctx, t, d.Message)
	stopping := ctx.Err() != nil

	// The outcome is recorded even while the relay stops, or it would be sent again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	switch {
	case failure == nil:
		err = s.store.RemoveDelivery(ctx, d.ID)
	case stopping:
		return s.store.DelayDelivery(ctx, d.ID, s.now())
	case errors.Is(failure, errGone):
		return s.store.RemoveTarget(ctx, t.ID)
	case errors.Is(failure, errPermanent), s.now().Sub(d.Message.Time) > giveUp:
		s.log.Warn("dropped a notification", "user", t.User, "target", describe(t), "attempts", d.Attempts, "error", errorText(failure))
		err = s.store.RemoveDelivery(ctx, d.ID)
	default:
		s.log.Debug("will retry a notification", "user", t.User, "target", describe(t), "attempts", d.Attempts, "error", errorText(failure))
		err = s.store.DelayDelivery(ctx, d.ID, s.now().Add(min(firstRetry<<min(d.Attempts-1, 16), lastRetry)))
	}
	return errors.Join(err, s.store.SetTargetError(ctx, t.ID, errorText(failure)))
}

func (s *Service) send(ctx context.Context, t store.Target, message api.Notification) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	switch t.Kind {
	case api.TargetMail:
		return s.mailer.send(ctx, t.URL, message)
	case api.TargetWebhook:
		return s.sendWebhook(ctx, t, message)
	case api.TargetNtfy:
		return s.sendNtfy(ctx, t, message)
	case api.TargetPush:
		return s.sendPush(ctx, t, message)
	}
	return fmt.Errorf("this relay cannot send to a target of kind %q", t.Kind)
}

// errorText makes a failure fit to store and show. Parts of it come from the other end.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return text.Shorten(text.Line(err.Error()), 400)
}
