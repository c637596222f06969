package enrollment

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
	"github.com/farhand/farhand/protocol/link"
)

// Relay is how to reach e's relay as this machine.
func (e Enrollment) Relay() link.Relay {
	return link.Relay{URL: e.URL, Pin: e.Pin, Secret: e.Credential}
}

// Enroll trades a one-time token for a credential, and saves it. It replaces
// the enrollment called name, or with no name the one with the same relay, so
// that the sessions of that relay stay in its reach.
func Enroll(ctx context.Context, dirs Dirs, token protocol.Token, name string) (Enrollment, error) {
	// The token works once, so a folder that cannot be made must show before it is spent.
	if err := os.MkdirAll(folder(dirs), 0o700); err != nil {
		return Enrollment{}, err
	}
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return Enrollment{}, err
	}
	var answer api.Enrollment
	relay := link.Relay{URL: token.URL, Pin: token.Pin, Secret: token.Secret}
	if err := call(ctx, relay, http.MethodPost, "/v1/enroll", api.EnrollRequest{PublicKey: key.PublicKey().Bytes()}, &answer); err != nil {
		return Enrollment{}, err
	}
	if !protocol.ValidName(answer.Machine) || !protocol.ValidName(answer.Owner) || answer.Credential == "" {
		return Enrollment{}, protocol.Errorf(protocol.CodeUnavailable, "%s does not answer as a relay does", token.URL).
			WithHint("check the address, and any proxy in front of the relay")
	}
	e := Enrollment{
		Name: name, URL: token.URL, Pin: token.Pin,
		Machine: answer.Machine, Owner: answer.Owner, Credential: answer.Credential, PrivateKey: key.Bytes(),
	}
	existing, _ := List(dirs) // a damaged file is no reason to lose the new credential
	var superseded []Enrollment
	for _, old := range existing {
		if old.Name != name && !old.sameRelay(e) {
			continue
		}
		if e.Name == "" {
			e.Name = old.Name
		}
		superseded = append(superseded, old)
	}
	if err := e.Save(dirs); err != nil {
		return Enrollment{}, fmt.Errorf("save the credential: %w", err)
	}
	for _, old := range superseded {
		if old.Machine != e.Machine && old.sameRelay(e) {
			old.URL, old.Pin = e.URL, e.Pin
			_ = old.Leave(ctx) // at worst the old name stays listed as offline
		}
		if old.Name != e.Name {
			if err := old.Forget(dirs); err != nil {
				return e, err
			}
		}
	}
	return e, nil
}

// sameRelay also recognises a self-signed relay that has moved, by its key.
func (e Enrollment) sameRelay(other Enrollment) bool {
	return e.URL == other.URL || e.Pin != "" && e.Pin == other.Pin
}

// Leave has the relay remove this machine. One that has done so already is no error.
func (e Enrollment) Leave(ctx context.Context) error {
	err := call(ctx, e.Relay(), http.MethodDelete, "/v1/enrollment", nil, nil)
	if protocol.HasCode(err, protocol.CodeUnauthorized) {
		return nil
	}
	return err
}

func call(ctx context.Context, relay link.Relay, method, path string, in, out any) error {
	c := client.New(relay)
	defer c.Close()
	return c.Do(ctx, method, path, in, out)
}
