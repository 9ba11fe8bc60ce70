package continuo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	pb "continuo.dev/go/continuov1"
)

const defaultMaxRounds = 10

// Tools holds what [Client.RunWithTools] answers the model with.
type Tools struct {
	Functions []Function
	// Approve decides on MCP approval requests. If it is nil, such a request ends the loop.
	Approve func(context.Context, Approval) bool
	// MaxRounds is how many times the loop answers the model at most. Zero means 10.
	MaxRounds int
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
}

// An Approval is a call to an MCP server that waits for consent.
type Approval struct {
	ServerLabel string
	Name        string
	Arguments   json.RawMessage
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

// RunWithTools runs a request and answers the model's calls until a run completes. The calls of
// one round are made concurrently, and only if tools can answer them all.
func (c *Client) RunWithTools(ctx context.Context, request *Request, tools Tools) (*Snapshot, error) {
	request = identified(request)
	var err error
	if request.ExtraToolsJson, err = tools.declare(request.ExtraToolsJson); err != nil {
		return nil, invalid("cannot add the tools to ExtraToolsJson: %w", err)
	}
	for rounds := 0; ; rounds++ {
		snapshot, err := c.Run(ctx, request)
		if err != nil || snapshot.Run.State != pb.RunState_RUN_STATE_INPUT_REQUIRED {
			return snapshot, err
		}
		if rounds >= cmp.Or(tools.MaxRounds, defaultMaxRounds) {
			return nil, &UnansweredError{snapshot, fmt.Sprintf("the cap of %d rounds is reached", rounds)}
		}
		input, err := c.answer(ctx, snapshot, tools)
		if err != nil {
			return nil, err
		}
		// The server carries over the agent, the model, the instructions and the options.
		request = &Request{
			Input:     input,
			SessionId: snapshot.Run.SessionId,
			// Not random, so that a loop which is repeated after a crash finds its own runs.
			RequestId:   "answer-" + snapshot.Run.Id,
			MaxAttempts: request.MaxAttempts,
			Timeout:     request.Timeout,
			Labels:      request.Labels,
		}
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

// answer returns the input that answers a run's pending calls.
func (c *Client) answer(ctx context.Context, snapshot *Snapshot, tools Tools) ([]*pb.Input, error) {
	var jobs []func() *pb.Input
	for _, item := range snapshot.Pending() {
		arguments, err := c.Read(ctx, cmp.Or(item.GetToolCall().GetArguments(), item.GetApprovalRequest().GetArguments()))
		if err != nil {
			return nil, err
		}
		if len(arguments) == 0 {
			// Some models send nothing at all to a function without parameters.
			arguments = json.RawMessage("{}")
		}
		job, why := tools.job(ctx, item, arguments)
		if job == nil {
			return nil, &UnansweredError{snapshot, why}
		}
		jobs = append(jobs, job)
	}
	input := concurrently(jobs)
	// A function that was cut short has no answer worth sending.
	return input, c.retry(snapshot.Run.Id).stopped(ctx)
}

// job returns the work that answers item, not yet begun, or why there is none.
func (t Tools) job(ctx context.Context, item *pb.Item, arguments json.RawMessage) (job func() *pb.Input, why string) {
	switch action := item.Action.(type) {
	case *pb.Item_ToolCall:
		call := action.ToolCall
		index := slices.IndexFunc(t.Functions, func(f Function) bool { return f.Name == call.Name })
		if index < 0 {
			return nil, fmt.Sprintf("no function is named %q", call.Name)
		}
		return func() *pb.Input {
			output, err := t.Functions[index].Call(ctx, arguments)
			if err != nil {
				output = "Error: " + err.Error()
			}
			answer := &pb.ToolOutput{CallId: call.CallId, Output: strings.ToValidUTF8(output, "\ufffd")}
			return &pb.Input{Kind: &pb.Input_ToolOutput{ToolOutput: answer}}
		}, ""
	case *pb.Item_ApprovalRequest:
		request := action.ApprovalRequest
		if t.Approve == nil {
			return nil, "no approver is set"
		}
		return func() *pb.Input {
			approves := t.Approve(ctx, Approval{request.ServerLabel, request.Name, arguments})
			answer := &pb.Approval{ApprovalRequestId: request.Id, Approve: approves}
			return &pb.Input{Kind: &pb.Input_Approval{Approval: answer}}
		}, ""
	default:
		return nil, fmt.Sprintf("the loop cannot answer a %q", item.Type)
	}
}

// concurrently runs the jobs. A panic moves to the caller's goroutine, where it can be recovered.
func concurrently[T any](jobs []func() T) []T {
	results := make([]T, len(jobs))
	panics := make([]string, len(jobs))
	var group sync.WaitGroup
	for i, job := range jobs {
		group.Go(func() {
			defer func() {
				if value := recover(); value != nil {
					panics[i] = fmt.Sprintf("%v\n\n%s", value, debug.Stack())
				}
			}()
			results[i] = job()
		})
	}
	group.Wait()
	if first := cmp.Or(panics...); first != "" {
		panic(first)
	}
	return results
}

// encode leaves <, > and & as they are, because a model reads the result.
func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
