package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

var testBundle = fstest.MapFS{
	".gitignore":         {Data: []byte("*")},
	"index.html":         {Data: []byte(`<meta nonce="{{nonce}}">`)},
	"sw.js":              {Data: []byte("worker")},
	"assets/main-ABC.js": {Data: []byte("program")},
}

func request(h http.Handler, method, target, acceptEncoding string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	r.Header.Set("Accept-Encoding", acceptEncoding)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestEachPageGetsItsOwnNonce(t *testing.T) {
	h := newHandler(testBundle)
	nonce := func() string {
		w := request(h, "GET", "/", "")
		found := regexp.MustCompile(`nonce="(\w{26})"`).FindStringSubmatch(w.Body.String())
		require.NotNil(t, found, w.Body.String())
		require.Contains(t, w.Header().Get("Content-Security-Policy"), "style-src 'self' 'nonce-"+found[1]+"';")
		require.Equal(t, "no-store", w.Header().Get("Cache-Control"))
		return found[1]
	}
	require.NotEqual(t, nonce(), nonce())
}

func TestNoPageRunsForeignCodeOrSitsInAFrame(t *testing.T) {
	policy := strings.Split(request(newHandler(testBundle), "GET", "/", "").Header().Get("Content-Security-Policy"), "; ")
	require.Subset(t, policy, []string{"default-src 'none'", "script-src 'self'", "img-src 'self' data:", "base-uri 'none'", "frame-ancestors 'none'"})
}

func TestWithoutABundleThePageSaysHowToGetOne(t *testing.T) {
	w := request(newHandler(fstest.MapFS{}), "GET", "/", "")
	require.Equal(t, http.StatusOK, w.Code)
	require.Contains(t, w.Body.String(), "make build")
}

func TestOnlyHashedFilesAreCachedForGood(t *testing.T) {
	h := newHandler(testBundle)
	require.Contains(t, request(h, "GET", "/assets/main-ABC.js", "").Header().Get("Cache-Control"), "immutable")
	require.Equal(t, "no-cache", request(h, "GET", "/sw.js", "").Header().Get("Cache-Control"))
}

func TestFilesAreCompressedForThoseWhoAsk(t *testing.T) {
	h := newHandler(testBundle)
	for accept, compressed := range map[string]bool{"": false, "br": false, "gzip;q=0": false, "br, gzip": true, "gzip; q=0.5": true} {
		w := request(h, "GET", "/assets/main-ABC.js", accept)
		require.Equal(t, compressed, w.Header().Get("Content-Encoding") == "gzip", accept)
		var body io.Reader = w.Body
		if compressed {
			var err error
			body, err = gzip.NewReader(body)
			require.NoError(t, err)
		}
		got, err := io.ReadAll(body)
		require.NoError(t, err)
		require.Equal(t, "program", string(got), accept)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	h := newHandler(testBundle)
	for _, target := range []string{"/.gitignore", "/index.html", "/assets", "/assets/", "/assets/../sw.js", "/v1/unknown"} {
		require.Equal(t, http.StatusNotFound, request(h, "GET", target, "").Code, target)
	}
	require.Equal(t, http.StatusMethodNotAllowed, request(h, "POST", "/", "").Code)
}
