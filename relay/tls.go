package relay

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/acme"
	"golang.org/x/crypto/acme/autocert"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/relay/internal/store"
)

// tlsConfig returns nil for plain HTTP, and a pin for a self-signed certificate.
func (s *Server) tlsConfig(ctx context.Context) (config *tls.Config, pin string, err error) {
	switch {
	case !s.cfg.servesTLS():
		return nil, "", nil
	case s.cfg.ACME:
		manager := &autocert.Manager{
			Prompt: autocert.AcceptTOS, HostPolicy: autocert.HostWhitelist(s.url.Hostname()), Cache: acmeCache{s.store},
			Email: s.cfg.ACMEEmail, Client: &acme.Client{DirectoryURL: s.cfg.ACMEDirectory},
		}
		config := manager.TLSConfig()
		config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := manager.GetCertificate(hello)
			if err != nil && hello.ServerName == s.url.Hostname() {
				s.log.Warn("cannot get a certificate; port 443 of the relay's host must lead here", "error", err)
			}
			return certificate, err
		}
		return config, "", nil
	case s.cfg.TLSCert != "":
		files := &certificateFiles{certPath: s.cfg.TLSCert, keyPath: s.cfg.TLSKey, log: s.log}
		_, err := files.get(nil)
		return &tls.Config{GetCertificate: files.get}, "", err
	}
	certificate, err := selfSigned(ctx, s.store, s.url.Hostname())
	if err != nil {
		return nil, "", fmt.Errorf("make a certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, protocol.KeyPin(certificate.Leaf), nil
}

// selfSigned keeps one key in the store, so that the pin in every token holds
// on all nodes, across restarts, and when the relay's name changes.
func selfSigned(ctx context.Context, st *store.Store, host string) (none tls.Certificate, err error) {
	keyDER, err := st.Secret(ctx, "tls.key", func() ([]byte, error) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		return x509.MarshalECPrivateKey(key)
	})
	if err != nil {
		return none, err
	}
	key, err := x509.ParseECPrivateKey(keyDER)
	if err != nil {
		return none, err
	}
	// A browser's exception is for one certificate, so that is kept too.
	der, err := st.Secret(ctx, "tls.certificate."+host, func() ([]byte, error) {
		template := &x509.Certificate{
			Subject:   pkix.Name{CommonName: "Farhand relay"},
			NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(20, 0, 0),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = []net.IP{ip}
		} else {
			template.DNSNames = []string{host}
		}
		return x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	})
	if err != nil {
		return none, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// certificateFiles serves the operator's certificate, and picks up a renewed one.
type certificateFiles struct {
	certPath, keyPath string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	stamps  [2]int64 // when the two files had been modified at the last try
}

func (f *certificateFiles) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var stamps [2]int64
	for i, path := range []string{f.certPath, f.keyPath} {
		if info, err := os.Stat(path); err == nil {
			stamps[i] = info.ModTime().UnixNano()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != nil && stamps == f.stamps {
		return f.current, nil
	}
	f.stamps = stamps
	loaded, err := tls.LoadX509KeyPair(f.certPath, f.keyPath)
	switch {
	case err == nil:
		f.current = &loaded
	case f.current == nil:
		return nil, misconfigured("cannot load the certificate %s with the key %s: %v", f.certPath, f.keyPath, err).
			WithHint("both must be PEM files, and the key must have no passphrase")
	default: // perhaps halfway through a renewal
		f.log.Warn("keeping the old certificate, since the new one does not load", "error", err)
	}
	return f.current, nil
}

// acmeCache shares the account, certificates and pending challenges among nodes.
type acmeCache struct{ store *store.Store }

func (c acmeCache) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := c.store.Setting(ctx, "acme."+key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, autocert.ErrCacheMiss
	}
	return value, err
}

func (c acmeCache) Put(ctx context.Context, key string, value []byte) error {
	return c.store.SetSetting(ctx, "acme."+key, value)
}

func (c acmeCache) Delete(ctx context.Context, key string) error {
	return c.store.DeleteSetting(ctx, "acme."+key)
}
