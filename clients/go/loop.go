package continuo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "continuo.dev/go/continuov1"
)

// RunWithTools runs a request and answers the model's calls until a run completes. The calls of
// one round are made concurrently, and only if tools can answer them all.
//
// The service stores each answer as it arrives. A loop that is repeated with the same RequestId
// makes only the calls that have none.
func (c *Client) RunWithTools(ctx context.Context, request *Request, tools Tools) (*Snapshot, error) {
	return (&toolLoop{client: c, tools: tools}).fromRequest(ctx, request)
}

// WaitWithTools carries on the loop of [Client.RunWithTools] from any of its runs.
func (c *Client) WaitWithTools(ctx context.Context, target string, tools Tools) (*Snapshot, error) {
	return (&toolLoop{client: c, tools: tools}).fromTarget(ctx, target)
}

// StreamWithTools starts a run when the loop begins, and yields as [Client.ResumeWithTools] does.
func (c *Client) StreamWithTools(ctx context.Context, request *Request, tools Tools) iter.Seq2[Update, error] {
	request = identified(request)
	return c.streamLoop(tools, func(l *toolLoop) (*Snapshot, error) { return l.fromRequest(ctx, request) })
}

// ResumeWithTools is [Client.WaitWithTools] as a stream. It yields the updates after target, and
// then those of every later run of the loop, failed tries included.
//
// Each run ends with an update that holds the settled run and has no token, so keep the last token
// that was not empty. The run's calls are made when the loop asks for the next update.
func (c *Client) ResumeWithTools(ctx context.Context, target string, tools Tools) iter.Seq2[Update, error] {
	return c.streamLoop(tools, func(l *toolLoop) (*Snapshot, error) { return l.fromTarget(ctx, target) })
}

// errLeft unwinds a tool loop whose reader has stopped reading.
var errLeft = errors.New("continuo: the reader left")

func (c *Client) streamLoop(tools Tools, run func(*toolLoop) (*Snapshot, error)) iter.Seq2[Update, error] {
	return sequence(func(yield func(Update) bool) error {
		if _, err := run(&toolLoop{client: c, tools: tools, yield: yield}); err != errLeft {
			return err
		}
		return nil
	})
}

// A toolLoop follows a chain of runs, each of which answers the one before.
type toolLoop struct {
	client *Client
	tools  Tools
	// yield is nil unless the loop streams.
	yield func(Update) bool
	// position is the target from which another loop would carry on.
	position string
	// rounds counts those that this loop has answered itself.
	rounds int
}

func (l *toolLoop) fromRequest(ctx context.Context, request *Request) (*Snapshot, error) {
	request = identified(request)
	var err error
	if request.ExtraToolsJson, err = l.tools.declare(request.ExtraToolsJson); err != nil {
		return nil, invalid("cannot add the tools to ExtraToolsJson: %w", err)
	}
	l.tools.MaxAttempts = cmp.Or(l.tools.MaxAttempts, request.MaxAttempts)
	l.tools.Timeout = cmp.Or(l.tools.Timeout, request.Timeout.AsDuration())
	first, err := l.start(ctx, request)
	if err != nil {
		return nil, err
	}
	return l.finish(ctx, first)
}

func (l *toolLoop) fromTarget(ctx context.Context, target string) (*Snapshot, error) {
	if _, err := l.tools.declare(""); err != nil {
		return nil, invalid("cannot use the tools: %w", err)
	}
	first, err := l.follow(ctx, target)
	if err != nil {
		return nil, err
	}
	return l.finish(ctx, first)
}

func (l *toolLoop) finish(ctx context.Context, last *Snapshot) (*Snapshot, error) {
	for asker(last.Run) != "" {
		var err error
		if last, err = l.advance(ctx, last); err != nil {
			return nil, err
		}
	}
	return last.result()
}

// asker names the run that may still need an answer once run has settled, if there is one.
func asker(run *pb.Run) string {
	switch {
	case run.State == pb.RunState_RUN_STATE_INPUT_REQUIRED:
		return run.Id
	case run.State == pb.RunState_RUN_STATE_FAILED && run.Failure.GetRetryable():
		return run.AnswerToRunId
	default:
		return ""
	}
}

// advance follows the run that comes after last, and starts it if nobody has.
func (l *toolLoop) advance(ctx context.Context, last *Snapshot) (*Snapshot, error) {
	var before *pb.GetAnswerResponse
	var conflict error
	for {
		state, err := getAnswer(ctx, l.client.retry(l.position), asker(last.Run))
		if err != nil {
			return nil, err
		}
		if state.Answer != nil && state.Answer.Id != last.Run.Id {
			return l.catchUp(ctx, last.Run, state.Answer)
		}
		if proto.Equal(state, before) {
			// No other loop explains the refusal, so another pass would only repeat the calls.
			return nil, conflict
		}
		var next *Snapshot
		if hasFailed(last.Run) {
			next, err = l.tryAgain(ctx, last, state)
		} else {
			next, err = l.answer(ctx, last, state)
		}
		if reason := refusal(err).Reason; reason != "REQUEST_ID_REUSED" && reason != "RUN_NOT_WAITING" {
			return next, err
		}
		before, conflict = state, err
	}
}

