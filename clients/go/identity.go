package continuo

import (
	"context"
	"strings"
)

// An identity is the metadata that goes with every call.
type identity map[string]string

func newIdentity(apiKey, tenant string) (identity, error) {
	if !isPrintable(apiKey) {
		return nil, invalid("the API key holds a character that is not printable ASCII")
	}
	if !isPrintable(tenant) {
		return nil, invalid("the tenant holds a character that is not printable ASCII")
	}
	metadata := identity{}
	if apiKey != "" {
		metadata["authorization"] = "Bearer " + apiKey
	}
	if tenant != "" {
		metadata["continuo-tenant"] = tenant
	}
	return metadata, nil
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func (metadata identity) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return metadata, nil
}

// RequireTransportSecurity is false because a service mesh may add TLS outside the process.
func (identity) RequireTransportSecurity() bool { return false }
