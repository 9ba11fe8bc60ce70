package continuo

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAddressesAreCompleted(t *testing.T) {
	for _, test := range []struct {
		address, want      string
		preferTLS, wantTLS bool
	}{
		{" localhost\n", "localhost:50051", false, false},
		{"my_host:80", "my_host:80", false, false},
		{"[::1]:7", "[::1]:7", true, true},
		{"HTTPS://localhost/", "localhost:443", false, true},
	} {
		got, usesTLS, err := parseAddress(test.address, test.preferTLS)
		if got != test.want || usesTLS != test.wantTLS || err != nil {
			t.Errorf("%q became %q, %v, %v", test.address, got, usesTLS, err)
		}
	}
}

func TestBadAddressesAreRefusedWithoutBeingRepeated(t *testing.T) {
	for _, address := range []string{"", "7", ":7", "a:b", "a:99999", "a b", "ftp://a:7", "a/v1", "a?b", "me:secret@a"} {
		assertRefused(t, "host:port", address)
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty.pem")
	if err := os.WriteFile(empty, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	assertRefused(t, "API key", "localhost", WithAPIKey("secret\nkey"))
	assertRefused(t, "tenant", "localhost", WithTenant("two\nlines"))
	assertRefused(t, "idle limit", "localhost", WithIdleLimit(0))
	assertRefused(t, "empty.pem", "localhost", WithCAFile(empty))
	assertRefused(t, "empty.pem", "localhost", WithIdentityFiles(empty, empty))
	assertRefused(t, "empty.pem.missing", "localhost", WithCAFile(empty+".missing"))
	assertRefused(t, "https://", "http://localhost", WithCAFile(empty))
}

func assertRefused(t *testing.T, cause, address string, options ...Option) {
	t.Helper()
	_, err := NewClient(address, options...)
	if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
		t.Errorf("%q: got %v, want an error about %s", address, err, cause)
	}
}
