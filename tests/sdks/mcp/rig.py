"""A service with MCP servers and webhooks."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

from openai.types.responses.response_output_item import McpApprovalRequest, McpCall

from peers import plan
from servers import PATIENCE, wait_until
from wire import HttpService

AGENT = "worker"
PROGRAMS = Path(sys.executable).parent


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(it)}" for key, it in value.items()) + " }"
    return json.dumps(value, default=str)


def configuration(servers, webhooks=None, **agent):
    tables = {f"agents.{AGENT}": {"mcp_servers": list(servers), **agent}}
    tables |= {f"mcp_servers.{name}": it for name, it in servers.items()}
    tables |= {f"webhooks.{name}": it for name, it in (webhooks or {}).items()}
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {toml(it)}\n" for key, it in table.items())
        for name, table in tables.items()
    )


def check(folder, model, servers):
    (folder / "continuo.toml").write_text(configuration(servers))
    command = [os.environ["CONTINUO_TEST_BINARY"], "check", "--config=continuo.toml"]
    command += [f"--base-url={model.base_url}", "--model=scripted"]
    settings = {"cwd": folder, "env": {"PATH": str(PROGRAMS)}, "timeout": PATIENCE}
    return subprocess.run(command, capture_output=True, text=True, **settings)


class ToolService(HttpService):
    """Its log is in `service.log`, in the test's folder."""

    def __init__(self, folder, model, servers, *, env=None, flags=(), **settings):
        self.env = {"PATH": str(PROGRAMS), **(env or {})}
        config = configuration(servers, **settings)
        super().__init__(folder, model, keyed=True, flags=flags, agents=config)
        self.responses = self.client.responses

    def launch(self):
        path = self.folder / "service.log"
        with path.open("a") as log:
            self.child = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=log
            )
        assert self.child.stdout.readline(), path.read_text()[-2000:]

    def kill(self):
        """Does not read to the end of its output, which a process that it left may hold open."""
        self.child.kill()
        self.child.wait()
        self.child.stdout.close()

    def is_ready(self):
        try:
            with urllib.request.urlopen(f"{self.origin}/healthz", timeout=PATIENCE):
                return True
        except OSError:
            return False

    def run(self, *rounds, **options):
        return self.responses.create(model=AGENT, input=plan(*rounds), **options)

    def answer(self, asking, approve=True, **options):
        return self.responses.create(**answer_to(asking, approve), **options)

    def settled(self, response):
        wait_until(lambda: not is_live(self.responses.retrieve(response.id)))
        return self.responses.retrieve(response.id)


def answer_to(asking, approve):
    answers = [
        {"type": "mcp_approval_response", "approval_request_id": it.id, "approve": approve}
        for it in approvals(asking)
    ]
    assert answers, asking
    return {"model": AGENT, "previous_response_id": asking.id, "input": answers}


def is_live(response):
    return response.status in ("queued", "in_progress")


def run_id(response):
    return response.id.replace("resp_", "run_")


def mcp_calls(response):
    return items(response, "mcp_call", McpCall)


def approvals(response):
    return items(response, "mcp_approval_request", McpApprovalRequest)


def items(response, kind, sdk_class):
    """Validates them, since the SDK by itself accepts any shape."""
    found = [it for it in response.output if it.type == kind]
    assert all(isinstance(it, sdk_class) for it in found)
    return [sdk_class.model_validate(it.to_dict(), strict=True) for it in found]
