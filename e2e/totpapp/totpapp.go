// Package totpapp is an authenticator for tests.
package totpapp

import (
	"net/url"
	"testing"
	"time"

	"github.com/pquerna/otp/hotp"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// App holds one secret.
type App struct {
	secret string
	used   int64 // the last time step that it gave a code for
}

// New takes an otpauth:// URI.
func New(t testing.TB, uri string) *App {
	t.Helper()
	parsed, err := url.Parse(uri)
	require.NoError(t, err)
	require.Equal(t, "otpauth", parsed.Scheme)
	return &App{secret: parsed.Query().Get("secret")}
}

// Code returns a new code that is good for 30 seconds or more. A third in a row
// has to wait for the clock.
func (a *App) Code(t testing.TB) string {
	t.Helper()
	now := func() int64 { return time.Now().Unix() / 30 }
	testkit.Eventually(t, "the next time step", func() bool { return a.used <= now() })
	a.used = max(a.used+1, now())
	code, err := hotp.GenerateCode(a.secret, uint64(a.used))
	require.NoError(t, err)
	return code
}
