"""What can go wrong, after the client has retried what it can."""

import grpc

from ._results import Response


class ContinuoError(Exception):
    """The base of this package's errors."""

    def __init__(self, message: str, **details: object) -> None:
        # Only the message is positional, so that an error survives pickling.
        super().__init__(message)
        vars(self).update(details)


class InvalidError(ContinuoError, ValueError):
    """A setting or a request is wrong, and nothing was sent."""


class RefusedError(ContinuoError):
    """The server refused the call, and would refuse it again."""

    code: grpc.StatusCode
    reason: str
    """The server's stable name for the cause; empty if the refusal came from a proxy."""


class UnavailableError(ContinuoError):
    """The server stayed unreachable or overloaded for as long as the client retries."""

    resume_token: str | None
    """Where to carry on, if the call was about a run. The run itself is unaffected."""


class StartUnconfirmedError(ContinuoError):
    """A start failed after the server may have received it."""

    request_id: str
    """The same request with this id gets the run if it exists, and starts it otherwise."""


class DeadlineError(ContinuoError, TimeoutError):
    """The call's `timeout` passed. The run goes on."""

    resume_token: str | None
    """Where to carry on, if the run was known by then."""
    request_id: str | None
    """As in `StartUnconfirmedError`, if the call was to start a run."""


class ClosedError(ContinuoError):
    """The client or the stream was closed. The run goes on."""


class RunFailedError(ContinuoError):
    """The run settled as FAILED, INCOMPLETE or CANCELLED."""

    response: Response
    """The run and all its partial output."""
    reason: str
    """The stable name of its failure; empty if it was cancelled."""


class UnansweredError(ContinuoError):
    """The tool loop stopped at a run whose calls it cannot answer, or that no longer waits."""

    response: Response


class OutputError(ContinuoError, ValueError):
    """The run completed, but its answer does not fit the type that `parse` was given."""

    response: Response


class ProtocolError(ContinuoError):
    """The server's reply breaks the contract."""
