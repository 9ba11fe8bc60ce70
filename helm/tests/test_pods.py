"""The binary, run with exactly the arguments, variables and files of the chart's default mode."""

import json
import re
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import trustme

from rig import simulator
from rig.cluster import RELEASE
from rig.node import POD_IP
from rig.programs import CHART, PATIENCE, Refused, run, succeeds, wait_until
from rig.release import (
    VALUES,
    generated_key,
    helm_test,
    schedule_service,
    start_half_a_run,
    start_service,
    tls_secret,
    tls_server,
)


def test_the_default_install_is_confined_and_serves_its_key_only(namespace, node, upstream):
    notes = namespace.deploy("install", VALUES)
    pod = start_service(node, upstream)

    process = Path(f"/proc/{pod.process.pid}")
    status = (process / "status").read_text()
    assert "Uid:\t65532\t65532" in status
    assert "CapEff:\t0000000000000000" in status
    with pytest.raises(OSError, match="Read-only"):
        (process / "root/file").touch()

    (export,) = re.findall(r"export CONTINUO_API_KEY=.*", notes)
    key = run("sh", "-c", f'{export}; printf %s "$CONTINUO_API_KEY"', env=namespace.env)
    assert pod.continuo("run", "Say hello", key=key) == upstream.only_answer()
    with pytest.raises(Refused, match="key"):
        pod.continuo("list")

    assert pod.exec("check").wait(PATIENCE) == 0
    assert helm_test(node, pod) == 0


def test_a_run_outlives_an_upgrade_and_a_reinstall(namespace, node, upstream):
    namespace.deploy("install", VALUES)
    old, key = start_service(node, upstream), generated_key(node)
    token = start_half_a_run(old, upstream, key)

    namespace.deploy("upgrade", VALUES | {"settings": {"retention": "7d"}})
    old.stop()
    new = start_service(node, upstream)
    upstream.release()
    assert new.continuo("stream", token, key=key) == upstream.only_answer()

    namespace.helm("uninstall", RELEASE)
    new.stop()
    namespace.deploy("install", VALUES)
    text = start_service(node, upstream).continuo("stream", token, key=generated_key(node))
    assert text == upstream.only_answer()


def test_a_draining_pod_is_alive_but_not_ready(namespace, node, upstream):
    agents = {"quick": {"background": False}}
    namespace.deploy("install", VALUES | {"agents": agents, "drainSeconds": PATIENCE})
    pod = start_service(node, upstream)
    pod.continuo("run", "--detach", "--agent=quick", simulator.GATE, key=generated_key(node))
    wait_until(upstream.is_holding, pod.process)

    pod.process.terminate()
    wait_until(lambda: not pod.passes("readiness"), pod.process)
    assert pod.passes("liveness")
    upstream.release()
    assert pod.exit_code() == 0


def test_a_pod_with_every_setting_gets_ready_without_its_upstream(namespace, node):
    schema = json.loads((CHART / "values.schema.json").read_text())
    examples = {"#/definitions/time": "1m 30s", "#/definitions/size": "64 MiB"}
    settings = {
        name: rule["enum"][-1] if "enum" in rule else examples[rule["$ref"]]
        for name, rule in schema["properties"]["settings"]["properties"].items()
    }
    telemetry = {"metrics": {"enabled": True}, "tracing": {"endpoint": "http://localhost:4317"}}
    namespace.deploy("install", VALUES | telemetry | {"settings": settings | {"log": "warn"}})
    pod = node.schedule(namespace.service_pod()).start().wait_until_ready()

    (port,) = namespace.get("service", "continuo-metrics")["spec"]["ports"]
    url = f"http://{POD_IP}:{pod.port(port['targetPort'])}/metrics"
    with pod.network.call(build_opener(ProxyHandler({})).open, url) as response:
        assert b"continuo_" in response.read()


