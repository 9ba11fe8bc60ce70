"""Turning a caller's arguments into requests."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, Literal, TypeAlias, TypedDict
from uuid import uuid4

from google.protobuf.duration_pb2 import Duration

from ._errors import InvalidError
from .v1 import run_service_pb2 as pb

InputItem: TypeAlias = str | Mapping[str, Any] | pb.ToolOutput | pb.Approval
Input: TypeAlias = InputItem | Iterable[InputItem]
"""A prompt, a Responses input item, the answer to a call, or a list of those."""

START: Final = "start"
"""The `after_run_id` that continues an empty history, and so replaces the first turn."""

_IF_BUSY = {None: None, "enqueue": pb.IF_BUSY_ENQUEUE, "interrupt": pb.IF_BUSY_INTERRUPT}


class Request(TypedDict, total=False):
    """The keyword arguments that describe a run."""

    session: str | None
    """Continues this conversation, which is created on first use."""
    agent: str | None
    model: str | None
    instructions: str | None
    options: Mapping[str, Any] | None
    """Further Responses request fields, such as `reasoning` or `temperature`."""
    extra_tools: Sequence[Mapping[str, Any]] | None
    """Responses tools to add to the agent's, which `tools` in the options would replace."""
    labels: Mapping[str, str] | None
    request_id: str | None
    """The same id with the same request gives the same run. By default, a random one."""
    max_attempts: int | None
    """How many generations the run may start, and pay for. By default, one."""
    run_timeout: float | None
    """The seconds after which the server fails the run."""
    if_busy: Literal["enqueue", "interrupt"] | None
    """What to do if the session has a run that has not settled. By default, a refusal."""
    after_run_id: str | None
    """Continues the history as it stood after this run: an edit, or in a new session a fork."""
    answer_to_run_id: str | None
    """The waiting run that this one answers. Saved answers then need no input."""


def start_request(input: Input | None, request: Request) -> pb.StartRunRequest:
    if unknown := request.keys() - Request.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if input is None and not request.get("answer_to_run_id"):
        raise InvalidError("give input, or the resume token of a run that has not settled")
    if (if_busy := request.get("if_busy")) not in _IF_BUSY:
        raise InvalidError(f"if_busy is 'enqueue' or 'interrupt', not {if_busy!r}")
    options, seconds = request.get("options"), request.get("run_timeout")
    extra_tools = [_tool(tool) for tool in request.get("extra_tools") or ()]
    return pb.StartRunRequest(
        input=None if input is None else inputs(input),
        session_id=request.get("session"),
        agent=request.get("agent"),
        model=request.get("model"),
        instructions=request.get("instructions"),
        options_json=_json(dict(options)) if options else None,
        extra_tools_json=_json(extra_tools) if extra_tools else None,
        labels=request.get("labels"),
        request_id=request.get("request_id") or str(uuid4()),
        max_attempts=request.get("max_attempts"),
        timeout=None if seconds is None else duration(seconds),
        if_busy=_IF_BUSY[if_busy],
        after_run_id=request.get("after_run_id"),
        answer_to_run_id=request.get("answer_to_run_id"),
    )


def inputs(input: Input) -> list[pb.Input]:
    items = (
        [input] if isinstance(input, str | Mapping) or not isinstance(input, Iterable) else input
    )
    return [_input(item) for item in items]


def duration(seconds: float) -> Duration:
    result = Duration()
    result.FromNanoseconds(round(seconds * 1e9))
    return result


def refuse_beside_token(**arguments: object) -> None:
    """A run that has started cannot take these, and they are never dropped in silence."""
    if given := [name for name, value in arguments.items() if value is not None]:
        raise InvalidError(
            f"a resume token continues a run as it was started, and cannot be given with "
            f"{' or '.join(given)}; to say more, start another run in the session"
        )


def target(token_or_id: str) -> dict[str, Any]:
    """The field of a request that names this run."""
    if not token_or_id:
        raise InvalidError("there is no resume token; a run that has settled has only its id")
    name = token_or_id.strip()
    return {"run_id" if name.startswith(("run_", "resp_")) else "resume_token": name}


def _input(item: object) -> pb.Input:
    match item:
        case str():
            return pb.Input(text=item)
        case pb.ToolOutput():
            return pb.Input(tool_output=item)
        case pb.Approval():
            return pb.Input(approval=item)
        case Mapping():
            return pb.Input(item_json=_json(dict(item)))
    raise TypeError(f"input cannot hold a value of type {type(item).__name__}")


def _tool(tool: object) -> dict[str, Any]:
    if isinstance(tool, Mapping):
        return dict(tool)
    raise TypeError(f"extra_tools is a list of dicts, and cannot hold a {type(tool).__name__}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
