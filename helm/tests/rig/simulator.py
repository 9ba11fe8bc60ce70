"""`continuo simulate`, as the upstream."""

import json
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from .programs import binary, running

KEY = "upstream-key"
# The reply to a prompt with one of these words stops halfway, until that gate is opened.
GATE, OTHER_GATE = "halfway", "midway"
# The reply to a prompt with this word calls the tool of that name.
TOOL = "tools__look"
SCRIPT = {
    "api_key": KEY,
    "replies": [{"output": [{"words": 20}]}],
    "rules": [
        {
            "when": gate,
            "replies": [
                {"output": [{"words": 20}], "gates": [{"name": gate, "at": {"deltas": 10}}]}
            ],
        }
        for gate in (GATE, OTHER_GATE)
    ]
    + [
        {
            "when": TOOL,
            "replies": [{"output": [{"function_call": {"name": TOOL, "arguments": "{}"}}]}],
        }
    ],
}


@contextmanager
def simulator(folder):
    (script := folder / "script.json").write_text(json.dumps(SCRIPT))
    command = (binary(), "simulate", "--listen=127.0.0.1:0", f"--script={script}")
    with running(*command, stdout=subprocess.PIPE) as process:
        yield Simulator(urlsplit(process.stdout.readline().strip()).port)


class Simulator:
    def __init__(self, port):
        self.port = port

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port))

    def control(self, path, method="GET"):
        url = f"http://127.0.0.1:{self.port}/simulator/{path}"
        request = Request(url, method=method, headers={"api-key": KEY})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def is_holding(self, gate=GATE):
        return self.control(f"gates/{gate}")["held"] == 1

    def release(self, gate=GATE):
        self.control(f"gates/{gate}/open", "POST")

    def statuses(self):
        return [response["status"] for response in self.control("responses")]

    def only_answer(self):
        """The text of the one generation that was paid for."""
        (response,) = self.control("responses")
        return response["text"]
