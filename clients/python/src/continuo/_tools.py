"""The functions and the approver that a caller gives to the tool loop."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

from ._errors import InvalidError
from ._request import Request


class Tool:
    """A function that the model may call. A bare function stands for `Tool(function)`.

    Its name, docstring and type hints describe it to the model, and its arguments are checked
    against the hints. Pass `declare=False` if the agent or the options already describe it.
    With `needs_approval`, the approver is asked before each call. With `threaded`, `Client` calls
    it in a thread of its own, alongside the round's other calls.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        declare: bool = True,
        needs_approval: bool = False,
        threaded: bool = False,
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
        if not (callable(described) and hasattr(described, "__name__")):
            raise TypeError(
                "a tool is a function, a Tool or a Responses tool as a dict, "
                f"not a value of type {type(described).__name__}"
            )
        self.function = function
        self.needs_approval = needs_approval
        self.threaded = threaded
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
    """A call that waits for a yes or a no."""

    server_label: str
    """The MCP server; empty for one of the caller's own functions."""
    name: str
    arguments: str
    """JSON."""


@dataclass(frozen=True)
class ToolContext:
    """The call that a function is answering."""

    call_id: str
    """The same if a crash makes the loop call the function again, so an idempotency key."""
    run_id: str
    """The run that made the call."""


CONTEXT = ContextVar[ToolContext]("continuo_tool_context")


def tool_context() -> ToolContext:
    """The call that is being answered. Only a function that the tool loop called can ask."""
    if (context := CONTEXT.get(None)) is None:
        raise InvalidError("tool_context() works only in a function that the tool loop called")
    return context


Tools: TypeAlias = Iterable[Tool | Callable[..., Any] | Mapping[str, Any]]
Approver: TypeAlias = Callable[[ApprovalRequest], bool | Awaitable[bool]]


class Toolbox:
    def __init__(
        self, tools: Tools | None, approver: Approver | None, needs_approval: bool
    ) -> None:
        if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable | None):
            raise TypeError(f"tools is a list, not a value of type {type(tools).__name__}")
        # Whether the caller asked for the loop at all.
        self.is_given = tools is not None or approver is not None or needs_approval
        self.approver = approver
        self.all_need_approval = needs_approval
        self.hosted: list[Mapping[str, Any]] = []
        self.functions: dict[str, Tool] = {}
        for given in tools or ():
            if isinstance(given, Mapping):
                if "type" not in given:
                    raise InvalidError("a dict in tools is a Responses tool, and needs a type")
                self.hosted.append(given)
                continue
            tool = given if isinstance(given, Tool) else Tool(given)
            if tool.name in self.functions:
                raise InvalidError("two tools have the same name")
            self.functions[tool.name] = tool

    @property
    def is_all_hosted(self) -> bool:
        return bool(self.hosted) and not (self.functions or self.approver)

    def check(self, *, can_await: bool) -> None:
        functions = [self.approver, *(tool.function for tool in self.functions.values())]
        if not can_await and any(map(inspect.iscoroutinefunction, functions)):
            raise InvalidError("an async function needs AsyncClient")

    def declared_in(self, request: Request) -> Request:
        declarations = [tool.declaration for tool in self.functions.values() if tool.declaration]
        tools = [*(request.get("extra_tools") or ()), *self.hosted, *declarations]
        return {**request, "extra_tools": tools}
