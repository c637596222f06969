package relay

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

const testHost = "relay.example"

// servedPin shakes hands with a relay, and returns the pin of the key that it showed.
func servedPin(t *testing.T, s testServer) string {
	conn, err := tls.Dial("tcp", s.Addr().String(), &tls.Config{ServerName: testHost, InsecureSkipVerify: true})
	require.NoError(t, err)
	defer conn.Close()
	return protocol.KeyPin(conn.ConnectionState().PeerCertificates[0])
}

func tokenPin(t *testing.T, s testServer) string {
	token, err := protocol.ParseToken(s.token(t, "ada", api.RoleAdmin), protocol.LoginToken)
	require.NoError(t, err)
	return token.Pin
}

// newKeyPair returns a key and its certificate in one PEM file, and their pin.
func newKeyPair(t *testing.T) (file []byte, pin string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{testHost}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	file = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	return append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), protocol.KeyPin(leaf)
}

func TestSelfSignedPinOutlastsARestartAndARename(t *testing.T) {
	t.Parallel()
	first := startServer(t, Config{URL: "https://192.0.2.1"})
	pin := tokenPin(t, first)
	require.Equal(t, pin, servedPin(t, first))
	require.False(t, first.auth.PasskeysWork())
	first.stop()
	require.Equal(t, pin, servedPin(t, startServer(t, Config{URL: "https://" + testHost, Database: first.cfg.Database})))
}

func TestOwnCertificateIsRenewedWithoutARestart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pair.pem")
	modified := time.Now()
	write := func(content []byte) {
		modified = modified.Add(time.Hour)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		require.NoError(t, os.Chtimes(path, modified, modified))
	}
	_, err := (&certificateFiles{certPath: path, keyPath: path, log: slog.Default()}).get(nil)
	require.ErrorContains(t, err, "cannot load")

	old, oldPin := newKeyPair(t)
	write(old)
	s := startServer(t, Config{URL: "https://" + testHost, TLSCert: path, TLSKey: path})
	require.Empty(t, tokenPin(t, s), "a pin would not outlast a renewal")
	require.Equal(t, oldPin, servedPin(t, s))

	renewed, renewedPin := newKeyPair(t)
	write(renewed[:len(renewed)/2])
	require.Equal(t, oldPin, servedPin(t, s))
	write(renewed)
	require.Equal(t, renewedPin, servedPin(t, s))
}

func TestACMECertificateComesFromTheStore(t *testing.T) {
	t.Parallel()
	directory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Error("asked the CA for a certificate that another node had stored")
		http.NotFound(w, r)
	}))
	defer directory.Close()
	s := startServer(t, Config{URL: "https://" + testHost, ACME: true, ACMEDirectory: directory.URL})
	pair, pin := newKeyPair(t)
	require.NoError(t, acmeCache{s.store}.Put(t.Context(), testHost, pair))
	require.Equal(t, pin, servedPin(t, s))

	_, err := tls.Dial("tcp", s.Addr().String(), &tls.Config{ServerName: "other.example", InsecureSkipVerify: true})
	require.Error(t, err)
}
