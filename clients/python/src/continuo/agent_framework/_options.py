"""The framework's options, as the fields of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from agent_framework import (
    ChatOptions,
    ContinuationToken,
    FunctionTool,
    normalize_tools,
    validate_tool_mode,
)
from pydantic import BaseModel

from .._errors import InvalidError
from .._request import Request


class ContinuoChatOptions(ChatOptions[Any], total=False):
    """The framework's options and Continuo's. Any other goes upstream as a Responses field."""

    background: bool
    """Returns a token at once, in place of waiting. A stream has tokens in any case."""
    continuation_token: ContinuationToken | None
    reasoning: Mapping[str, Any]
    agent: str
    extra_tools: Sequence[Mapping[str, Any]]
    """Responses tools, which join those of the server's agent ahead of `tools`."""
    labels: Mapping[str, str]
    max_attempts: int
    run_timeout: float


_RUN_FIELDS = ("agent", "model", "instructions", "labels", "max_attempts", "run_timeout")
_NOT_SENT = ("background", "continuation_token", "conversation_id")
_CONVERTED = ("extra_tools", "tools", "tool_choice", "response_format")
_RENAMED = {"max_tokens": "max_output_tokens", "allow_multiple_tool_calls": "parallel_tool_calls"}


def run_fields(options: Mapping[str, Any]) -> Request:
    fields = {
        _RENAMED.get(name, name): value
        for name, value in options.items()
        if value is not None and name not in (*_RUN_FIELDS, *_NOT_SENT, *_CONVERTED)
    }
    if (wanted := options.get("response_format")) is not None:
        fields["text"] = {**fields.get("text", {}), "format": _text_format(wanted)}
    tools = [*(options.get("extra_tools") or ())]
    tools += map(_tool, normalize_tools(options.get("tools")))
    # "auto" is spelled out, or the answer to a required call would inherit "required".
    choice = _tool_choice(options.get("tool_choice") or "auto")
    if tools or choice != "auto":
        fields["tool_choice"] = choice
    request = {name: options.get(name) for name in _RUN_FIELDS}
    return cast(Request, request | {"options": fields, "extra_tools": tools})


def _tool(tool: object) -> Mapping[str, Any]:
    if isinstance(tool, FunctionTool):
        # Strict mode, which is the API's default, has no optional parameters.
        return {"type": "function", **tool.to_json_schema_spec()["function"], "strict": False}
    if isinstance(tool, Mapping):
        return dict(tool)
    raise InvalidError(f"a tool is a function or a Responses tool, not a {type(tool).__name__}")


def _tool_choice(choice: Any) -> object:
    mode: Mapping[str, Any] = validate_tool_mode(choice) or {}
    if name := mode.get("required_function_name"):
        return {"type": "function", "name": name}
    if (names := mode.get("allowed_tools")) is not None:
        allowed = [{"type": "function", "name": name} for name in names]
        return {"type": "allowed_tools", "mode": mode["mode"], "tools": allowed}
    return mode["mode"]


def _text_format(wanted: Any) -> Mapping[str, Any]:
    if isinstance(wanted, type) and issubclass(wanted, BaseModel):
        return _text_format(wanted.model_json_schema())
    match wanted:
        case {"type": "json_schema", "json_schema": Mapping() as as_in_chat_completions}:
            return {"type": "json_schema", "name": "response", **as_in_chat_completions}
        case {"type": "json_schema" | "json_object" | "text"}:
            return cast(Mapping[str, Any], wanted)
        case Mapping():
            return {"type": "json_schema", "name": "response", "schema": wanted, "strict": False}
    raise InvalidError("response_format is a pydantic model, a JSON schema or a Responses format")
