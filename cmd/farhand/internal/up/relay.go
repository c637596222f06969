package up

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/link"
)

// serveSetting is the value that serve will have for a flag, or "" for its default.
func (s *Stack) serveSetting(flag string) string {
	for _, word := range slices.Backward(s.options.Serve) {
		if value, ok := strings.CutPrefix(word, "--"+flag+"="); ok {
			return value
		}
	}
	return os.Getenv("FARHAND_RELAY_" + strings.ToUpper(flag))
}

// startRelay returns the URL of this account's relay, which it starts if need be.
func (s *Stack) startRelay(ctx context.Context) (string, error) {
	address, serving := cli.Served()
	if serving {
		if len(s.options.Serve) > 0 {
			cli.Noticef("the relay at %s is running already, and keeps the flags that it has", address)
		}
		return address, nil
	}
	// Left to choose, keep the last port, which saved logins and browsers know,
	// and failing that take any.
	attempts := [][]string{nil}
	if s.serveSetting("listen") == "" && s.serveSetting("url") == "" {
		attempts = append(attempts, []string{"--listen=127.0.0.1:0"})
		if last, err := url.Parse(address); err == nil && last.Scheme == "http" && last.Hostname() == "127.0.0.1" {
			attempts[0] = []string{"--listen=" + last.Host}
		}
	}
	var err error
	for _, listen := range attempts {
		if s.relay, err = startChild(s.dir, "farhand-relay", slices.Concat([]string{"serve"}, listen, s.options.Serve)...); err != nil {
			return "", err
		}
		err = s.await(ctx, "the relay to start", func() (bool, error) {
			address, serving = cli.Served()
			return serving, nil
		})
		if err == nil || ctx.Err() != nil {
			break
		}
		s.relay.stop()
	}
	return address, err
}

// logIn sets Login to an admin's, and makes a token only if the last one no longer serves.
func (s *Stack) logIn(ctx context.Context, address string) error {
	file := filepath.Join(s.dir, "up.login")
	var last link.Relay
	if content, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(content, &last) // a damaged one is replaced
	}
	s.Login = last
	s.Login.URL = address
	if strings.HasPrefix(address, "http:") {
		s.Login.Pin = ""
	}
	if last.Secret == "" || !accepted(ctx, s.Login) {
		token, err := s.newToken(ctx)
		if err == nil {
			s.Login, err = client.ParseLogin(token)
		}
		if err != nil {
			return err
		}
	}
	if s.Login != last {
		content, _ := json.Marshal(s.Login) // strings always encode
		if err := home.WriteFile(file, content); err != nil {
			return err
		}
	}
	// A login to another relay may be hard to get again, so it is never replaced.
	if saved, err := client.SavedLogin(); err != nil || saved != s.Login && saved.Secret == last.Secret {
		return client.SaveLogin(s.Login)
	}
	return nil
}

func accepted(ctx context.Context, login link.Relay) bool {
	c := client.New(login)
	defer c.Close()
	_, err := c.Me(ctx)
	return err == nil
}

func (s *Stack) newToken(ctx context.Context) (string, error) {
	if s.relay != nil {
		if first := s.relay.firstLine(); first != "" { // a first start prints one
			return first, nil
		}
	}
	admin := s.serveSetting("admin")
	if admin == "" {
		admin = "admin"
		if me, err := user.Current(); err == nil && protocol.ValidName(me.Username) {
			admin = me.Username
		}
	}
	// The database's URL may hold a password, so it stays out of argv.
	env := []string{"FARHAND_RELAY_DATABASE=" + s.serveSetting("database")}
	token, err := output(ctx, "farhand-relay", env, "token", "--user", admin, "--role", "admin", "--label", "farhand up")
	return string(token), err
}

// Token is Login as a word for FARHAND_TOKEN.
func (s *Stack) Token() string {
	return protocol.Token{Kind: protocol.LoginToken, URL: s.Login.URL, Pin: s.Login.Pin, Secret: s.Login.Secret}.Encode()
}
