"""The programs in the top-level `examples` folder do what their guides say."""

import json
import subprocess
import tomllib
import urllib.error
import urllib.request

import pytest

from conversation import answers, sent_with
from drivers import CLIENTS
from servers import FAILS, PATIENCE, says, words

EXAMPLES = CLIENTS.parent / "examples"

pytestmark = pytest.mark.only("python")


@pytest.fixture
def launch(language, tmp_path, cleanup):
    def launch(name, service, *arguments):
        command = [CLIENTS / language / "example", EXAMPLES / name, f"--address={service.address}"]
        child = subprocess.Popen(
            [*command, *arguments],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        cleanup(child.wait)
        cleanup(child.kill)
        return child

    return launch


def crash(child):
    """Kills the program, and returns what it had printed."""
    child.kill()
    return child.stdout.read()


class Browser:
    def __init__(self, backend):
        self.url = backend.stdout.readline().strip()
        self.user = "ada"

    def open(self, path, body=None, **headers):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"X-User": self.user, **headers})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(request, timeout=PATIENCE)

    def ask(self, path, body=None):
        with self.open(path, body) as reply:
            return json.load(reply)

    def status(self, path, body=None):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            self.ask(path, body)
        return refusal.value.code

    def new_chat(self, title):
        return "/chats/" + self.ask("/chats", {"title": title})["id"]

    def send(self, chat, text, **more):
        run = self.ask(f"{chat}/messages", {"id": text, "text": text, **more})["run"]
        return f"{chat}/runs/{run}"

    def watch(self, run, count=None, after=""):
        """The text of so many events or of all, and the last one's id or the final state."""
        texts = []
        with self.open(run, **{"Last-Event-ID": after}) as events:
            while len(texts) != count:
                field, data, _ = (events.readline().decode().strip() for _ in range(3))
                value = json.loads(data.removeprefix("data: "))
                if field == "event: end":
                    return "".join(texts), value
                texts.append(value)
        return "".join(texts), field.removeprefix("id: ")

    def texts(self, chat):
        return [message["text"] for message in self.ask(chat)["messages"]]


def test_the_chat_survives_a_refresh_and_a_crash(serve, launch):
    service, upstream = serve(words(gate_after=5))
    backend = launch("chat.py", service, "--port=0")
    browser = Browser(backend)
    chat = browser.new_chat("Stories")
    run = browser.send(chat, "A story?")
    before, event_id = browser.watch(run, count=3)

    crash(backend)
    browser = Browser(launch("chat.py", service, "--port=0"))

    assert browser.send(chat, "A story?") == run
    pending = {"run": run.rpartition("/")[2], "text": "A story?"}
    assert browser.ask(chat) == {"messages": [], "pending": [pending]}
    upstream.open_gate()
    rest, state = browser.watch(run, after=event_id)
    assert (before + rest, state) == (upstream.only_text(), "COMPLETED")
    assert browser.texts(chat) == ["A story?", before + rest]


def test_the_chat_stops_queues_and_edits(serve, launch):
    service, upstream = serve(words(gate_after=5), says("The end."), says("Fin."), says("Roses."))
    browser = Browser(launch("chat.py", service, "--port=0"))
    chat = browser.new_chat("Stories")
    story = browser.send(chat, "A story?")
    shown, _ = browser.watch(story, count=5)
    shorter = browser.send(chat, "Shorter.")

    assert browser.ask(f"{story}/stop", {}) == {"state": "CANCELLED"}

    assert browser.watch(story) == (shown, "CANCELLED")
    assert browser.watch(shorter) == ("The end.", "COMPLETED")
    assert sent_with(upstream, "Shorter.") == ["A story?", shown, "Shorter."]

    first, _, second, _ = browser.ask(chat)["messages"]
    browser.watch(browser.send(chat, "In French.", after=second["after"]))
    assert browser.texts(chat) == ["A story?", shown, "In French.", "Fin."]
    browser.watch(browser.send(chat, "A poem?", after=first["after"]))
    assert browser.texts(chat) == ["A poem?", "Roses."]


