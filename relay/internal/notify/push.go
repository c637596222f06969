package notify

import (
	"context"
	"crypto/ecdh"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	webpush "github.com/SherClockHolmes/webpush-go"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	// A push message holds 3,993 bytes. This much text fits beside the other
	// fields even when JSON has to escape most of it.
	maxPushBody = 400
)

// pushSecret checks a subscription's keys, and joins them for the store.
func pushSecret(keys api.PushKeys) (string, error) {
	decode := func(key string) []byte {
		raw, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(key, "="))
		return raw
	}
	public, secret := decode(keys.P256dh), decode(keys.Auth)
	if _, err := ecdh.P256().NewPublicKey(public); err != nil || len(secret) != 16 {
		return "", invalid("the push subscription's keys are malformed").WithHint("send those of PushSubscription.toJSON()")
	}
	return base64.RawURLEncoding.EncodeToString(public) + " " + base64.RawURLEncoding.EncodeToString(secret), nil
}

// vapidKeys returns the key pair with which the relay signs push messages.
func (s *Service) vapidKeys(ctx context.Context) (private, public string, err error) {
	pair, err := s.store.Secret(ctx, "vapid", func() ([]byte, error) {
		private, public, err := webpush.GenerateVAPIDKeys()
		return []byte(private + " " + public), err
	})
	private, public, _ = strings.Cut(string(pair), " ")
	return private, public, err
}

// PushKey returns the key that a browser subscribes with.
func (s *Service) PushKey(ctx context.Context) (api.PushKey, error) {
	_, public, err := s.vapidKeys(ctx)
	return api.PushKey{Key: public}, err
}

func (s *Service) sendPush(ctx context.Context, t store.Target, message api.Notification) error {
	options := webpush.Options{
		HTTPClient: s.http, TTL: int(giveUp.Seconds()), Urgency: webpush.UrgencyNormal,
		// Push services want a contact, and take only an https URL or a mail address.
		Subscriber: strings.Replace(s.url, "http:", "https:", 1),
	}
	var err error
	if options.VAPIDPrivateKey, options.VAPIDPublicKey, err = s.vapidKeys(ctx); err != nil {
		return err
	}
	switch message.Event {
	case api.NotifyPlan:
		message.Body = "Open it to read and decide." // part of a plan would mislead
	case api.NotifyApproval:
		options.Urgency = webpush.UrgencyHigh
		if end := strings.LastIndex(message.Body, "\n\n"); end >= 0 {
			message.Body = message.Body[:end] // a tap replaces the commands that follow
		}
	}
	message.Body = text.Shorten(message.Body, maxPushBody)
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	subscription := webpush.Subscription{Endpoint: t.URL}
	subscription.Keys.P256dh, subscription.Keys.Auth, _ = strings.Cut(t.Secret, " ")
	response, err := webpush.SendNotificationWithContext(ctx, payload, &subscription, &options)
	if err = outcome(response, err); response != nil && (response.StatusCode == http.StatusGone || response.StatusCode == http.StatusNotFound) {
		return errGone
	}
	return err
}
