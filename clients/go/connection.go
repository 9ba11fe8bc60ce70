package continuo

import (
	"context"
	"io"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	pb "continuo.dev/go/continuov1"
)

// Left to itself, gRPC would wait up to two minutes to dial a server that has come back.
var connectParams = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 10 * time.Second,
}

// A connection holds the channel that a client's calls share, and replaces it when it falls silent.
type connection struct {
	settings
	address     string
	dialOptions []grpc.DialOption
	// hasAnswered says whether a server ever shook hands, which tells an outage from a wrong address.
	hasAnswered atomic.Bool
	closed      chan struct{}

	mu      sync.Mutex
	channel *grpc.ClientConn
}

func newConnection(address string, s settings) (*connection, error) {
	if s.idleLimit <= 0 {
		return nil, invalid("the idle limit has to be above zero")
	}
	caller, err := newIdentity(s.apiKey, s.tenant)
	if err != nil {
		return nil, err
	}
	address, usesTLS, err := parseAddress(address, s.hasCertificates())
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if usesTLS {
		config, err := s.tlsConfig()
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(config)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(caller),
		grpc.WithConnectParams(connectParams),
	}
	return &connection{settings: s, address: address, dialOptions: options, closed: make(chan struct{})}, nil
}

func (c *connection) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func (c *connection) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return nil
	}
	close(c.closed)
	if c.channel == nil {
		return nil
	}
	return c.channel.Close()
}

// begin returns one try at an RPC. The caller has to cancel it.
func (c *connection) begin(ctx context.Context) (*attempt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return nil, ErrClosed
	}
	if c.channel == nil {
		// With passthrough each dial looks the name up afresh, so a server that moved is found.
		channel, err := grpc.NewClient("passthrough:///"+c.address, c.dialOptions...)
		if err != nil {
			return nil, invalid("%w", err)
		}
		c.channel = channel
	}
	ctx, cancel := context.WithCancel(ctx)
	return &attempt{c, c.channel, ctx, cancel}, nil
}

// discard is for a vanished peer: a channel reconnects only once its socket fails, which may be never.
func (c *connection) discard(channel *grpc.ClientConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Of all the calls that notice, only the first replaces it.
	if c.channel == channel {
		c.channel = nil
		go channel.Close()
	}
}

// An attempt is one try at an RPC, tied to the channel that carries it.
type attempt struct {
	connection *connection
	channel    *grpc.ClientConn
	ctx        context.Context
	cancel     context.CancelFunc
}

// hear waits for the server's next word, for the idle limit and extra.
func hear[T any](a *attempt, extra time.Duration, listen func() (T, error)) (T, error) {
	limit := max(a.connection.idleLimit, a.connection.idleLimit+extra) // The sum can overflow.
	watchdog := time.AfterFunc(limit, func() {
		a.connection.discard(a.channel)
		a.cancel()
	})
	reply, err := listen()
	if !watchdog.Stop() && err != nil {
		err = status.Errorf(codes.Unavailable, "no answer for %v", limit)
	}
	return reply, err
}

// A method is a method expression of the generated stub.
type method[Req, Res any] func(pb.RunServiceClient, context.Context, Req, ...grpc.CallOption) (Res, error)

// ask makes one unary call, and says whether it reached a server.
func ask[Req, Res any](
	ctx context.Context, c *connection, call method[Req, *Res], request Req, extra time.Duration,
) (reply *Res, wasSent bool, err error) {
	a, err := c.begin(ctx)
	if err != nil {
		return nil, false, err
	}
	defer a.cancel()
	var server peer.Peer
	reply, err = hear(a, extra, func() (*Res, error) {
		return call(pb.NewRunServiceClient(a.channel), a.ctx, request, grpc.Peer(&server))
	})
	if wasSent = server.Addr != nil; wasSent {
		c.hasAnswered.Store(true)
	}
	return reply, wasSent, err
}

// receive yields the messages of one streaming call. Callers leave once they have what they came
// for, so even a clean end is an error.
func receive[Req, Res any](
	ctx context.Context, c *connection, call method[Req, grpc.ServerStreamingClient[Res]], request Req,
) iter.Seq2[*Res, error] {
	return sequence(func(yield func(*Res) bool) error {
		a, err := c.begin(ctx)
		if err != nil {
			return err
		}
		defer a.cancel()
		stream, err := hear(a, 0, func() (grpc.ServerStreamingClient[Res], error) {
			return call(pb.NewRunServiceClient(a.channel), a.ctx, request)
		})
		if err != nil {
			return err
		}
		c.hasAnswered.Store(true)
		for {
			message, err := hear(a, 0, stream.Recv)
			if err == io.EOF {
				return status.Error(codes.Unavailable, "the stream ended early")
			}
			if err != nil || !yield(message) {
				return err
			}
		}
	})
}

// sequence makes an iterator that ends with the error of produce, if it returns one.
func sequence[T any](produce func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err := produce(func(value T) bool { return yield(value, nil) }); err != nil {
			var zero T
			yield(zero, err)
		}
	}
}
