"""Agents, and the loops of the framework's guide to background responses."""

import asyncio
import json

from agent_framework import Agent, AgentSession, tool

from continuo.agent_framework import ContinuoChatClient

BACKGROUND = {"background": True}


def agent_on(service, **settings):
    return Agent(client=ContinuoChatClient(service.address), **settings)


def weather_tool(**settings):
    """A tool, and the list of the cities that it has been called for."""
    cities = []

    @tool(**settings)
    def weather(city: str) -> str:
        """Today's weather."""
        cities.append(city)
        return f"Sunny in {city}"

    return weather, cities


def stored(value):
    return json.loads(json.dumps(value))


def restored(session):
    return AgentSession.from_dict(stored(session.to_dict()))


def resume(agent, token, session=None):
    return agent.run(stream=True, session=session, options={"continuation_token": stored(token)})


async def read(stream, until=lambda update: False):
    """The updates up to the first that meets the condition."""
    updates = []
    async for update in stream:
        updates.append(update)
        if until(update):
            break
    return updates


async def poll(agent, response, session=None):
    while response.continuation_token is not None:
        await asyncio.sleep(0.02)
        token = stored(response.continuation_token)
        response = await agent.run(session=session, options={"continuation_token": token})
    return response


async def ask(way, agent, prompt, session=None, **options):
    """The final response, however it is fetched."""
    if way == "polled":
        started = await agent.run(prompt, session=session, options=options | BACKGROUND)
        return await poll(agent, started, session)
    if way == "streamed":
        stream = agent.run(prompt, stream=True, session=session, options=options)
        return await stream.get_final_response()
    return await agent.run(prompt, session=session, options=options)


def text_of(updates):
    return "".join(update.text for update in updates)


def contents(response, kind):
    return [it for message in response.messages for it in message.contents if it.type == kind]


def has(kind):
    return lambda update: any(content.type == kind for content in update.contents)


def transcript(request):
    """What the model was sent, with a string for each item."""

    def line(item):
        if isinstance(content := item.get("content"), list):
            return "".join(part["text"] for part in content)
        return content or item.get("output") or item.get("name") or item["type"]

    return [line(item) for item in request["input"]]