def test_each_user_has_their_own_chats(serve, launch):
    service, _ = serve(says("Hi."))
    browser = Browser(launch("chat.py", service, "--port=0"))
    older, _ = browser.new_chat("Older"), browser.new_chat("Newer")
    run = browser.send(older, "Hello")
    browser.watch(run)
    assert [chat["title"] for chat in browser.ask("/chats")["chats"]] == ["Older", "Newer"]

    browser.user = "bob"
    own, run_id = browser.new_chat("Mine"), run.rpartition("/")[2]

    assert [chat["title"] for chat in browser.ask("/chats")["chats"]] == ["Mine"]
    assert browser.status(older) == 404
    assert browser.status(f"{own}/runs/{run_id}") == 404
    assert browser.status(f"{own}/messages", {"id": "1", "text": "Hi", "after": run_id}) == 404
    assert browser.status(f"{own}/messages", {}) == 400


def test_the_batch_retries_adds_up_and_pays_once(serve, launch, tmp_path):
    usage = {"input": 10, "output": 2}
    breaks = says("It began", ending=FAILS)
    stops_short = says("Too", ending={"incomplete": "max_output_tokens"}, usage=usage)
    rules = [
        {"when": "flaky", "replies": [breaks, says("At last.", usage=usage)]},
        {"when": "doomed", "replies": [breaks]},
        {"when": "long", "replies": [stops_short]},
    ]
    service, upstream = serve(words(gate_after=5, usage=usage), rules=rules)
    (tmp_path / "prompts.txt").write_text("slow\nflaky\n\ndoomed\nlong\n")
    first = launch("batch.py", service, "nightly", "prompts.txt")
    upstream.wait_at_gate()
    crash(first)
    upstream.open_gate()

    again = launch("batch.py", service, "nightly", "prompts.txt")
    *lines, totals = map(json.loads, again.communicate(timeout=PATIENCE)[0].splitlines())

    assert sorted((it["line"], it["state"], it["tries"]) for it in lines) == [
        (1, "COMPLETED", 1),
        (2, "COMPLETED", 2),
        (4, "FAILED", 3),
        (5, "INCOMPLETE", 1),
    ]
    # The simulator reports no usage for a response that failed.
    tokens = {"input_tokens": 30, "output_tokens": 6}
    assert totals == {"completed": 2, "failed": 2, "runs": 7, **tokens}
    assert (again.returncode, upstream.count("creates")) == (1, 7)


JOB = ["report-7", "Tell Ada how sales went."]


@pytest.fixture
def script():
    return tomllib.loads((EXAMPLES / "agent.toml").read_text())


def test_the_agent_asks_once_and_sends_once(serve, launch, script, tmp_path):
    script["rules"][1]["replies"][0] |= {"gates": words(gate_after=3)["gates"], "pace": "0s"}
    service, upstream = serve(*script["replies"], rules=script["rules"])
    first = launch("agent.py", service, *JOB)
    print("y", file=first.stdin, flush=True)
    upstream.wait_at_gate()
    before = crash(first)
    upstream.open_gate()

    after, _ = launch("agent.py", service, *JOB).communicate("y\n", timeout=PATIENCE)

    for step in "[searching", "Allow send_email", "[sent an email":
        assert (before.count(step), after.count(step)) == (1, 0)
    assert after.endswith("told Ada so by email.\n[600 tokens in, 60 out]\n")
    assert len(list((tmp_path / "outbox").iterdir())) == 1
    assert upstream.count("creates") == 3


def test_the_agent_keeps_its_question_through_a_crash(serve, launch, script, tmp_path):
    service, upstream = serve(*script["replies"], rules=script["rules"])
    first = launch("agent.py", service, *JOB)
    assert any(line.startswith("Allow") for line in first.stdout)
    crash(first)

    after, _ = launch("agent.py", service, *JOB).communicate("n\n", timeout=PATIENCE)

    assert after.startswith("Allow send_email")
    assert answers(upstream)["send_email"] == "Error: the user did not allow this call"
    assert not (tmp_path / "outbox").exists()
