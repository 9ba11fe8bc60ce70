"""Streams through a real nginx, configured as docs/operations/proxies.md says.

The reader is grpcurl, because Continuo's own clients would hide a cut by resuming.
"""

import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
import trustme

from rig import simulator
from rig.network import Network, Route
from rig.programs import PATIENCE, ROOT, binary, environment, run, running, succeeds, wait_until

IDLE_TIMEOUT = 2
TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def write_config(folder):
    manual = (ROOT / "docs/operations/proxies.md").read_text()
    (server,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    server, timeouts = re.subn(r"(?<=grpc_read_timeout )\w+", f"{IDLE_TIMEOUT}s", server)
    assert timeouts == 1
    folders = "".join(f"{name}_temp_path {folder};" for name in TEMPORARY_FOLDERS)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; {folders} {server} }}"
    )
    authority = trustme.CA()
    identity = authority.issue_cert("localhost")
    identity.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    identity.private_key_pem.write_to_path(folder / "tls.key")
    authority.cert_pem.write_to_path(folder / "ca.crt")


class Proxied(ExitStack):
    """A service behind nginx, in a network where the manual's ports are free."""

    def __init__(self, folder, upstream):
        super().__init__()
        self.folder = folder
        self.network = self.enter_context(closing(Network()))
        self.enter_context(closing(Route(self.network, 8080, upstream.connect)))

    def start(self, *command, **options):
        return self.network.call(self.enter_context, running(*command, **options))

    def serve(self, heartbeat):
        write_config(self.folder)
        nginx = self.start("nginx", "-e", "stderr", "-c", self.folder / "nginx.conf")
        service = self.start(
            *(binary(), "serve", f"--store={self.folder}/store", f"--heartbeat={heartbeat}"),
            *("--base-url=http://127.0.0.1:8080/v1", "--model=simulated"),
            env=environment(CONTINUO_UPSTREAM_API_KEY=simulator.KEY),
        )
        wait_until(
            lambda: succeeds(self.knock, 443) and succeeds(self.knock, 50051), nginx, service
        )

    def knock(self, port):
        self.network.call(socket.create_connection, ("127.0.0.1", port)).close()

    def continuo(self, *arguments, stdin=""):
        server = ("--server=https://localhost:443", f"--ca-cert={self.folder}/ca.crt")
        return self.network.call(run, binary(), *arguments, *server, stdin=stdin)

    def stream(self, token):
        return self.start(
            *("grpcurl", "-cacert", self.folder / "ca.crt"),
            *("-import-path", ROOT / "proto", "-proto", "continuo/v1/run_service.proto"),
            *("-d", json.dumps({"resume_token": token})),
            *("localhost:443", "continuo.v1.RunService/StreamRun"),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )


@pytest.fixture
def proxied(tmp_path, upstream):
    with Proxied(tmp_path, upstream) as proxied:
        yield proxied


def updates(printed):
    responses = json.loads("[" + printed.replace("}\n{", "},{") + "]")
    return [update for response in responses for update in response.get("updates", [])]


def text(updates):
    return "".join(it["textDelta"]["text"] for it in updates if "textDelta" in it)


def test_a_stream_outlasts_a_silence_of_three_idle_timeouts(proxied, upstream):
    proxied.serve(heartbeat="200ms")
    reader = proxied.stream(proxied.continuo("run", "--detach", simulator.GATE).strip())
    opening = reader.stdout.readline()
    wait_until(upstream.is_holding, reader)
    time.sleep(3 * IDLE_TIMEOUT)
    assert reader.poll() is None, reader.stderr.read()

    upstream.release()
    received = updates(opening + reader.stdout.read())
    assert reader.wait(PATIENCE) == 0, reader.stderr.read()
    assert text(received) == upstream.only_answer()


def test_without_heartbeats_nginx_cuts_the_stream_and_its_token_resumes_it(proxied, upstream):
    proxied.serve(heartbeat="1h")
    token = proxied.continuo("run", "--detach", simulator.GATE).strip()
    wait_until(lambda: upstream.is_holding() and proxied.continuo("poll", token))
    reader = proxied.stream(token)
    printed, error = reader.communicate(timeout=PATIENCE)
    assert "RST_STREAM" in error

    upstream.release()
    received = updates(printed)
    rest = proxied.continuo("stream", received[-1]["resumeToken"])
    assert text(received) + rest == upstream.only_answer()


def test_a_prompt_may_pass_the_megabyte_that_nginx_allows_by_default(proxied, upstream):
    proxied.serve(heartbeat="200ms")
    assert proxied.continuo("run", stdin="word " * 400_000) == upstream.only_answer()
