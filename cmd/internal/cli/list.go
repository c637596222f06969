package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/protocol/text"
)

// JSONFlag gives cmd the flag --json.
func JSONFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// PrintJSON prints v on stdout. Characters that could act on a terminal are escapes.
func PrintJSON(v any) error {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var safe strings.Builder
	for _, r := range plain.String() {
		if r != '\n' && r <= 0xffff && text.Hidden(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := os.Stdout.WriteString(safe.String())
	return err
}

// List prints items as a JSON array, or as a table under a header of words.
// In place of an empty table it gives the notice none.
func List[T any](asJSON bool, items []T, none, header string, row func(T) []string) error {
	if asJSON {
		return PrintJSON(append([]T{}, items...))
	}
	if len(items) == 0 {
		Noticef("%s", none)
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			if cells[i] = text.Line(cell); cell == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// When gives a time for a table, such as "5m ago" or "in 3d". The zero time gives "".
func When(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	format, d := "%d%s ago", time.Since(t)
	if d < -time.Second {
		format, d = "in %d%s", -d
	}
	// Rounded, or a link that lasts an hour would expire "in 59m" from the start.
	in := func(unit time.Duration) time.Duration { return d.Round(unit) / unit }
	switch {
	case in(time.Second) < 60:
		return fmt.Sprintf(format, max(in(time.Second), 0), "s")
	case in(time.Minute) < 60:
		return fmt.Sprintf(format, in(time.Minute), "m")
	case in(time.Hour) < 48:
		return fmt.Sprintf(format, in(time.Hour), "h")
	}
	return fmt.Sprintf(format, in(24*time.Hour), "d")
}
