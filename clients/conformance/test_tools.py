"""The tool loop."""

from servers import RESEARCHER, call, says


def inputs(upstream, kind):
    """The items of one kind in the latest request, which holds the whole conversation."""
    latest = max((request["input"] for request in upstream.requests()), key=len)
    return [item for item in latest if item.get("type") == kind]


def test_a_tool_round(serve, drive):
    calls = [call("weather", city="Tromsø"), call("broken")]
    service, upstream = serve({"output": calls}, says("Take a coat."))

    *called, result = drive(service, "tools", prompt="Hello", model="small").lines()

    assert (result["state"], result["text"]) == ("COMPLETED", "Take a coat.")
    assert sorted(called, key=lambda line: line["called"]) == [
        {"called": "broken", "arguments": {}},
        {"called": "weather", "arguments": {"city": "Tromsø"}},
    ]
    outputs = {it["call_id"]: it["output"] for it in inputs(upstream, "function_call_output")}
    answers = {it["name"]: outputs[it["call_id"]] for it in inputs(upstream, "function_call")}
    assert answers == {"weather": "Sunny in Tromsø", "broken": "Error: out of order"}

    assert upstream.count("creates") == 2
    for request in upstream.requests():
        tools = {tool["name"]: tool for tool in request["tools"]}
        assert (request["model"], tools.keys()) == ("small", {"weather", "broken"})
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
        assert sorted(tool["name"] for tool in declared) == ["broken", "weather"]


def test_large_arguments_are_fetched(serve, drive):
    city = "Oslo" * 50_000
    asks = {"output": [call("weather", city=city)], "delta_bytes": 50_000}
    service, _ = serve(asks, says("Done."))

    called, result = drive(service, "tools", prompt="Hello").lines()

    assert (called["arguments"], result["text"]) == ({"city": city}, "Done.")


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
    assert [line["called"] for line in looping.seen[:-1]] == ["weather", "weather"]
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
    again = drive(service, "tools", prompt="Hello", request_id="order-1").result()

    assert again == first
    assert upstream.count("creates") == 2


def test_an_approval(serve, drive):
    approval = {"approval": {"server_label": "files", "name": "erase", "arguments": "{}"}}
    service, upstream = serve({"output": [approval]}, says("I left it."))

    asked, result = drive(service, "tools", prompt="Hello", approve=False).lines()

    assert asked == {"called": "approver", "arguments": {"name": "erase"}}
    assert [it["approve"] for it in inputs(upstream, "mcp_approval_response")] == [False]
    assert result["text"] == "I left it."
