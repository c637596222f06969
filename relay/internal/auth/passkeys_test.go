package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/go-webauthn/webauthn/protocol/webauthncbor"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
)

// The flags of authenticator data.
const (
	userPresent  = 0x01
	userVerified = 0x04
	hasKey       = 0x40
)

// authenticator is a passkey and the browser around it, in software.
type authenticator struct {
	f       fixture
	id      []byte
	key     ed25519.PrivateKey
	user    string
	origin  string
	flags   byte
	counter uint32
}

func newAuthenticator(f fixture, user string) *authenticator {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(f.t, err)
	return &authenticator{f: f, id: []byte(rand.Text()), key: key, user: user, origin: testURL, flags: userPresent | userVerified}
}

func (a *authenticator) must(data []byte, err error) []byte {
	require.NoError(a.f.t, err)
	return data
}

// answer registers if the challenge names a new user, and otherwise asserts.
func (a *authenticator) answer(challenge api.PasskeyChallenge, err error) api.PasskeyAnswer {
	require.NoError(a.f.t, err)
	var options struct {
		PublicKey struct {
			Challenge string
			User      any
		}
	}
	require.NoError(a.f.t, json.Unmarshal(challenge.Options, &options))
	encode := base64.RawURLEncoding.EncodeToString
	client := map[string]string{"type": "webauthn.get", "challenge": options.PublicKey.Challenge, "origin": a.origin}
	a.counter++
	data := binary.BigEndian.AppendUint32(append(hash("relay.example"), a.flags), a.counter)
	response := map[string]string{}

	if options.PublicKey.User != nil {
		client["type"] = "webauthn.create"
		data[sha256.Size] |= hasKey
		coseKey := a.must(webauthncbor.Marshal(map[int]any{1: 1, 3: -8, -1: 6, -2: []byte(a.key.Public().(ed25519.PublicKey))}))
		data = slices.Concat(data, make([]byte, 16), []byte{0, byte(len(a.id))}, a.id, coseKey)
		response["attestationObject"] = encode(a.must(webauthncbor.Marshal(map[string]any{"fmt": "none", "attStmt": map[string]any{}, "authData": data})))
	}
	clientData := a.must(json.Marshal(client))
	response["clientDataJSON"], response["authenticatorData"], response["userHandle"] = encode(clientData), encode(data), encode(hash(a.user))
	response["signature"] = encode(ed25519.Sign(a.key, slices.Concat(data, hash(string(clientData)))))
	credential := map[string]any{"id": encode(a.id), "rawId": encode(a.id), "type": "public-key", "response": response}
	return api.PasskeyAnswer{Ceremony: challenge.Ceremony, Credential: a.must(json.Marshal(credential))}
}

func (a *authenticator) factor(id *Identity) api.Factor {
	return api.Factor{Passkey: new(a.answer(a.f.ChallengePasskey(a.f.ctx, id)))}
}

func passkeys(f fixture) {
	user, _ := f.newUser(api.RoleAdmin)
	other, _ := f.newUser(api.RoleAdmin)
	key, othersKey := newAuthenticator(f, user.User), newAuthenticator(f, other.User)
	begunEarly := newAuthenticator(f, user.User).answer(f.BeginPasskey(f.ctx, user, api.Factor{}))
	added, err := f.AddPasskey(f.ctx, user, key.answer(f.BeginPasskey(f.ctx, user, api.Factor{})), Browser{})
	require.NoError(f.t, err)
	require.NoError(f.t, errOf(f.AddPasskey(f.ctx, other, othersKey.answer(f.BeginPasskey(f.ctx, other, api.Factor{})), Browser{})))

	// A token alone can now neither add a factor nor take one away.
	f.refused(errOf(f.AddPasskey(f.ctx, user, begunEarly, Browser{})), protocol.CodeForbidden, "challenge")
	f.refused(errOf(f.BeginPasskey(f.ctx, user, api.Factor{})), protocol.CodeForbidden, "second factor")
	f.refused(f.RemovePasskey(f.ctx, user, added.ID, api.Factor{}), protocol.CodeForbidden, "second factor")

	assertion := key.answer(f.BeginPasskeySignIn(f.ctx))
	f.refused(f.CheckFactor(f.ctx, user, api.Factor{Passkey: &assertion}), protocol.CodeForbidden, "challenge")
	signIn, err := f.SignInWithPasskey(f.ctx, assertion, Browser{})
	require.NoError(f.t, err)
	require.Equal(f.t, user.User, signIn.Identity.User)
	f.refused(errOf(f.SignInWithPasskey(f.ctx, assertion, Browser{})), protocol.CodeForbidden, "challenge")

	for _, spoil := range []func(*authenticator){
		func(a *authenticator) { a.origin = "https://relay.example.evil.example" },
		func(a *authenticator) { a.flags = userPresent },
		func(a *authenticator) { a.counter = 0 },
		func(a *authenticator) { a.key = othersKey.key },
		func(a *authenticator) { *a = *othersKey },
	} {
		spoiled := *key
		spoil(&spoiled)
		f.refused(f.CheckFactor(f.ctx, user, spoiled.factor(user)), protocol.CodeForbidden, "not accepted")
	}

	require.NoError(f.t, f.RemovePasskey(f.ctx, user, added.ID, key.factor(user)))
	f.refused(errOf(f.SignInWithPasskey(f.ctx, key.answer(f.BeginPasskeySignIn(f.ctx)), Browser{})), protocol.CodeForbidden, "does not know")
}
