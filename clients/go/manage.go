package continuo

import (
	"cmp"
	"context"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "continuo.dev/go/continuov1"
)

// Cancel stops a run, here and upstream. A run that has already settled is returned unchanged.
// If the run has shown text, its input and that text join its session's history.
func (c *Client) Cancel(ctx context.Context, target string) (*pb.Run, error) {
	return c.cancel(ctx, target, false)
}

// CancelAndDiscard stops a run as [Client.Cancel] does, but leaves its session as it was.
func (c *Client) CancelAndDiscard(ctx context.Context, target string) (*pb.Run, error) {
	return c.cancel(ctx, target, true)
}

func (c *Client) cancel(ctx context.Context, target string, discardTurn bool) (*pb.Run, error) {
	target, isRunID := parseTarget(target)
	request := &pb.CancelRunRequest{Target: &pb.CancelRunRequest_ResumeToken{ResumeToken: target}}
	if isRunID {
		request.Target = &pb.CancelRunRequest_RunId{RunId: target}
	}
	request.DiscardTurn = discardTurn
	reply, err := unary(ctx, c.retry(target), pb.RunServiceClient.CancelRun, request, 0)
	return reply.GetRun(), err
}

// CancelAll stops every live run that has all these labels, and returns how many that were.
// If the call has to be retried, the count leaves out those that its earlier tries stopped.
func (c *Client) CancelAll(ctx context.Context, labels map[string]string) (int, error) {
	reply, err := unary(ctx, c.retry(""), pb.RunServiceClient.CancelRuns, &pb.CancelRunsRequest{Labels: labels}, 0)
	return int(reply.GetCancelledCount()), err
}

// Delete removes a settled run, its blobs and the upstream's stored copy.
func (c *Client) Delete(ctx context.Context, target string) error {
	target, isRunID := parseTarget(target)
	request := &pb.DeleteRunRequest{Target: &pb.DeleteRunRequest_ResumeToken{ResumeToken: target}}
	if isRunID {
		request.Target = &pb.DeleteRunRequest_RunId{RunId: target}
	}
	return remove(ctx, c, pb.RunServiceClient.DeleteRun, request)
}

// List yields the runs that match filter, newest first. A nil filter matches all.
// Pages are fetched as the loop needs them.
func (c *Client) List(ctx context.Context, filter *pb.ListRunsRequest) iter.Seq2[*pb.Run, error] {
	return pages(filter.GetPageToken(), func(token string) ([]*pb.Run, string, error) {
		request := proto.CloneOf(cmp.Or(filter, &pb.ListRunsRequest{}))
		request.PageToken = token
		page, err := unary(ctx, c.retry(""), pb.RunServiceClient.ListRuns, request, 0)
		return page.GetRuns(), page.GetNextPageToken(), err
	})
}

// Agents returns the agents that this client may use.
func (c *Client) Agents(ctx context.Context) ([]*pb.Agent, error) {
	reply, err := unary(ctx, c.retry(""), pb.RunServiceClient.ListAgents, &pb.ListAgentsRequest{}, 0)
	return reply.GetAgents(), err
}

func remove[Req proto.Message, Res any](ctx context.Context, c *Client, call method[Req, *Res], request Req) error {
	retry := c.retry("")
	_, err := unary(ctx, retry, call, request, 0)
	if retry.inDoubt && refusal(err).Code == codes.NotFound {
		return nil // An earlier try did the work, and its answer was lost.
	}
	return err
}

func pages[T any](first string, fetch func(token string) (page []T, next string, err error)) iter.Seq2[T, error] {
	return sequence(func(yield func(T) bool) error {
		for token := first; ; {
			page, next, err := fetch(token)
			for _, value := range page {
				if !yield(value) {
					return nil
				}
			}
			if err != nil || next == "" {
				return err
			}
			token = next
		}
	})
}
