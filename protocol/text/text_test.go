package text

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHiddenCharactersBecomeEscapes(t *testing.T) {
	require.Equal(t, `a\x1b[2J\r\n\u202e\u200b\xff\U000e0041é`, Line("a\x1b[2J\r\n\u202e\u200b\xff\U000e0041é"))
	require.Equal(t, "a\n\tb\\u009b", Lines("a\n\tb\u009b"))
	require.Equal(t, "👩\u200d💻\\x1b", Controls("👩\u200d💻\x1b"))
}

func TestAShellReadsCommandBack(t *testing.T) {
	words := []string{"", "a b", "it's", "$(x)", "~", "*", "a\nb", "a;b", "#", "plain"}
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+Command(words...)).Output()
	require.NoError(t, err)
	require.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	require.Equal(t, "ééé", Shorten("ééé", 6))
	require.Equal(t, "é…", Shorten("éééé", 6))
}

func TestNearestOffersOnlyPlausibleNames(t *testing.T) {
	require.Equal(t, "attach", Nearest("atach", []string{"agent", "attach"}))
	require.Empty(t, Nearest("zebra", []string{"agent", "attach"}))
}

func TestShortWordsGetALikelyNameOrNone(t *testing.T) {
	require.Empty(t, Nearest("x", []string{"rm", "run"}))
	require.Equal(t, "run", Nearest("rnu", []string{"rm", "run"}))
}
