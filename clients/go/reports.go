package continuo

import (
	"cmp"
	"context"

	pb "continuo.dev/go/continuov1"
)

// Describe returns what a run was asked, and its timeline. [Client.Read] gives the JSON of its
// input and its settings.
func (c *Client) Describe(ctx context.Context, runID string) (*pb.DescribeRunResponse, error) {
	return unary(ctx, c.retry(""), pb.RunServiceClient.DescribeRun, &pb.DescribeRunRequest{RunId: runID}, 0)
}

// Usage counts the runs that match filter by their state, and adds up their tokens.
// A nil filter matches all.
func (c *Client) Usage(ctx context.Context, filter *pb.GetUsageRequest) (*pb.GetUsageResponse, error) {
	return unary(ctx, c.retry(""), pb.RunServiceClient.GetUsage, cmp.Or(filter, &pb.GetUsageRequest{}), 0)
}
