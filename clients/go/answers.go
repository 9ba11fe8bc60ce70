package continuo

import (
	"context"
	"strings"

	pb "continuo.dev/go/continuov1"
)

// GetAnswer says whether an INPUT_REQUIRED run still waits, and which run has answered it.
func (c *Client) GetAnswer(ctx context.Context, runID string) (*pb.GetAnswerResponse, error) {
	return getAnswer(ctx, c.retry(runID), runID)
}

// SaveAnswers stores the answers to some of a waiting run's calls, and starts nothing.
// A call that has an answer already keeps that one.
func (c *Client) SaveAnswers(ctx context.Context, runID string, answers ...*pb.Input) error {
	return saveAnswers(ctx, c.retry(runID), runID, answers...)
}

// Dismiss closes a waiting run's calls as unanswered. Any other run is left as it is.
func (c *Client) Dismiss(ctx context.Context, runID string) error {
	request := &pb.DismissCallsRequest{RunId: strings.TrimSpace(runID)}
	_, err := unary(ctx, c.retry(runID), pb.RunServiceClient.DismissCalls, request, 0)
	return err
}

func getAnswer(ctx context.Context, r *retry, runID string) (*pb.GetAnswerResponse, error) {
	request := &pb.GetAnswerRequest{RunId: strings.TrimSpace(runID)}
	return unary(ctx, r, pb.RunServiceClient.GetAnswer, request, 0)
}

func saveAnswers(ctx context.Context, r *retry, runID string, answers ...*pb.Input) error {
	request := &pb.SaveAnswersRequest{RunId: strings.TrimSpace(runID), Answers: answers}
	_, err := unary(ctx, r, pb.RunServiceClient.SaveAnswers, request, 0)
	return err
}
