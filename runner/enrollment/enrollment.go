// Package enrollment keeps the credentials with which this machine dials its
// relays, and makes and ends them.
package enrollment

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/home"
)

// Dirs are the runner's folders.
type Dirs struct {
	Config, State, Cache string
}

// DefaultDirs follows FARHAND_HOME, or else the XDG variables.
func DefaultDirs() (Dirs, error) {
	config, err := home.Runner.Config()
	if err != nil {
		return Dirs{}, err
	}
	state, stateErr := home.Runner.State()
	cache, cacheErr := home.Runner.Cache()
	return Dirs{config, state, cache}, errors.Join(stateErr, cacheErr)
}

// Enrollment is this machine's membership of one relay.
type Enrollment struct {
	// Name identifies the relay on this machine, as a session's record does. It
	// is safe as a file name, and outlasts a change of address or credential.
	Name       string `json:"-"`
	URL        string `json:"url"`
	Pin        string `json:"pin,omitempty"`
	Machine    string `json:"machine"`
	Owner      string `json:"owner"`
	Credential string `json:"credential"`
	PrivateKey []byte `json:"private_key"` // X25519; the relay holds its public half
}

// folder lies under State, not Config, which people copy to other machines and into repositories.
func folder(dirs Dirs) string { return filepath.Join(dirs.State, "relays") }

func (e Enrollment) file(dirs Dirs) string { return filepath.Join(folder(dirs), e.Name+".json") }

// List returns the enrollments that can be read, and an error for each that cannot.
func List(dirs Dirs) ([]Enrollment, error) {
	entries, err := os.ReadDir(folder(dirs))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var all []Enrollment
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok || !protocol.ValidName(name) {
			continue
		}
		e := Enrollment{Name: name}
		if readErr := e.read(dirs); readErr != nil {
			err = errors.Join(err, protocol.Errorf(protocol.CodeInvalid, "%s: %v", e.file(dirs), readErr).
				WithHint("remove that file and run: farhand-runner enroll"))
			continue
		}
		all = append(all, e)
	}
	return all, err
}

func (e *Enrollment) read(dirs Dirs) error {
	data, err := os.ReadFile(e.file(dirs))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, e); err != nil {
		return err
	}
	if e.Credential == "" || e.Owner == "" {
		return errors.New("the credential or the owner is missing")
	}
	e.URL, err = protocol.ParseRelayURL(e.URL)
	return err
}

// Save stores e, in place of the enrollment with the same Name. It chooses a
// Name if there is none.
func (e *Enrollment) Save(dirs Dirs) error {
	if e.Name == "" {
		e.Name = fmt.Sprintf("%.8x", sha256.Sum256([]byte(e.URL+" "+e.Credential)))
	}
	data, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return err
	}
	return home.WriteFile(e.file(dirs), append(data, '\n'))
}

// Forget removes e from this machine, without telling its relay.
func (e Enrollment) Forget(dirs Dirs) error { return os.Remove(e.file(dirs)) }
