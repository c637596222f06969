// Package doctor collects and prints what the doctor commands find.
package doctor

import (
	"fmt"
	"strings"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/text"
)

const (
	ok      = "ok"
	warning = "warn"
	failure = "fail"
)

type finding struct {
	Check  string `json:"check"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report is a list of findings. The zero value is ready.
type Report struct{ findings []finding }

// OK notes that a check passed.
func (r *Report) OK(check, format string, args ...any) {
	r.findings = append(r.findings, finding{check, ok, fmt.Sprintf(format, args...), ""})
}

// Warn notes something that works, but perhaps not as the user expects.
func (r *Report) Warn(check, detail, fix string) {
	r.findings = append(r.findings, finding{check, warning, detail, fix})
}

// Fail notes something that does not work. The fix is err's hint.
func (r *Report) Fail(check string, err error) {
	problem := protocol.AsError(err)
	r.findings = append(r.findings, finding{check, failure, problem.Message, problem.Hint})
}

// Print prints the findings, and returns exit status 1 if any is a failure.
func (r *Report) Print(asJSON bool) (err error) {
	indent := strings.NewReplacer("\n", "\n"+strings.Repeat(" ", 16))
	for _, f := range r.findings {
		if f.Status == failure {
			err = cli.Status(1)
		}
		if asJSON {
			continue
		}
		detail := f.Detail
		if f.Fix != "" {
			detail += "\nfix: " + f.Fix
		}
		fmt.Printf("%-5s %-9s %s\n", f.Status, f.Check, indent.Replace(text.Lines(detail)))
	}
	if asJSON {
		if err := cli.PrintJSON(r.findings); err != nil {
			return err
		}
	}
	return err
}
