"""Sessions: stopping, queueing, editing, importing and listing."""

import pytest

from conversation import sent_with, text_of
from servers import call, says, words


@pytest.fixture
def history(drive):
    def history(service, session_id="chat"):
        lines = drive(service, "history", session_id=session_id).lines()
        return [text_of(line["item"]) for line in lines]

    return history


def begin_an_answer(drive, service):
    """A stream that has shown five deltas, and their text."""
    streaming = drive(service, "stream", prompt="A story?", session_id="chat")
    streaming.read_deltas(5)
    return streaming, "".join(update["text"] for update in streaming.seen)


def test_stop_keeps_the_turn(serve, drive):
    service, upstream = serve(words(gate_after=5), says("The end."))
    streaming, shown = begin_an_answer(drive, service)

    drive(service, "cancel", target=streaming.seen[-1]["token"]).result()
    drive(service, "run", prompt="Shorter.", session_id="chat").result()

    assert sent_with(upstream, "Shorter.") == ["A story?", shown, "Shorter."]


def test_stop_can_discard_the_turn(serve, drive, history):
    service, _ = serve(words(gate_after=5), says("Roses."))
    streaming, _ = begin_an_answer(drive, service)

    drive(service, "cancel", target=streaming.seen[-1]["token"], discard_turn=True).result()
    drive(service, "run", prompt="A poem?", session_id="chat").result()

    assert history(service) == ["A poem?", "Roses."]


def test_enqueued_runs_go_in_order(serve, drive, history):
    service, upstream = serve(words(gate_after=5), says("Two."), says("Three."))
    streaming, _ = begin_an_answer(drive, service)

    refused = drive(service, "start", prompt="Now?", session_id="chat")
    refused.error("refused", code="ABORTED", reason="SESSION_BUSY")
    _, last = [
        drive(service, "start", prompt=prompt, session_id="chat", if_busy="enqueue").result()
        for prompt in ["Second?", "Third?"]
    ]
    assert upstream.count("creates") == 1
    upstream.open_gate()

    assert drive(service, "wait", target=last["token"]).result()["text"] == "Three."
    story = "".join(update["text"] for update in streaming.lines())
    assert history(service) == ["A story?", story, "Second?", "Two.", "Third?", "Three."]


def test_an_interruption_cancels_the_live_run_and_keeps_its_turn(serve, drive):
    service, upstream = serve(words(gate_after=5), says("Roses."))
    streaming, shown = begin_an_answer(drive, service)

    running = drive(service, "run", prompt="No, a poem.", session_id="chat", if_busy="interrupt")

    assert running.result()["text"] == "Roses."
    streaming.error("run_failed", state="CANCELLED", text=shown)
    assert sent_with(upstream, "No, a poem.") == ["A story?", shown, "No, a poem."]


def two_turns(drive, service):
    return [
        drive(service, "run", prompt=prompt, session_id="chat").result()["run_id"]
        for prompt in ["A colour?", "Another?"]
    ]


def test_an_edit_replaces_a_turn(serve, drive, history):
    service, upstream = serve(says("Blue."), says("Green."), says("Seven."), says("Hi."))
    first, _ = two_turns(drive, service)

    drive(service, "run", prompt="A number?", session_id="chat", after_run_id=first).result()

    assert sent_with(upstream, "A number?") == ["A colour?", "Blue.", "A number?"]
    assert history(service) == ["A colour?", "Blue.", "A number?", "Seven."]

    drive(service, "run", prompt="Hello", session_id="chat", after_run_id="start").result()

    assert history(service) == ["Hello", "Hi."]


def test_a_fork_leaves_its_origin_alone(serve, drive, history):
    service, _ = serve(says("Blue."), says("Green."), says("Seven."))
    first, _ = two_turns(drive, service)

    drive(service, "run", prompt="A number?", session_id="fork", after_run_id=first).result()

    assert history(service, "fork") == ["A colour?", "Blue.", "A number?", "Seven."]
    assert history(service) == ["A colour?", "Blue.", "Another?", "Green."]


def test_a_transcript_has_origins_and_pending_questions(serve, drive):
    service, upstream = serve(says("Blue."), says("Green."), words(gate_after=5))
    first, second = two_turns(drive, service)
    live, queued = [
        drive(service, "start", prompt=prompt, session_id="chat", if_busy="enqueue").result()
        for prompt in ["A story?", "And then?"]
    ]
    upstream.wait_at_gate()

    lines = drive(service, "transcript", session_id="chat").lines()

    assert [(text_of(it["item"]), it["run_id"], it["after_run_id"]) for it in lines[:4]] == [
        ("A colour?", first, "start"),
        ("Blue.", first, "start"),
        ("Another?", second, first),
        ("Green.", second, first),
    ]
    assert [(it["question"], *map(text_of, it["items"])) for it in lines[4:]] == [
        (live["run_id"], "A story?"),
        (queued["run_id"], "And then?"),
    ]


def test_a_transcript_follows_pages_and_fetches_blobs(serve, drive):
    service, _ = serve({"output": [{"bytes": 200_000}], "delta_bytes": 50_000})
    items = [{"role": "user", "content": f"Note {number}"} for number in range(60)]
    drive(service, "create-session", session_id="chat", items=items).result()
    result = drive(service, "run", prompt="Hello", session_id="chat").result()

    lines = drive(service, "transcript", session_id="chat").lines()

    *texts, answer = [text_of(line["item"]) for line in lines]
    assert texts == [*map(text_of, items), "Hello"]
    assert hash(answer) == hash(result["text"])
    assert [line["run_id"] or "" for line in lines] == [""] * 60 + [result["run_id"]] * 2


def test_a_created_session_has_its_imported_history(serve, drive):
    service, upstream = serve(says("Ada."))
    items = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello."}]
    creation = {"session_id": "chat", "labels": {"user": "ada"}, "items": items}

    for _ in range(2):
        assert drive(service, "create-session", **creation).result() == {"session_id": "chat"}
    assert upstream.count("creates") == 0
    drive(service, "create-session", session_id="chat").error("refused", code="ALREADY_EXISTS")
    drive(service, "run", prompt="Who am I?", session_id="chat").result()

    assert sent_with(upstream, "Who am I?") == ["I am Ada.", "Hello.", "Who am I?"]


def test_sessions_are_listed_by_label_and_last_use(serve, drive):
    service, _ = serve(says("Hi."))
    oldest, _, middle, newest = [
        drive(service, "create-session", labels={"user": user}).result()["session_id"]
        for user in ["ada", "bob", "ada", "ada"]
    ]
    drive(service, "run", prompt="Hello", session_id=oldest).result()

    listed = drive(service, "sessions", labels={"user": "ada"}, page_size=1).lines()

    order = [oldest, newest, middle]
    assert listed == [{"session_id": it, "labels": {"user": "ada"}} for it in order]


def test_only_runs_that_still_wait_are_unanswered(serve, drive):
    done = [{"when": "function_call_output", "replies": [says("Done.")]}]
    service, upstream = serve({"output": [call("weather", city="Oslo")]}, rules=done)
    drive(service, "tools", prompt="Answered").result()
    dismissed, waiting = [
        drive(service, "run", prompt=prompt).result()["run_id"] for prompt in ["Dismissed", "Open"]
    ]

    def unanswered():
        return [line["run_id"] for line in drive(service, "list", unanswered=True).lines()]

    assert unanswered() == [waiting, dismissed]
    assert drive(service, "dismiss", target=dismissed).lines() == []
    assert unanswered() == [waiting]
    assert upstream.count("creates") == 4
