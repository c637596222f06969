package relay

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

const (
	challengeLength = 43 // a SHA-256 in base64url
	ssoCookieLife   = 15 * time.Minute
)

var errNoSSO = protocol.Errorf(protocol.CodeNotFound, "this relay has no single sign-on").WithHint("log in with a token")

func (s *Server) ssoRoutes() []route {
	return []route{
		{"GET /v1/signin/sso", auth.Public, s.beginSSO},
		{"GET " + auth.SSOCallback, auth.Public, s.finishSSO},
		{"POST /v1/signin/sso/token", auth.Public, s.exchangeSSO},
	}
}

// stateCookie ties a sign-in to the browser that began it, so that nobody can
// sign another's browser in to their own account. It is Lax, since it has to
// come along from the provider's site.
func (s *Server) stateCookie(state string, expires time.Time) *http.Cookie {
	cookie := s.newCookie(s.cookie+"-sso", state, expires)
	cookie.SameSite = http.SameSiteLaxMode
	return cookie
}

func (s *Server) beginSSO(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	if s.sso == nil {
		return errNoSSO
	}
	if err := s.limits.beginCeremony(id.Addr); err != nil {
		return err
	}
	var terminal *auth.Terminal
	if query := r.URL.Query(); query.Has("port") {
		port, err := strconv.ParseUint(query.Get("port"), 10, 16)
		if err != nil || port == 0 || len(query.Get("challenge")) != challengeLength {
			return protocol.Errorf(protocol.CodeInvalid, "the sign-in address is cut short or damaged").WithHint("copy all of it again")
		}
		terminal = &auth.Terminal{Port: int(port), Challenge: query.Get("challenge")}
	}
	// The cookie must be set on the host that the provider returns to.
	if console := s.auth.ConsoleURL(); console != s.URL() && r.Host == s.url.Host {
		return redirect(w, r, console+"/v1/signin/sso?"+r.URL.Query().Encode())
	}
	page, state, err := s.sso.Begin(r.Context(), terminal)
	if err != nil {
		return s.failSSO(w, r, id, terminal, err)
	}
	http.SetCookie(w, s.stateCookie(state, time.Now().Add(ssoCookieLife)))
	return redirect(w, r, page)
}

func (s *Server) finishSSO(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	if s.sso == nil {
		return errNoSSO
	}
	state, code := r.URL.Query().Get("state"), r.URL.Query().Get("code")
	if cookie, err := r.Cookie(s.cookie + "-sso"); err != nil || cookie.Value != state {
		return s.failSSO(w, r, id, nil, auth.ErrSSOExpired)
	}
	if err := s.limits.beginCeremony(id.Addr); err != nil {
		return err
	}
	http.SetCookie(w, s.stateCookie("", time.Unix(1, 0)))
	attempt, err := s.sso.Resume(r.Context(), state)
	if err != nil {
		return s.failSSO(w, r, id, nil, err)
	}
	if attempt.Terminal != nil {
		if code, err = s.sso.HandOver(r.Context(), attempt, code, browser(r, id)); err != nil {
			return s.failSSO(w, r, id, attempt.Terminal, err)
		}
		return redirect(w, r, terminalURL(attempt.Terminal, url.Values{"code": {code}}))
	}
	signIn, err := s.sso.SignIn(r.Context(), attempt, code, browser(r, id))
	if err != nil {
		return s.failSSO(w, r, id, nil, err)
	}
	http.SetCookie(w, s.newCookie(s.cookie, signIn.Secret, signIn.Expires))
	return redirect(w, r, s.auth.ConsoleURL()+"/")
}

// failSSO sends the browser to whoever can explain the failure: the terminal or the console.
func (s *Server) failSSO(w http.ResponseWriter, r *http.Request, id *auth.Identity, terminal *auth.Terminal, err error) error {
	told := s.judge(r, id, err)
	if terminal != nil {
		return redirect(w, r, terminalURL(terminal, url.Values{"error": {told.Message}, "hint": {told.Hint}}))
	}
	reason := "unavailable"
	if failure, ok := errors.AsType[auth.SSOFailure](err); ok {
		reason = failure.Reason
	}
	return redirect(w, r, s.auth.ConsoleURL()+"/#/signin?error="+reason)
}

func terminalURL(terminal *auth.Terminal, result url.Values) string {
	result.Set("challenge", terminal.Challenge)
	return fmt.Sprintf("http://127.0.0.1:%d/?%s", terminal.Port, result.Encode())
}

func redirect(w http.ResponseWriter, r *http.Request, target string) error {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r, target, http.StatusSeeOther)
	return nil
}

func (s *Server) exchangeSSO(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	if s.sso == nil {
		return errNoSSO
	}
	if err := s.limits.beginCeremony(id.Addr); err != nil {
		return err
	}
	var exchange api.SSOExchange
	if err := readJSON(r, &exchange); err != nil {
		return err
	}
	return answer(w)(s.sso.Exchange(r.Context(), exchange, id.Addr))
}
