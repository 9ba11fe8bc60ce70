"""Both APIs and the console through a real nginx, configured as docs/operations/proxies.md says.

The readers are grpcurl and plain HTTP, because a real client would hide a cut by trying again.
"""

import json
import re
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPSConnection

import httpx
import pytest
import trustme

from rig import simulator
from rig.console import Browser
from rig.network import Network, Route
from rig.programs import PATIENCE, ROOT, binary, environment, run, running, succeeds, wait_until
from rig.responses import Caller, output_text, streamed_text, until_text

IDLE_TIMEOUT = 2
TENANT_KEY = "the-key-of-a-tenant"
TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def write_config(folder, is_impatient):
    manual = (ROOT / "docs/operations/proxies.md").read_text()
    (server,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    if is_impatient:
        server, timeouts = re.subn(r"(?<=_read_timeout )\w+", f"{IDLE_TIMEOUT}s", server)
        assert timeouts == 3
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

    def serve(self, *flags, heartbeat="10s", is_impatient=True):
        write_config(self.folder, is_impatient)
        nginx = self.start("nginx", "-e", "stderr", "-c", self.folder / "nginx.conf")
        service = self.start(
            *(binary(), "serve", f"--store={self.folder}/store", f"--heartbeat={heartbeat}"),
            *("--base-url=http://127.0.0.1:8080/v1", "--model=simulated", *flags),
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

    def trust(self):
        return ssl.create_default_context(cafile=self.folder / "ca.crt")

    def caller(self, **options):
        caller = Caller(self.network, "https://localhost", verify=self.trust(), **options)
        return self.enter_context(closing(caller))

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


@pytest.mark.parametrize("prefix", ["/v1", "/openai/v1", "/openai"])
def test_each_base_url_takes_a_large_prompt(proxied, upstream, prefix):
    proxied.serve(is_impatient=False)
    response = proxied.caller().create({"input": "word " * 400_000}, prefix=prefix)
    assert output_text(response) == upstream.only_answer()


@pytest.mark.parametrize("is_http2", [False, True], ids=["HTTP/1.1", "HTTP/2"])
def test_events_arrive_as_they_come_and_outlast_a_silence(proxied, upstream, is_http2):
    proxied.serve(heartbeat="200ms")
    events = proxied.caller(http2=is_http2).stream({"input": simulator.GATE})
    received = until_text(events)
    wait_until(upstream.is_holding)
    time.sleep(3 * IDLE_TIMEOUT)

    upstream.release()
    received += events
    assert received[-1]["type"] == "response.completed"
    assert streamed_text(received) == upstream.only_answer()


def test_a_background_stream_that_nginx_cuts_is_resumed(proxied, upstream):
    proxied.serve(heartbeat="1h")
    caller, received = proxied.caller(), []
    with pytest.raises(httpx.RemoteProtocolError):
        received.extend(caller.stream({"input": simulator.GATE, "background": True}))

    upstream.release()
    received += caller.resume(received)
    assert streamed_text(received) == upstream.only_answer()


@pytest.mark.parametrize("is_streamed", [False, True], ids=["unstreamed", "streamed"])
def test_a_hang_up_passes_through_and_cancels(proxied, upstream, is_streamed):
    proxied.serve("--hang-up-grace=100ms", heartbeat="1h", is_impatient=False)
    body = json.dumps({"input": simulator.GATE, "stream": is_streamed})
    with closing(HTTPSConnection("localhost", context=proxied.trust())) as connection:
        proxied.network.call(connection.connect)
        connection.request("POST", "/v1/responses", body, {"content-type": "application/json"})
        wait_until(upstream.is_holding)
    wait_until(lambda: upstream.statuses() == ["cancelled"])


def test_a_timeout_on_an_unstreamed_call_cancels_like_a_hang_up(proxied, upstream):
    proxied.serve("--hang-up-grace=100ms", heartbeat="200ms")
    assert proxied.caller().create({"input": simulator.GATE}).status_code == 504
    wait_until(lambda: upstream.statuses() == ["cancelled"])


@pytest.mark.parametrize(
    ("grace", "first", "repeat"),
    [
        ("1h", {"x-stainless-retry-count": "0"}, {"x-stainless-retry-count": "1"}),
        ("100ms", {"idempotency-key": "once"}, {"idempotency-key": "once"}),
    ],
    ids=["an SDK's repeat", "a key"],
)
def test_a_call_that_timed_out_is_repeated_for_one_bill(proxied, upstream, grace, first, repeat):
    proxied.serve(f"--hang-up-grace={grace}")
    caller, body = proxied.caller(), {"input": simulator.GATE}
    assert caller.create(body, first).status_code == 504
    assert caller.create(body, repeat).status_code == 504
    upstream.release()
    wait_until(lambda: upstream.statuses() == ["completed"])
    assert output_text(caller.create(body, repeat)) == upstream.only_answer()


def test_the_service_sees_the_host_that_the_caller_named(proxied):
    proxied.serve("--allowed-hosts=continuo.example.com", is_impatient=False)
    caller = proxied.caller()
    assert caller.get("/v1/models", host="continuo.example.com").status_code == 200
    refusal = caller.get("/v1/models", host="other.example.com")
    assert refusal.json()["error"]["reason"] == "HOST_NOT_ALLOWED"


@pytest.mark.parametrize("is_http2", [False, True], ids=["HTTP/1.1", "HTTP/2"])
def test_the_console_signs_in_streams_and_takes_forms(proxied, upstream, tmp_path, is_http2):
    (tmp_path / "key").write_text(TENANT_KEY)
    (config := tmp_path / "continuo.toml").write_text('tenants.web.keys = [{ file = "key" }]')
    # With no heartbeats to fill a buffer, text that nginx held back would never arrive.
    proxied.serve(f"--config={config}", heartbeat="1h", is_impatient=False)
    # As if a forwarded port led to nginx, since the default one appears in neither header.
    browser = Browser(proxied.caller(http2=is_http2), "https://localhost:8443")
    browser.sign_in(TENANT_KEY)

    def start_half_a_run(gate):
        page = browser.submit("/try", prompt=gate).headers["location"]
        wait_until(lambda: upstream.is_holding(gate))
        return page.removeprefix("/console/runs/")

    pieces = browser.answer(start_half_a_run(simulator.GATE))
    first = next(pieces)
    upstream.release()
    assert first + "".join(pieces) == upstream.only_answer()

    unwanted = start_half_a_run(simulator.OTHER_GATE)
    assert browser.submit(f"/runs/{unwanted}/cancel").status_code == 303
    wait_until(lambda: upstream.statuses() == ["completed", "cancelled"])
