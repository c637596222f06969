package text

import (
	"strconv"
	"unicode/utf16"
)

// MaxSlug is how much of a path its [Slug] spells out.
const MaxSlug = 200

// Slug makes one file name of a path: a dash for each UTF-16 unit that is no ASCII letter or digit,
// and past MaxSlug a hash. Other programs name their folders so, and it must match them exactly.
func Slug(path string) string {
	var name []byte
	var hash int32
	for _, c := range utf16.Encode([]rune(path)) {
		hash = hash*31 + int32(c)
		if plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'; !plain {
			c = '-'
		}
		name = append(name, byte(c))
	}
	if len(name) <= MaxSlug {
		return string(name)
	}
	return string(name[:MaxSlug]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}
