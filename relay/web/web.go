// Package web serves the console: a single-page application whose source is
// in app/ and whose bundle `make console` writes to dist/.
//
// Every address in the console is relative and its pages are URL fragments,
// so it works under any sub-path and a secret in a link stays out of logs.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
)

//go:embed all:dist unbuilt.html
var embedded embed.FS

const (
	indexFile = "index.html"
	// nonceMark stands in a page wherever that response's nonce belongs.
	nonceMark = "{{nonce}}"
)

// The system's table of types differs between machines, and browsers refuse
// a module or a worker of the wrong type. Other files are not served.
var contentTypes = map[string]string{
	".css":         "text/css; charset=utf-8",
	".js":          "text/javascript; charset=utf-8",
	".png":         "image/png",
	".svg":         "image/svg+xml",
	".txt":         "text/plain; charset=utf-8",
	".webmanifest": "application/manifest+json",
}

// Built reports whether this program holds the console's bundle. Without it,
// Handler serves a page that says how to build one.
func Built() bool {
	_, err := fs.Stat(embedded, "dist/"+indexFile)
	return err == nil
}

// Handler serves the console at "/". It needs no authentication: the files
// hold no data.
func Handler() http.Handler {
	bundle, err := fs.Sub(embedded, "dist")
	if err != nil {
		panic(err) // the name is a constant
	}
	return newHandler(bundle)
}

type handler struct {
	page  []byte
	files map[string]*file // by URL path
}

// A file is read and compressed when it is first asked for, so a relay whose
// console nobody opens pays nothing for it.
type file struct {
	contentType string
	immutable   bool
	plain       func() ([]byte, error)
	gzipped     func() ([]byte, error)
}

func newHandler(bundle fs.FS) *handler {
	h := &handler{files: map[string]*file{}}
	var err error
	if h.page, err = fs.ReadFile(bundle, indexFile); err != nil {
		h.page, _ = embedded.ReadFile("unbuilt.html")
	}
	_ = fs.WalkDir(bundle, ".", func(name string, _ fs.DirEntry, _ error) error {
		if contentType, ok := contentTypes[path.Ext(name)]; ok {
			h.files["/"+name] = newFile(bundle, name, contentType)
		}
		return nil
	})
	return h
}

func newFile(bundle fs.FS, name, contentType string) *file {
	f := &file{
		contentType: contentType,
		immutable:   strings.HasPrefix(name, "assets/"), // named by their hash
		plain:       func() ([]byte, error) { return fs.ReadFile(bundle, name) },
	}
	f.gzipped = sync.OnceValues(func() ([]byte, error) {
		plain, err := f.plain()
		if err != nil {
			return nil, err
		}
		var buf bytes.Buffer
		zw := gzip.NewWriter(&buf)
		_, _ = zw.Write(plain) // a bytes.Buffer takes everything
		err = zw.Close()
		return buf.Bytes(), err
	})
	return f
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	nonce := rand.Text()
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy(nonce))
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")

	f, isFile := h.files[r.URL.Path]
	switch {
	case !isFile && r.URL.Path != "/":
		http.NotFound(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the console's files can only be read", http.StatusMethodNotAllowed)
	case isFile:
		f.serve(w, r)
	default:
		header.Set("Cache-Control", "no-store")
		send(w, "text/html; charset=utf-8", bytes.ReplaceAll(h.page, []byte(nonceMark), []byte(nonce)))
	}
}

func (f *file) serve(w http.ResponseWriter, r *http.Request) {
	read, compress := f.plain, f.contentType != "image/png" && acceptsGzip(r)
	if compress {
		read = f.gzipped
	}
	body, err := read()
	if err != nil {
		http.Error(w, "cannot read this file of the console", http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Add("Vary", "Accept-Encoding")
	if compress {
		header.Set("Content-Encoding", "gzip")
	}
	if f.immutable {
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	} else {
		header.Set("Cache-Control", "no-cache")
	}
	send(w, f.contentType, body)
}

func send(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // a browser that left needs no answer
}

func acceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		name, weight, weighted := strings.Cut(coding, ";")
		if strings.TrimSpace(name) == "gzip" {
			q, _ := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return !weighted || q > 0
		}
	}
	return false
}

// contentSecurityPolicy lets a page load from and talk to the relay alone,
// and forbids turning a string into markup or code. The terminal writes its
// theme as style elements, which carry the nonce, and true colours as style
// attributes.
func contentSecurityPolicy(nonce string) string {
	return "default-src 'none'; script-src 'self'; connect-src 'self'; worker-src 'self'; manifest-src 'self'; " +
		"img-src 'self' data:; style-src 'self' 'nonce-" + nonce + "'; style-src-attr 'unsafe-inline'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types service-worker"
}
