"""Callers run jobs of several rounds while the service is killed again and again."""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from ledger import receipt
from peers import USAGE, Receiver, call, new_secret, plan, told
from rig import AGENT, answer_to, approvals, is_live, mcp_calls, run_id
from servers import PATIENCE, wait_until

KILLS = int(os.environ.get("CONTINUO_TEST_KILLS", 15))
SEED = int(os.environ.get("CONTINUO_TEST_SEED", 1))
POSTGRES = os.environ.get("CONTINUO_TEST_POSTGRES")
CALLERS = 12
# Both names are the one ledger. Only `guarded` asks for approval.
TOOLS = ["open__pay", "open__pay", "open__look", "open__put", "guarded__pay"]


def dice(*names):
    return random.Random(repr((SEED, *names)))


def key_of(item):
    return json.loads(item.arguments)["key"]


class Callers:
    def __init__(self, service):
        self.responses = service.client.with_options(max_retries=0).responses
        self.jobs = itertools.count()
        self.stopping = threading.Event()
        self.abandoned = threading.Event()
        self.settled = {}
        # How many runs answered each call with a yes.
        self.approved = Counter()
        self.denied = set()

    def work(self):
        while not self.stopping.is_set():
            job = next(self.jobs)
            rng = dice("job", job)
            rounds = [
                [
                    call(rng.choice(TOOLS), key=None, seconds=rng.uniform(0, 0.2))
                    for _ in range(rng.randint(1, 3))
                ]
                for _ in range(rng.randint(2, 4))
            ]
            self.follow(self.start(str(job), model=AGENT, input=plan(*rounds)), str(job))

    def follow(self, started, name):
        response = self.wait(started)
        keys = [key_of(it) for it in approvals(response)]
        if not keys or response.status != "completed":
            return
        rng = dice("answers", name)
        approve = rng.random() < 0.85
        if not approve:
            self.denied.update(keys)
        answers = {}
        for branch in (f"{name}.{it}" for it in range(rng.choice([1, 2, 3]))):
            answers[branch] = self.start(branch, **answer_to(response, approve))
            for key in keys if approve else ():
                self.approved[key] += 1
            # The next branch races this one, or comes after it. This one may be sent again.
            if rng.random() < 0.3:
                self.wait(answers[branch])
            if rng.random() < 0.3:
                assert self.start(branch, **answer_to(response, approve)).id == answers[branch].id
        # Only one branch goes on past a later approval, so that a job stays small.
        branch, followed = answers.popitem()
        for other in answers.values():
            self.wait(other)
        self.follow(followed, branch)

    def start(self, name, **request):
        once = {"Idempotency-Key": name}
        return self.persist(self.responses.create, background=True, extra_headers=once, **request)

    def wait(self, response):
        limit = time.monotonic() + PATIENCE
        while is_live(response := self.persist(self.responses.retrieve, response.id)):
            assert time.monotonic() < limit, f"{response.id} never settled"
            time.sleep(0.1)
        self.settled[run_id(response)] = response
        return response

    def persist(self, request, *arguments, **options):
        while not self.abandoned.is_set():
            try:
                return request(*arguments, **options)
            except openai.APIConnectionError:
                time.sleep(0.1)
        raise AssertionError("the trial has failed")


def kill_repeatedly(service, model, ledger, receiver, workers):
    """Returns the keys of the calls with side effects that a kill is known to have cut off."""

    def progress():
        for worker in workers:
            if worker.done():
                worker.result()
        return len(model.generations) + len(ledger.calls) + len(receiver.deliveries)

    def wait_for_progress(steps):
        goal = progress() + steps
        wait_until(lambda: progress() >= goal)

    rng = dice("kills")
    cut_off = set()
    for kill in range(KILLS):
        # A kill comes after so much work, and not after a time, so a slow machine gets as far.
        wait_for_progress(rng.randint(1, 80))
        # Every third is sure to hit a call. The others fall where they may.
        if kill % 3 == 0:
            ledger.held = []
            ledger.holding = {"pay"}
            wait_until(lambda: progress() and ledger.held)
        time.sleep(rng.uniform(0, 0.03))
        service.kill()
        cut_off.update(ledger.held)
        ledger.holding = set()
        service.launch()
    return cut_off


