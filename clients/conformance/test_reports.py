"""Describing, counting, listing by time and cancelling by label, as a tenant or an operator."""

import pytest

from conversation import text_of
from servers import says, words

HOUR_MS = 3_600_000
ANSWER = says("Hi.", usage={"input": 10, "output": 2})


def totals(runs, *, key=None):
    """A line of `usage`, where each run has got `ANSWER`."""
    return {"key": key or {}, "runs": runs, "cancelled": 0, "output_tokens": 2 * runs}


def run_ids(listing):
    return [line["run_id"] for line in listing.lines()]


def test_a_description_has_the_input_the_settings_and_the_timeline(serve, drive):
    service, _ = serve(ANSWER)
    request = {"prompt": "Héllo 🌍", "model": "small", "instructions": "Be brief."}
    run_id = drive(service, "run", **request).result()["run_id"]

    described = drive(service, "describe", target=run_id).result()

    assert (described["run_id"], described["state"]) == (run_id, "COMPLETED")
    assert [text_of(item) for item in described["input"]] == ["Héllo 🌍"]
    assert described["settings"].items() >= {("model", "small"), ("instructions", "Be brief.")}
    assert described["timeline"] == ["STORED", "GENERATION", "FIRST_TOKEN", "SETTLED"]
    drive(service, "delete", target=run_id).lines()
    drive(service, "describe", target=run_id).error("refused", reason="RUN_NOT_FOUND")


def test_usage_is_filtered_and_grouped(serve, drive):
    service, _ = serve(ANSWER)
    for agent, team in [("reviewer", "red"), ("", "red"), ("", "blue")]:
        drive(service, "run", prompt="Hello", agent=agent, labels={"team": team}).result()

    assert drive(service, "usage", group_by=["label:team"]).lines() == [
        totals(1, key={"label:team": "blue"}),
        totals(2, key={"label:team": "red"}),
        totals(3),
    ]
    assert drive(service, "usage", labels={"team": "red"}).lines() == [totals(2)]
    assert drive(service, "usage", agent="reviewer").lines() == [totals(1)]
    drive(service, "usage", group_by=["week"]).error("refused", code="INVALID_ARGUMENT")


def test_a_period_has_its_start_and_not_its_end(serve, drive):
    service, _ = serve(ANSWER)
    ids = [drive(service, "run", prompt="Hello").result()["run_id"] for _ in range(3)]
    start, end = [drive(service, "describe", target=it).result()["created_ms"] for it in ids[1:]]

    assert run_ids(drive(service, "list", since_ms=start, until_ms=end)) == [ids[1]]
    assert drive(service, "usage", since_ms=start - HOUR_MS).lines() == [totals(3)]
    assert drive(service, "usage", since_ms=end + HOUR_MS).lines() == [totals(0)]
    assert drive(service, "usage", until_ms=start - 2 * HOUR_MS).lines() == [totals(0)]


def test_the_live_runs_with_a_label_are_cancelled(serve, drive):
    service, upstream = serve(words(gate_after=5), rules=[{"when": "quick", "replies": [ANSWER]}])
    batch = {"batch": "7"}
    drive(service, "run", prompt="quick", labels=batch).result()
    for _ in range(2):
        drive(service, "start", prompt="slow", labels=batch).result()
    other = drive(service, "start", prompt="slow", labels={"batch": "8"}).result()

    drive(service, "cancel-all", labels={}).error("refused", code="INVALID_ARGUMENT")
    assert drive(service, "cancel-all", labels=batch).result() == {"cancelled": 2}

    counted = drive(service, "usage", labels=batch).result()
    assert (counted["runs"], counted["cancelled"]) == (3, 2)
    upstream.open_gate()
    assert drive(service, "wait", target=other["token"]).result()["state"] == "COMPLETED"


@pytest.fixture
def shared_service(serve, tmp_path):
    """Has the tenants ann and bob and the operator olga, whose keys are their names."""
    config = ""
    for kind, name in [("tenants", "ann"), ("tenants", "bob"), ("operators", "olga")]:
        (tmp_path / name).write_text(name)
        config += f'[{kind}.{name}]\nkeys = [{{ file = "{name}" }}]\n'
    service, _ = serve(ANSWER, agents=config)
    return service


def test_an_operator_sees_all_tenants_or_the_one_it_names(shared_service, drive):
    def call(key, action, **options):
        return drive(shared_service, action, api_key=key, **options)

    anns, bobs = [
        call(tenant, "run", prompt=f"I am {tenant}.", session_id="chat").result()["run_id"]
        for tenant in ["ann", "bob"]
    ]

    assert run_ids(call("olga", "list")) == [bobs, anns]
    assert run_ids(call("olga", "list", tenant="ann")) == [anns]
    assert call("olga", "usage", tenant="bob", group_by=["tenant"]).lines() == [
        totals(1, key={"tenant": "bob"}),
        totals(1),
    ]
    history = call("olga", "history", tenant="bob", session_id="chat").lines()
    assert [text_of(line["item"]) for line in history] == ["I am bob.", "Hi."]
    call("olga", "history", session_id="chat").error("refused", code="INVALID_ARGUMENT")
    call("bob", "list", tenant="ann").error("refused", code="PERMISSION_DENIED")


def test_an_operator_reads_a_description_whose_payloads_are_blobs(shared_service, drive):
    asked = {"input": "é" * 100_000, "instructions": "世" * 100_000}
    # Over HTTP, since these are too long for a driver's arguments.
    run_id = shared_service.create_response(asked, key="ann")["id"].replace("resp_", "run_")

    described = drive(shared_service, "describe", target=run_id, api_key="olga").result()

    assert described["tenant"] == "ann"
    # A failed comparison of the texts themselves would be slow to print.
    assert [hash(text_of(item)) for item in described["input"]] == [hash(asked["input"])]
    assert hash(described["settings"]["instructions"]) == hash(asked["instructions"])
