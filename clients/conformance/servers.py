"""The real binary, as a simulator and as a service."""

import json
import os
import socket
import subprocess
import time
import urllib.request

import grpc
import trustme

PATIENCE = 90


def wait_until(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit, "the condition never held"
        time.sleep(0.02)


def fetch_json(request):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=PATIENCE) as reply:
        return json.loads(reply.read() or "null")


def reserve_port():
    """A socket that refuses connections, and keeps other tests off its port."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


def write_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "stranger.pem")
    for name in "server", "client":
        leaf = authority.issue_cert("localhost", "127.0.0.1")
        leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        # Java reads only PKCS #8.
        convert = ["openssl", "pkcs8", "-topk8", "-nocrypt", "-out", folder / f"{name}.key"]
        subprocess.run(convert, input=leaf.private_key_pem.bytes(), check=True)


class Process:
    """A command that inherits no variable, so that no real key or upstream can reach it."""

    def __init__(self, folder, *arguments):
        self.folder = folder
        self.command = [os.environ["CONTINUO_TEST_BINARY"], *arguments]

    def launch(self):
        """Returns the line that says it is ready."""
        self.child = subprocess.Popen(
            self.command, cwd=self.folder, env={}, stdout=subprocess.PIPE, text=True
        )
        line = self.child.stdout.readline()
        assert line, f"{self.command} did not start"
        return line.strip()

    def kill(self):
        self.child.kill()
        self.child.communicate()


class Simulator(Process):
    def __init__(self, folder, script):
        (folder / "script.json").write_text(json.dumps(script))
        super().__init__(folder, "simulate", "--listen=127.0.0.1:0", "--script=script.json")
        self.base_url = self.launch()

    def control(self, path, method="GET"):
        url = f"{self.base_url.removesuffix('/v1')}/simulator/{path}"
        return fetch_json(urllib.request.Request(url, method=method))

    def count(self, name):
        return self.control("counts")[name]

    def requests(self):
        return [response["request"] for response in self.control("responses")]

    def only_text(self):
        """The whole text of the one response, which shows that the run was billed once."""
        assert self.count("creates") == 1
        [response] = self.control("responses")
        return response["text"]

    def wait_at_gate(self):
        wait_until(lambda: self.control("gates/gate")["held"])

    def open_gate(self):
        self.control("gates/gate/open", "POST")


class Service(Process):
    """Keeps its address and its store when it is launched again."""

    KEY = "the-right-key"

    def __init__(self, folder, simulator, *, keyed=False, tls=False, flags=(), agents=""):
        self.simulator = simulator
        self.reservation = reserve_port()
        self.port = self.reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

        config = '[agents.reviewer]\ninstructions = "Review it."\n' + agents
        if keyed:
            (folder / "keys").write_text(self.KEY)
            config += '[tenants.team]\nkeys = [{ file = "keys" }]\n'
        (folder / "continuo.toml").write_text(config)
        if tls:
            write_certificates(folder)
            flags = [*flags, "--tls-cert=server.pem", "--tls-key=server.key"]
        super().__init__(
            folder,
            "serve",
            f"--listen={self.address}",
            f"--base-url={simulator.base_url}",
            "--model=simulated",
            "--config=continuo.toml",
            "--min-free-space=32MiB",
            *flags,
        )
        self.launch()

    def create_response(self, body, *, key):
        """Runs a request through the Responses API, without a client's help."""
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        url = f"http://{self.address}/v1/responses"
        return fetch_json(urllib.request.Request(url, json.dumps(body).encode(), headers))

    def awaits(self, run_id, call_id):
        """Whether the service has no answer to this call yet. It asks without a client's help."""
        # A GetAnswerRequest is one short string, in field 1.
        request = bytes([0x0A, len(run_id)]) + run_id.encode()
        with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
            get_answer = channel.unary_unary("/continuo.v1.RunService/GetAnswer")
            return call_id.encode() in get_answer(request, timeout=PATIENCE)


def words(count=40, *, gate_after=None, **more):
    """A reply of so many deltas, which may stop at the gate."""
    gates = [] if gate_after is None else [{"name": "gate", "at": {"deltas": gate_after}}]
    return {"output": [{"words": count}], "gates": gates, **more}


def says(text, **more):
    return {"output": [{"text": text}], **more}


def call(name, **arguments):
    return {"function_call": {"name": name, "arguments": json.dumps(arguments)}}


RESEARCHER = '[agents.researcher]\noptions = { tools = [{ type = "web_search" }] }\n'
FAILS = {"failed": {"code": "server_error", "message": "The model broke down."}}
