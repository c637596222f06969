package driver

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Decode tolerates a field whose type has changed: the others are still filled in.
func Decode[T any](data []byte) (value T, ok bool) {
	err := json.Unmarshal(data, &value)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	return value, err == nil || mistyped
}

// Encode takes plain values only, and leaves HTML's characters readable.
func Encode(value any) json.RawMessage {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value)
	return bytes.TrimSpace(out.Bytes())
}
