package protocol

import "time"

// Subprotocol is the WebSocket subprotocol of every link.
const Subprotocol = "farhand.v1"

// Limits that every party enforces.
const (
	MaxFrame        = 1 << 20
	MaxArguments    = 512 << 10
	MaxBody         = 4 << 20 // of an HTTP request, and so of a prompt
	MaxTerminalSide = 1000
	MaxReported     = 256 // sessions in one Report
	// MaxWindow carries 160 MB/s at a round trip of 50 ms.
	MaxWindow = 8 << 20

	maxItems   = 1 << 16 // in one msgpack array or map
	maxDepth   = 16
	maxTimeout = 10 * 365 * 24 * time.Hour
)
