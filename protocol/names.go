package protocol

import (
	"crypto/rand"
	"runtime/debug"
	"strings"
)

// NameRule says what ValidName accepts.
const NameRule = "use up to 64 letters, digits and . _ - @, starting with a letter or digit"

// NewID returns a random id of 80 bits.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// ValidID reports whether id can name a session or a writer. Such an id is safe as a file name.
func ValidID(id string) bool {
	return len(id) >= 8 && len(id) <= 64 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// ValidName reports whether name can name a machine, a user or a session.
func ValidName(name string) bool {
	for i, c := range []byte(name) {
		plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !plain && (i == 0 || strings.IndexByte("._-@", c) < 0) {
			return false
		}
	}
	return name != "" && len(name) <= 64
}

// version is set by the linker in a release.
var version string

// Version names this build.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
