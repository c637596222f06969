package api

import "time"

// Events that a user is told of.
const (
	NotifyPlan     = "plan"     // a plan is ready; admins only
	NotifyApproval = "approval" // an approval waits
	NotifyFinished = "finished" // an agent has finished a turn
	NotifyTest     = "test"
)

// Kinds of Target.
const (
	TargetMail    = "mail"
	TargetWebhook = "webhook"
	TargetNtfy    = "ntfy"
	TargetPush    = "push"
)

// AddTarget is the body of POST /v1/notify, which answers with the Target.
// Adding a URL again replaces its target.
type AddTarget struct {
	// URL is mailto:ADDRESS, a webhook's http(s) URL, or an ntfy topic as
	// ntfy://HOST/TOPIC (ntfy+http:// without TLS). With Keys it is the endpoint
	// of a browser's push subscription.
	URL    string    `json:"url"`
	Keys   *PushKeys `json:"keys,omitempty"`
	Events []string  `json:"events,omitempty"` // default: all
}

// PushKeys are the keys of PushSubscription.toJSON().
type PushKeys struct {
	P256dh string `json:"p256dh"`
	Auth   string `json:"auth"`
}

// PushKey answers GET /v1/notify/push-key.
type PushKey struct {
	// Key is the applicationServerKey to subscribe with, in base64url.
	Key string `json:"key"`
}

// Target is a place where the caller is told, a row of GET /v1/notify.
// DELETE /v1/notify/{id} removes one. POST /v1/notify/{id}/test sends it a
// message at once, and answers with the Target, whose Error tells the outcome.
type Target struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	URL       string    `json:"url"` // without its password
	Events    []string  `json:"events"`
	CreatedAt time.Time `json:"created_at"`
	Error     string    `json:"error,omitempty"`  // why the last attempt failed
	Secret    string    `json:"secret,omitempty"` // signs a webhook; given only at creation
}

// Notification is the body of a webhook, and the payload of a push message.
type Notification struct {
	// ID is the same in each attempt to deliver it.
	ID    string    `json:"id"`
	Event string    `json:"event"`
	Time  time.Time `json:"time"`
	Title string    `json:"title"`
	Body  string    `json:"body"`
	URL   string    `json:"url"` // its page in the console
	// Tag names the approval, proposal or session. A later message with the same tag replaces this one.
	Tag string `json:"tag"`
}
