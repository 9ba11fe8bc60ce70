"""MCP servers, sidecars and webhooks, from the values to the calls that a pod makes."""

import hmac
import json
import subprocess
import tomllib
from base64 import b64encode

import pytest
import trustme
import yaml

from rig import image, simulator
from rig.cluster import render
from rig.peers import SHELL_SERVER, http_peer
from rig.programs import CHART, PATIENCE, Refused, wait_until
from rig.release import VALUES, generated_key, schedule_service, start_service, tls_server

AGENTS = {"worker": {"mcpServers": ["tools"], "maxRounds": 3}}
HOOK = "url: 'http://a', secret: {name: a}"


@pytest.fixture
def peer():
    with http_peer() as peer:
        yield peer


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("mcpServers: {a: {url: 'http://a', max_result_size: 1MiB}}", "schema.*max_result_size"),
        ("mcpServers: {a: {url: a.svc}}", "schema.*url"),
        ("mcpServers: {a: {url: 'http://a', approval: false}}", "schema.*approval"),
        ("mcpServers: {a: {url: 'http://a', timeout: 30}}", "schema.*timeout"),
        ("mcpServers: {a: {url: 'http://a', tools: []}}", "schema.*tools"),
        ("mcpServers: {a: {command: a --flag}}", "schema.*command"),
        ("mcpServers: {a: {command: [a, 1.10]}}", "schema.*command"),
        ("mcpServers: {a: {command: [a], env: {DEBUG: true}}}", "schema.*DEBUG"),
        ("mcpServers: {a: {command: [a], env: {PATH: {env: PATH}}}}", "schema.*PATH"),
        ("mcpServers: {a: {command: [a], env: {A/B: a}}}", "schema.*A/B"),
        ("mcpServers: {a: {}}", "exactly one of command and url"),
        ("mcpServers: {a: {command: [a], url: 'http://a'}}", "exactly one of command and url"),
        ("mcpServers: {a: {url: 'http://a', env: {A: a}}}", "env goes with command"),
        ("mcpServers: {a: {command: [a], headers: {a: a}}}", "go with url"),
        ("mcpServers: {a: {command: [a], caSecret: {name: a}}}", "go with url"),
        ("mcpServers: {a: {command: [a], env: {API_TOKEN: a}}}", "API_TOKEN: the name suggests"),
        ("mcpServers: {a: {url: 'http://a', headers: {Authorization: a}}}", "suggests a secret"),
        ("agents: {a: {mcpServers: [absent]}}", "absent is not in mcpServers"),
        ("agents: {a: {maxRounds: 0}}", "schema.*maxRounds"),
        ("webhooks: {a: {url: 'http://a'}}", "schema.*secret"),
        ("webhooks: {a: {url: 'http://a', secret: whsec_a}}", "schema.*secret"),
        ("webhooks: {a: {secret: {name: a}}}", "schema.*url"),
        (f"webhooks: {{a: {{{HOOK}, events: [completed]}}}}", "schema.*events"),
        (f"webhooks: {{a: {{{HOOK}, agents: []}}}}", "schema.*agents"),
        (f"webhooks: {{a: {{{HOOK}, agents: [absent]}}}}", "absent is not in agents"),
        (f"webhooks: {{a: {{{HOOK}, tenants: [absent]}}}}", "absent is not in tenants"),
        ("sidecars: [{name: a}]", "schema.*image"),
    ],
)
def test_a_mistake_is_refused(mistake, cause):
    with pytest.raises(Refused, match=f"(?s){cause}"):
        render(VALUES | yaml.safe_load(mistake))


def test_text_stays_text():
    texts = ["", "007", "1.10", "true", "2026-07-28", "{{ .Values }} $(HOME) \"\\\n''' é 🎻"]
    env = {f"camelCase{index}": text for index, text in enumerate(texts)}
    server = {"command": ["serve", *texts], "env": env, "tools": ["1", "getItem"]}
    values = {
        "mcpServers": {"myTools": server | {"maxResultSize": "1024"}},
        "agents": {"a": {"mcpServers": ["myTools"], "maxRounds": 1000}},
    }
    file = render(VALUES | values)["ConfigMap", "continuo"]["data"]["continuo.toml"]
    config = tomllib.loads(file)
    assert config["mcp_servers"] == {"myTools": server | {"max_result_size": "1024"}}
    assert repr(config["agents"]["a"]) == repr({"max_rounds": 1000, "mcp_servers": ["myTools"]})


