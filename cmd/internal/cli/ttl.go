package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// TTLFlag gives cmd the flag --ttl, which sets *seconds.
func TTLFlag(cmd *cobra.Command, seconds *int64, usage string) {
	cmd.Flags().Func("ttl", usage, func(typed string) error {
		span, err := ParseSpan(typed)
		*seconds = int64(math.Ceil(span.Seconds()))
		return err
	})
}

// ParseSpan reads a positive length of time, which may be in days: 90s, 1h30m, 7d.
func ParseSpan(typed string) (time.Duration, error) {
	span, err := time.ParseDuration(typed)
	if number, ok := strings.CutSuffix(typed, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		span = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || span <= 0 {
		return 0, errors.New("write a length of time, like 30m, 12h or 7d")
	}
	return span, nil
}
