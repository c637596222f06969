package relay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/store"
)

const (
	// maxPublicBody bounds what a caller without a credential can make the relay hold.
	maxPublicBody = 64 << 10
	bodyTimeout   = 5 * time.Minute // 4 MiB over a bad mobile link
)

// readJSON decodes a request's body into v. An empty body leaves v as it is.
func readJSON(r *http.Request, v any) error {
	body, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return protocol.Errorf(protocol.CodeLimit, "the request's body passes the limit of %s", sizeName(tooLarge.Limit))
	}
	if err != nil {
		return protocol.Errorf(protocol.CodeInvalid, "the request's body was cut short: %v", err)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if len(body) == 0 {
		return nil
	}
	if err := json.Unmarshal(body, v); err != nil {
		return protocol.Errorf(protocol.CodeInvalid, "the request's body is not the JSON that this route takes: %.300s", err.Error())
	}
	return nil
}

func sizeName(limit int64) string {
	if limit == maxPublicBody {
		return "64 KiB"
	}
	return "4 MiB"
}

// limitBody bounds the size of a request's body, and the time it may take.
func limitBody(w http.ResponseWriter, r *http.Request, size int64, within time.Duration) {
	if r.ContentLength == 0 {
		return
	}
	// net/http lifts the deadline once the body has been read.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(within))
	r.Body = http.MaxBytesReader(w, r.Body, size)
}

// writeJSON answers with v.
func writeJSON(w http.ResponseWriter, v any) error { return writeStatus(w, http.StatusOK, v) }

// answer ends a handler with the result of a call: answer(w)(call()).
func answer(w http.ResponseWriter) func(v any, err error) error {
	return func(v any, err error) error {
		if err != nil {
			return err
		}
		return writeJSON(w, v)
	}
}

// done ends a handler that has nothing to say but whether it worked.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func writeError(w http.ResponseWriter, e *protocol.Error) {
	switch e.Code {
	case protocol.CodeUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case protocol.CodeRateLimited:
		w.Header().Set("Retry-After", "2")
	}
	_ = writeStatus(w, e.HTTPStatus(), e)
}

func writeStatus(w http.ResponseWriter, status int, v any) error {
	body, err := encode(v)
	if err != nil {
		return err
	}
	beginJSON(w, status)
	_, _ = w.Write(append(body, '\n')) // a caller who has left needs no answer
	return nil
}

// writeList answers with an array of what list gives it, and holds one element at a time.
func writeList[T any](w http.ResponseWriter, list func(each func(T) bool) error) error {
	begun := false
	var failure error
	err := list(func(item T) bool {
		var body []byte
		if body, failure = encode(item); failure != nil {
			return false
		}
		separator := ","
		if !begun {
			beginJSON(w, http.StatusOK)
			separator, begun = "[", true
		}
		_, _ = io.WriteString(w, separator)
		_, failure = w.Write(body)
		return failure == nil
	})
	switch err = cmp.Or(err, failure); {
	case !begun:
		return answer(w)([]T{}, err)
	case err != nil:
		panic(http.ErrAbortHandler) // the only way left to say that the list is not whole
	}
	_, _ = io.WriteString(w, "]\n")
	return nil
}

func beginJSON(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

func encode(v any) ([]byte, error) {
	body, err := store.PlainJSON(v)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInternal, "encode the answer: %v", err)
	}
	return body, nil
}
