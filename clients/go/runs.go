package continuo

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "continuo.dev/go/continuov1"
)

const (
	// How long the server is asked to hold a call: within a load balancer's usual 60 idle seconds.
	usualHold = 30 * time.Second
	// The server ends any hold after this long.
	longestHold          = 50 * time.Second
	shortestPollInterval = 100 * time.Millisecond
)

// Started is a run that the server has stored.
type Started struct {
	Run *pb.Run
	// ResumeToken names the beginning of the run.
	ResumeToken string
}

// A Snapshot is a run and all its output at one moment.
type Snapshot struct {
	Run    *pb.Run
	Output *pb.Output
	// ResumeToken names the position just after Output. It is empty once the run has settled.
	ResumeToken string
	// RetryAfter is the pause that the server suggests before the next poll.
	RetryAfter time.Duration
}

// Text returns the answer so far.
func (s *Snapshot) Text() string {
	return s.Output.GetText()
}

// Pending returns the calls that an INPUT_REQUIRED run waits on.
func (s *Snapshot) Pending() []*pb.Item {
	return slices.DeleteFunc(slices.Clone(s.Output.GetItems()), func(item *pb.Item) bool {
		return !slices.Contains(s.Run.GetPendingOutputIndexes(), item.GetOutputIndex())
	})
}

// TotalUsage returns the usage of the run and of all the tool rounds that led to it.
func (s *Snapshot) TotalUsage() *pb.Usage {
	return totalUsage(s.Run)
}

func totalUsage(run *pb.Run) *pb.Usage {
	return cmp.Or(run.GetTotalUsage(), run.GetUsage())
}

// String says how the run stands, without its output.
func (s *Snapshot) String() string {
	state := strings.TrimPrefix(s.Run.GetState().String(), "RUN_STATE_")
	if failure := s.Run.GetFailure(); failure != nil {
		return fmt.Sprintf("run %s is %s: %s (%s)", s.Run.GetId(), state, failure.Message, failure.Reason)
	}
	return fmt.Sprintf("run %s is %s", s.Run.GetId(), state)
}

func (s *Snapshot) result() (*Snapshot, error) {
	if hasFailed(s.Run) {
		return nil, &RunFailedError{s}
	}
	return s, nil
}

func hasFailed(run *pb.Run) bool {
	switch run.GetState() {
	case pb.RunState_RUN_STATE_FAILED, pb.RunState_RUN_STATE_INCOMPLETE, pb.RunState_RUN_STATE_CANCELLED:
		return true
	default:
		return false
	}
}

var errNoRun = fmt.Errorf("%w: it has no run", ErrProtocol)

// Run starts a run and waits until it settles, as [Client.Wait] does.
func (c *Client) Run(ctx context.Context, request *Request) (*Snapshot, error) {
	reply, err := c.start(ctx, request, cmp.Or(request.GetWait(), durationpb.New(usualHold)))
	if err != nil {
		return nil, err
	}
	if reply.Output == nil {
		return c.Wait(ctx, reply.ResumeToken)
	}
	return (&Snapshot{Run: reply.Run, Output: reply.Output}).result()
}

// Start starts a run and returns once it is stored, whatever the request's Wait says.
// A request without a RequestId gets a random one, so that no retry starts a second run.
func (c *Client) Start(ctx context.Context, request *Request) (*Started, error) {
	reply, err := c.start(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	return &Started{Run: reply.Run, ResumeToken: reply.ResumeToken}, nil
}

// Poll returns a run as it stands, even a failed one.
// Output too large for one message is streamed instead, which lasts until the run settles.
func (c *Client) Poll(ctx context.Context, target string) (*Snapshot, error) {
	return c.poll(ctx, target, nil)
}

// Wait waits until a run has settled as COMPLETED or INPUT_REQUIRED.
// Any other end is a [*RunFailedError].
func (c *Client) Wait(ctx context.Context, target string) (*Snapshot, error) {
	for {
		asked := time.Now()
		snapshot, err := c.poll(ctx, target, durationpb.New(usualHold))
		if err != nil {
			return nil, err
		}
		if snapshot.ResumeToken == "" {
			return snapshot.result()
		}
		// The time for which the server held the call counts toward the pause.
		pause := max(snapshot.RetryAfter, shortestPollInterval) - time.Since(asked)
		if err := c.retry(target).sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// identified returns a copy of request that has a request id.
func identified(request *Request) *Request {
	request = proto.CloneOf(cmp.Or(request, &Request{}))
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	return request
}

func (c *Client) start(ctx context.Context, request *Request, hold *durationpb.Duration) (*pb.StartRunResponse, error) {
	request = identified(request)
	request.Wait = hold
	retry := c.retry("")
	reply, err := unary(ctx, retry, pb.RunServiceClient.StartRun, request, min(hold.AsDuration(), longestHold))
	switch {
	case err != nil && retry.inDoubt:
		return nil, &StartUnconfirmedError{RequestID: request.RequestId, Err: err}
	case err == nil && reply.Run == nil:
		return nil, errNoRun
	default:
		return reply, err
	}
}

func (c *Client) poll(ctx context.Context, target string, hold *durationpb.Duration) (*Snapshot, error) {
	target, isRunID := parseTarget(target)
	request := &pb.PollRunRequest{Target: &pb.PollRunRequest_ResumeToken{ResumeToken: target}, Wait: hold}
	if isRunID {
		request.Target = &pb.PollRunRequest_RunId{RunId: target}
	}
	reply, err := unary(ctx, c.retry(target), pb.RunServiceClient.PollRun, request, hold.AsDuration())
	switch {
	case refusal(err).Reason == "OUTPUT_TOO_LARGE":
		return c.gather(ctx, target)
	case err != nil:
		return nil, err
	case reply.Run == nil:
		return nil, errNoRun
	default:
		return &Snapshot{reply.Run, reply.Output, reply.ResumeToken, reply.RetryAfter.AsDuration()}, nil
	}
}

// gather builds a run's whole output from its stream.
func (c *Client) gather(ctx context.Context, target string) (*Snapshot, error) {
	var text strings.Builder
	items := map[uint32]*pb.Item{}
	_, isWhole := parseTarget(target)
	run, err := c.follow(ctx, target, func(update Update) bool {
		isWhole = isWhole || update.Sequence == 1
		text.WriteString(update.Text())
		if item := update.GetItem(); item != nil {
			items[item.OutputIndex] = item
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if !isWhole {
		// The token was from the middle. Only the last update reveals the id that names the start.
		return c.gather(ctx, run.Id)
	}
	byIndex := func(a, b *pb.Item) int { return cmp.Compare(a.OutputIndex, b.OutputIndex) }
	output := &pb.Output{Text: text.String(), Items: slices.SortedFunc(maps.Values(items), byIndex)}
	return &Snapshot{Run: run, Output: output}, nil
}
