"""Every library through text, streaming, a tool round and a failure, on the simulator."""

import pytest

from libraries import LIBRARIES, asked, streamed, tide_tool
from servers import FAILS, call, says, words
from wire import texts

pytestmark = pytest.mark.parametrize("library", LIBRARIES)
either_way = pytest.mark.parametrize("answer", [asked, streamed])


async def test_text(serve, dialect, library):
    service, upstream = serve(words(), dialect=dialect)

    assert await library(service).ask("Hello") == upstream.only_text()
    assert texts(upstream.requests()[0]["input"]) == ["Hello"]


async def test_text_is_streamed_before_the_model_has_finished(serve, dialect, library):
    service, upstream = serve(words(gate_after=10), dialect=dialect)

    text = ""
    async for piece in library(service).stream("Hello"):
        if piece and not text:
            upstream.open_gate()
        text += piece

    assert text == upstream.only_text()


@either_way
async def test_tool_round(serve, dialect, library, answer):
    calls = {"output": [{"reasoning": "I need the table."}, call("tide", port="Bergen")]}
    service, upstream = serve(calls, says("High tide is at six."), dialect=dialect)
    tide, ports = tide_tool()

    assert await answer(library(service, [tide]), "When?") == "High tide is at six."

    assert ports == ["Bergen"]
    first, second = upstream.requests()
    assert [it["name"] for it in first["tools"]] == ["tide"]
    # On any server, pydantic-ai adds the reasoning of a model that it does not know as a message.
    assert texts(second["input"])[0] == "When?"
    *_, made, output = second["input"]
    assert (made["name"], made["call_id"]) == ("tide", output["call_id"])
    assert output["output"] == "At six."


@either_way
async def test_a_failure_raises_and_is_paid_for_once(serve, library, answer):
    service, upstream = serve(says("It began well", ending=FAILS))

    with pytest.raises(library.error, match="The model broke down"):
        await answer(library(service), "Hello")

    assert upstream.count("creates") == 1
