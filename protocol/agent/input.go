package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxName      = 256 // ids and user names are remembered for a whole session
	maxDeletions = 256
)

// ParseInput reads one line of input. A line that is not a JSON object is a prompt.
// With an error it returns as much as it could read, so that a refusal can name the input's id.
func ParseInput(line []byte) (Input, error) {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	in := Input{}
	if trimmed := bytes.TrimSpace(line); !bytes.HasPrefix(trimmed, []byte("{")) || !json.Valid(trimmed) {
		in = Input{Type: TypePrompt, Text: strings.TrimRight(string(line), "\r\n")}
	} else if err := json.Unmarshal(trimmed, &in); err != nil {
		return in, fmt.Errorf("malformed input: %w", err)
	}
	return in, in.Validate()
}

// Validate says what is wrong with an input. An unknown type is not an error: it is skipped.
func (in Input) Validate() error {
	if max(len(in.ID), len(in.By), len(in.RequestID)) > maxName {
		return fmt.Errorf("id, by and request_id are limited to %d bytes", maxName)
	}
	switch in.Type {
	case "":
		return errors.New(`the input has no "type"; a prompt is {"type":"prompt","text":"…"}`)
	case TypePrompt:
		return in.validatePrompt()
	case TypeDecision:
		if in.RequestID == "" {
			return errors.New("a decision needs a request_id")
		}
		if !slices.Contains([]Decision{Allow, AllowAlways, Deny}, in.Decision) {
			return fmt.Errorf("unknown decision %.40q; use allow, allow_always or deny", in.Decision)
		}
	case TypeSetMode:
		_, err := ParseMode(string(in.Mode))
		return err
	}
	return nil
}

func (in Input) validatePrompt() error {
	if strings.TrimSpace(in.Text) == "" && len(in.Images) == 0 {
		return errors.New("the prompt is empty")
	}
	size := len(in.Text)
	for _, image := range in.Images {
		if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.MediaType) {
			return fmt.Errorf("cannot send an image of type %.40q; use PNG, JPEG, GIF or WebP", image.MediaType)
		}
		if len(image.Data) == 0 {
			return errors.New("an image is empty")
		}
		size += len(image.Data)
	}
	if size > MaxPrompt {
		return fmt.Errorf("the prompt has %d bytes and the limit is 4 MiB; put the text in a file and name that", size)
	}
	if len(in.Preapproved) > maxDeletions {
		return fmt.Errorf("a prompt can preapprove %d deletions at most", maxDeletions)
	}
	for _, d := range in.Preapproved {
		if !d.valid() {
			return fmt.Errorf("cannot preapprove deleting %.40q %.80q; give a name, and file, dir or branch as the kind", d.Kind, d.Name)
		}
	}
	return nil
}

// Deletion names one thing that may be deleted without a question.
type Deletion struct {
	Kind string `json:"kind"`
	Name string `json:"name"` // a path is relative to the session's folder, and must stay beneath it
}

// Kinds of [Deletion].
const (
	DeleteFile   = "file"
	DeleteDir    = "dir"
	DeleteBranch = "branch"
)

func (d Deletion) valid() bool {
	return d.Name != "" && (d.Kind == DeleteFile || d.Kind == DeleteDir || d.Kind == DeleteBranch)
}

// Deletions returns what a plan's lines of the form "Delete: KIND NAME" name, each once.
// Such a line may be a list item, and its name may stand in backquotes.
func Deletions(plan string) []Deletion {
	var found []Deletion
	for line := range strings.Lines(plan) {
		rest, ok := strings.CutPrefix(strings.TrimLeft(line, " \t-*0123456789.)"), "Delete: ")
		if !ok {
			continue
		}
		kind, name, _ := strings.Cut(strings.TrimSpace(rest), " ")
		name = strings.TrimSpace(name)
		if len(name) > 2 && name[0] == '`' && name[len(name)-1] == '`' {
			name = name[1 : len(name)-1]
		}
		if d := (Deletion{kind, name}); d.valid() && !slices.Contains(found, d) && len(found) < maxDeletions {
			found = append(found, d)
		}
	}
	return found
}
