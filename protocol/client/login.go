package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
	"github.com/farhand/farhand/protocol/link"
)

// FromToken returns a client for a login token.
func FromToken(token string) (*Client, error) {
	relay, err := ParseLogin(token)
	if err != nil {
		return nil, err
	}
	return New(relay), nil
}

// ParseLogin reads a login token.
func ParseLogin(token string) (link.Relay, error) {
	t, err := protocol.ParseToken(token, protocol.LoginToken)
	return link.Relay{URL: t.URL, Pin: t.Pin, Secret: t.Secret}, err
}

// Default returns the client that the farhand command would use.
func Default() (*Client, error) {
	relay, err := CurrentLogin()
	if err != nil {
		return nil, err
	}
	return New(relay), nil
}

// CurrentLogin is the login in FARHAND_TOKEN, or else the saved one.
func CurrentLogin() (link.Relay, error) {
	if token := os.Getenv("FARHAND_TOKEN"); token != "" {
		relay, err := ParseLogin(token)
		if err != nil {
			err = fmt.Errorf("FARHAND_TOKEN: %w", err)
		}
		return relay, err
	}
	return SavedLogin()
}

// SavedLogin is what farhand login saved. With none, the error has CodeUnauthorized.
func SavedLogin() (relay link.Relay, _ error) {
	path, err := loginPath()
	if err != nil {
		return relay, err
	}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return relay, protocol.Errorf(protocol.CodeUnauthorized, "not logged in").
			WithHint("run farhand login, or farhand up for a relay on this machine")
	}
	if err != nil {
		return relay, err
	}
	if err := json.Unmarshal(content, &relay); err != nil {
		return relay, protocol.Errorf(protocol.CodeInvalid, "%s is damaged: %v", path, err).WithHint("run farhand login")
	}
	return relay, nil
}

// SaveLogin replaces the saved login.
func SaveLogin(relay link.Relay) error {
	path, err := loginPath()
	if err != nil {
		return err
	}
	content, err := json.MarshalIndent(relay, "", "  ")
	if err != nil {
		return err
	}
	return home.WriteFile(path, append(content, '\n'))
}

// ForgetLogin removes the saved login, if there is one.
func ForgetLogin() error {
	path, err := loginPath()
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func loginPath() (string, error) {
	dir, err := home.Client.Config()
	return filepath.Join(dir, "login.json"), err
}
