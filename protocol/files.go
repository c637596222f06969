package protocol

// Copy asks for one transfer of a file or folder. The channel then carries the
// records of package transfer.
type Copy struct {
	Project string `msgpack:"project,omitempty"`
	Near    string `msgpack:"near,omitempty"` // as in Start
	Path    string `msgpack:"path"`           // relative to the project
	// Upload makes the machine the receiver.
	Upload    bool `msgpack:"upload,omitempty"`
	Recursive bool `msgpack:"recursive,omitempty"`
	// Name is what an upload is called if Path is a folder. Without one, it is
	// written to Path itself.
	Name string `msgpack:"name,omitempty"`
	// Into refuses an upload unless Path is a folder.
	Into bool `msgpack:"into,omitempty"`
}

// Forward asks for one TCP connection to a port on which the session listens.
type Forward struct {
	// Port 0 connects to nothing, and only asks whether forwarding is allowed.
	Port int `msgpack:"port"`
}
