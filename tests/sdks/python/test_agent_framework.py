"""Microsoft Agent Framework's background responses and sessions, with its own OpenAI client."""

import asyncio

import pytest
from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient

from libraries import AgentFramework, tide_tool
from servers import call, says, words
from wire import texts


@pytest.mark.parametrize(
    ("dialect", "is_killed"), [("openai", False), ("openai", True), ("llama_cpp", False)]
)
async def test_the_guides_polling_program(serve, monkeypatch, dialect, is_killed):
    service, upstream = serve(words(gate_after=5), dialect=dialect)
    monkeypatch.setenv("OPENAI_BASE_URL", service.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", service.KEY)

    agent = Agent(
        name="researcher",
        instructions="You are a helpful research assistant.",
        client=OpenAIChatClient(model="o3"),
    )
    session = agent.create_session()
    response = await agent.run(
        messages="Explain the tides.", session=session, options={"background": True}
    )

    assert response.continuation_token is not None
    if is_killed:
        service.wait_for_text(response.response_id)
        service.restart()

    while response.continuation_token is not None:
        await asyncio.sleep(0.1)
        response = await agent.run(
            session=session, options={"continuation_token": response.continuation_token}
        )
        # Not before, so that one poll finds the response live.
        upstream.open_gate()

    assert response.text == upstream.only_text()


async def test_a_polled_tool_round(serve, dialect):
    calls = {"output": [call("tide", port="Bergen")]}
    service, upstream = serve(calls, says("High tide is at six."), dialect=dialect)
    tide, ports = tide_tool()
    agent = AgentFramework(service, [tide]).agent
    session = agent.create_session()

    response = await agent.run("When?", session=session, options={"background": True})
    while (token := response.continuation_token) is not None:
        await asyncio.sleep(0.1)
        response = await agent.run(session=session, options={"continuation_token": token})

    assert (response.text, ports) == ("High tide is at six.", ["Bergen"])
    assert upstream.count("creates") == 2


async def test_a_session_remembers_across_a_crash(serve, dialect):
    service, upstream = serve(says("One."), says("Two."), says("Three."), dialect=dialect)
    agent = AgentFramework(service).agent
    session = agent.create_session()

    await agent.run("A", session=session)
    await agent.run("B", session=session, stream=True).get_final_response()
    service.restart()
    last = await agent.run("C", session=session)

    assert session.service_session_id == last.response_id
    assert texts(upstream.requests()[2]["input"]) == ["A", "One.", "B", "Two.", "C"]


async def test_a_session_goes_on_from_a_live_response(serve):
    service, upstream = serve(says("One and all.", pace="100ms"), says("Two."))
    agent = AgentFramework(service).agent
    session = agent.create_session()

    await agent.run("A", session=session, options={"background": True})
    await agent.run("B", session=session)

    assert texts(upstream.requests()[1]["input"]) == ["A", "One and all.", "B"]
