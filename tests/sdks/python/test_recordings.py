"""Streams recorded from real servers, through the service and the SDK's stream helper."""

import json

import openai
import pytest

from schema import SHARED, check_stream
from wire import MODEL, text_of

FILES = {it.stem: it for name in ("recordings", "misread") for it in SHARED.glob(f"{name}/*.jsonl")}
OUT_OF_QUOTA = "openai-error-insufficient-quota"
# Its final response lacks the message that it streamed. Its server cannot be polled.
FORGETFUL = "ollama-0.24-text-then-call"


def lines_of(name):
    """A recording. That of a resume gets the events that came before it."""
    lines = FILES[name].read_text().rstrip("\n").split("\n")
    whole, _, cursor = name.partition("-resume-after-")
    return lines_of(whole)[: int(cursor) + 1] + lines if cursor else lines


def reply_of(lines, way):
    if way == "cut-and-polled":
        cut = {"cut": {"events": len(lines) // 2}}
        return {"events": lines, "faults": [cut], "replay_window": "0s"}
    return {"events": lines}


def test_no_recording_is_missing():
    assert len(FILES) >= 33


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, "whole") for name in sorted(FILES.keys() - {OUT_OF_QUOTA})]
    + [(name, "cut-and-polled") for name in sorted(FILES.keys() - {OUT_OF_QUOTA, FORGETFUL})],
)
def test_recording(serve, name, way):
    lines = lines_of(name)
    first, last = (json.loads(lines[at])["response"] for at in (0, -1))
    service, upstream = serve(reply_of(lines, way))
    responses = service.client.responses

    tools = {"tools": first.get("tools", [])}
    with responses.stream(model=MODEL, input="Hello", extra_body=tools) as stream:
        events = list(stream)
        final = stream.get_final_response()

    assert final.status == "completed"
    assert final.output_text == text_of(events) == responses.retrieve(final.id).output_text
    if name == FORGETFUL:
        assert final.output_text == "Let me look. "
        assert [it.type for it in final.output] == ["message", "function_call"]
    else:
        assert final.output_text == recorded_text(last)
        assert [it.type for it in final.output] == [it["type"] for it in last["output"]]

    with responses.stream(response_id=final.id) as replay:
        assert dumps(replay) == dumps(events)
    raw = service.raw_replay(final.id)
    done = [it for it in raw if it["type"] == "response.output_item.done"]
    items = [it["item"] for it in sorted(done, key=lambda it: it["output_index"])]
    assert check_stream(service, raw)["output"] == items
    assert upstream.count("creates") == 1


def test_the_recording_of_a_failure(serve):
    service, _ = serve({"events": lines_of(OUT_OF_QUOTA)})

    with service.client.responses.stream(model=MODEL, input="Hello", background=True) as stream:
        created = next(stream)
        with pytest.raises(openai.APIError) as raised:
            stream.until_done()

    response = check_stream(service, service.raw_replay(created.response.id))
    assert response["status"] == "failed"
    assert raised.value.code == response["error"]["code"] == "insufficient_quota"


def recorded_text(response):
    messages = [it for it in response["output"] if it["type"] == "message"]
    return "".join(part.get("text", "") for it in messages for part in it["content"])


def dumps(events):
    # The helper makes these itself, from the request's tools or, in a replay, the response's.
    parsed = {"response": {"output": {"__all__": {"parsed_arguments"}}}}
    return [it.model_dump(exclude=parsed, warnings=False) for it in events]
