package driver

// Needs is what an agent must be granted to work in a box. Paths are absolute.
type Needs struct {
	URLs      []string          // of its API and its login
	Secrets   []string          // variables passed on from the runner
	Set       map[string]string // variables that hold no secret
	State     string            // its own folder, of which each project gets a private one
	Shared    []string          // the owner's login and transcripts, writable
	Settings  []string          // the owner's settings, read-only
	Blank     map[string]string // settings to create when missing, or the box could; a folder ends in "/"
	Login     string            // how it is logged in; empty if it is not
	LoginHint string
}
