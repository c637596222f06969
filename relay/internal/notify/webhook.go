package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	// Secrets and signatures follow Standard Webhooks, so its libraries check them.
	secretPrefix = "whsec_"
	// maxNtfyBody is where ntfy turns a message into an attachment.
	maxNtfyBody = 4095
)

func newSigningSecret() string {
	key := make([]byte, 32)
	rand.Read(key)
	return secretPrefix + base64.StdEncoding.EncodeToString(key)
}

func (s *Service) sendWebhook(ctx context.Context, t store.Target, message api.Notification) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.post(ctx, t.URL, t.Secret, message.ID, http.Header{"Content-Type": {"application/json"}}, body)
}

func (s *Service) sendNtfy(ctx context.Context, t store.Target, message api.Notification) error {
	address, err := url.Parse(t.URL)
	if err != nil {
		return err
	}
	switch address.Scheme {
	case "ntfy":
		address.Scheme = "https"
	case "ntfy+http":
		address.Scheme = "http"
	}
	header := http.Header{
		"Content-Type": {"text/plain; charset=utf-8"},
		"Title":        {mime.BEncoding.Encode("utf-8", message.Title)},
		"Click":        {message.URL},
	}
	if message.Event == api.NotifyApproval {
		header.Set("Priority", "high")
	}
	return s.post(ctx, address.String(), t.Secret, message.ID, header, []byte(text.Shorten(message.Body, maxNtfyBody)))
}

// post signs body and sends it.
func (s *Service) post(ctx context.Context, address, secret, id string, header http.Header, body []byte) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, secretPrefix))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(s.now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	header.Set("User-Agent", "farhand-relay/"+protocol.Version())

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return outcome(nil, err)
	}
	request.Header = header
	return outcome(s.http.Do(request))
}

// outcome judges an answer. Its error holds neither the URL nor the answer's body.
func outcome(response *http.Response, err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // lets the connection be used again
	switch status := response.StatusCode; {
	case status < 300:
		return nil
	case status < 400:
		return fmt.Errorf("%w: HTTP %d, and redirects are not followed", errPermanent, status)
	case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return fmt.Errorf("%w: HTTP %d", errPermanent, status)
	default:
		return fmt.Errorf("HTTP %d", status)
	}
}
