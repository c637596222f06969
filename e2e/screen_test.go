package e2e

import (
	"testing"

	"github.com/farhand/farhand/e2e/internal/harness"
)

func TestProgramIsToldOfALightTerminal(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Env = append(w.Env, "COLORFGBG=0;15")
	const ask = `stty raw -echo; printf '\033]11;?\a'; head -c 24 | tr -d '\033\a'`
	w.Terminal(t, "run", "m", "sh", "-c", ask).See(t, "]11;rgb:ffff/ffff/ffff")
}
