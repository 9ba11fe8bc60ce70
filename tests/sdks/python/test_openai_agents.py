"""The ways in which openai-agents keeps a history on the server."""

import pytest
from agents import OpenAIConversationsSession, Runner

from libraries import OpenAiAgents, tide_tool
from servers import call, says
from wire import texts

HISTORY = ["When?", "At six.", "Thanks."]


@pytest.fixture
def scene(serve, dialect):
    """An agent whose first turn has a tool round, its service and its upstream."""
    calls = {"output": [{"reasoning": "I need the table."}, call("tide", port="Bergen")]}
    service, upstream = serve(calls, says("At six."), says("Welcome."), dialect=dialect)
    return OpenAiAgents(service, [tide_tool()[0]]).agent, service, upstream


def assert_remembered(upstream):
    items = upstream.requests()[2]["input"]
    assert texts(items) == HISTORY
    calls = [it["type"] for it in items if "call_id" in it]
    assert calls == ["function_call", "function_call_output"]


async def test_a_conversations_session(scene):
    agent, service, upstream = scene
    session = OpenAIConversationsSession()

    await Runner.run(agent, "When?", session=session)
    service.restart()
    await Runner.run(agent, "Thanks.", session=session)

    assert_remembered(upstream)
    assert texts([await session.pop_item()]) == ["Welcome."]
    assert texts(await session.get_items()) == HISTORY
    await session.clear_session()
    assert await session.get_items() == []


async def test_previous_response_id(scene):
    agent, _, upstream = scene

    first = await Runner.run(agent, "When?", auto_previous_response_id=True)
    await Runner.run(agent, "Thanks.", previous_response_id=first.last_response_id)

    assert_remembered(upstream)


async def test_conversation_id(scene):
    agent, service, upstream = scene
    chat = service.client.conversations.create().id

    await Runner.run(agent, "When?", conversation_id=chat)
    await Runner.run(agent, "Thanks.", conversation_id=chat)

    assert_remembered(upstream)
