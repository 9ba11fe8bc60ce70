"""The framework's tool loop, and breaking off in the middle of it."""

import pytest
from agent_framework import Content, Message, chat_middleware, function_middleware, tool
from agent_framework.exceptions import ChatClientException
from agents import (
    BACKGROUND,
    agent_on,
    ask,
    contents,
    has,
    poll,
    read,
    restored,
    resume,
    text_of,
    transcript,
    weather_tool,
)

from servers import RESEARCHER, call, says

OSLO = {"output": [{"text": "I will look. "}, call("weather", city="Oslo")]}
ROME = {"output": [call("weather", city="Rome")]}
ANSWER = says("Leave the coat.")
ROUND = ["Coat?", "I will look. ", "weather", "Sunny in Oslo"]


@pytest.mark.parametrize("history", ["in Continuo", "in the framework", "nowhere"])
async def test_two_rounds(serve, way, history):
    service, upstream = serve(OSLO, ROME, ANSWER)
    weather, cities = weather_tool()
    options = {"store": history != "in the framework", "temperature": 0.5}
    agent = agent_on(service, instructions="Advise.", tools=[weather], default_options=options)
    session = None if history == "nowhere" else agent.create_session()

    response = await ask(way, agent, "Coat?", session, temperature=0.25, tool_choice="required")

    assert response.text.endswith("Leave the coat.")
    assert (response.finish_reason, response.continuation_token) == ("stop", None)
    assert cities == ["Oslo", "Rome"]
    requests = upstream.requests()
    assert [request["tool_choice"] for request in requests] == ["required", "auto", "auto"]
    for request in requests:
        assert (request["instructions"], request["temperature"]) == ("Advise.", 0.25)
        assert request["tools"][0]["parameters"]["required"] == ["city"]
    whole = [*ROUND, "weather", "Sunny in Rome"]
    assert transcript(requests[-1]) == whole
    if session:
        await agent.run("Thanks", session=session)
        assert transcript(upstream.requests()[-1]) == [*whole, "Leave the coat.", "Thanks"]


async def test_the_servers_agent_keeps_its_own_tools(serve, way):
    service, upstream = serve(OSLO, ANSWER, agents=RESEARCHER)
    extra = {"type": "function", "name": "tides", "parameters": {"type": "object"}}
    options = {"agent": "researcher", "extra_tools": [extra]}
    agent = agent_on(service, tools=[weather_tool()[0]], default_options=options)

    await ask(way, agent, "Coat?")

    assert upstream.count("creates") == 2
    for request in upstream.requests():
        own, given, declared = request["tools"]
        assert (own, given, declared["name"]) == ({"type": "web_search"}, extra, "weather")


@pytest.mark.parametrize("last_seen", ["text", "function_call", "function_result"])
async def test_a_round_is_resumed_after_a_kill(serve, last_seen):
    service, upstream = serve(OSLO, ANSWER)
    weather, cities = weather_tool()
    agent = agent_on(service, tools=[weather])
    session = agent.create_session()
    stream = agent.run("Coat?", stream=True, session=session, options=BACKGROUND)
    first = await read(stream, until=has(last_seen))
    token = first[-1].continuation_token
    # Lets the run settle, with no tools: a kill during its create would fail it.
    await read(resume(agent_on(service), token))

    service.kill()
    service.launch()
    rest = await read(resume(agent_on(service, tools=[weather]), token, restored(session)))

    assert text_of(first + rest) == "I will look. Leave the coat."
    assert cities == ["Oslo"]
    assert [transcript(request) for request in upstream.requests()] == [["Coat?"], ROUND]


async def test_breaking_off_at_every_update_still_ends(serve):
    service, upstream = serve(OSLO, ROME, ANSWER)
    weather, cities = weather_tool()
    agent = agent_on(service, tools=[weather])

    updates = [await anext(agent.run("Coat?", stream=True))]
    while token := updates[-1].continuation_token:
        updates.append(await anext(resume(agent, token)))

    assert text_of(updates) == "I will look. Leave the coat."
    assert (cities, upstream.count("creates")) == (["Oslo", "Rome"], 3)


@pytest.mark.parametrize("store", [True, False])
async def test_a_token_from_an_earlier_round_runs_no_tool_again(serve, store):
    service, upstream = serve(OSLO, ROME, ANSWER)
    weather, cities = weather_tool()
    agent = agent_on(service, tools=[weather])
    updates = await read(agent.run("Coat?", stream=True, options={"store": store}))
    end = next(place for place, update in enumerate(updates) if update.finish_reason == "stop")

    for seen, update in enumerate(updates[:end], 1):
        token = update.continuation_token
        assert text_of(await read(resume(agent, token))) == text_of(updates[seen:])
        polled = await agent.run(options={"continuation_token": token})
        assert polled.text == "Leave the coat."

    assert (cities, upstream.count("creates")) == (["Oslo", "Rome"], 3)


