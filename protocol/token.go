package protocol

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"hash/crc32"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// TokenKind says what a token is for. It is the token's first part.
type TokenKind string

// The kinds of token.
const (
	LoginToken  TokenKind = "fhl"
	EnrollToken TokenKind = "fhe"
)

// Token is all that a client or a new machine needs to reach a relay.
type Token struct {
	Kind   TokenKind
	URL    string
	Pin    string // of a self-signed relay's key; see KeyPin
	Secret string // sent as the bearer credential
}

// Encode writes t as one word. Its checksum tells a cut paste from a wrong secret.
func (t Token) Encode() string {
	fields := t.URL + " " + t.Pin + " " + t.Secret
	return string(t.Kind) + "_" + base64.RawURLEncoding.EncodeToString([]byte(fields+" "+checksum(fields)))
}

func checksum(s string) string {
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(s))), 36)
}

// ParseToken reads a token of the wanted kind as people paste it: quotes
// around it, and spaces, line breaks and invisible marks anywhere, are ignored.
func ParseToken(pasted string, want TokenKind) (Token, error) {
	word := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, pasted)
	word = strings.Trim(word, "\"'`‘’“”„«»<>")
	source := map[TokenKind]string{
		LoginToken:  "get one with: farhand token create --user NAME --role ROLE, or on the relay: farhand-relay token",
		EnrollToken: "get one with: farhand token create --machine NAME",
	}[want]

	prefix, encoded, _ := strings.Cut(word, "_")
	switch TokenKind(prefix) {
	case want:
	case LoginToken:
		return Token{}, Errorf(CodeInvalid, "that is a login token, which is for farhand login").WithHint("%s", source)
	case EnrollToken:
		return Token{}, Errorf(CodeInvalid, "that is an enrollment token, which is for farhand-runner enroll").WithHint("%s", source)
	default:
		return Token{}, Errorf(CodeInvalid, "that is not a token: one begins with %s_", want).WithHint("%s", source)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	fields := strings.Split(string(decoded), " ")
	if err != nil || len(fields) != 4 || fields[3] != checksum(strings.Join(fields[:3], " ")) {
		return Token{}, Errorf(CodeInvalid, "the token is cut short or damaged").WithHint("copy the whole word again")
	}
	address, err := ParseRelayURL(fields[0])
	return Token{Kind: want, URL: address, Pin: fields[1], Secret: fields[2]}, err
}

// ParseRelayURL checks a relay's address, and returns it with no trailing slash.
func ParseRelayURL(address string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", Errorf(CodeInvalid, "%.200q is not a relay's address", address).
			WithHint("write it like https://relay.example:7480")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// KeyPin identifies a certificate's key, so that a renewed certificate still matches.
func KeyPin(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
