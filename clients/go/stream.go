package continuo

import (
	"context"
	"iter"
	"time"

	pb "continuo.dev/go/continuov1"
)

// A stream that stayed open this long counts as progress even without updates, so that a proxy
// with a short timeout does not wear out the client's patience while the model thinks.
const steady = 5 * time.Second

// An Update is one step of a run. Its ResumeToken resumes just after it, and is empty on the last.
type Update struct {
	*pb.Update
}

// Text returns the answer text that the update adds. It is empty on every other kind.
func (u Update) Text() string {
	return u.GetTextDelta().GetText()
}

// TotalUsage returns what [Snapshot.TotalUsage] does if the update holds the settled run, or nil.
func (u Update) TotalUsage() *pb.Usage {
	return totalUsage(u.GetSettled())
}

// Stream starts a run when the loop begins, and yields its updates as [Client.Resume] does.
// A second loop over the result reads the same run again.
func (c *Client) Stream(ctx context.Context, request *Request) iter.Seq2[Update, error] {
	request = identified(request)
	return func(yield func(Update, error) bool) {
		started, err := c.Start(ctx, request)
		if err != nil {
			yield(Update{}, err)
			return
		}
		c.Resume(ctx, started.ResumeToken)(yield)
	}
}

// Resume yields the updates after a token, or all the updates of a run that is named by its id:
// each once and in order, whatever happens to the connection.
//
// The last update holds the settled run. If the run failed, stopped short or was cancelled, a
// [*RunFailedError] follows it. Any error ends the loop.
func (c *Client) Resume(ctx context.Context, target string) iter.Seq2[Update, error] {
	return sequence(func(yield func(Update) bool) error {
		run, err := c.follow(ctx, target, yield)
		if err != nil || !hasFailed(run) {
			return err
		}
		// This stream may have begun in the middle, so only the server has the whole output.
		snapshot, err := c.Poll(ctx, run.Id)
		if err != nil {
			return err
		}
		return &RunFailedError{snapshot}
	})
}

// follow yields the updates after target across any number of connections. It returns the settled
// run, or nil if yield asked to stop.
func (c *Client) follow(ctx context.Context, target string, yield func(Update) bool) (*pb.Run, error) {
	retry := c.retry(target)
	for {
		request := streamRequest(retry.target)
		if _, err := checkRequest(request); err != nil {
			return nil, err
		}
		var greeted time.Time
		var broken error
		for batch, err := range receive(ctx, c.connection, pb.RunServiceClient.StreamRun, request) {
			if broken = err; broken != nil {
				break
			}
			// Even a server that is about to fail says hello, so that alone is no progress.
			if !greeted.IsZero() || len(batch.Updates) > 0 {
				retry.progressed()
			}
			if greeted.IsZero() {
				greeted = time.Now()
			}
			for _, update := range batch.Updates {
				if err := retry.stopped(ctx); err != nil {
					return nil, err
				}
				retry.target = update.ResumeToken
				if !yield(Update{update}) {
					return nil, nil
				}
				if run := update.GetSettled(); run != nil {
					return run, nil
				}
			}
		}
		if !greeted.IsZero() && time.Since(greeted) >= steady {
			retry.progressed()
		}
		if err := retry.backOff(ctx, broken); err != nil {
			return nil, err
		}
	}
}

func streamRequest(target string) *pb.StreamRunRequest {
	target, isRunID := parseTarget(target)
	if isRunID {
		return &pb.StreamRunRequest{Target: &pb.StreamRunRequest_RunId{RunId: target}}
	}
	return &pb.StreamRunRequest{Target: &pb.StreamRunRequest_ResumeToken{ResumeToken: target}}
}
