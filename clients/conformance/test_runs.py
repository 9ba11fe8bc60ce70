"""Running, polling and managing runs."""

import hashlib
import json

from servers import FAILS, says, wait_until, words


def test_immediate_completion(serve, drive):
    answer = 'Grüße, 世界 🌍 "quoted"\n'
    service, upstream = serve(says(answer))
    request = {"prompt": "Héllo 🌍", "model": "small", "instructions": "Be brief."}

    result = drive(service, "run", **request).result()

    assert (result["state"], result["text"], result["token"]) == ("COMPLETED", answer, None)
    [sent] = upstream.requests()
    assert (sent["model"], sent["instructions"]) == ("small", "Be brief.")
    assert "Héllo 🌍" in json.dumps(sent["input"], ensure_ascii=False)


def test_poll_loop(serve, drive):
    service, upstream = serve(words(gate_after=20))
    started = drive(service, "start", prompt="Hello").result()

    polling = drive(service, "poll", target=started["token"])
    polling.read_until(lambda polls: polls and polls[-1]["text"])
    upstream.open_gate()
    *live, last = polling.lines()

    whole = upstream.only_text()
    assert last == {"run_id": started["run_id"], "state": "COMPLETED", "text": whole, "token": None}
    assert live
    assert all(poll["token"] and whole.startswith(poll["text"]) for poll in live)


def test_a_request_id_finds_its_run_and_refuses_another_request(serve, drive):
    service, upstream = serve(words())
    started = drive(service, "start", prompt="Hello", request_id="order-1").result()

    again = drive(service, "run", prompt="Hello", request_id="order-1")
    other = drive(service, "start", prompt="Goodbye", request_id="order-1")

    assert again.result()["run_id"] == started["run_id"]
    assert again.result()["text"] == upstream.only_text()
    other.error("refused", code="ALREADY_EXISTS", reason="REQUEST_ID_REUSED")


def test_a_response_id_names_its_run(serve, drive):
    service, upstream = serve(words())
    run_id = drive(service, "run", prompt="Hello").result()["run_id"]

    polled = drive(service, "poll", target=run_id.replace("run_", "resp_")).result()

    assert (polled["run_id"], polled["text"]) == (run_id, upstream.only_text())


def test_a_failed_run_holds_its_partial_output(serve, drive):
    service, upstream = serve(says("One two three", ending=FAILS))
    failure = {"state": "FAILED", "reason": "UPSTREAM_ERROR", "text": "One two three"}

    run_id = drive(service, "run", prompt="Hello").error("run_failed", **failure)["run_id"]
    polled = drive(service, "poll", target=run_id)
    token = drive(service, "stream", target=run_id, stop_after=2).result()["token"]
    resumed = drive(service, "stream", target=token)

    resumed.error("run_failed", run_id=run_id, **failure)
    assert resumed.seen[-2]["token"] is None, "the last update comes before the error"
    assert (polled.result()["state"], polled.result()["text"]) == ("FAILED", "One two three")
    assert upstream.count("creates") == 1


def test_a_run_that_stops_short_is_no_success(serve, drive):
    service, _ = serve(says("One two", ending={"incomplete": "max_output_tokens"}))

    running = drive(service, "run", prompt="Hello")

    running.error("run_failed", state="INCOMPLETE", reason="MAX_OUTPUT_TOKENS", text="One two")


def test_a_10_mib_item_is_read_whole_over_connections_that_break(serve, drive, proxy_to):
    item = {"type": "future_item", "id": "item_1", "data": "aé世🌍" * (1 << 20)}
    service, upstream = serve({"output": [{"raw": item}]})
    # No connection carries the whole item, so a read has to go on from its offset.
    proxy = proxy_to(service, bytes_per_connection=6 << 20)

    result = drive(proxy, "run", prompt="Hello", read_items=True).result()

    [read] = result["items"]
    assert read["type"] == "future_item"
    assert read["size"] > 10 << 20
    # JSON leaves the order of keys open.
    texts = [
        json.dumps(item, ensure_ascii=False, separators=(",", ":"), sort_keys=sort)
        for sort in (False, True)
    ]
    assert read["sha256"] in [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    assert upstream.count("creates") == 1


def test_output_too_large_to_poll_is_streamed(serve, drive):
    service, upstream = serve({"output": [{"bytes": 4_500_000}], "delta_bytes": 50_000})

    result = drive(service, "run", prompt="Hello").result()
    middle = drive(service, "stream", target=result["run_id"], stop_after=3).result()["token"]
    polled = drive(service, "poll", target=middle).result()

    # A failed comparison of the texts themselves would take minutes to print.
    whole = hash(upstream.only_text())
    assert (result["state"], hash(result["text"]), result["token"]) == ("COMPLETED", whole, None)
    assert (polled["state"], hash(polled["text"]), polled["token"]) == ("COMPLETED", whole, None)


def test_cancel(serve, drive):
    service, upstream = serve(words(gate_after=5))
    streaming = drive(service, "stream", prompt="Hello")
    streaming.read_deltas(5)
    partial = "".join(update["text"] for update in streaming.seen)

    cancelled = drive(service, "cancel", target=streaming.seen[-1]["token"]).result()

    assert cancelled["state"] == "CANCELLED"
    streaming.error("run_failed", run_id=cancelled["run_id"], state="CANCELLED", text=partial)
    wait_until(lambda: upstream.count("cancels") > 0)
    assert upstream.count("creates") == 1


def test_a_session_keeps_its_history_until_it_is_deleted(serve, drive):
    service, upstream = serve(says("Blue."), says("Green."))
    drive(service, "run", prompt="A colour?", session_id="chat").result()
    drive(service, "run", prompt="Another?", session_id="chat").result()

    history = [line["item"] for line in drive(service, "history", session_id="chat").lines()]

    turns = ["A colour?", "Blue.", "Another?", "Green."]
    assert all(turn in json.dumps(item) for turn, item in zip(turns, history, strict=True))
    assert sorted(len(request["input"]) for request in upstream.requests()) == [1, 3]

    drive(service, "delete-session", session_id="chat").lines()
    drive(service, "history", session_id="chat").error("refused", reason="SESSION_NOT_FOUND")


def test_list_follows_pages_and_delete_removes_a_run(serve, drive):
    service, _ = serve(words(3))
    ids = [
        drive(service, "run", prompt="Hello", labels={"team": team}).result()["run_id"]
        for team in ["red", "blue", "red"]
    ]

    listed = drive(service, "list", labels={"team": "red"}, page_size=1).lines()

    assert listed == [{"run_id": run_id, "state": "COMPLETED"} for run_id in (ids[2], ids[0])]
    drive(service, "delete", target=ids[0]).lines()
    drive(service, "wait", target=ids[0]).error("refused", code="NOT_FOUND", reason="RUN_NOT_FOUND")


def test_agents(serve, drive):
    service, upstream = serve(words(3))

    listing = drive(service, "agents")
    drive(service, "run", prompt="Hello", agent="reviewer").result()

    assert listing.lines() == [{"name": "reviewer"}]
    assert [request["instructions"] for request in upstream.requests()] == ["Review it."]