def test_a_pod_calls_a_tool_and_signs_a_delivery(namespace, node, upstream, peer):
    authority, signing_key = trustme.CA(), b"k" * 32
    namespace.secret("authority", {"ca.crt": authority.cert_pem.bytes().decode()})
    namespace.secret("tools", {"Authorization": "Bearer for-tools"})
    namespace.secret("hook", {"secret": webhook_secret(signing_key)})
    trust = {"caSecret": {"name": "authority"}}
    server = trust | {
        "url": "https://peer:8443/mcp",
        "headers": {"x-team": "007", "Authorization": {"name": "tools"}},
        "tools": ["look"],
        "approval": "never",
        "timeout": "1m 30s",
        "maxResultSize": "1 MiB",
    }
    schema = json.loads((CHART / "values.schema.json").read_text())
    webhook = trust | {
        "url": "https://peer:8443/done",
        "secret": {"name": "hook"},
        "tenants": ["default"],
        "agents": ["worker"],
        "events": schema["definitions"]["webhook"]["properties"]["events"]["items"]["enum"],
    }
    values = {"mcpServers": {"tools": server}, "webhooks": {"tools": webhook}, "agents": AGENTS}
    namespace.deploy("install", VALUES | values)
    pod, context = schedule_service(node, upstream), tls_server(authority, "peer")
    pod.route("peer", 8443, peer.connect, lambda _, writer: writer.start_tls(context))
    pod.start().wait_until_ready()

    assert use_the_tool(node, pod, upstream) == ([simulator.TOOL], peer.ANSWER)
    sent = {(it["x-team"], it["authorization"]) for it, _ in peer.posts("/mcp")}
    assert sent == {("007", "Bearer for-tools")}

    wait_until(lambda: peer.posts("/done"), pod.process)
    headers, body = peer.posts("/done")[0]
    assert json.loads(body)["type"] == "response.completed"
    assert headers["webhook-signature"] == signature(signing_key, headers, body)


def test_a_webhooks_secret_rotates_without_a_restart(namespace, node, upstream, peer):
    old, new = b"o" * 24, b"n" * 64
    namespace.secret("keys", {"hook": webhook_secret(old)})
    webhook = {"url": "http://peer:9000/done", "secret": {"name": "keys", "key": "hook"}}
    namespace.deploy("install", VALUES | {"webhooks": {"done": webhook}})
    pod, key = schedule_service(node, upstream), generated_key(node)
    pod.route("peer", 9000, peer.connect)
    pod.start().wait_until_ready()

    def signs_with(signing_key):
        count = len(peer.posts("/done"))
        pod.continuo("run", "Hello", key=key)
        wait_until(lambda: len(peer.posts("/done")) > count, pod.process)
        headers, body = peer.posts("/done")[-1]
        return headers["webhook-signature"] == signature(signing_key, headers, body)

    assert signs_with(old)
    patch = json.dumps({"stringData": {"hook": webhook_secret(new)}})
    namespace.kubectl("patch", "secret/keys", f"--patch={patch}")
    pod.sync_volumes()
    wait_until(lambda: signs_with(new), pod.process)


def test_a_command_runs_in_an_image_with_a_shell(namespace, node, upstream):
    namespace.secret("tools", {"token": "from-a-secret"})
    texts = {"pageSize": "050", "EMPTY": "", "GIT_AUTHOR_NAME": "Ada"}
    server = {
        "command": ["/bin/sh", "-c", SHELL_SERVER, "server", "1.10"],
        "env": texts | {"API_TOKEN": {"name": "tools", "key": "token"}},
        "approval": "never",
    }
    values = {"image": {"tag": image.SHELL_TAG}, "mcpServers": {"tools": server}, "agents": AGENTS}
    namespace.deploy("install", VALUES | values)

    offered, result = use_the_tool(node, start_service(node, upstream), upstream)
    assert sorted(offered) == ["tools__hidden", simulator.TOOL]
    assert result == "1.10/050/from-a-secret"


def test_check_says_that_the_plain_image_cannot_run_a_command(namespace, node, upstream):
    servers = {"tools": {"command": image.ENTRYPOINT}}
    namespace.deploy("install", VALUES | {"mcpServers": servers, "agents": AGENTS})

    check = start_service(node, upstream).exec("check", stdout=subprocess.PIPE)
    report, _ = check.communicate(timeout=PATIENCE)
    assert check.returncode == 1
    assert "/bin/sh" in report


def test_sidecars_are_confined_and_outlast_the_service(namespace):
    plain = {"name": "plain", "image": "tools", "args": ["--port", "8000", "two\nlines\n"]}
    writer = {"name": "writer", "image": "a", "securityContext": {"readOnlyRootFilesystem": False}}
    values = VALUES | {"sidecars": [writer, plain]}
    namespace.deploy("install", values)

    pod = namespace.service_pod()["spec"]
    (service,), (first, second) = pod["containers"], pod["initContainers"]
    confined = service["securityContext"]
    assert confined["readOnlyRootFilesystem"]
    assert first["securityContext"] == confined | writer["securityContext"]
    assert second["securityContext"] == confined
    assert plain.items() <= second.items()
    assert first["restartPolicy"] == second["restartPolicy"] == "Always"

    namespace.deploy("upgrade", values | {"maintenance": True})
    assert "initContainers" not in namespace.maintenance_pod()["spec"]


def use_the_tool(node, pod, upstream):
    """Returns the names of the tools that the model was offered, and the result that it got."""
    pod.continuo("run", "--agent=worker", simulator.TOOL, key=generated_key(node))
    first, second = (it["body"] for it in upstream.control("calls") if it["method"] == "POST")
    return [it["name"] for it in first["tools"]], second["input"][-1]["output"]


def webhook_secret(key):
    return f"whsec_{b64encode(key).decode()}"


def signature(key, headers, body):
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    return f"v1,{b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
