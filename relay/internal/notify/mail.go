package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/url"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// mailer sends through the operator's SMTP server.
type mailer struct {
	host, port  string
	implicitTLS bool
	from        *netmail.Address
	options     []mail.Option
}

var errNoMail = protocol.Errorf(protocol.CodeUnsupported, "this relay has no mail server").
	WithHint("its operator can name one with: farhand-relay serve --smtp smtp://HOST --mail-from ADDRESS")

func newMailer(cfg Config) (*mailer, error) {
	if cfg.SMTP == "" {
		return nil, nil
	}
	u, err := url.Parse(cfg.SMTP)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || u.RawQuery != "" && u.RawQuery != "tls=off" {
		return nil, invalid("--smtp is not a mail server's URL").
			WithHint("write smtp://USER@HOST:587 for STARTTLS, smtps://USER@HOST:465 for TLS, or smtp://HOST:25?tls=off")
	}
	m := &mailer{host: u.Hostname(), port: cmp.Or(u.Port(), "587"), implicitTLS: u.Scheme == "smtps"}
	if m.from, err = netmail.ParseAddress(cfg.MailFrom); err != nil {
		return nil, invalid("--smtp needs the sender's address").WithHint("add --mail-from farhand@example.org")
	}
	policy, login := mail.TLSMandatory, mail.SMTPAuthAutoDiscover
	switch {
	case m.implicitTLS:
		m.port, policy = cmp.Or(u.Port(), "465"), mail.NoTLS // send has done the handshake
		login = mail.SMTPAuthPlainNoEnc
	case m.host == "localhost" || net.ParseIP(m.host).IsLoopback():
		policy, login = mail.NoTLS, mail.SMTPAuthPlainNoEnc
	case u.RawQuery != "":
		policy = mail.NoTLS
	}
	m.options = []mail.Option{mail.WithTLSPolicy(policy), mail.WithTimeout(sendTimeout)}
	if password, _ := u.User.Password(); u.User != nil {
		m.options = append(m.options, mail.WithSMTPAuth(login),
			mail.WithUsername(u.User.Username()), mail.WithPassword(cmp.Or(cfg.SMTPPassword, password)))
	}
	return m, nil
}

// checkRecipient returns the plain form of a mailto URL.
func (m *mailer) checkRecipient(u *url.URL) (string, error) {
	if m == nil {
		return "", errNoMail
	}
	typed, _ := url.PathUnescape(u.Opaque)
	if address, err := netmail.ParseAddress(typed); err != nil || address.Address != typed || u.RawQuery != "" {
		return "", invalid("%.80q is not one plain mail address", u.String()).WithHint("write mailto:you@example.org")
	}
	return "mailto:" + typed, nil
}

func (m *mailer) send(ctx context.Context, mailto string, message api.Notification) error {
	if m == nil {
		return errNoMail
	}
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(msg.From(m.from.String()), msg.To(strings.TrimPrefix(mailto, "mailto:"))); err != nil {
		return fmt.Errorf("%w: %w", errPermanent, err)
	}
	msg.Subject(message.Title)
	msg.SetDateWithValue(message.Time)
	// The same in each attempt, so that a mailbox can drop a repeat.
	msg.SetMessageIDWithValue(message.ID + m.from.Address[strings.LastIndex(m.from.Address, "@"):])
	msg.SetGenHeader("Auto-Submitted", "auto-generated")
	msg.SetBodyString(mail.TypeTextPlain, message.URL+"\n\n"+message.Body+"\n")

	// The client heeds a context only while it dials, so the connection is made
	// here and closed when ctx ends.
	address := net.JoinHostPort(m.host, m.port)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client, err := mail.NewClient(m.host, append([]mail.Option{
		mail.WithDialContextFunc(func(context.Context, string, string) (net.Conn, error) {
			if m.implicitTLS {
				return tls.Client(conn, &tls.Config{ServerName: m.host}), nil
			}
			return conn, nil
		}),
	}, m.options...)...)
	if err != nil {
		return err
	}
	err = client.DialAndSendWithContext(ctx, msg)
	refusal, _ := errors.AsType[*mail.SendError](err)
	switch {
	case msg.IsDelivered():
		return nil // whatever became of the QUIT
	case refusal != nil && refusal.ErrorCode() >= 500:
		return fmt.Errorf("%w: %w", errPermanent, err)
	case ctx.Err() != nil:
		return fmt.Errorf("the mail server did not answer: %w", ctx.Err())
	}
	return err
}
