package continuo

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
)

var (
	// ErrInvalid is wrapped by the error for a wrong setting or request. Nothing was sent.
	ErrInvalid = errors.New("continuo: invalid argument")
	// ErrProtocol is wrapped by the error for a reply that breaks the contract.
	ErrProtocol = errors.New("continuo: the server's reply breaks the contract")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("continuo: the client is closed")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// A RunFailedError reports a run that settled as FAILED, INCOMPLETE or CANCELLED.
type RunFailedError struct {
	// Snapshot holds the run, its Failure and all its partial output.
	*Snapshot
}

func (e *RunFailedError) Error() string {
	return "continuo: " + e.Snapshot.String()
}

// A RefusedError reports a call that the server refused, and would refuse again.
type RefusedError struct {
	Code codes.Code
	// Reason is the server's stable name for the cause. It is empty if a proxy refused.
	Reason  string
	Message string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("continuo: %s (%s)", e.Message, cmp.Or(e.Reason, e.Code.String()))
}

// An UnavailableError reports a server that stayed unreachable or overloaded for as long as the
// client retries.
type UnavailableError struct {
	Address string
	// Resume is the target to carry on from, if the call was about a run. The run is unaffected.
	Resume string
	// Err is what the last try met.
	Err error
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("continuo: the server at %s is unavailable: %v", e.Address, e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

// An InterruptedError reports that the context ended during a call about a run. The run goes on.
type InterruptedError struct {
	// Resume is the target to carry on from, or to cancel.
	Resume string
	// Err is the context's error.
	Err error
}

func (e *InterruptedError) Error() string {
	return fmt.Sprintf("continuo: stopped waiting for the run: %v", e.Err)
}

func (e *InterruptedError) Unwrap() error { return e.Err }

// A StartUnconfirmedError reports a start that failed after the server may have received it.
// Send the same request with RequestID to get the run if it exists, and to start it otherwise.
type StartUnconfirmedError struct {
	RequestID string
	// Err is how the last try ended.
	Err error
}

func (e *StartUnconfirmedError) Error() string {
	return fmt.Sprintf("%v; the run with request id %s may have started", e.Err, e.RequestID)
}

func (e *StartUnconfirmedError) Unwrap() error { return e.Err }

// An UnansweredError reports that the tool loop stopped at a run that asks for input. Unless its
// calls have been closed, another loop or the session's next run can still answer them.
type UnansweredError struct {
	// Snapshot holds the run and its calls.
	*Snapshot
	// Why says what stopped the loop.
	Why string
}

func (e *UnansweredError) Error() string {
	return fmt.Sprintf("continuo: run %s needs input, but %s", e.Run.GetId(), e.Why)
}

// refusal returns the RefusedError in err, or the zero value.
func refusal(err error) RefusedError {
	var refused *RefusedError
	if errors.As(err, &refused) {
		return *refused
	}
	return RefusedError{}
}
