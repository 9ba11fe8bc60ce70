package continuo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	pb "continuo.dev/go/continuov1"
)

const refusedOutput = "Error: the user did not allow this call"

// An openCall is a function call or an MCP approval request that the loop can answer.
type openCall struct {
	Approval
	id string
	// function is nil for an MCP approval request.
	function      *Function
	needsApproval bool
}

// openCalls returns the calls that have the ids, or an error unless it can answer them all.
func (l *toolLoop) openCalls(ctx context.Context, asking *Snapshot, ids []string) ([]openCall, error) {
	var calls []openCall
	otherType := "call"
	for _, item := range asking.Pending() {
		if item.Action == nil {
			otherType = item.Type
			continue
		}
		call, arguments := l.tools.callFor(item)
		switch {
		case !slices.Contains(ids, call.id):
			continue
		case item.GetToolCall() != nil && call.function == nil:
			return nil, &UnansweredError{asking, fmt.Sprintf("no function is named %q", call.Name)}
		case call.needsApproval && l.tools.Approve == nil:
			return nil, &UnansweredError{asking, fmt.Sprintf("%q needs approval, and no approver is set", call.Name)}
		}
		var err error
		if call.Arguments, err = l.client.Read(ctx, arguments); err != nil {
			return nil, err
		}
		if len(call.Arguments) == 0 {
			// Some models send nothing at all to a function without parameters.
			call.Arguments = json.RawMessage("{}")
		}
		calls = append(calls, call)
	}
	if len(calls) < len(ids) {
		return nil, &UnansweredError{asking, fmt.Sprintf("the loop cannot answer a %q", otherType)}
	}
	return calls, nil
}

func (t Tools) callFor(item *pb.Item) (call openCall, arguments *pb.Payload) {
	if request := item.GetApprovalRequest(); request != nil {
		question := Approval{ServerLabel: request.ServerLabel, Name: request.Name}
		return openCall{Approval: question, id: request.Id, needsApproval: true}, request.Arguments
	}
	call.id, call.Name = item.GetToolCall().GetCallId(), item.GetToolCall().GetName()
	if index := slices.IndexFunc(t.Functions, func(f Function) bool { return f.Name == call.Name }); index >= 0 {
		call.function = &t.Functions[index]
		call.needsApproval = t.AllNeedApproval || call.function.NeedsApproval
	}
	return call, item.GetToolCall().GetArguments()
}

// makeCalls saves each answer as it arrives, but returns the last, which the next run brings along.
// No function outlives it, and a panic moves to the caller's goroutine, where it can be recovered.
func (l *toolLoop) makeCalls(ctx context.Context, runID string, calls []openCall) (last []*pb.Input, err error) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	outstanding := len(calls)
	var panicked string
	for outcome := range l.tools.launch(working, calls) {
		if panicked = cmp.Or(panicked, outcome.panicked); outcome.answer == nil {
			continue
		}
		retry := l.client.retry(l.position)
		// A function that was cut short has no answer worth sending.
		err = cmp.Or(err, retry.stopped(ctx))
		if outstanding--; outstanding == 0 {
			last = append(last, outcome.answer)
		} else if err == nil {
			err = saveAnswers(ctx, retry, runID, outcome.answer)
		}
		if err != nil {
			stop()
		}
	}
	if panicked != "" {
		panic(panicked)
	}
	return last, cmp.Or(err, l.client.retry(l.position).stopped(ctx))
}

// An outcome is an answer, or the text of a panic.
type outcome struct {
	answer   *pb.Input
	panicked string
}

// launch begins each call as soon as it is allowed. The channel closes when all work has ended.
func (t Tools) launch(ctx context.Context, calls []openCall) <-chan outcome {
	outcomes := make(chan outcome, len(calls))
	var group sync.WaitGroup
	spawn := func(work func()) {
		group.Go(func() {
			defer func() {
				if value := recover(); value != nil {
					outcomes <- outcome{panicked: fmt.Sprintf("%v\n\n%s", value, debug.Stack())}
				}
			}()
			work()
		})
	}
	begin := func(call openCall, isAllowed bool) {
		if ctx.Err() == nil {
			spawn(func() { outcomes <- outcome{answer: call.answer(ctx, isAllowed)} })
		}
	}
	for _, call := range calls {
		if !call.needsApproval {
			begin(call, true)
		}
	}
	spawn(func() {
		for _, call := range calls {
			if call.needsApproval && ctx.Err() == nil {
				begin(call, t.Approve(ctx, call.Approval))
			}
		}
	})
	go func() {
		group.Wait()
		close(outcomes)
	}()
	return outcomes
}

func (c openCall) answer(ctx context.Context, isAllowed bool) *pb.Input {
	if c.function == nil {
		return &pb.Input{Kind: &pb.Input_Approval{Approval: &pb.Approval{ApprovalRequestId: c.id, Approve: isAllowed}}}
	}
	output := refusedOutput
	if isAllowed {
		var err error
		if output, err = c.function.Call(context.WithValue(ctx, callIDKey{}, c.id), c.Arguments); err != nil {
			output = "Error: " + err.Error()
		}
	}
	answer := &pb.ToolOutput{CallId: c.id, Output: strings.ToValidUTF8(output, "\ufffd")}
	return &pb.Input{Kind: &pb.Input_ToolOutput{ToolOutput: answer}}
}
