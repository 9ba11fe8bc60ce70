"""The tool loop after its caller has died, or a follow-up has failed."""

import pytest

from conversation import answers
from drivers import called, rounds, updates
from servers import FAILS, call, says, wait_until, words

WEATHER = {"output": [call("weather", city="Oslo")]}
STUCK = {"output": [call("stuck")]}
# With text, so that the server does not try again by itself.
BREAKS = says("It began", ending=FAILS)


def kill_when_stuck(looping):
    looping.read_until(lambda seen: "stuck" in called(seen))
    looping.kill()


@pytest.mark.parametrize("handle", ["request_id", "token", "run_id"])
def test_a_killed_loop_carries_on_at_the_open_call(serve, drive, handle):
    service, upstream = serve(WEATHER, STUCK, says("Done."))
    request = {"prompt": "Hello", "request_id": "order-1"}
    looping = drive(service, "tools", streamed=True, **request)
    kill_when_stuck(looping)
    assert called(looping.seen) == ["weather", "stuck"]

    if handle == "token":
        request = {"target": looping.seen[0]["token"]}
    elif handle == "run_id":
        request = {"target": drive(service, "list").lines()[-1]["run_id"]}
    again = drive(service, "tools", unstuck=True, **request).lines()

    assert (called(again), again[-1]["text"]) == (["stuck"], "Done.")
    assert answers(upstream) == {"weather": "Sunny in Oslo", "stuck": "Free"}
    assert upstream.count("creates") == 3


def test_a_loop_killed_during_a_follow_up_calls_nothing_again(serve, drive):
    service, upstream = serve(WEATHER, words(gate_after=5))
    request = {"prompt": "Hello", "request_id": "order-1", "ask": True, "approve": True}
    looping = drive(service, "tools", **request)
    upstream.wait_at_gate()
    looping.kill()

    again = drive(service, "tools", **request)
    upstream.open_gate()

    assert [line.get("state") for line in again.lines()] == ["COMPLETED"]
    assert upstream.count("creates") == 2


@pytest.mark.parametrize("ask", [False, True])
def test_a_saved_answer_is_not_worked_out_again(serve, drive, ask):
    weather = call("weather", city="Oslo")
    weather["function_call"]["call_id"] = "call_weather"
    service, upstream = serve({"output": [call("stuck"), weather]}, says("Done."))
    request = {"prompt": "Hello", "request_id": "order-1"}
    request |= {"ask": ["weather"], "approve": True} if ask else {}
    looping = drive(service, "tools", **request)
    looping.read_until(lambda seen: {"stuck", "weather"} <= set(called(seen)))
    [asking] = drive(service, "list", unanswered=True).lines()
    wait_until(lambda: not service.awaits(asking["run_id"], "call_weather"))
    looping.kill()

    again = drive(service, "tools", unstuck=True, **request).lines()

    assert (called(again), again[-1]["text"]) == (["stuck"], "Done.")
    assert answers(upstream) == {"weather": "Sunny in Oslo", "stuck": "Free"}
    assert upstream.count("creates") == 2


def test_rounds_that_are_only_followed_do_not_count(serve, drive):
    service, _ = serve(WEATHER, WEATHER, STUCK, says("Done."))
    request = {"prompt": "Hello", "request_id": "order-1"}
    kill_when_stuck(drive(service, "tools", **request))

    again = drive(service, "tools", unstuck=True, max_rounds=1, **request).lines()

    assert (called(again), again[-1]["text"]) == (["stuck"], "Done.")


def test_dismissed_calls_call_nothing(serve, drive):
    service, upstream = serve(WEATHER)
    run_id = drive(service, "run", prompt="Hello").result()["run_id"]
    drive(service, "dismiss", target=run_id).lines()

    looping = drive(service, "tools", target=run_id, ask=True, approve=True)

    looping.error("unanswered", run_id=run_id)
    assert (called(looping.seen), upstream.count("creates")) == ([], 1)


def test_calls_that_the_session_has_left_behind_call_nothing(serve, drive):
    service, upstream = serve(WEATHER, says("As you wish."))
    run_id = drive(service, "run", prompt="Hello", session_id="chat").result()["run_id"]
    drive(service, "run", prompt="Never mind.", session_id="chat").result()

    looping = drive(service, "tools", target=run_id)

    looping.error("unanswered", run_id=run_id)
    assert (called(looping.seen), upstream.count("creates")) == ([], 2)


def test_a_failed_follow_up_is_retried_with_the_stored_answers(serve, drive):
    service, upstream = serve(WEATHER, BREAKS, says("Done."))

    lines = drive(service, "tools", prompt="Hello", max_attempts=2).lines()

    assert (called(lines), lines[-1]["text"]) == (["weather"], "Done.")
    told = [it["input"][-1]["output"] for it in upstream.requests() if len(it["input"]) > 1]
    assert told == ["Sunny in Oslo"] * 2


@pytest.mark.parametrize(("limit", "tries"), [({}, 1), ({"max_attempts": 3}, 3)])
def test_follow_ups_stay_within_max_attempts(serve, drive, limit, tries):
    service, upstream = serve(WEATHER, BREAKS)

    for expected in ["weather"], []:
        looping = drive(service, "tools", prompt="Hello", request_id="order-1", **limit)

        looping.error("run_failed", state="FAILED", reason="UPSTREAM_ERROR", text="It began")
        assert (called(looping.seen), upstream.count("creates")) == (expected, 1 + tries)


def test_a_cancelled_follow_up_is_not_retried(serve, drive):
    service, upstream = serve(WEATHER, words(gate_after=5))
    request = {"prompt": "Hello", "request_id": "order-1", "max_attempts": 3}
    looping = drive(service, "tools", **request)
    upstream.wait_at_gate()
    follow_up = drive(service, "list").lines()[0]["run_id"]

    drive(service, "cancel", target=follow_up, discard_turn=True).result()

    looping.error("run_failed", run_id=follow_up, state="CANCELLED")
    again = drive(service, "tools", **request)
    again.error("run_failed", run_id=follow_up, state="CANCELLED")
    assert (called(again.seen), upstream.count("creates")) == ([], 2)


def test_a_stream_resumes_in_the_middle_of_a_loop(serve, drive):
    looks = {"output": [{"text": "Let me look outside."}, *WEATHER["output"]]}
    service, upstream = serve(looks, STUCK, says("Take a coat."))
    looping = drive(service, "tools", prompt="Hello", streamed=True)
    kill_when_stuck(looping)
    before = updates(looping.seen)
    cut = next(index for index, update in enumerate(before) if update["text"]) + 1

    token = before[cut - 1]["token"]
    again = drive(service, "tools", target=token, streamed=True, unstuck=True).lines()

    whole = before[:cut] + updates(again)
    assert whole[: len(before)] == before
    assert rounds(whole) == ["Let me look outside.", "", "Take a coat."]
    assert (called(again), again[-1]["text"]) == (["stuck"], "Take a coat.")
    assert upstream.count("creates") == 3


def test_a_failed_try_is_streamed_and_its_tokens_lead_on(serve, drive):
    service, upstream = serve(WEATHER, BREAKS, says("Done."))
    options = {"streamed": True, "max_attempts": 2}

    whole = updates(drive(service, "tools", prompt="Hello", **options).lines())
    cut = next(index for index, update in enumerate(whole) if update["text"]) + 1
    again = drive(service, "tools", target=whole[cut - 1]["token"], **options).lines()

    assert rounds(whole) == ["", "It began", "Done."]
    assert (updates(again), called(again)) == (whole[cut:], [])
    assert upstream.count("creates") == 3
