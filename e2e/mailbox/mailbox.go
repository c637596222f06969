// Package mailbox is an SMTP server on loopback that keeps what it receives.
package mailbox

import (
	"crypto/tls"
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// Password is the one that the server takes, from any user.
const Password = "made-up password"

// Message is a mail that has been received, decoded.
type Message struct {
	User    string // who logged in, if anybody
	To      []string
	Header  mail.Header
	Subject string
	Body    string
}

// Server is a running mail server.
type Server struct {
	Address string

	mu       sync.Mutex
	messages []Message
	hook     func(Message) error
}

// Start serves until the test ends.
func Start(t testing.TB) *Server { return StartWithTLS(t, nil) }

// StartWithTLS is Start for a server that offers STARTTLS, and takes no login before it.
func StartWithTLS(t testing.TB, config *tls.Config) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &Server{Address: listener.Addr().String()}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{server: s}, nil }))
	server.Domain, server.TLSConfig, server.AllowInsecureAuth = "localhost", config, config == nil
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
		server.Close()
	})
	return s
}

// Intercept has hook see each mail before it is accepted. It may block, or refuse with an error.
func (s *Server) Intercept(hook func(Message) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Refusal is an error for Intercept with an SMTP status.
func Refusal(status int) error { return &smtp.SMTPError{Code: status, Message: "not accepted"} }

// Await returns the first mail whose subject or body holds text.
func (s *Server) Await(t testing.TB, text string) (found Message) {
	t.Helper()
	testkit.Eventually(t, "a mail with "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.IndexFunc(s.messages, func(m Message) bool { return strings.Contains(m.Subject+"\n"+m.Body, text) })
		if i >= 0 {
			found = s.messages[i]
		}
		return i >= 0
	})
	return found
}

type session struct {
	server *Server
	user   string
	to     []string
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if password != Password {
			return errors.New("wrong password")
		}
		s.user = user
		return nil
	}), nil
}

func (*session) Mail(string, *smtp.MailOptions) error { return nil }
func (*session) Logout() error                        { return nil }
func (s *session) Reset()                             { s.to = nil }

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	parsed, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(quotedprintable.NewReader(parsed.Body))
	if err != nil {
		return err
	}
	m := Message{User: s.user, To: s.to, Header: parsed.Header, Body: strings.ReplaceAll(string(body), "\r\n", "\n")}
	if m.Subject, err = new(mime.WordDecoder).DecodeHeader(parsed.Header.Get("Subject")); err != nil {
		return err
	}
	s.server.mu.Lock()
	hook := s.server.hook
	s.server.mu.Unlock()
	if hook != nil {
		if err := hook(m); err != nil {
			return err
		}
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.messages = append(s.server.messages, m)
	return nil
}
