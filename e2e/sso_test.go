package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/farhand/farhand/e2e/internal/harness"
	"github.com/farhand/farhand/protocol/api"
)

type claims = map[string]any

// identityProvider is an OpenID Connect provider that signs in whoever is next.
type identityProvider struct {
	*httptest.Server
	key ed25519.PrivateKey

	mu       sync.Mutex
	next     claims // for the ID token; nil denies the sign-in
	userInfo claims
	requests map[string]url.Values // by code
}

func startIdentityProvider(t *testing.T) *identityProvider {
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	p := &identityProvider{key: key, requests: map[string]url.Values{}}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		var reply claims
		switch issuer := "http://" + r.Host; r.URL.Path {
		case "/.well-known/openid-configuration":
			reply = claims{
				"issuer": issuer, "authorization_endpoint": issuer + "/authorize", "token_endpoint": issuer + "/token",
				"jwks_uri": issuer + "/keys", "userinfo_endpoint": issuer + "/user", "id_token_signing_alg_values_supported": []string{"EdDSA"},
			}
		case "/keys":
			reply = claims{"keys": []claims{{"kty": "OKP", "crv": "Ed25519", "x": base64.RawURLEncoding.EncodeToString(public)}}}
		case "/user":
			reply = claims{"sub": p.next["sub"]}
			maps.Copy(reply, p.userInfo)
		case "/authorize":
			back := url.Values{"state": {r.FormValue("state")}, "error": {"access_denied"}}
			if p.next != nil {
				back = url.Values{"state": {r.FormValue("state")}, "code": {rand.Text()}}
				p.requests[back.Get("code")] = r.Form
			}
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
			return
		case "/token":
			asked := p.requests[r.FormValue("code")]
			if _, secret, _ := r.BasicAuth(); secret != "sesame" || asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
				http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
				return
			}
			body := claims{"iss": issuer, "aud": "farhand", "exp": time.Now().Add(time.Hour).Unix(), "nonce": asked.Get("nonce")}
			maps.Copy(body, p.next)
			reply = claims{"access_token": "opaque", "token_type": "Bearer", "id_token": p.sign(body)}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	p.Start()
	t.Cleanup(p.Close)
	return p
}

func (p *identityProvider) sign(body claims) string {
	encode := base64.RawURLEncoding.EncodeToString
	payload, _ := json.Marshal(body)
	signed := encode([]byte(`{"alg":"EdDSA"}`)) + "." + encode(payload)
	return signed + "." + encode(ed25519.Sign(p.key, []byte(signed)))
}

func (p *identityProvider) expect(next, userInfo claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next, p.userInfo = next, userInfo
}

// cookieBrowser follows redirects and keeps cookies.
type cookieBrowser struct{ http.Client }

func newCookieBrowser() *cookieBrowser {
	jar, _ := cookiejar.New(nil)
	return &cookieBrowser{http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}}
}

// visit returns the address at which the browser ends up, and decodes any JSON there into v.
func (b *cookieBrowser) visit(t *testing.T, address string, v any) *url.URL {
	response, err := b.Get(address)
	require.NoError(t, err)
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(v)
	if redirect, err := response.Location(); err == nil {
		return redirect
	}
	return response.Request.URL
}

func TestSingleSignOn(t *testing.T) {
	t.Parallel()
	provider := startIdentityProvider(t)
	secret := harness.TempDir(t) + "/secret"
	harness.WriteFile(t, secret, "sesame\r\n")
	relay := harness.StartRelay(t, "--oidc-issuer", provider.URL, "--oidc-client-id", "farhand", "--oidc-client-secret-file", secret,
		"--oidc-role", "cn=ops=admin,dev=operator")
	person := func(name string, groups ...string) claims {
		return claims{"sub": "id-" + name, "email": name + "@example.org", "groups": groups}
	}
	with := func(c claims, name string, value any) claims {
		c[name] = value
		return c
	}
	whoIs := func(t *testing.T, b *cookieBrowser) (me api.Me) {
		b.visit(t, relay.URL+"/v1/me", &me)
		return me
	}
	signIn := func(t *testing.T, idToken, userInfo claims) (b *cookieBrowser, fragment string) {
		provider.expect(idToken, userInfo)
		b = newCookieBrowser()
		return b, b.visit(t, relay.URL+"/v1/signin/sso", nil).Fragment
	}

	t.Run("groups give the role, at each sign-in", func(t *testing.T) {
		b, _ := signIn(t, person("grace", "dev", "cn=ops"), nil)
		me := whoIs(t, b)
		require.Equal(t, "grace@example.org", me.User)
		require.Equal(t, api.RoleAdmin, me.Role)
		require.WithinDuration(t, time.Now().Add(24*time.Hour), me.ExpiresAt, time.Hour)

		signIn(t, claims{"sub": "id-grace"}, claims{"email": "renamed@example.org", "groups": "dev"})
		require.Equal(t, api.RoleOperator, whoIs(t, b).Role)
	})

	t.Run("refusals", func(t *testing.T) {
		signIn(t, person("leaver", "dev"), nil)
		relay.Admin.Must(t, "users", "rm", "leaver@example.org")
		for _, c := range []struct {
			reason  string
			idToken claims
		}{
			{"denied", nil},
			{"no_role", person("mallory", "sales")},
			{"no_role", person("leaver", "dev")},
			{"name", with(person("mallory", "dev"), "email", "alice")},
			{"name", with(person("mallory", "dev"), "email", "no spaces")},
			{"name", with(person("mallory", "dev"), "email_verified", false)},
			{"unavailable", with(person("mallory", "dev"), "aud", "another-client")},
			{"unavailable", with(person("mallory", "dev"), "nonce", "replayed")},
			{"unavailable", with(person("mallory", "dev"), "exp", 1)},
		} {
			b, fragment := signIn(t, c.idToken, nil)
			require.Equal(t, "/signin?error="+c.reason, fragment, "%v", c.idToken)
			require.Empty(t, whoIs(t, b).User)
		}
	})

	t.Run("a sign-in cannot be finished in another browser", func(t *testing.T) {
		provider.expect(person("mallory", "dev"), nil)
		began, other := newCookieBrowser(), newCookieBrowser()
		began.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
			if r.URL.Query().Has("code") {
				return http.ErrUseLastResponse
			}
			return nil
		}
		callback := began.visit(t, relay.URL+"/v1/signin/sso", nil).String()
		require.Equal(t, "/signin?error=expired", other.visit(t, callback, nil).Fragment)
		require.Empty(t, whoIs(t, other).User)
	})

	t.Run("farhand login --sso", func(t *testing.T) {
		user := harness.NewUser(t, "")
		login := func(idToken claims) harness.Result {
			provider.expect(idToken, nil)
			waiting := harness.Start(t, user.Farhand(t, "login", "--sso", "--relay", relay.URL))
			// The command may exit before the browser has read its last page.
			if response, err := newCookieBrowser().Get(waiting.Expect(t, `sign in at (\S+)\n`)[1]); err == nil {
				response.Body.Close()
			}
			return waiting.Wait(t)
		}
		requireRefusal(t, login(person("linus", "sales")), 1, "no group that has a role")
		require.Contains(t, login(person("linus", "dev")).Stderr, "as linus@example.org (operator)")

		var lasting api.Token
		user.JSON(t, &lasting, "token", "create", "--role", "operator", "--ttl", "365d")
		require.WithinDuration(t, time.Now().Add(24*time.Hour), lasting.ExpiresAt, time.Hour, "no token outlasts the sign-in")
	})
}
