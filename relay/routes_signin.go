package relay

import (
	"net/http"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/auth"
)

func (s *Server) signInRoutes() []route {
	return []route{
		{"GET /v1/signin", auth.Public, s.signInMethods},
		{"POST /v1/signin/links", auth.Account, s.createLink},
		{"POST /v1/signin/link", auth.Public, s.signInWithLink},
		{"POST /v1/signin/share", auth.Public, s.openShare},
		{"POST /v1/signin/passkey/begin", auth.Public, s.beginPasskeySignIn},
		{"POST /v1/signin/passkey", auth.Public, s.signInWithPasskey},
		{"POST /v1/signout", auth.Anyone, s.signOut},
		{"GET /v1/devices", auth.Account, s.listDevices},
		{"DELETE /v1/devices/{id}", auth.Account, s.revoke},
		{"GET /v1/passkeys", auth.Account, s.listPasskeys},
		{"POST /v1/passkeys/begin", auth.Account, s.beginPasskey},
		{"POST /v1/passkeys", auth.Account, s.addPasskey},
		{"POST /v1/passkeys/challenge", auth.Account, s.challengePasskey},
		{"DELETE /v1/passkeys/{id}", auth.Account, s.removePasskey},
		{"POST /v1/totp", auth.Account, s.enrollTOTP},
		{"POST /v1/totp/confirm", auth.Account, s.confirmTOTP},
	}
}

func browser(r *http.Request, id *auth.Identity) auth.Browser {
	return auth.Browser{Addr: id.Addr, UserAgent: r.UserAgent()}
}

func (s *Server) signInMethods(w http.ResponseWriter, _ *http.Request, _ *auth.Identity) error {
	return writeJSON(w, api.SignInMethods{SSO: s.sso != nil, Passkeys: s.auth.PasskeysWork()})
}

func (s *Server) createLink(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.CreateLink(r.Context(), id))
}

func (s *Server) signInWithLink(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var link api.Secret
	if err := readJSON(r, &link); err != nil {
		return err
	}
	signIn, err := inTurn(r.Context(), s.limits, id.Addr, func() (auth.SignIn, error) {
		return s.auth.SignInWithLink(r.Context(), link.Secret, browser(r, id))
	})
	if err != nil {
		return err
	}
	return s.welcome(w, r, signIn)
}

func (s *Server) welcome(w http.ResponseWriter, r *http.Request, signIn auth.SignIn) error {
	http.SetCookie(w, s.newCookie(s.cookie, signIn.Secret, signIn.Expires))
	return answer(w)(s.auth.Me(r.Context(), signIn.Identity))
}

func (s *Server) openShare(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var link api.Secret
	if err := readJSON(r, &link); err != nil {
		return err
	}
	if known, err := s.authenticate(r, id.Addr); err == nil {
		id = known
	} else if !protocol.HasCode(err, protocol.CodeUnauthorized) {
		return err
	}
	share, err := inTurn(r.Context(), s.limits, id.Addr, func() (api.Share, error) {
		return s.auth.OpenShare(r.Context(), id, link.Secret)
	})
	if err != nil {
		return err
	}
	if !id.Has(auth.Account) {
		http.SetCookie(w, s.newCookie(s.cookie, link.Secret, share.ExpiresAt))
	}
	return writeJSON(w, share)
}

func (s *Server) beginPasskeySignIn(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	if err := s.limits.beginCeremony(id.Addr); err != nil {
		return err
	}
	return answer(w)(s.auth.BeginPasskeySignIn(r.Context()))
}

func (s *Server) signInWithPasskey(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var passkey api.PasskeyAnswer
	if err := readJSON(r, &passkey); err != nil {
		return err
	}
	signIn, err := inTurn(r.Context(), s.limits, id.Addr, func() (auth.SignIn, error) {
		return s.auth.SignInWithPasskey(r.Context(), passkey, browser(r, id))
	})
	if err != nil {
		return err
	}
	return s.welcome(w, r, signIn)
}

// signOut revokes the caller's credential, except a share link, which others may hold too.
func (s *Server) signOut(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	if id.Share == nil {
		if err := s.auth.Revoke(r.Context(), id, id.Credential); err != nil {
			return err
		}
	}
	http.SetCookie(w, s.newCookie(s.cookie, "", time.Unix(1, 0)))
	return done(w, nil)
}

func (s *Server) listDevices(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.Devices(r.Context(), id))
}

func (s *Server) listPasskeys(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.Passkeys(r.Context(), id))
}

func (s *Server) beginPasskey(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var factor api.Factor
	if err := readJSON(r, &factor); err != nil {
		return err
	}
	return answer(w)(s.auth.BeginPasskey(r.Context(), id, factor))
}

func (s *Server) addPasskey(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var passkey api.PasskeyAnswer
	if err := readJSON(r, &passkey); err != nil {
		return err
	}
	return answer(w)(s.auth.AddPasskey(r.Context(), id, passkey, browser(r, id)))
}

func (s *Server) challengePasskey(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	return answer(w)(s.auth.ChallengePasskey(r.Context(), id))
}

func (s *Server) removePasskey(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var factor api.Factor
	if err := readJSON(r, &factor); err != nil {
		return err
	}
	return done(w, s.auth.RemovePasskey(r.Context(), id, r.PathValue("id"), factor))
}

func (s *Server) enrollTOTP(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var factor api.Factor
	if err := readJSON(r, &factor); err != nil {
		return err
	}
	return answer(w)(s.auth.EnrollTOTP(r.Context(), id, factor))
}

func (s *Server) confirmTOTP(w http.ResponseWriter, r *http.Request, id *auth.Identity) error {
	var factor api.Factor
	if err := readJSON(r, &factor); err != nil {
		return err
	}
	return done(w, s.auth.ConfirmTOTP(r.Context(), id, factor.Code))
}
