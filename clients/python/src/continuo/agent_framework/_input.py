"""The framework's messages, as Responses input items."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from agent_framework import Content, Message

from .._errors import InvalidError
from ._output import SESSION

Json = dict[str, Any]

_PARTS = ("text", "data", "uri", "hosted_file")
# What a model gave out and does not need back. Upstreams refuse reasoning that lost its place.
_NOT_SENT = ("text_reasoning", "usage", "image_generation_tool_result")


def input_items(messages: Sequence[Message], session: str | None) -> list[Json]:
    return [item for message in messages for item in _items(message, session)]


def _items(message: Message, session: str | None) -> Iterator[Json]:
    contents = [content for content in message.contents if content.type not in _NOT_SENT]
    for are_parts, group in groupby(contents, lambda content: content.type in _PARTS):
        if not are_parts:
            yield from (_item(it) for it in group if not _is_in_history(it, session))
            continue
        parts = [_part(content) for content in group]
        if message.role == "assistant" and all("text" in part for part in parts):
            # An assistant's parts have types of their own, and every server takes a string.
            yield _message("assistant", "".join(part["text"] for part in parts))
        else:
            yield _message(message.role, parts)


def _is_in_history(content: Content, session: str | None) -> bool:
    """Callers often send a call back beside its approval, and the session has it already."""
    call = content.function_call if content.type == "function_approval_request" else content
    if session is None or call is None or call.type != "function_call":
        return False
    return call.additional_properties.get(SESSION) == session


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _item(content: Content) -> Json:
    call = content.function_call
    match content.type:
        case "function_call":
            return {"type": "function_call", "call_id": content.call_id, **_invocation(content)}
        case "function_result":
            output: object = content.result or ""
            if any(item.type != "text" for item in content.items or ()):
                output = [_part(item) for item in content.items or ()]
            return {"type": "function_call_output", "call_id": content.call_id, "output": output}
        case "function_approval_request" if call and call.hosted:
            request = {"type": "mcp_approval_request", "id": content.id}
            return {**request, "server_label": call.server_name, **_invocation(call)}
        case "function_approval_response" if call and call.hosted:
            answer = {"approval_request_id": content.id, "approve": content.approved}
            return {"type": "mcp_approval_response", **answer}
    raise _unsupported(content)


def _invocation(call: Content) -> Json:
    arguments = call.arguments or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"name": call.name, "arguments": text}


def _part(content: Content) -> Json:
    is_image = (content.media_type or "").startswith("image/")
    image = {"type": "input_image", "detail": content.additional_properties.get("detail", "auto")}
    match content.type:
        case "text":
            return {"type": "input_text", "text": content.text or ""}
        case "hosted_file":
            return {**(image if is_image else {"type": "input_file"}), "file_id": content.file_id}
        case "data" | "uri" if is_image:
            return {**image, "image_url": content.uri}
        case "uri":
            return {"type": "input_file", "file_url": content.uri}
        case "data":
            name = content.name or content.additional_properties.get("filename", "file")
            return {"type": "input_file", "filename": name, "file_data": content.uri}
    raise _unsupported(content)


def _unsupported(content: Content) -> InvalidError:
    return InvalidError(f"ContinuoChatClient cannot send content of the type {content.type}")
