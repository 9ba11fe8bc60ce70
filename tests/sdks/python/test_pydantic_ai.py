"""pydantic-ai's background mode, in which it polls by itself."""

import asyncio

from libraries import PydanticAi, streamed, tide_tool
from servers import call, says, words


def in_background(service, tools=()):
    library = PydanticAi(service, tools)
    library.agent.model_settings = {"openai_background": True}
    return library


async def test_a_tool_round(serve, dialect):
    calls = {"output": [call("tide", port="Bergen")]}
    service, upstream = serve(calls, says("High tide is at six."), dialect=dialect)
    tide, ports = tide_tool()

    result = await in_background(service, [tide]).agent.run("When?")

    assert (result.output, ports) == ("High tide is at six.", ["Bergen"])
    assert service.client.responses.retrieve(result.response.provider_response_id).background
    assert upstream.count("creates") == 2


async def test_a_stream(serve, dialect):
    service, upstream = serve(words(), dialect=dialect)

    assert await streamed(in_background(service), "Hello") == upstream.only_text()
    assert service.client.responses.retrieve(service.only_response_id()).background


async def test_polling_outlives_a_crash(serve):
    service, upstream = serve(words(gate_after=5))
    answer = asyncio.create_task(in_background(service).ask("Hello"))
    await asyncio.to_thread(upstream.wait_at_gate)
    await asyncio.to_thread(service.wait_for_text, service.only_response_id())

    # This blocks the loop, so the library does not spend its two repeats on a closed port.
    service.restart()
    upstream.open_gate()

    assert await answer == upstream.only_text()
