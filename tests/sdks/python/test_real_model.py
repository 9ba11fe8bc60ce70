"""Every library on a real model."""

import contextlib

import pytest

from libraries import LIBRARIES, asked, declare, streamed, tide_tool
from llama import LlamaServer
from schema import check_stream
from wire import HttpService

CAPITAL = "What is the capital of France?"
TIDE = "When is high tide in Bergen?"
STORY = "Write a long story about a cello, in ten paragraphs."

each_library = pytest.mark.parametrize("library", LIBRARIES)
either_way = pytest.mark.parametrize("answer", [asked, streamed])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-model")
    with contextlib.closing(LlamaServer(folder)) as model:
        model.wait_until_ready()
        with contextlib.closing(HttpService(folder, model, keyed=True)) as service:
            yield service


@each_library
@either_way
async def test_text(service, library, answer):
    assert (await answer(library(service), CAPITAL)).count("Paris") == 1


@each_library
@either_way
async def test_tool_round(service, library, answer):
    tide, ports = tide_tool()

    assert "six" in await answer(library(service, [tide]), TIDE)
    assert ports == ["Bergen"]


@pytest.mark.parametrize(
    ("prompt", "options", "status", "kind"),
    [
        (CAPITAL, {}, "completed", "message"),
        (TIDE, {"tools": [declare(tide_tool()[0])]}, "completed", "function_call"),
        (STORY, {"max_output_tokens": 16}, "incomplete", "message"),
    ],
    ids=["text", "call", "cut"],
)
def test_the_stream_fits_the_schema(service, prompt, options, status, kind):
    response = check_stream(service, service.raw_create(prompt, **options))

    assert (response["status"], response["output"][-1]["type"]) == (status, kind)


def test_the_model_is_given_the_previous_response(service):
    first = service.create(CAPITAL)
    second = service.create(CAPITAL, previous_response_id=first.id)

    assert second.usage.input_tokens > first.usage.total_tokens
