package continuo

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// An Option is a setting for [NewClient].
type Option func(*settings)

type settings struct {
	apiKey, tenant                  string
	caFile, certFile, keyFile       string
	retryFor, connectFor, idleLimit time.Duration
	onRetry                         func(cause error, pause time.Duration)
}

func defaultSettings() settings {
	return settings{retryFor: 5 * time.Minute, connectFor: 2 * time.Second, idleLimit: 45 * time.Second}
}

// WithAPIKey sends a bearer key with every call. White space around it is dropped.
func WithAPIKey(key string) Option {
	return func(s *settings) { s.apiKey = strings.TrimSpace(key) }
}

// WithTenant narrows an operator's key to one tenant. Reading sessions with such a key needs it.
func WithTenant(name string) Option {
	return func(s *settings) { s.tenant = strings.TrimSpace(name) }
}

// WithCAFile uses TLS, and trusts the authorities in a PEM file instead of the system's.
func WithCAFile(path string) Option {
	return func(s *settings) { s.caFile = path }
}

// WithIdentityFiles uses mutual TLS, with the certificate and the private key in two PEM files.
func WithIdentityFiles(cert, key string) Option {
	return func(s *settings) { s.certFile, s.keyFile = cert, key }
}

// WithRetryFor sets how long a call keeps retrying without progress. The default is 5 minutes.
func WithRetryFor(limit time.Duration) Option {
	return func(s *settings) { s.retryFor = limit }
}

// WithConnectFor sets how long to keep trying a server that has never answered, unless the call
// names a run. The default is 2 seconds, so that a wrong address is a quick error.
func WithConnectFor(limit time.Duration) Option {
	return func(s *settings) { s.connectFor = limit }
}

// WithIdleLimit sets how long the server may be silent before its connection counts as dead.
// The default is 45 seconds, which is three heartbeats.
func WithIdleLimit(limit time.Duration) Option {
	return func(s *settings) { s.idleLimit = limit }
}

// WithOnRetry sets a function that is told of each failed try, before the pause that follows it.
func WithOnRetry(observe func(cause error, pause time.Duration)) Option {
	return func(s *settings) { s.onRetry = observe }
}

func (s settings) hasIdentity() bool     { return s.certFile != "" || s.keyFile != "" }
func (s settings) hasCertificates() bool { return s.caFile != "" || s.hasIdentity() }

func (s settings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if s.caFile != "" {
		authorities, err := readPEM(s.caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, invalid("%s holds no PEM certificate", s.caFile)
		}
	}
	if s.hasIdentity() {
		cert, certErr := readPEM(s.certFile)
		key, keyErr := readPEM(s.keyFile)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		identity, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, invalid("cannot use %s with %s: %w", s.certFile, s.keyFile, err)
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, invalid("%w", err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// The address is not repeated, because it may hold a password.
var errAddress = invalid("the server's address is not like `host:port` or `https://host:port`")

// parseAddress completes an address to "host:port".
func parseAddress(address string, preferTLS bool) (hostPort string, usesTLS bool, err error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return "", false, errAddress
	}
	defaultPort := map[string]string{"": "50051", "http": "80", "https": "443"}[parsed.Scheme]
	port := cmp.Or(parsed.Port(), defaultPort)
	_, portErr := strconv.ParseUint(port, 10, 16)
	hasMore := parsed.User != nil || parsed.RequestURI() != "/" || parsed.Fragment != ""
	hasHost := strings.Trim(parsed.Hostname(), "0123456789") != "" // and not just a port
	if defaultPort == "" || !hasHost || portErr != nil || hasMore {
		return "", false, errAddress
	}
	if preferTLS && parsed.Scheme == "http" {
		return "", false, invalid("certificates need an https:// address")
	}
	return net.JoinHostPort(parsed.Hostname(), port), preferTLS || parsed.Scheme == "https", nil
}
