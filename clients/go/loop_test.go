package continuo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"

	pb "continuo.dev/go/continuov1"
)

var (
	completed = &pb.Run{Id: "run_done", State: pb.RunState_RUN_STATE_COMPLETED}
	answered  = reply{&pb.StartRunResponse{Run: completed, Output: &pb.Output{}}}
	saved     = reply{&pb.SaveAnswersResponse{}}
	reused    = fails(codes.AlreadyExists, &errdetails.ErrorInfo{Reason: "REQUEST_ID_REUSED"})
)

// asks is the poll of a run that calls each function once, under the id "call_" and its name.
func asks(names ...string) reply {
	run, output := &pb.Run{Id: "run_asks", State: pb.RunState_RUN_STATE_INPUT_REQUIRED}, &pb.Output{}
	for i, name := range names {
		call := &pb.Item_ToolCall{ToolCall: &pb.ToolCall{CallId: "call_" + name, Name: name}}
		output.Items = append(output.Items, &pb.Item{OutputIndex: uint32(i), Action: call})
		run.PendingOutputIndexes = append(run.PendingOutputIndexes, uint32(i))
	}
	return reply{&pb.PollRunResponse{Run: run, Output: output}}
}

func waitsFor(ids ...string) reply {
	return reply{&pb.GetAnswerResponse{Waiting: true, PendingCallIds: ids}}
}

// counted is a function that answers with its call id.
func counted(name string, count *atomic.Int32) Function {
	return Function{Name: name, Call: func(ctx context.Context, _ json.RawMessage) (string, error) {
		count.Add(1)
		return CallID(ctx), nil
	}}
}

func TestAnApprovedCallIsSavedWhileTheNextQuestionIsOpen(t *testing.T) {
	client, server := serve(t, []reply{asks("a", "b"), waitsFor("call_a", "call_b"), saved, answered})
	var count atomic.Int32
	tools := Tools{Functions: []Function{counted("a", &count), counted("b", &count)}, AllNeedApproval: true}
	tools.Approve = func(ctx context.Context, call Approval) bool {
		for call.Name == "b" && len(server.seen()) < 3 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		return call.Name == "a"
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	if _, err := client.WaitWithTools(ctx, "run_asks", tools); err != nil {
		t.Fatal(err)
	}

	var save pb.SaveAnswersRequest
	var start Request
	server.decode(t, 2, &save)
	server.decode(t, 3, &start)
	if save.Answers[0].GetToolOutput().Output != "call_a" || start.Input[0].GetToolOutput().Output != refusedOutput {
		t.Errorf("saved %v and sent %v", &save, &start)
	}
	if count.Load() != 1 {
		t.Errorf("%d calls were made", count.Load())
	}
}

func TestALoopThatLosesARaceFollowsTheWinner(t *testing.T) {
	won := reply{&pb.GetAnswerResponse{Answer: completed}}
	client, _ := serve(t, []reply{asks("a"), waitsFor("call_a"), reused, won, {&pb.PollRunResponse{Run: completed}}})
	var count atomic.Int32

	result, err := client.WaitWithTools(t.Context(), "run_asks", Tools{Functions: []Function{counted("a", &count)}})

	if err != nil || result.Run.Id != completed.Id || count.Load() != 1 {
		t.Errorf("got %v, %v after %d calls", result, err, count.Load())
	}
}

func TestAConflictWithoutAWinnerRepeatsNoCall(t *testing.T) {
	client, _ := serve(t, []reply{asks("a"), waitsFor("call_a"), reused, waitsFor("call_a")})
	var count atomic.Int32

	_, err := client.WaitWithTools(t.Context(), "run_asks", Tools{Functions: []Function{counted("a", &count)}})

	if refusal(err).Reason != "REQUEST_ID_REUSED" || count.Load() != 1 {
		t.Errorf("got %v after %d calls", err, count.Load())
	}
}

func TestACallOfAnotherKindStopsTheRound(t *testing.T) {
	client, _ := serve(t, []reply{asks("a"), waitsFor("call_a", "call_shell")})
	var count atomic.Int32

	_, err := client.WaitWithTools(t.Context(), "run_asks", Tools{Functions: []Function{counted("a", &count)}})

	if _, ok := errors.AsType[*UnansweredError](err); !ok || count.Load() != 0 {
		t.Errorf("got %v after %d calls", err, count.Load())
	}
}

func TestAResumedStreamHasTheTriesThatFailed(t *testing.T) {
	failed := func(id string) *pb.Run {
		failure := &pb.Failure{Retryable: true}
		return &pb.Run{Id: id, State: pb.RunState_RUN_STATE_FAILED, Failure: failure, AnswerToRunId: "run_asks"}
	}
	settles := func(run *pb.Run) reply { return batch(&pb.Update{Kind: &pb.Update_Settled{Settled: run}}) }
	client, server := serve(t, []reply{
		settles(failed("run_2")),
		{&pb.PollRunResponse{Run: failed("run_2")}},
		{&pb.GetAnswerResponse{Answer: completed}},
		{&pb.ListRunsResponse{Runs: []*pb.Run{completed, failed("run_3"), failed("run_2"), failed("run_1")}}},
		settles(failed("run_3")),
		settles(completed),
	})

	var runs []string
	for update, err := range client.ResumeWithTools(t.Context(), "t1", Tools{}) {
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, update.GetSettled().Id)
	}

	var missed pb.StreamRunRequest
	server.decode(t, 4, &missed)
	if !slices.Equal(runs, []string{"run_2", "run_3", "run_done"}) || missed.GetRunId() != "run_3" {
		t.Errorf("got %v, and asked for %v", runs, &missed)
	}
}

func TestAPanicReachesTheCallerOnceTheOtherAnswersAreSaved(t *testing.T) {
	client, server := serve(t, []reply{asks("a", "b"), waitsFor("call_a", "call_b"), saved})
	panics := Function{Name: "a", Call: func(context.Context, json.RawMessage) (string, error) { panic("out of order") }}
	defer func() {
		if value := recover(); !strings.HasPrefix(fmt.Sprint(value), "out of order") {
			t.Errorf("recovered %v", value)
		}
		var save pb.SaveAnswersRequest
		if server.decode(t, 2, &save); save.Answers[0].GetToolOutput().CallId != "call_b" {
			t.Errorf("saved %v", &save)
		}
	}()
	client.WaitWithTools(t.Context(), "run_asks", Tools{Functions: []Function{panics, counted("b", new(atomic.Int32))}})
}
