package notify

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// browser is the receiving end of Web Push, written from RFC 8291 and RFC 8188.
type browser struct {
	key    *ecdh.PrivateKey
	secret []byte
}

func (b browser) decrypt(body []byte) (message api.Notification) {
	salt, sender, sealed := body[:16], body[21:21+body[20]], body[21+body[20]:]
	shared := must(b.key.ECDH(must(ecdh.P256().NewPublicKey(sender))))
	material := must(hkdf.Key(sha256.New, shared, b.secret, "WebPush: info\x00"+string(b.key.PublicKey().Bytes())+string(sender), 32))
	key := must(hkdf.Key(sha256.New, material, salt, "Content-Encoding: aes128gcm\x00", 16))
	nonce := must(hkdf.Key(sha256.New, material, salt, "Content-Encoding: nonce\x00", 12))
	padded := must(must(cipher.NewGCM(must(aes.NewCipher(key)))).Open(nil, nonce, sealed, nil))
	must(0, json.Unmarshal(bytes.TrimSuffix(bytes.TrimRight(padded, "\x00"), []byte{2}), &message))
	return message
}

// checkVAPID checks a request's signature as a push service does, and returns its claims.
func checkVAPID(t *testing.T, authorization, key string) (claims struct{ Aud, Sub string }) {
	decode := func(s string) []byte { return must(base64.RawURLEncoding.DecodeString(s)) }
	token, named, _ := strings.Cut(strings.TrimPrefix(authorization, "vapid t="), ", k=")
	require.Equal(t, key, named)
	parts := strings.Split(token, ".")
	digest, signature := sha256.Sum256([]byte(parts[0]+"."+parts[1])), decode(parts[2])
	require.True(t, ecdsa.Verify(must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), decode(key))), digest[:],
		new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:])))
	require.NoError(t, json.Unmarshal(decode(parts[1]), &claims))
	return claims
}

func testPush(t *testing.T, f *fixture) {
	b := browser{must(ecdh.P256().GenerateKey(rand.Reader)), []byte("sixteen bytes ..")}
	subscribe := func() {
		f.id.Credential = protocol.NewID()
		require.NoError(t, f.store.AddCredential(f.ctx, store.Credential{ID: f.id.Credential, Hash: []byte(f.id.Credential), Kind: store.KindDevice, User: f.id.User}))
		encode := base64.RawURLEncoding.EncodeToString
		must(f.Add(f.ctx, f.id, api.AddTarget{URL: f.hook + "/push", Keys: &api.PushKeys{P256dh: encode(b.key.PublicKey().Bytes()), Auth: encode(b.secret)}}))
	}
	subscribe()
	f.tell(func(tx *store.Tx) error {
		return f.ApprovalWaits(f.ctx, tx, api.Approval{ID: "approval1", Machine: "m", Summary: "rm -r build"}, []string{f.id.User, f.id.User})
	})
	require.Empty(t, f.attempt(0))
	r := testkit.Receive(t, f.requests)
	message := b.decrypt(r.body)
	assert.Equal(t, []string{"An approval waits on m", "rm -r build", "https://relay.example/#/approvals/approval1", "approval1"},
		[]string{message.Title, message.Body, message.URL, message.Tag})
	assert.Equal(t, "high", r.Header.Get("Urgency"))
	claims := checkVAPID(t, r.Header.Get("Authorization"), must(f.PushKey(f.ctx)).Key)
	assert.Equal(t, []string{f.hook, "https://relay.example"}, []string{claims.Aud, claims.Sub})
	assert.Zero(t, f.queued())

	f.finish(strings.Repeat("<", 500), strings.Repeat("<", 5000)) // six bytes each in JSON
	require.Empty(t, f.attempt(0))
	assert.Contains(t, b.decrypt(testkit.Receive(t, f.requests).body).Body, "<…")

	f.status.Store(http.StatusGone)
	f.finish("", "")
	f.attempt(0)
	assert.Empty(t, must(f.List(f.ctx, f.id)), "the browser has unsubscribed")

	subscribe()
	must(f.store.Exec(f.ctx, `UPDATE credentials SET revoked_at = 1 WHERE id = $1`, f.id.Credential))
	f.finish("", "")
	assert.Zero(t, f.queued(), "the device has been signed out")
}
