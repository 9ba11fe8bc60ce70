"""A run's output, as the framework's contents."""

import json
from collections.abc import Mapping
from typing import Any, cast

from agent_framework import Annotation, Content, FinishReasonLiteral, UsageDetails

from .._async import AsyncClient
from .._errors import UnansweredError
from .._results import Response, RunState, Update, has_failed
from ..v1 import run_service_pb2 as pb

SESSION = "continuo_session"
"""The property of a call that names the session whose history holds it."""

_CUT_SHORT: dict[str, FinishReasonLiteral] = {
    "MAX_OUTPUT_TOKENS": "length",
    "CONTENT_FILTERED": "content_filter",
    "REFUSED": "content_filter",
}


def finish_reason(run: pb.Run) -> FinishReasonLiteral | None:
    """How a settled run ended, or `None` if that is an error to the framework."""
    if RunState(run.state) == RunState.INCOMPLETE:
        return _CUT_SHORT.get(run.failure.reason)
    if has_failed(run):
        return None
    return "tool_calls" if run.pending_output_indexes else "stop"


def usage(run: pb.Run) -> list[Content]:
    if not run.HasField("usage"):
        return []
    details = UsageDetails(
        input_token_count=run.usage.input_tokens,
        output_token_count=run.usage.output_tokens,
        total_token_count=run.usage.input_tokens + run.usage.output_tokens,
        cache_read_input_token_count=run.usage.cached_input_tokens,
        reasoning_output_token_count=run.usage.reasoning_tokens,
    )
    return [Content.from_usage(details)]


async def of_update(client: AsyncClient, update: Update) -> list[Content]:
    match update.kind:
        case "text_delta":
            return [Content.from_text(update.text)]
        case "reasoning_delta":
            return [Content.from_text_reasoning(text=update.proto.reasoning_delta.text)]
        case "refusal_delta":
            return [_refusal(update.proto.refusal_delta.text)]
        case "item":
            return _beyond_words(await _read(client, update.proto.item))
    return []


async def of_response(client: AsyncClient, response: Response) -> list[Content]:
    """What the run's updates would add up to."""
    items = [await _read(client, item) for item in response.items]
    parts = [part for item in items for part in _parts(item)]
    thoughts = [part for part in parts if part.get("type") in ("summary_text", "reasoning_text")]
    return [
        *(Content.from_text_reasoning(text=part.get("text")) for part in thoughts),
        *([Content.from_text(response.text)] if response.text else []),
        *(_refusal(part["refusal"]) for part in parts if part.get("refusal")),
        *(content for item in items for content in _beyond_words(item)),
    ]


async def calls(client: AsyncClient, response: Response) -> list[Content]:
    """What a run that needs input waits on."""
    contents = []
    for item in response.pending:
        if item.type not in ("function_call", "mcp_approval_request"):
            message = f"run {response.run.id} waits on a {item.type}, which this client cannot run"
            raise UnansweredError(message, response=response)
        fields = json.loads(await client.read(item.payload))
        is_hosted = item.type == "mcp_approval_request"
        call = Content.from_function_call(
            fields["id" if is_hosted else "call_id"],
            fields["name"],
            arguments=fields.get("arguments"),
            hosted=is_hosted,
            server_name=fields.get("server_label"),
            additional_properties={SESSION: response.run.session_id},
        )
        contents.append(
            Content.from_function_approval_request(fields["id"], call) if is_hosted else call
        )
    return contents


async def _read(client: AsyncClient, item: pb.Item) -> Any:
    is_used = item.type in ("message", "reasoning", "image_generation_call")
    return json.loads(await client.read(item.payload)) if is_used else {}


def _parts(item: Mapping[str, Any]) -> list[Any]:
    return [*(item.get("summary") or ()), *(item.get("content") or ())]


def _refusal(text: str) -> Content:
    # The mark keeps the framework from parsing these words as structured output.
    return Content.from_text(text, additional_properties={"model_output_kind": "refusal"})


def _beyond_words(item: Mapping[str, Any]) -> list[Content]:
    """What a finished item holds that no delta did."""
    if data := item.get("result"):
        media_type = f"image/{item.get('output_format') or 'png'}"
        image = Content.from_uri(f"data:{media_type};base64,{data}", media_type=media_type)
        return [Content.from_image_generation_tool_result(image_id=item.get("id"), outputs=[image])]
    citations = [_citation(it) for part in _parts(item) for it in part.get("annotations") or ()]
    return [Content.from_text("", annotations=citations)] if citations else []


def _citation(note: dict[str, Any]) -> Annotation:
    known = {name: note[name] for name in ("title", "url", "file_id") if name in note}
    return cast(Annotation, {"type": "citation", "additional_properties": note, **known})
