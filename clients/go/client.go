// Package continuo is the client of Continuo, a service that makes long model calls durable.
//
// A [Client] retries, reconnects and resumes by itself, so a restart of the server shows in the
// caller's code only as a pause. Ending a context stops the waiting, never the run.
//
// A parameter named target is a resume token or a run id.
package continuo

import (
	"strings"

	pb "continuo.dev/go/continuov1"
)

// A Client is a handle to a Continuo service. It is safe for concurrent use.
type Client struct {
	connection *connection
}

// NewClient returns a client for "host:port", "http://host:port" or "https://host:port".
// It connects on first use.
func NewClient(address string, options ...Option) (*Client, error) {
	settings := defaultSettings()
	for _, option := range options {
		option(&settings)
	}
	connection, err := newConnection(address, settings)
	if err != nil {
		return nil, err
	}
	return &Client{connection}, nil
}

// Close ends the client's calls with [ErrClosed]. Their runs go on.
func (c *Client) Close() error {
	return c.connection.close()
}

// A Request says what the model is asked. The client never modifies one.
type Request = pb.StartRunRequest

// SessionStart is the AfterRunId that names an empty history, to replace a session's first turn.
const SessionStart = "start"

// Prompt returns a request whose input is one user message.
func Prompt(text string) *Request {
	return &Request{Input: []*pb.Input{{Kind: &pb.Input_Text{Text: text}}}}
}

// parseTarget drops the white space that a stored target picks up, and tells the two kinds apart.
func parseTarget(target string) (clean string, isRunID bool) {
	clean = strings.TrimSpace(target)
	return clean, strings.HasPrefix(clean, "run_") || strings.HasPrefix(clean, "resp_")
}