// catchUp follows an answer that exists already. A stream first gets the tries before that one.
func (l *toolLoop) catchUp(ctx context.Context, last, answer *pb.Run) (*Snapshot, error) {
	if l.yield == nil {
		return l.follow(ctx, answer.Id)
	}
	var tries []string
	for run, err := range l.client.List(ctx, &pb.ListRunsRequest{SessionId: answer.SessionId}) {
		if err != nil {
			return nil, err
		}
		if run.Id == last.Id {
			break
		}
		if run.Id == answer.Id {
			tries = nil // The list is newest first, so those came after it.
		} else if run.AnswerToRunId == asker(last) {
			tries = append(tries, run.Id)
		}
	}
	for _, try := range slices.Backward(tries) {
		if _, err := l.stream(ctx, try); err != nil {
			return nil, err
		}
	}
	return l.follow(ctx, answer.Id)
}

// answer makes the calls that are still open, and sends the answers to the model.
func (l *toolLoop) answer(ctx context.Context, asking *Snapshot, state *pb.GetAnswerResponse) (*Snapshot, error) {
	if !state.Waiting {
		return nil, &UnansweredError{asking, "its calls were dismissed, or its session has gone on"}
	}
	if l.rounds >= cmp.Or(l.tools.MaxRounds, defaultMaxRounds) {
		return nil, &UnansweredError{asking, fmt.Sprintf("the cap of %d rounds is reached", l.rounds)}
	}
	calls, err := l.openCalls(ctx, asking, state.PendingCallIds)
	if err != nil {
		return nil, err
	}
	l.rounds++
	request := l.followUp(asking.Run)
	if request.Input, err = l.makeCalls(ctx, asking.Run.Id, calls); err != nil {
		return nil, err
	}
	return l.start(ctx, request)
}

// tryAgain sends the stored answers once more, if attempts are left.
func (l *toolLoop) tryAgain(ctx context.Context, failed *Snapshot, state *pb.GetAnswerResponse) (*Snapshot, error) {
	if !state.Waiting || state.Attempts >= max(1, l.tools.MaxAttempts) {
		return failed.result()
	}
	request := l.followUp(failed.Run)
	request.RequestId += fmt.Sprintf("-%d", state.Attempts)
	request.MaxAttempts -= state.Attempts
	next, err := l.start(ctx, request)
	if err == nil && next.Run.Id == failed.Run.Id {
		return failed.result()
	}
	return next, err
}

// followUp begins the request that comes after last. The server carries over all that it leaves out.
func (l *toolLoop) followUp(last *pb.Run) *Request {
	request := &Request{
		SessionId:     last.SessionId,
		AnswerToRunId: asker(last),
		// Not random, so that two loops cannot both start an answer.
		RequestId:   "answer-" + asker(last),
		MaxAttempts: l.tools.MaxAttempts,
	}
	if l.tools.Timeout != 0 {
		request.Timeout = durationpb.New(l.tools.Timeout)
	}
	return request
}

// start runs a request until it settles, even as a failure.
func (l *toolLoop) start(ctx context.Context, request *Request) (*Snapshot, error) {
	if l.yield == nil {
		return l.settled(l.client.Run(ctx, request))
	}
	started, err := l.client.Start(ctx, request)
	if err != nil {
		return nil, err
	}
	return l.follow(ctx, started.ResumeToken)
}

// follow waits until a run settles, even as a failure.
func (l *toolLoop) follow(ctx context.Context, target string) (*Snapshot, error) {
	if l.yield == nil {
		return l.settled(l.client.Wait(ctx, target))
	}
	run, err := l.stream(ctx, target)
	if err != nil || run.State == pb.RunState_RUN_STATE_COMPLETED {
		return &Snapshot{Run: run}, err
	}
	// The stream may have begun in the middle, so only the server has all the calls and the output.
	return l.client.Poll(ctx, l.position)
}

func (l *toolLoop) settled(snapshot *Snapshot, err error) (*Snapshot, error) {
	if failed, ok := errors.AsType[*RunFailedError](err); ok {
		snapshot, err = failed.Snapshot, nil
	}
	if err == nil {
		l.position = snapshot.Run.Id
	}
	return snapshot, err
}

func (l *toolLoop) stream(ctx context.Context, target string) (*pb.Run, error) {
	l.position = target
	run, err := l.client.follow(ctx, target, func(update Update) bool {
		l.position = cmp.Or(update.ResumeToken, l.position)
		return l.yield(update)
	})
	if run == nil && err == nil {
		return nil, errLeft
	}
	return run, err
}
