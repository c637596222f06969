package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
)

const ssoPatience = 10 * time.Minute // as long as the relay remembers the attempt

// logInWithSSO logs in through a browser, at the relay's address or else the saved one's.
func logInWithSSO(ctx context.Context, address string) error {
	relay, err := ssoRelay(address)
	if err != nil {
		return err
	}
	c := client.New(relay)
	defer c.Close()
	var methods api.SignInMethods
	if err := c.Do(ctx, http.MethodGet, "/v1/signin", nil, &methods); err != nil {
		return err
	}
	if !methods.SSO {
		return protocol.Errorf(protocol.CodeUnsupported, "%s has no single sign-on", relay.URL).WithHint("log in with a token: farhand login")
	}

	exchange := api.SSOExchange{Verifier: rand.Text() + rand.Text()}
	sum := sha256.Sum256([]byte(exchange.Verifier))
	if exchange.Code, err = awaitBrowser(ctx, relay.URL, base64.RawURLEncoding.EncodeToString(sum[:])); err != nil {
		return err
	}
	var token api.Token
	if err := c.Do(ctx, http.MethodPost, "/v1/signin/sso/token", exchange, &token); err != nil {
		return err
	}
	issued, err := client.ParseLogin(token.Token)
	if err != nil {
		return err
	}
	relay.Secret = issued.Secret
	return logIn(ctx, relay)
}

func ssoRelay(address string) (relay link.Relay, err error) {
	saved, _ := client.SavedLogin()
	if address == "" && saved.URL == "" {
		return relay, protocol.Errorf(protocol.CodeInvalid, "which relay?").WithHint("name it: farhand login --sso --relay https://relay.example")
	}
	if relay.URL = saved.URL; address != "" {
		relay.URL, err = protocol.ParseRelayURL(address)
	}
	if relay.URL == saved.URL {
		relay.Pin = saved.Pin
	}
	return relay, err
}

// awaitBrowser sends the user to the relay, and returns the code that their
// browser brings back to a loopback port. A browser on another computer cannot
// reach that port, so the address at which it gave up can be pasted instead.
func awaitBrowser(ctx context.Context, relayURL, challenge string) (code string, err error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	results := make(chan url.Values, 1)
	offer := func(result url.Values) bool {
		if result.Get("challenge") != challenge {
			return false
		}
		select {
		case results <- result:
		default:
		}
		return true
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !offer(r.URL.Query()) {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "Farhand: you can close this tab, and go back to the terminal.")
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() {
		// The browser should get its page, but may also hold a spare connection open.
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(grace)
	}()

	page := fmt.Sprintf("%s/v1/signin/sso?port=%d&challenge=%s", relayURL, listener.Addr().(*net.TCPAddr).Port, challenge)
	cli.Noticef("sign in at %s", page)
	if cli.Interactive() {
		cli.Noticef("if the browser is on another computer, it ends at a page that does not load: paste that page's address here")
		openBrowser(page)
		go readPastedAddresses(offer) // ends with the process, since a terminal's read cannot be interrupted
	}
	select {
	case result := <-results:
		if message := result.Get("error"); message != "" {
			return "", &protocol.Error{Code: protocol.CodeForbidden, Message: message, Hint: result.Get("hint")}
		}
		return result.Get("code"), nil
	case <-time.After(ssoPatience):
		return "", protocol.Errorf(protocol.CodeUnauthorized, "nobody signed in within ten minutes").WithHint("run farhand login --sso again")
	}
}

func readPastedAddresses(offer func(url.Values) bool) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if pasted, err := url.Parse(strings.TrimSpace(lines.Text())); err == nil && !pasted.Query().Has("port") && offer(pasted.Query()) {
			return
		}
		cli.Noticef("that is not this sign-in's last address, which begins with http://127.0.0.1:")
	}
}

// openBrowser tries the desktop's browser. Without a desktop, xdg-open would take over the terminal.
func openBrowser(page string) {
	opener := "open"
	if runtime.GOOS != "darwin" {
		if opener = "xdg-open"; os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "" {
			return
		}
	}
	if cmd := exec.Command(opener, page); cmd.Start() == nil {
		_ = cmd.Process.Release()
	}
}
