"""Polling, resuming, and the sessions that go on afterwards."""

import asyncio
import json

import pytest
from agent_framework import Agent
from agent_framework.exceptions import ChatClientException
from agents import (
    BACKGROUND,
    agent_on,
    ask,
    poll,
    read,
    restored,
    resume,
    text_of,
    transcript,
)

from continuo import AsyncClient
from continuo.agent_framework import ContinuoChatClient
from drivers import run_program
from servers import says, words

RESUME_AND_GO_ON = """
import asyncio, json
from agent_framework import Agent, AgentSession
from continuo.agent_framework import ContinuoChatClient

async def main():
    last_token, session = json.load(open("saved.json"))
    session = AgentSession.from_dict(session)
    agent = Agent(client=ContinuoChatClient("localhost:50051"))
    stream = agent.run(stream=True, session=session, options={"continuation_token": last_token})
    async for update in stream:
        print(update.text, end="")
    await agent.run("Next", session=session)

asyncio.run(main())
"""


async def test_every_token_gives_exactly_the_rest(serve):
    service, upstream = serve({"output": [{"reasoning": "Let me see."}, {"words": 12}]})
    agent = agent_on(service)

    updates = await read(agent.run("Go", stream=True, options=BACKGROUND))

    assert text_of(updates) == upstream.only_text()
    end = next(place for place, update in enumerate(updates) if update.finish_reason)
    assert not [update for update in updates[end:] if update.continuation_token or update.text]
    for seen, update in enumerate(updates[:end], 1):
        rest = await read(resume(agent, update.continuation_token))
        assert [it.contents for it in rest] == [it.contents for it in updates[seen:]]
    assert upstream.count("creates") == 1


async def test_a_new_process_resumes_after_a_kill_and_takes_the_next_turn(serve, tmp_path):
    service, upstream = serve(words(gate_after=10), says("Done."))
    agent = agent_on(service)
    session = agent.create_session()
    stream = agent.run("Go", stream=True, session=session, options=BACKGROUND)
    first = await read(stream, until=lambda update: update.text)
    saved = [first[-1].continuation_token, session.to_dict()]
    (tmp_path / "saved.json").write_text(json.dumps(saved))

    service.kill()
    upstream.open_gate()
    service.launch()
    rest = run_program("python", tmp_path / "resume.py", RESUME_AND_GO_ON, service)

    story, following = upstream.control("responses")
    assert text_of(first) + rest == story["text"]
    assert transcript(following["request"]) == ["Go", story["text"], "Next"]


async def test_an_open_stream_outlasts_a_kill(serve):
    service, upstream = serve(words(gate_after=10))
    stream = agent_on(service).run("Go", stream=True)
    first = await read(stream, until=lambda update: update.text)

    service.kill()
    upstream.open_gate()
    launch = asyncio.create_task(asyncio.to_thread(service.launch))
    rest = await read(stream)
    await launch

    assert text_of(first + rest) == upstream.only_text()


async def test_polling_outlasts_a_kill(serve):
    service, upstream = serve(words(gate_after=10))
    agent = agent_on(service)
    session = agent.create_session()
    stream = agent.run("Go", stream=True, session=session)
    token = (await read(stream, until=lambda update: update.text))[-1].continuation_token

    live = await agent.run(session=session, options={"continuation_token": token})
    assert live.continuation_token
    assert (live.messages, live.finish_reason) == ([], None)
    service.kill()
    upstream.open_gate()
    service.launch()

    assert (await poll(agent, live, session)).text == upstream.only_text()


@pytest.mark.parametrize("store", [True, False])
async def test_a_restored_session_has_each_turn_once(serve, way, store):
    service, upstream = serve(says("One."), says("Two."), says("Three."))
    session = agent_on(service).create_session()

    for prompt in "ABC":
        session = restored(session)
        await ask(way, agent_on(service, default_options={"store": store}), prompt, session)

    assert transcript(upstream.requests()[-1]) == ["A", "One.", "B", "Two.", "C"]
    assert bool(session.service_session_id) == store


async def test_a_session_saved_before_the_run_learns_its_id_from_the_resume(serve):
    service, upstream = serve(says("One two."), says("Three."))
    agent = agent_on(service)
    session = agent.create_session()
    earlier = restored(session)
    started = await agent.run("A", session=session, options=BACKGROUND)

    await read(resume(agent, started.continuation_token, earlier))
    await agent.run("B", session=earlier)

    assert transcript(upstream.requests()[-1]) == ["A", "One two.", "B"]


async def test_only_a_caller_with_a_session_gets_one(serve):
    service, _ = serve(says("Hello."))
    agent = agent_on(service)

    await agent.run("A")
    await agent.run("B", session=agent.get_session(service_session_id="chat-42"))

    async with AsyncClient(service.address) as client:
        assert [run.session_id async for run in client.list_runs()] == ["chat-42", ""]


async def test_a_session_is_busy_until_its_run_is_cancelled(serve):
    service, _ = serve(says("Never", gates=[{"name": "gate", "at": "start"}]), says("Done."))
    agent = agent_on(service)
    session = agent.create_session()
    stream = agent.run("A", stream=True, session=session)
    token = (await anext(stream)).continuation_token
    await asyncio.to_thread(service.simulator.wait_at_gate)

    with pytest.raises(ChatClientException) as busy:
        await agent.run("B", session=session)
    await agent.client.cancel(token)

    assert busy.value.__cause__.reason == "SESSION_BUSY"
    with pytest.raises(ChatClientException, match="CANCELLED"):
        await read(stream)
    with pytest.raises(ChatClientException, match="CANCELLED"):
        await agent.run(options={"continuation_token": token})
    assert (await agent.run("B", session=session)).text == "Done."


async def test_agents_can_take_turns_with_one_client(serve):
    service, _ = serve(says("Hello."))
    client = ContinuoChatClient(service.address)

    for _ in range(2):
        async with Agent(client=client) as agent:
            assert (await agent.run("Hi")).text == "Hello."
