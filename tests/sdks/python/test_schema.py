"""Responses and events fit the Open Responses schema, however a run goes."""

import pytest
from jsonschema import ValidationError

from libraries import declare, tide_tool
from schema import check_event, check_response, check_stream
from servers import FAILS, call, says, words
from wire import read_deltas

MIXED = [{"reasoning": "I need the table."}, {"text": "Let me look."}, call("tide", port="Bergen")]
REPLIES = {
    "text": (words(5), "completed"),
    "mixed": ({"output": MIXED}, "completed"),
    "refusal": ({"output": [{"refusal": "I will not."}]}, "completed"),
    "incomplete": (words(5, ending={"incomplete": "content_filter"}), "incomplete"),
    "failed": (says("It began well", ending=FAILS), "failed"),
    "rejected": ({"refuse": {"status": 400, "message": "No."}}, "failed"),
}
OPTIONS = {
    "settings": {"instructions": "Be brief.", "temperature": 0, "metadata": {"team": "a"}},
    "reasoning": {"reasoning": {"effort": "low"}},
    "verbosity": {"text": {"verbosity": "low"}},
    "format": {"text": {"format": {"type": "json_schema", "name": "any", "schema": {}}}},
    "function": {
        "tools": [declare(tide_tool()[0])],
        "tool_choice": {"type": "function", "name": "tide"},
    },
    "hosted tool": {"tools": [{"type": "web_search"}]},
}


@pytest.mark.parametrize("name", REPLIES)
def test_each_ending(serve, dialect, name):
    reply, status = REPLIES[name]
    service, _ = serve(reply, dialect=dialect)

    assert check_stream(service, service.raw_create(background=True))["status"] == status


@pytest.mark.parametrize("other", ["ollama", "vllm", "openrouter", "llama_stack"])
def test_each_other_dialect(serve, other):
    service, _ = serve({"output": MIXED}, dialect=other)

    output = check_stream(service, service.raw_create())["output"]

    assert [it["type"] for it in output] == ["reasoning", "message", "function_call"]


@pytest.mark.parametrize("name", OPTIONS)
def test_each_echo_of_a_request(serve, name):
    service, _ = serve(words(5))

    response = check_stream(service, service.raw_create(**OPTIONS[name]))

    assert all(response[option] is not None for option in OPTIONS[name])


def test_a_live_response_and_its_cancel(serve, dialect):
    service, _ = serve(words(gate_after=5), dialect=dialect)
    responses = service.client.responses
    started = responses.with_raw_response.create(input="Hello", background=True)
    response_id = started.parse().id
    service.wait_for_text(response_id)

    check_response(started.http_response.json())
    check_response(service.raw_response(response_id))
    check_response(responses.with_raw_response.cancel(response_id).http_response.json())
    assert check_stream(service, service.raw_replay(response_id))["status"] == "cancelled"


def test_a_response_that_a_crash_has_lost(serve):
    service, _ = serve(words(gate_after=5), dialect="llama_cpp")
    with service.create(stream=True) as stream:
        created, *_ = read_deltas(stream, 5)
        service.restart()

    response = check_stream(service, service.raw_replay(created.response.id))

    assert (response["status"], response["error"]["reason"]) == ("failed", "UPSTREAM_LOST")


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("response.created", ["response", "created_at"]),
        ("response.output_text.delta", ["content_index"]),
        ("response.output_item.done", ["item", "id"]),
        ("response.output_item.done", ["item", "type"]),
        ("response.completed", ["response", "output", 0, "content", 0, "annotations"]),
        ("response.completed", ["response", "tools", 0, "strict"]),
    ],
)
def test_the_check_fails_when_a_member_is_taken_out(serve, kind, path):
    service, _ = serve(words(5))
    event = next(it for it in service.raw_create(**OPTIONS["function"]) if it["type"] == kind)
    check_event(event)

    holder = event
    for step in path[:-1]:
        holder = holder[step]
    del holder[path[-1]]

    with pytest.raises(ValidationError):
        check_event(event)
