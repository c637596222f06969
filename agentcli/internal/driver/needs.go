package driver

// Needs is what an agent must be granted to work in a box. Paths are absolute, and may hold the
// policy's placeholders.
type Needs struct {
	URLs        []string          // of its API and its login
	Secrets     []string          // variables passed on from the runner
	Set         map[string]string // variables that hold no secret
	State       string            // its own folder, of which each project gets a private one
	Credentials string            // the owner's login, writable so that it can be renewed
	Transcripts []string          // the owner's, writable
	Private     []string          // folders among the transcripts that must not be shared
	Settings    []string          // the owner's, read-only
	// Blank holds what to create when it is missing: a box cannot protect a path that does not exist.
	// A folder's name ends in "/".
	Blank map[string]string

	Login     string // how it is logged in: a file, or "$VARIABLE"; empty if it is not
	LoginHint string
}
