package protocol

import (
	"errors"
	"fmt"
	"net/http"
)

// Code classifies an Error. A code that a reader does not know counts as CodeInternal.
type Code string

// The error codes.
const (
	CodeInvalid       Code = "invalid"        // the request is malformed
	CodeUnauthorized  Code = "unauthorized"   // the credential is unknown, expired or revoked
	CodeForbidden     Code = "forbidden"      // rights or policy refuse
	CodeNotFound      Code = "not_found"      // no such machine, session or other thing
	CodeConflict      Code = "conflict"       // it is taken, settled or in the wrong state
	CodeLimit         Code = "limit"          // past a limit of size or count
	CodeRateLimited   Code = "rate_limited"   // too often; later it may work
	CodeUnsupported   Code = "unsupported"    // the other end is too old
	CodeOffline       Code = "offline"        // the machine has no link
	CodeUnavailable   Code = "unavailable"    // a link or the store is down; try again
	CodeInternal      Code = "internal"       // anything else
	CodeWhichProject  Code = "which_project"  // name one of Choices
	CodeNoCommand     Code = "no_command"     // the program does not exist
	CodeNotExecutable Code = "not_executable" // the program cannot be executed
	CodeLost          Code = "lost"           // the session's holder is gone
)

// Exit statuses that are not the command's own.
const (
	StatusTimedOut = 124
	StatusFailed   = 125
	StatusRefused  = 126
	StatusNotFound = 127
)

// Error is a failure as it crosses the wire, in a frame or in an HTTP body.
type Error struct {
	Code    Code     `msgpack:"code" json:"code"`
	Message string   `msgpack:"message" json:"message"`               // the cause
	Hint    string   `msgpack:"hint,omitempty" json:"hint,omitempty"` // the fix
	Choices []string `msgpack:"choices,omitempty" json:"choices,omitempty"`
}

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy of e that names the fix.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

func (e *Error) Error() string { return e.Message }

// AsError gives the wire form of err: its whole text, with the code and hint of
// the Error that it wraps, or else CodeInternal. It maps nil to nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	wire := Error{Code: CodeInternal}
	if wrapped, ok := errors.AsType[*Error](err); ok {
		wire = *wrapped
	}
	wire.Message = err.Error()
	return &wire
}

// HasCode reports whether err wraps an Error with that code.
func HasCode(err error, code Code) bool {
	wrapped, ok := errors.AsType[*Error](err)
	return ok && wrapped.Code == code
}

// Temporary reports whether the same request may succeed later by itself.
func (e *Error) Temporary() bool {
	return e.Code == CodeOffline || e.Code == CodeUnavailable || e.Code == CodeRateLimited
}

// Status is the exit status with which a client reports e.
func (e *Error) Status() int {
	switch e.Code {
	case CodeForbidden, CodeNotExecutable:
		return StatusRefused
	case CodeNoCommand:
		return StatusNotFound
	}
	return StatusFailed
}

// HTTPStatus is the status with which the relay answers e.
func (e *Error) HTTPStatus() int {
	switch e.Code {
	case CodeInvalid, CodeWhichProject, CodeUnsupported:
		return http.StatusBadRequest
	case CodeUnauthorized:
		return http.StatusUnauthorized
	case CodeForbidden, CodeNotExecutable:
		return http.StatusForbidden
	case CodeNotFound, CodeNoCommand:
		return http.StatusNotFound
	case CodeConflict, CodeLost:
		return http.StatusConflict
	case CodeLimit:
		return http.StatusRequestEntityTooLarge
	case CodeRateLimited:
		return http.StatusTooManyRequests
	case CodeOffline, CodeUnavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
