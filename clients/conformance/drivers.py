"""Calling a language's driver, as README.md describes it."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from servers import PATIENCE

CLIENTS = Path(__file__).parent.parent
COMMANDS = {
    "python": [CLIENTS / "python/driver"],
    "python-asyncio": [CLIENTS / "python/driver", "--asyncio"],
    "typescript": [CLIENTS / "typescript/driver"],
    "go": [CLIENTS / "go/driver"],
    "java": [CLIENTS / "java/driver"],
}


class Call:
    """A driver that is running."""

    def __init__(self, language, action, options):
        command = [*COMMANDS[language], action, json.dumps(options)]
        self.child = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        self.watchdog = threading.Timer(PATIENCE, self.kill)
        self.watchdog.start()
        self.seen = []

    def read_until(self, condition):
        """Reads until the lines so far meet the condition."""
        while not condition(self.seen):
            line = self.child.stdout.readline()
            assert line, f"the driver ended after {self.seen[-3:]}"
            self.seen.append(json.loads(line))

    def read_deltas(self, count):
        self.read_until(lambda seen: sum(bool(line.get("text")) for line in seen) >= count)

    def finish(self):
        self.seen.extend(map(json.loads, self.child.stdout))
        assert self.child.wait() == 0, f"the driver crashed or hung after {self.seen[-3:]}"
        return self.seen

    def lines(self):
        """All the lines of a call that succeeds."""
        assert not [line for line in self.finish() if "error" in line]
        return self.seen

    def result(self):
        return self.lines()[-1]

    def error(self, kind, **details):
        """The last line of a call that ends with such an error."""
        last = self.finish()[-1]
        expected = {"error": kind, **details}
        assert {key: last.get(key) for key in expected} == expected, last
        assert last["message"]
        return last

    def kill(self):
        self.watchdog.cancel()
        if self.child.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


def run_program(client, path, code, service):
    """What a program prints when it runs with the installed package, against the service."""
    path.write_text(code.replace("localhost:50051", f"localhost:{service.port}"))
    return subprocess.check_output(
        [CLIENTS / client / "example", path],
        cwd=path.parent,
        env={**os.environ, "CONTINUO_API_KEY": service.KEY},
        encoding="utf-8",
        timeout=PATIENCE,
    )


def joined(updates):
    """The text of a whole run's updates, which have to be each there once and in order."""
    assert [update["sequence"] for update in updates] == list(range(1, len(updates) + 1))
    assert all(update["token"] for update in updates[:-1])
    assert updates[-1]["token"] is None
    return "".join(update["text"] for update in updates)


def updates(lines):
    return [line for line in lines if "sequence" in line]


def rounds(updates):
    """The text of each run in a tool loop's updates, which have to be whole as for `joined`."""
    ends = [index + 1 for index, update in enumerate(updates) if update["token"] is None]
    assert ends[-1] == len(updates)
    return [joined(updates[start:end]) for start, end in itertools.pairwise([0, *ends])]


def called(lines):
    """The names of the functions that a tool loop called, with `approver` for each question."""
    return [line["called"] for line in lines if "called" in line]