async def test_a_call_that_the_session_has_left_behind_does_not_run(serve):
    service, _ = serve(OSLO, ANSWER)
    weather, cities = weather_tool()
    agent = agent_on(service, tools=[weather])
    session = agent.create_session()
    first = await read(agent.run("Coat?", stream=True, session=session), has("function_call"))
    await agent.run("Never mind", session=session)

    with pytest.raises(ChatClientException, match="has gone on"):
        await read(resume(agent, first[-1].continuation_token, session))

    assert cities == []


@pytest.mark.parametrize(("approved", "echoed"), [(True, False), (True, True), (False, False)])
async def test_an_approval_waits_in_a_saved_session(serve, way, approved, echoed):
    service, upstream = serve(OSLO, ANSWER)
    weather, cities = weather_tool(approval_mode="always_require")
    agent = agent_on(service, tools=[weather])
    session = agent.create_session()

    asked = await ask(way, agent, "Coat?", session)
    [request] = asked.user_input_requests
    assert (asked.continuation_token, cities) == (None, [])
    echo = [Message("assistant", [request])] if echoed else []
    decision = Message("user", [request.to_function_approval_response(approved)])
    response = await ask(way, agent, [*echo, decision], restored(session))

    assert response.text == "Leave the coat."
    assert cities == (["Oslo"] if approved else [])
    *before, result = transcript(upstream.requests()[-1])
    assert before == ROUND[:-1]
    assert ("Sunny" if approved else "rejected") in result


async def test_a_resume_from_any_update_reaches_the_approval(serve):
    service, _ = serve(OSLO)
    agent = agent_on(service, tools=[weather_tool(approval_mode="always_require")[0]])
    session = agent.create_session()
    stream = agent.run("Coat?", stream=True, session=session)

    *before, _ = await read(stream, until=has("function_approval_request"))

    for update in before:
        rest = await resume(agent, update.continuation_token, session).get_final_response()
        assert [it.function_call.name for it in rest.user_input_requests] == ["weather"]


@pytest.mark.parametrize("store", [True, False])
async def test_a_hosted_tools_approval_goes_upstream(serve, way, store):
    approval = {"server_label": "files", "name": "erase", "arguments": "{}"}
    service, upstream = serve({"output": [{"approval": approval}]}, says("Erased."))
    server = {"type": "mcp", "server_label": "files", "server_url": "https://files.example"}
    agent = agent_on(service, tools=[server], default_options={"store": store})
    session = agent.create_session()

    [request] = (await ask(way, agent, "Erase it", session)).user_input_requests
    response = await ask(way, agent, request.to_function_approval_response(True), session)

    assert (request.function_call.name, response.text) == ("erase", "Erased.")
    sent = upstream.requests()[-1]
    _, asked, answer = sent["input"]
    assert (answer["approval_request_id"], answer["approve"]) == (asked["id"], True)
    assert sent["tools"] == [server]


async def test_parallel_calls_return_images_and_errors(serve, way):
    service, upstream = serve({"output": [call("camera"), call("broken")]}, ANSWER)

    @tool
    def camera() -> Content:
        return Content.from_data(b"png", "image/png")

    @tool
    def broken() -> str:
        raise RuntimeError("out of order")

    await ask(way, agent_on(service, tools=[camera, broken]), "Look")

    picture, error = (item["output"] for item in upstream.requests()[-1]["input"][-2:])
    assert picture[0]["image_url"] == "data:image/png;base64,cG5n"
    assert "Error" in error


async def test_middleware_sees_each_round_of_a_resumed_turn(serve):
    service, _ = serve(OSLO, ANSWER)
    seen = []

    @chat_middleware
    async def on_chat(context, call_next):
        seen.append("chat")
        await call_next()

    @function_middleware
    async def on_function(context, call_next):
        seen.append(context.function.name)
        await call_next()

    started = await agent_on(service).run("Coat?", options=BACKGROUND)
    agent = agent_on(service, tools=[weather_tool()[0]], middleware=[on_chat, on_function])
    response = await resume(agent, started.continuation_token).get_final_response()

    assert seen == ["chat", "weather", "chat"]
    assert [result.result for result in contents(response, "function_result")] == ["Sunny in Oslo"]
    assert (await poll(agent, started)).text == "Leave the coat."


async def test_a_call_that_the_client_cannot_run_raises(serve, way):
    custom = {"type": "computer_call", "id": "cu_1", "call_id": "c", "action": {"type": "wait"}}
    service, _ = serve({"output": [{"raw": custom}]})

    with pytest.raises(ChatClientException, match="computer_call"):
        await ask(way, agent_on(service), "Click")
