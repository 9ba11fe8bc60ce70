package continuo

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	pb "continuo.dev/go/continuov1"
)

// A Transcript is all that a chat shows of a session.
type Transcript struct {
	Session *pb.Session
	// Entries is the history, oldest first.
	Entries []Entry
	// Questions holds the input of the live run, and then that of the enqueued ones.
	Questions []*pb.Question
}

// An Entry is an item of a session's history, and where it came from.
type Entry struct {
	Item *pb.Payload
	// RunID names the run that added the item. It is empty for an imported one.
	RunID string
	// AfterRunID is the request's AfterRunId that replaces the item's turn and all that follows it.
	AfterRunID string
}

// CreateSession stores a session with labels and a history, and starts nothing.
// A request without a SessionId gets a random one, so that no retry creates a second session.
func (c *Client) CreateSession(ctx context.Context, request *pb.CreateSessionRequest) (*pb.Session, error) {
	request = proto.CloneOf(cmp.Or(request, &pb.CreateSessionRequest{}))
	request.SessionId = cmp.Or(request.SessionId, rand.Text())
	reply, err := unary(ctx, c.retry(""), pb.RunServiceClient.CreateSession, request, 0)
	return reply.GetSession(), err
}

// Sessions yields the sessions that match filter, most recently used first. A nil filter matches all.
// Pages are fetched as the loop needs them.
func (c *Client) Sessions(ctx context.Context, filter *pb.ListSessionsRequest) iter.Seq2[*pb.Session, error] {
	return pages(filter.GetPageToken(), func(token string) ([]*pb.Session, string, error) {
		request := proto.CloneOf(cmp.Or(filter, &pb.ListSessionsRequest{}))
		request.PageToken = token
		page, err := unary(ctx, c.retry(""), pb.RunServiceClient.ListSessions, request, 0)
		return page.GetSessions(), page.GetNextPageToken(), err
	})
}

// Session returns a session without its history.
func (c *Client) Session(ctx context.Context, id string) (*pb.Session, error) {
	request := &pb.GetSessionRequest{SessionId: id, PageSize: 1}
	page, err := unary(ctx, c.retry(""), pb.RunServiceClient.GetSession, request, 0)
	return page.GetSession(), err
}

// History yields a session's items, oldest first. Pages are fetched as the loop needs them.
func (c *Client) History(ctx context.Context, id string) iter.Seq2[*pb.Payload, error] {
	return pages("", func(token string) ([]*pb.Payload, string, error) {
		request := &pb.GetSessionRequest{SessionId: id, PageToken: token}
		page, err := unary(ctx, c.retry(""), pb.RunServiceClient.GetSession, request, 0)
		return page.GetItems(), page.GetNextPageToken(), err
	})
}

// Transcript returns a session, its whole history and the questions that have yet to join it.
func (c *Client) Transcript(ctx context.Context, id string) (*Transcript, error) {
	var entries []Entry
	for token := ""; ; {
		request := &pb.GetSessionRequest{SessionId: id, PageToken: token}
		page, err := unary(ctx, c.retry(""), pb.RunServiceClient.GetSession, request, 0)
		if err != nil {
			return nil, err
		}
		if len(page.Origins) != len(page.Items) {
			return nil, fmt.Errorf("%w: a session's items and origins differ in number", ErrProtocol)
		}
		for i, origin := range page.Origins {
			entries = append(entries, Entry{page.Items[i], origin.RunId, origin.AfterRunId})
		}
		if token = page.NextPageToken; token == "" {
			return &Transcript{page.Session, entries, page.Questions}, nil
		}
	}
}

// DeleteSession removes a session and its history, but not its runs.
func (c *Client) DeleteSession(ctx context.Context, id string) error {
	return remove(ctx, c, pb.RunServiceClient.DeleteSession, &pb.DeleteSessionRequest{SessionId: id})
}
