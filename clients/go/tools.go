package continuo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const defaultMaxRounds = 10

// Tools holds what [Client.RunWithTools] answers the model with.
type Tools struct {
	Functions []Function
	// Approve decides on MCP approval requests and on the functions that need approval, one call at
	// a time. If it is nil, such a call ends the loop.
	Approve func(context.Context, Approval) bool
	// AllNeedApproval sets NeedsApproval for every function.
	AllNeedApproval bool
	// MaxRounds is how many times the loop answers the model at most. Zero means 10.
	MaxRounds int
	// MaxAttempts is how many generations each answer may start, over all its tries.
	// Zero means the request's, or one in a loop that carries on from a target.
	MaxAttempts uint32
	// Timeout limits each run that answers the model.
	// Zero means the request's, or the server's default in a loop that carries on from a target.
	Timeout time.Duration
}

// A Function is one that the model may call.
type Function struct {
	Name        string
	Description string
	// Parameters is the JSON Schema of the arguments. Leave it empty for a function that the agent
	// or the request's options already declare.
	Parameters string
	// Call answers one call. The model is told of an error, so that it can try again.
	Call func(ctx context.Context, arguments json.RawMessage) (string, error)
	// NeedsApproval makes the loop ask Tools.Approve before each call.
	NeedsApproval bool
}

// An Approval is a call that waits for consent.
type Approval struct {
	// ServerLabel names the MCP server that would be called. It is empty for a [Function].
	ServerLabel string
	Name        string
	Arguments   json.RawMessage
}

type callIDKey struct{}

// CallID returns the id of the call that a [Function] was given ctx for. Use it as an idempotency
// key: a crash after the function has returned, but before its answer is stored, repeats the call.
func CallID(ctx context.Context) string {
	id, _ := ctx.Value(callIDKey{}).(string)
	return id
}

// Typed makes a [Function]'s Call from a function of decoded arguments.
// The model gets a string as it is, and any other result as JSON.
func Typed[Args, Result any](
	call func(context.Context, Args) (Result, error),
) func(context.Context, json.RawMessage) (string, error) {
	return func(ctx context.Context, arguments json.RawMessage) (string, error) {
		var args Args
		if err := json.Unmarshal(arguments, &args); err != nil {
			return "", fmt.Errorf("invalid arguments: %w", err)
		}
		result, err := call(ctx, args)
		if text, isText := any(result).(string); isText || err != nil {
			return text, err
		}
		return encode(result)
	}
}

// declare adds the functions to a JSON array of tools.
func (t Tools) declare(toolsJSON string) (string, error) {
	var added []json.RawMessage
	for _, function := range t.Functions {
		if function.Call == nil {
			return "", fmt.Errorf("%q has no Call", function.Name)
		}
		if function.Parameters == "" {
			continue
		}
		declaration, err := json.Marshal(map[string]any{
			"type":        "function",
			"name":        function.Name,
			"description": function.Description,
			"parameters":  json.RawMessage(function.Parameters),
		})
		if err != nil {
			return "", fmt.Errorf("the parameters of %q: %w", function.Name, err)
		}
		added = append(added, declaration)
	}
	if added == nil {
		return toolsJSON, nil
	}

	// Raw values keep the order of a schema's properties, which models follow.
	var given []json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(toolsJSON), "[]")), &given); err != nil {
		return "", err
	}
	if given == nil {
		return "", errors.New("null is not a JSON array")
	}
	return encode(append(given, added...))
}

// encode leaves <, > and & as they are, because a model reads the result.
func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
