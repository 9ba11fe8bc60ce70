"""The tool loop."""

import pytest

from conversation import answers, inputs
from drivers import called, rounds, updates
from servers import RESEARCHER, call, says

FUNCTIONS = ["broken", "stuck", "weather"]


def test_a_tool_round(serve, drive):
    calls = [call("weather", city="Tromsø"), call("broken")]
    service, upstream = serve({"output": calls}, says("Take a coat."))

    *lines, result = drive(service, "tools", prompt="Hello", model="small").lines()

    assert (result["state"], result["text"]) == ("COMPLETED", "Take a coat.")
    assert sorted(lines, key=lambda line: line["called"]) == [
        {"called": "broken", "arguments": {}},
        {"called": "weather", "arguments": {"city": "Tromsø"}},
    ]
    assert answers(upstream) == {"weather": "Sunny in Tromsø", "broken": "Error: out of order"}

    assert upstream.count("creates") == 2
    for request in upstream.requests():
        tools = {tool["name"]: tool for tool in request["tools"]}
        assert (request["model"], sorted(tools)) == ("small", FUNCTIONS)
        assert tools["weather"]["parameters"]["properties"]["city"]["type"] == "string"


def test_an_agent_keeps_its_own_tools(serve, drive):
    asks = {"output": [call("weather", city="Oslo")]}
    service, upstream = serve(asks, says("Done."), agents=RESEARCHER)
    extra = {"type": "function", "name": "tides", "parameters": {"type": "object"}}

    looping = drive(service, "tools", prompt="Hello", agent="researcher", extra_tools=[extra])

    assert looping.result()["text"] == "Done."
    assert upstream.count("creates") == 2
    for request in upstream.requests():
        own, given, *declared = request["tools"]
        assert (own, given) == ({"type": "web_search"}, extra)
        assert sorted(tool["name"] for tool in declared) == FUNCTIONS


def test_large_arguments_are_fetched(serve, drive):
    city = "Oslo" * 50_000
    asks = {"output": [call("weather", city=city)], "delta_bytes": 50_000}
    service, _ = serve(asks, says("Done."))

    line, result = drive(service, "tools", prompt="Hello").lines()

    assert (line["arguments"], result["text"]) == ({"city": city}, "Done.")


def test_the_model_is_told_of_broken_arguments(serve, drive):
    broken = {"function_call": {"name": "weather", "arguments": '{"city": '}}
    service, upstream = serve({"output": [broken]}, says("Sorry."))

    [result] = drive(service, "tools", prompt="Hello").lines()

    [answer] = inputs(upstream, "function_call_output")
    assert answer["output"].startswith("Error: ")
    assert result["text"] == "Sorry."


def test_the_cap_on_rounds(serve, drive):
    service, upstream = serve({"output": [call("weather", city="Oslo")]})

    looping = drive(service, "tools", prompt="Hello", max_rounds=2)

    assert looping.error("unanswered")["run_id"]
    assert called(looping.seen) == ["weather", "weather"]
    assert upstream.count("creates") == 3


def test_no_function_runs_unless_all_calls_can_be_answered(serve, drive):
    service, upstream = serve({"output": [call("weather", city="Oslo"), call("unheard_of")]})

    looping = drive(service, "tools", prompt="Hello")

    assert "unheard_of" in looping.error("unanswered")["message"]
    assert len(looping.seen) == 1
    assert upstream.count("creates") == 1


def test_a_repeated_loop_finds_its_own_runs(serve, drive):
    service, upstream = serve({"output": [call("weather", city="Oslo")]}, says("Done."))

    first = drive(service, "tools", prompt="Hello", request_id="order-1").result()
    again = drive(service, "tools", prompt="Hello", request_id="order-1").lines()

    assert again == [first]
    assert upstream.count("creates") == 2


def test_an_approval(serve, drive):
    approval = {"approval": {"server_label": "files", "name": "erase", "arguments": "{}"}}
    service, upstream = serve({"output": [approval]}, says("I left it."))

    asked, result = drive(service, "tools", prompt="Hello", approve=False).lines()

    assert asked == {"called": "approver", "arguments": {"name": "erase"}}
    assert [it["approve"] for it in inputs(upstream, "mcp_approval_response")] == [False]
    assert result["text"] == "I left it."


def test_consent_is_asked_before_a_marked_function(serve, drive):
    calls = [call("weather", city="Oslo"), call("broken")]
    service, upstream = serve({"output": calls}, says("Done."))

    lines = drive(service, "tools", prompt="Hello", ask=["weather"], approve=True).lines()

    assert {"called": "approver", "arguments": {"name": "weather"}} in lines
    assert [name for name in called(lines) if name != "broken"] == ["approver", "weather"]
    assert answers(upstream) == {"weather": "Sunny in Oslo", "broken": "Error: out of order"}


def test_the_model_is_told_of_a_refusal(serve, drive):
    calls = [call("weather", city="Oslo"), call("broken")]
    service, upstream = serve({"output": calls}, says("I left it."))

    lines = drive(service, "tools", prompt="Hello", ask=True, approve=False).lines()

    assert (called(lines), lines[-1]["text"]) == (["approver", "approver"], "I left it.")
    refusal = "Error: the user did not allow this call"
    assert answers(upstream) == {"weather": refusal, "broken": refusal}


def test_a_marked_function_needs_an_approver(serve, drive):
    service, upstream = serve({"output": [call("broken"), call("weather", city="Oslo")]})

    looping = drive(service, "tools", prompt="Hello", ask=["weather"])

    assert looping.error("unanswered")["run_id"]
    assert (called(looping.seen), upstream.count("creates")) == ([], 1)


def test_every_round_is_streamed(serve, drive):
    looks = {"output": [{"text": "Let me look."}, call("weather", city="Oslo")]}
    service, _ = serve(looks, says("Take a coat."))

    lines = drive(service, "tools", prompt="Hello", streamed=True).lines()

    assert rounds(updates(lines)) == ["Let me look.", "Take a coat."]
    assert (called(lines), lines[-1]["text"]) == (["weather"], "Take a coat.")


@pytest.mark.parametrize("tool_rounds", [0, 2])
def test_the_usage_is_that_of_all_rounds(serve, drive, tool_rounds):
    asks = {"output": [call("weather", city="Oslo")], "usage": {"input": 100, "output": 10}}
    service, _ = serve(*[asks] * tool_rounds, says("Done.", usage={"input": 7, "output": 3}))

    usage = drive(service, "tools", prompt="Hello").result()["usage"]

    assert usage == {"input_tokens": 100 * tool_rounds + 7, "output_tokens": 10 * tool_rounds + 3}


def test_a_follow_up_keeps_the_labels(serve, drive):
    service, _ = serve({"output": [call("weather", city="Oslo")]}, says("Done."))
    drive(service, "tools", prompt="Hello", labels={"user": "ada"}).result()

    listed = drive(service, "list", labels={"user": "ada"}).lines()

    assert [run["state"] for run in listed] == ["COMPLETED", "INPUT_REQUIRED"]
