"""What is sent, what comes back, and what raises."""

import base64

import pytest
from agent_framework import Agent, Content, Message
from agent_framework.exceptions import (
    ChatClientException,
    ChatClientInvalidAuthException,
    ChatClientInvalidRequestException,
)
from agents import agent_on, ask, contents, weather_tool
from pydantic import BaseModel

from continuo import AsyncClient
from continuo.agent_framework import ContinuoChatClient
from servers import FAILS, says


class City(BaseModel):
    name: str


async def test_options_become_responses_fields(serve):
    service, upstream = serve(says("Hello."))
    agent = agent_on(service, instructions="Be brief.", tools=[weather_tool()[0]])
    same = {"temperature": 0, "top_p": 0.5, "reasoning": {"effort": "low"}, "model": "large"}
    choice = {"mode": "required", "required_function_name": "weather"}
    renamed = {"max_tokens": 99, "allow_multiple_tool_calls": False, "tool_choice": choice}

    response = await agent.run("Hi", options={**same, **renamed, "labels": {"job": "7"}})

    [request] = upstream.requests()
    expected = same | {
        "instructions": "Be brief.",
        "max_output_tokens": 99,
        "parallel_tool_calls": False,
        "tool_choice": {"type": "function", "name": "weather"},
    }
    assert {name: request.get(name) for name in expected} == expected
    assert not {"max_tokens", "labels", "conversation_id"} & request.keys()
    async with AsyncClient(service.address) as client:
        assert [it.id async for it in client.list_runs(labels={"job": "7"})] == [
            response.response_id
        ]


async def test_structured_output(serve):
    service, upstream = serve(says('{"name": "Oslo"}'))
    schema = City.model_json_schema()
    strict = {"name": "city", "schema": schema, "strict": True}
    formats = [
        City,
        schema,
        {"type": "json_schema", **strict},
        {"type": "json_schema", "json_schema": strict},
    ]

    values = []
    for wanted in formats:
        agent = agent_on(service, default_options={"response_format": wanted})
        values.append((await ask("polled", agent, "Where?")).value)

    assert values == [City(name="Oslo"), *[{"name": "Oslo"}] * 3]
    sent = [request["text"]["format"] for request in upstream.requests()]
    assert [(it["type"], it["schema"]) for it in sent] == [("json_schema", schema)] * 4
    assert [it["strict"] for it in sent] == [False, False, True, True]


async def test_images_and_files_are_sent(serve):
    service, upstream = serve(says("A cat."))
    parts = [
        "What is this?",
        Content.from_data(b"png", "image/png"),
        Content.from_uri("https://pictures.example/a.jpg", media_type="image/jpeg"),
        Content.from_data(b"pdf", "application/pdf", name="a.pdf"),
    ]

    await agent_on(service).run([Message("system", ["Look well."]), Message("user", parts)])

    system, user = upstream.requests()[0]["input"]
    assert (system["role"], user["role"]) == ("system", "user")
    assert user["content"] == [
        {"type": "input_text", "text": "What is this?"},
        {"type": "input_image", "detail": "auto", "image_url": "data:image/png;base64,cG5n"},
        {"type": "input_image", "detail": "auto", "image_url": "https://pictures.example/a.jpg"},
        {
            "type": "input_file",
            "filename": "a.pdf",
            "file_data": "data:application/pdf;base64,cGRm",
        },
    ]


async def test_reasoning_citations_images_and_usage_come_back(serve, way):
    note = {"type": "url_citation", "url": "https://cats.example", "title": "Cats"}
    part = {"type": "output_text", "text": "A cat.", "annotations": [note]}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
    output = [{"reasoning": "Cats are easy."}, {"raw": message}, {"image": {"bytes": 3_000_000}}]
    usage = {"input": 10, "output": 7, "cached": 4, "reasoning": 3}
    service, _ = serve({"output": output, "usage": usage})

    response = await ask(way, agent_on(service), "Draw")

    assert (response.text, response.finish_reason) == ("A cat.", "stop")
    assert [it.text for it in contents(response, "text_reasoning")] == ["Cats are easy."]
    assert [it["url"] for it in contents(response, "text")[0].annotations] == [note["url"]]
    [drawing] = contents(response, "image_generation_tool_result")
    assert len(base64.b64decode(drawing.outputs[0].uri.partition(",")[2])) == 3_000_000
    assert response.usage_details == {
        "input_token_count": 10,
        "output_token_count": 7,
        "total_token_count": 17,
        "cache_read_input_token_count": 4,
        "reasoning_output_token_count": 3,
    }


async def test_an_answer_that_stops_short_says_why(serve, way):
    service, _ = serve(
        says("It began", ending={"incomplete": "max_output_tokens"}),
        says("It began", ending={"incomplete": "content_filter"}),
        {"output": [{"refusal": "I will not."}]},
    )

    responses = [await ask(way, agent_on(service), "Go") for _ in range(3)]

    assert [(response.text, response.finish_reason) for response in responses] == [
        ("It began", "length"),
        ("It began", "content_filter"),
        ("I will not.", "content_filter"),
    ]


async def test_a_failed_run_raises(serve, way):
    service, _ = serve(says("It began", ending=FAILS), says("It", ending={"incomplete": "odd"}))

    with pytest.raises(ChatClientException, match="The model broke down") as failed:
        await ask(way, agent_on(service), "Go")
    with pytest.raises(ChatClientException, match="STOPPED_EARLY"):
        await ask(way, agent_on(service), "Go")

    cause = failed.value.__cause__
    assert (cause.reason, cause.response.text) == ("UPSTREAM_ERROR", "It began")


async def test_bad_requests_start_nothing(serve, way):
    service, upstream = serve(says("Hello."))
    agent = agent_on(service)
    cases = [
        (None, {"continuation_token": None}, "give a message"),
        (None, {"continuation_token": {"response_id": "resp_1"}}, "not one that"),
        (None, {"continuation_token": {"resume_token": "cut"}}, "token"),
        (Content.from_hosted_vector_store("vs_1"), {}, "hosted_vector_store"),
        ("Hi", {"response_format": "json"}, "response_format"),
    ]

    for prompt, options, words in cases:
        with pytest.raises(ChatClientInvalidRequestException, match=words):
            await ask(way, agent, prompt, **options)

    assert upstream.count("creates") == 0


async def test_an_agent_a_model_a_key_and_tls(serve, tmp_path):
    service, upstream = serve(says("Fine."), keyed=True, tls=True)
    address = f"https://{service.address}"
    settings = {"agent": "reviewer", "model": "large", "ca_file": tmp_path / "ca.pem"}
    client = ContinuoChatClient(address, api_key=service.KEY, **settings)

    await Agent(client=client).run("Look")

    [request] = upstream.requests()
    assert (request["instructions"], request["model"]) == ("Review it.", "large")
    assert service.KEY not in client.to_json()
    with pytest.raises(ChatClientInvalidAuthException):
        await Agent(client=ContinuoChatClient(address, api_key="wrong", **settings)).run("Look")
