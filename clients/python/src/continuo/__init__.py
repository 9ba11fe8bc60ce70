"""A client for Continuo. It retries, reconnects and resumes by itself."""

from ._async import AsyncClient, AsyncStream
from ._errors import (
    ClosedError,
    ContinuoError,
    DeadlineError,
    InvalidError,
    OutputError,
    ProtocolError,
    RefusedError,
    RunFailedError,
    StartUnconfirmedError,
    UnansweredError,
    UnavailableError,
)
from ._files import attachment
from ._reports import Description
from ._request import START, Input, Request
from ._results import Parsed, Response, RunState, Update
from ._sessions import Entry, Question, Transcript
from ._sync import Client, Stream
from ._tools import ApprovalRequest, Tool, ToolContext, tool_context
from .v1 import run_service_pb2 as pb

__all__ = [
    "START",
    "ApprovalRequest",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "ClosedError",
    "ContinuoError",
    "DeadlineError",
    "Description",
    "Entry",
    "Input",
    "InvalidError",
    "OutputError",
    "Parsed",
    "ProtocolError",
    "Question",
    "RefusedError",
    "Request",
    "Response",
    "RunFailedError",
    "RunState",
    "StartUnconfirmedError",
    "Stream",
    "Tool",
    "ToolContext",
    "Transcript",
    "UnansweredError",
    "UnavailableError",
    "Update",
    "attachment",
    "pb",
    "tool_context",
]
