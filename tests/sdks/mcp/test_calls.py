"""What becomes of a call that is under way, as a real MCP server sees it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import receipt
from peers import call, told
from rig import AGENT, approvals, mcp_calls
from servers import wait_until


@pytest.fixture
def trusted(ledger):
    return {"url": ledger.url, "approval": "never"}


def test_a_crash_repeats_only_unfinished_calls_that_are_safe(serve, model, ledger, trusted):
    service = serve({"own": trusted})
    ledger.holding = {"pay", "put", "look"}
    calls = [call(f"own__{tool}", key=tool) for tool in ("pay", "put", "look")]
    started = service.run([call("own__tip", key="finished")], calls, background=True)
    wait_until(lambda: len(ledger.held) == 3)

    service.kill()
    ledger.holding = set()
    service.launch()
    response = service.settled(started)

    statuses = [it.status for it in mcp_calls(response)]
    assert statuses == ["completed", "incomplete", "completed", "completed"]
    assert ledger.calls == {"finished": 1, "pay": 1, "put": 2, "look": 2}
    assert "unknown" in told(response)[1]
    assert told(response)[2] == receipt("put", 2)
    assert len(model.generations) == 3


def test_answers_that_race_share_one_call(serve, ledger):
    service = serve({"own": {"url": ledger.url}})
    asking = service.run([call("own__pay", key="rent")])
    ledger.holding = {"pay"}

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: service.answer(asking, background=True), range(4)))
    wait_until(lambda: ledger.held)
    ledger.holding = set()

    assert len({it.id for it in answers}) == 4
    assert [told(service.settled(it)) for it in answers] == [[receipt("rent")]] * 4
    assert ledger.calls == {"rent": 1}


def test_always_asks_even_for_a_read(serve, ledger):
    service = serve({"own": {"url": ledger.url, "approval": "always"}})

    asking = service.run([call("own__look", key="balance")])

    assert [it.name for it in approvals(asking)] == ["look"]
    assert not ledger.calls
    assert told(service.answer(asking)) == [receipt("balance")]


def test_a_callers_own_function_can_share_a_round(serve, trusted):
    service = serve({"own": trusted})
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]

    asking = service.run([call("own__pay", key="rent"), call("weather")], tools=tools)

    assert [it.output for it in mcp_calls(asking)] == [receipt("rent")]
    [own] = [it for it in asking.output if it.type == "function_call"]
    output = {"type": "function_call_output", "call_id": own.call_id, "output": "Sleet"}
    answer = service.responses.create(
        model=AGENT, previous_response_id=asking.id, input=[output], tools=tools
    )
    assert sorted(told(answer)) == ["Sleet", receipt("rent")]


def test_a_cancel_reaches_the_tool(serve, ledger, trusted):
    service = serve({"own": trusted})
    ledger.holding = {"pay"}
    started = service.run([call("own__pay", key="rent")], background=True)
    wait_until(lambda: ledger.held)

    assert service.responses.cancel(started.id).status == "cancelled"

    wait_until(lambda: ledger.cancelled == ["rent"])


def test_a_call_that_times_out_is_unknown_and_cancelled(serve, ledger, trusted):
    service = serve({"own": {**trusted, "timeout": "3s"}})
    ledger.holding = {"pay"}

    response = service.run([call("own__pay", key="rent")])

    assert "unknown" in told(response)[0]
    wait_until(lambda: ledger.cancelled == ["rent"])
    assert ledger.calls == {"rent": 1}


def test_a_drain_lets_a_call_finish(serve, model, ledger, trusted):
    service = serve({"own": trusted})
    ledger.holding = {"pay"}
    started = service.run([call("own__pay", key="rent")], background=True)
    wait_until(lambda: ledger.held)

    service.child.terminate()
    wait_until(lambda: not service.is_ready())
    ledger.holding = set()

    assert service.child.wait() == 0
    assert len(model.generations) == 1
    service.restart()
    assert told(service.settled(started)) == [receipt("rent")]
    assert ledger.calls == {"rent": 1}