def check_calls(callers, model, ledger, cut_off):
    asked = {
        json.loads(item["arguments"])["key"]: item["name"]
        for generation in model.generations.values()
        for item in generation.output
        if item["type"] == "function_call"
    }
    made = {key: count for key, count in ledger.calls.items() if asked[key].endswith("pay")}
    assert not {key for key, count in made.items() if count > 1}, "made twice"
    assert not {it for it in made if asked[it] == "guarded__pay"} - callers.approved.keys()

    # Every run that shows a call shows the same outcome.
    outcomes = defaultdict(set)
    for response in callers.settled.values():
        for item in mcp_calls(response):
            if key_of(item) not in callers.denied:
                outcomes[key_of(item)].add((item.status, item.output))
    assert ledger.calls.keys() <= outcomes.keys(), "made, and shown by no run"
    assert callers.approved.keys() <= outcomes.keys(), "approved, and shown by no run"
    unknown = set()
    for key, seen in outcomes.items():
        assert len(seen) == 1, (key, seen)
        [(status, output)] = seen
        if status == "incomplete" and asked[key].endswith("pay"):
            unknown.add(key)
        else:
            assert status == "completed", (key, asked[key], output)
            assert output in [receipt(key, it + 1) for it in range(ledger.calls[key])]

    repeated = [key for key, count in ledger.calls.items() if count > 1]
    shared = [key for key, count in callers.approved.items() if count > 1]
    assert cut_off
    assert cut_off <= unknown
    assert shared
    return {
        "calls with side effects": len(made),
        "  made twice": sum(count > 1 for count in made.values()),
        "  approved by several runs": len(shared),
        "  ended as unknown": len(unknown & made.keys()),
        "unknown calls that were never made": len(unknown - made.keys()),
        "denied calls, none made": len(callers.denied),
        "read-only or idempotent calls": len(ledger.calls) - len(made),
        "  made again": len(repeated),
    }


def check_rounds(callers, model):
    creates = Counter((it.run_id, it.round) for it in model.generations.values())
    assert not {key for key, count in creates.items() if count > 1}, "created twice"
    by_run = defaultdict(list)
    for generation in model.generations.values():
        by_run[generation.run_id].append(generation)
    assert by_run.keys() <= callers.settled.keys(), "a run that no caller started"

    endings = Counter(ending(it) for it in callers.settled.values())
    for run, response in callers.settled.items():
        if ending(response) == "failed":
            # The one failure that a kill may cause: it fell between a create and its id.
            assert response.error.code == "upstream_outcome_unknown", response
            continue
        assert response.status == "completed", response
        assert response.usage.total_tokens == len(by_run[run]) * USAGE["total_tokens"], response
        if ending(response) == "completed":
            outputs = told(response)
            assert outputs == by_run[run][-1].told
            for item in mcp_calls(response):
                if item.status == "completed":
                    assert item.output in outputs
                elif item.status == "incomplete":
                    assert any("unknown" in it for it in outputs)
    assert endings["completed"]
    return {
        "runs, all settled": len(callers.settled),
        "  completed": endings["completed"],
        "  asked for approval": endings["input_required"],
        "  UPSTREAM_OUTCOME_UNKNOWN": endings["failed"],
        "rounds": len(creates),
        "  created twice": sum(count > 1 for count in creates.values()),
    }


def ending(response):
    asks = response.status == "completed" and approvals(response)
    return "input_required" if asks else response.status


def check_webhooks(callers, receiver):
    def arrived():
        return {it.event["data"]["run_id"] for it in receiver.received()}

    wait_until(lambda: arrived() >= callers.settled.keys())
    deliveries = list(receiver.deliveries)
    ids = defaultdict(set)
    for delivery in deliveries:
        run = delivery.event["data"]["run_id"]
        ids[run].add(delivery.id)
        assert delivery.event["type"] == f"response.{ending(callers.settled[run])}"
    assert all(len(it) == 1 for it in ids.values())
    assert len({it.id for it in deliveries}) == len(callers.settled)

    statuses = Counter(it.status for it in deliveries)
    assert statuses.keys() == {200, 503}, "401 is a bad signature"
    return {
        "webhooks, each under one id": len(ids),
        "  tries that were refused": statuses[503],
        "  received again": statuses[200] - len(ids),
    }


@pytest.mark.timeout(300 + 20 * KILLS)
def test_kills_repeat_nothing_and_lose_nothing(serve, model, ledger, stack):
    secret = new_secret()
    verifier = stack.enter_context(openai.OpenAI(api_key="unused", webhook_secret=secret))
    refusals = dice("refusals")

    def decide(delivery, tries):
        try:
            verifier.webhooks.unwrap(delivery.body, delivery.headers)
        except openai.InvalidWebhookSignatureError:
            return 401
        return 503 if tries < 2 and refusals.random() < 0.25 else 200

    receiver = stack.enter_context(Receiver(decide))
    model.pace = 0.02
    service = serve(
        {"open": {"url": ledger.url, "approval": "never"}, "guarded": {"url": ledger.url}},
        webhooks={"done": {"url": receiver.url, "secret": {"env": "HOOK_SECRET"}}},
        env={"HOOK_SECRET": secret},
        flags=[f"--store={POSTGRES}", "--lease=2s"] if POSTGRES else [],
    )

    callers = Callers(service)
    with ThreadPoolExecutor(CALLERS) as pool:
        workers = [pool.submit(callers.work) for _ in range(CALLERS)]
        try:
            cut_off = kill_repeatedly(service, model, ledger, receiver, workers)
            callers.stopping.set()
            for worker in workers:
                worker.result()
        finally:
            callers.abandoned.set()

    counts = {"kills": KILLS}
    counts |= check_webhooks(callers, receiver)
    counts |= check_rounds(callers, model)
    counts |= check_calls(callers, model, ledger, cut_off)
    print(f"Seed {SEED}, on {'PostgreSQL' if POSTGRES else 'a folder'}")
    for name, count in counts.items():
        print(f"{name:40}{count:7}")