def test_agents_and_tenants_arrive_as_written(namespace, node, upstream):
    instructions = 'Say "{{ .Values }}" or $(HOME).\n\n\tC:\\new \'\'\' """ é 🎻 \u2028 \x7f <b>'
    ordered = '{"metadata": {"z": "1", "a": "2"}}'
    authority = trustme.CA()
    namespace.secret("keys", {"web.txt": "# Old, then new.\nfirst-key\nsecond-key\n"})
    namespace.secret("options", {"options.json": '{"user": "from-a-secret"}'})
    namespace.secret("private", tls_secret(authority, "private") | {"token": simulator.KEY})
    private = {
        "baseUrl": "https://private:8443/v1",
        "apiKeySecret": {"name": "private", "key": "token"},
        "caSecret": {"name": "private"},
        "headers": {"x-team": "ml", "x-gateway-token": {"name": "private", "key": "token"}},
        "maxConcurrent": 2_000_000,
        "background": False,
        "store": False,
        "gateway": True,
    }
    down = {"baseUrl": "http://127.0.0.1:1/v1", "api": "chat_completions", "continuation": "off"}
    fallbacks = [{"upstream": "default", "model": "spare"}]
    agents = {
        "careful": {"upstream": "down", "maxConcurrent": 2, "fallbacks": fallbacks},
        "plain.v1": {"instructions": instructions, "options": {"max_output_tokens": 2_000_000}},
        "ordered": {"options": ordered, "background": False},
        "private": {"upstream": "own", "model": "other", "optionsSecret": {"name": "options"}},
    }
    web = {"keySecret": {"name": "keys", "key": "web.txt"}, "agents": ["ordered"]}
    tenants = {"Web_1": web | {"maxConcurrent": 5, "upstreamIds": False, "allowOverrides": True}}
    values = {
        "extraUpstreams": {"own": private, "down": down},
        "agents": agents,
        "tenants": tenants,
    }
    namespace.deploy("install", VALUES | values)
    pod, context = schedule_service(node, upstream), tls_server(authority, "private")
    pod.route("private", 8443, upstream.connect, lambda _, writer: writer.start_tls(context))
    pod.start().wait_until_ready()

    key = generated_key(node)
    pod.continuo("run", "--agent=plain.v1", "Hello", key=key)
    pod.continuo("run", "--agent=ordered", "Hello", key="second-key")
    pod.continuo("run", "--agent=private", "Hello", key=key)
    pod.continuo("run", "--agent=careful", "Hello", key=key)
    with pytest.raises(Refused, match="agent"):
        pod.continuo("run", "--agent=private", "Hello", key="second-key")

    plain, in_order, own, moved = (it for it in upstream.control("calls") if it["method"] == "POST")
    assert moved["body"]["model"] == "spare"
    assert plain["body"]["instructions"] == instructions
    assert repr(plain["body"]["max_output_tokens"]) == "2000000"
    assert in_order["body"]["metadata"] == json.loads(ordered)["metadata"]
    assert not in_order["body"].get("background")
    assert (own["body"].get("background"), own["body"]["store"]) == (None, False)
    assert (own["body"]["model"], own["body"]["user"]) == ("other", "from-a-secret")
    assert own["headers"]["x-team"] == "ml"


def test_a_key_secret_rotates_without_a_restart(namespace, node, upstream):
    namespace.secret("keys", {"api-key": "old-key"})
    namespace.deploy("install", VALUES | {"tenants": {"default": {"keySecret": {"name": "keys"}}}})
    pod = start_service(node, upstream)
    pod.continuo("list", key="old-key")

    namespace.kubectl("patch", "secret/keys", '--patch={"stringData": {"api-key": "new-key"}}')
    assert helm_test(node, pod) == 1, "the pod has yet to see the key that the test uses"
    pod.sync_volumes()
    wait_until(lambda: succeeds(lambda: pod.continuo("list", key="new-key")), pod.process)
    with pytest.raises(Refused, match="key"):
        pod.continuo("list", key="old-key")
    assert helm_test(node, pod) == 0


@pytest.mark.parametrize("is_mutual", [False, True], ids=["keys", "client certificates"])
def test_tls_leaves_the_probes_and_the_test_working(namespace, node, upstream, is_mutual):
    namespace.secret("server", tls_secret(trustme.CA(), f"continuo.{namespace.name}.svc"))
    values = VALUES | {"tls": {"secretName": "server"}, "service": {"port": 443}}
    if is_mutual:
        namespace.secret("client", tls_secret(trustme.CA(), "client"))
        values["tls"]["clientCaSecret"] = {"name": "client"}
        values |= {"tenants": {"default": None}, "test": {"clientSecretName": "client"}}
    namespace.deploy("install", values)
    pod = start_service(node, upstream)
    assert len(namespace.test_pods()) == (1 if is_mutual else 2)
    assert helm_test(node, pod) == 0


def test_a_service_without_keys_has_to_be_asked_for(namespace, node, upstream):
    values = {"tenants": {"default": None}, "allowUnauthenticated": True}
    namespace.deploy("install", VALUES | values)
    assert helm_test(node, start_service(node, upstream)) == 0


def test_a_user_that_the_cluster_assigns_works(namespace, node, upstream):
    ids = {"runAsUser": 1000660000, "runAsGroup": 0, "fsGroup": 1000660000}
    namespace.deploy("install", VALUES | {"podSecurityContext": ids})
    assert helm_test(node, start_service(node, upstream)) == 0
