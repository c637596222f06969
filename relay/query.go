package relay

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/farhand/farhand/protocol"
)

const maxPage = 1000

// pageLimit reads the parameter limit.
func pageLimit(query url.Values, otherwise int) (int, error) {
	if query.Get("limit") == "" {
		return otherwise, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > maxPage {
		return 0, badParameter(query, "limit", "a number from 1 to "+strconv.Itoa(maxPage))
	}
	return limit, nil
}

func badParameter(query url.Values, name, want string) error {
	return protocol.Errorf(protocol.CodeInvalid, "%s=%.60q is not %s", name, query.Get(name), want)
}

func wantsAll(r *http.Request) bool {
	all := r.URL.Query().Get("all")
	return all == "1" || all == "true"
}

// storableURL reports whether the path and query can be given to PostgreSQL,
// which would fail on them as if it were down.
func storableURL(r *http.Request) bool {
	parts := []string{r.URL.Path}
	if r.URL.RawQuery != "" {
		for _, values := range r.URL.Query() {
			parts = append(parts, values...)
		}
	}
	return !slices.ContainsFunc(parts, func(part string) bool { return !utf8.ValidString(part) || strings.ContainsRune(part, 0) })
}
