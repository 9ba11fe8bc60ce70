"""The tool loop: answering INPUT_REQUIRED with the caller's functions."""

import inspect
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

from . import _manage, _runs
from ._connection import Call
from ._errors import InvalidError, UnansweredError
from ._request import Input, Request, start_request
from ._results import Response, RunState
from .v1 import run_service_pb2 as pb

_log = logging.getLogger("continuo")


class Tool:
    """A function that the model may call. A bare function stands for `Tool(function)`.

    Its name, docstring and type hints describe it to the model, and its arguments are checked
    against the hints. Pass `declare=False` if the agent or the options already describe it.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        declare: bool = True,
    ) -> None:
        # Slow to import, and needed only here.
        from pydantic import TypeAdapter

        described = function
        if isinstance(function, partial):
            if function.keywords:
                raise InvalidError(
                    "the model could read and replace a partial's keyword arguments; "
                    "bind them by position or in a closure"
                )
            described = function.func
        self.function = function
        self.name = name or described.__name__
        self._adapter = TypeAdapter[Any](cast(Any, function))
        self.declaration: dict[str, Any] | None = None
        if declare:
            self.declaration = {
                "type": "function",
                "name": self.name,
                "description": description or inspect.getdoc(described) or "",
                "parameters": self._adapter.json_schema(),
            }

    def call(self, arguments: str) -> Any:
        """Calls the function with the model's JSON."""
        # Some models send nothing at all to a function without parameters.
        return self._adapter.validate_json(arguments or "{}")


@dataclass(frozen=True)
class ApprovalRequest:
    """An MCP call that waits for a yes or a no."""

    server_label: str
    name: str
    arguments: str
    """JSON."""


Tools: TypeAlias = Iterable[Tool | Callable[..., Any]]
Approver: TypeAlias = Callable[[ApprovalRequest], bool | Awaitable[bool]]
_Answer: TypeAlias = Callable[[], Awaitable[pb.ToolOutput | pb.Approval]]


class ToolLoop:
    def __init__(self, call: Call, tools: Tools, approver: Approver | None) -> None:
        self._call = call
        self._approver = approver
        listed = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        self._tools = {tool.name: tool for tool in listed}
        if len(self._tools) < len(listed):
            raise InvalidError("two tools have the same name")
        functions = [approver, *(tool.function for tool in listed)]
        if not call.runtime.can_await and any(map(inspect.iscoroutinefunction, functions)):
            raise InvalidError("an async function needs AsyncClient")

    async def run(self, input: Input | None, request: Request, max_rounds: int) -> Response:
        response = await _runs.run(self._call, start_request(input, self._declared(request)))
        for rounds in itertools.count():
            if response.state != RunState.INPUT_REQUIRED:
                break
            if rounds >= max_rounds:
                raise _unanswered(response, f"the cap of {max_rounds} rounds is reached")
            self._call.resume_token = response.run.id
            # No function runs unless all the calls can be answered.
            jobs = [await self._prepare(item, response) for item in response.pending]
            try:
                answers = await self._call.runtime.gather(jobs, self._call.time_left)
            except TimeoutError:
                self._call.check()
                raise
            # The server carries over the agent, the model, the instructions and the options.
            follow_up = Request(
                session=response.run.session_id,
                # Not random, so that a loop which is repeated after a crash finds its own runs.
                request_id=f"answer-{response.run.id}",
                labels=request.get("labels"),
                max_attempts=request.get("max_attempts"),
                run_timeout=request.get("run_timeout"),
            )
            response = await _runs.run(self._call, start_request(answers, follow_up))
        return response

    def _declared(self, request: Request) -> Request:
        declarations = [tool.declaration for tool in self._tools.values() if tool.declaration]
        return {**request, "extra_tools": [*(request.get("extra_tools") or ()), *declarations]}

    async def _prepare(self, item: pb.Item, response: Response) -> _Answer:
        """The work that answers the item, not yet begun."""
        if item.HasField("tool_call"):
            if (tool := self._tools.get(item.tool_call.name)) is None:
                raise _unanswered(response, f"no function is named {item.tool_call.name!r}")
            arguments = await _manage.read(self._call, item.tool_call.arguments)
            return partial(self._use, tool, item.tool_call.call_id, arguments)
        if item.HasField("approval_request"):
            if self._approver is None:
                raise _unanswered(response, "no approver is set")
            asked = item.approval_request
            arguments = await _manage.read(self._call, asked.arguments)
            question = ApprovalRequest(asked.server_label, asked.name, arguments)
            return partial(self._ask, self._approver, asked.id, question)
        raise _unanswered(response, f"the loop cannot answer a {item.type!r}")

    async def _use(self, tool: Tool, call_id: str, arguments: str) -> pb.ToolOutput:
        from pydantic_core import to_json

        try:
            result = await self._call.runtime.invoke(partial(tool.call, arguments))
            output = result if isinstance(result, str) else to_json(result).decode()
            return pb.ToolOutput(call_id=call_id, output=output)
        except Exception as error:
            _log.info("the tool %s failed, and the model is told", tool.name, exc_info=True)
            return pb.ToolOutput(call_id=call_id, output=f"Error: {str(error) or repr(error)}")

    async def _ask(self, approver: Approver, id: str, question: ApprovalRequest) -> pb.Approval:
        verdict = await self._call.runtime.invoke(partial(approver, question))
        # Truthiness would approve for a coroutine that nobody awaited, or for "no".
        if not isinstance(verdict, bool):
            raise TypeError(f"the approver returned a {type(verdict).__name__}, not a bool")
        return pb.Approval(approval_request_id=id, approve=verdict)


def _unanswered(response: Response, why: str) -> UnansweredError:
    return UnansweredError(f"run {response.run.id} needs input, but {why}", response=response)
