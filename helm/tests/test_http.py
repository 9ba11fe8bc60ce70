"""The Responses API of the chart's pods, as callers reach it through the Service."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from rig.cluster import RELEASE, helm
from rig.node import POD_IP
from rig.programs import CHART, wait_until
from rig.release import KEYLESS, VALUES, generated_key, http_caller, run_test_pod, start_service
from rig.responses import Caller, output_text, streamed_text, until_text
from rig.simulator import GATE

# How a gateway or a mesh calls a port that is declared as kubernetes.io/h2c.
H2C = {"http1": False, "http2": True}


@pytest.mark.parametrize(
    ("options", "version"), [({}, "HTTP/1.1"), (H2C, "HTTP/2")], ids=["HTTP/1.1", "h2c"]
)
def test_the_default_install_serves_its_key_only(namespace, node, upstream, options, version):
    notes = namespace.deploy("install", VALUES)
    host = f"continuo.{namespace.name}.svc:50051"
    assert f"http://{host}/v1\n" in notes
    pod = start_service(node, upstream)

    caller = http_caller(node, pod, generated_key(node), **options)
    response = caller.create({"input": "Say hello"}, {"host": host})
    assert (response.http_version, output_text(response)) == (version, upstream.only_answer())
    assert http_caller(node, pod, **options).get("/v1/models").status_code == 401


@pytest.mark.parametrize("is_background", [False, True], ids=["foreground", "background"])
def test_a_stream_resumes_exactly_across_a_pod_replacement(
    namespace, node, upstream, is_background
):
    namespace.deploy("install", VALUES)
    old, key = start_service(node, upstream), generated_key(node)
    events = http_caller(node, old, key).stream({"input": GATE, "background": is_background})
    received = until_text(events)

    namespace.deploy("upgrade", VALUES | {"settings": {"retention": "7d"}})
    old.stop()
    *more, interruption = events
    assert interruption["type"] == "error"
    received += more

    caller = http_caller(node, start_service(node, upstream), key)
    upstream.release()
    received += caller.resume(received)
    assert received == list(caller.replay(received))
    assert received[-1]["type"] == "response.completed"
    assert streamed_text(received) == upstream.only_answer()


def test_a_repeat_takes_over_an_unstreamed_call_that_a_drain_ended(namespace, node, upstream):
    namespace.deploy("install", VALUES)
    old, key, body = start_service(node, upstream), generated_key(node), {"input": GATE}
    with ThreadPoolExecutor() as threads:
        first = threads.submit(http_caller(node, old, key).create, body)
        wait_until(upstream.is_holding, old.process)
        old.stop()
    assert first.result().status_code == 503

    caller = http_caller(node, start_service(node, upstream), key)
    upstream.release()
    repeat = caller.create(body, {"x-stainless-retry-count": "1"})
    assert output_text(repeat) == upstream.only_answer()


def test_without_keys_only_known_names_are_answered(namespace, node, upstream):
    def route(hostname):
        return {"enabled": True, "parentRefs": [{"name": "gateway"}], "hostnames": [hostname]}

    values = KEYLESS | {
        "httpRoute": route("*.llm.example.com"),
        "grpcRoute": route("grpc.example.com"),
        "allowedHosts": ["continuo.internal"],
        "test": {"address": "tested.example.com:443"},
    }
    # The API server has no definitions of routes, so it gets only the objects that the pod needs.
    printed = helm("template", RELEASE, CHART, "--no-hooks", "-n", namespace.name, values=values)
    objects = filter(None, yaml.safe_load_all(printed))
    objects = (it for it in objects if not it["kind"].endswith("Route"))
    namespace.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(objects))
    pod = start_service(node, upstream)

    service = f"continuo.{namespace.name}"
    known = ["continuo", service, f"{service}.svc", f"{service}.svc.cluster.local."]
    known += ["a.llm.example.com", "grpc.example.com", "continuo.internal", "tested.example.com"]
    unknown = ["example.com", "continuo.other.svc", f"{service}.svc.example.com"]
    for options in ({}, H2C):
        with closing(Caller(pod.network, f"http://{POD_IP}:50051", **options)) as caller:
            statuses = {
                host: caller.get("/v1/models", host=f"{host}:50051").status_code
                for host in known + unknown
            }
        assert statuses == dict.fromkeys(known, 200) | dict.fromkeys(unknown, 403)


def test_only_the_pages_of_allowed_origins_may_call(namespace, node, upstream):
    origins = ["https://chat.example.com", "http://localhost:3000"]
    namespace.deploy("install", KEYLESS | {"allowedOrigins": origins})
    caller = http_caller(node, start_service(node, upstream))
    for origin in origins:
        response = caller.get("/v1/models", origin=origin)
        assert response.status_code == 200
        assert response.headers["access-control-allow-origin"] == origin
    assert caller.get("/v1/models", origin="https://example.com").status_code == 403


def test_the_http_test_fails_when_the_service_refuses_its_name(namespace, node, upstream):
    namespace.deploy("install", KEYLESS)
    manifest = namespace.service_pod()
    (container,) = manifest["spec"]["containers"]
    container["env"] = [it for it in container["env"] if it["name"] != "CONTINUO_ALLOWED_HOSTS"]
    pod = node.schedule(manifest)
    pod.route("model", 8080, upstream.connect)
    pod.start().wait_until_ready()
    assert [run_test_pod(node, it, pod) for it in namespace.test_pods()] == [0, 1]


def test_values_reused_from_a_chart_without_the_http_api_serve_it(namespace, node, upstream):
    absent = dict.fromkeys(["httpRoute", "allowedHosts", "allowedOrigins"])
    namespace.deploy("install", KEYLESS | absent)
    caller = http_caller(node, start_service(node, upstream))
    response = caller.create({"input": "Say hello"}, {"host": "continuo:50051"})
    assert output_text(response) == upstream.only_answer()


def test_the_alert_and_the_dashboard_tell_http_refusals_from_answers(namespace, node, upstream):
    narrow = VALUES["upstream"] | {"maxConcurrent": 1, "maxQueued": 1}
    namespace.deploy("install", {"upstream": narrow, "metrics": {"enabled": True}})
    pod = start_service(node, upstream)
    caller, body = http_caller(node, pod, generated_key(node)), {"input": GATE, "background": True}
    assert caller.create(body).status_code == 200
    wait_until(upstream.is_holding, pod.process)
    assert [caller.create(body).status_code for _ in range(2)] == [200, 429]
    pod.continuo("list", key=generated_key(node))

    with closing(Caller(pod.network, f"http://{POD_IP}:{pod.port('metrics')}")) as prometheus:
        lines = re.findall(r"(?m)^continuo_calls_total{(.*)}", prometheus.get("/metrics").text)
    series = [dict(re.findall(r'(\w+)="(.*?)"', line)) for line in lines]
    assert {it["code"] for it in series} == {"OK", "200", "429"}

    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    (alert,) = (it for it in group["rules"] if it["alert"] == "ContinuoRefusingRuns")
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    (panel,) = (it for it in panels if it["title"] == "Calls that failed")
    refusal = {"method": "POST /responses", "code": "429", "reason": "QUEUE_FULL"}
    for query in (alert["expr"], panel["targets"][0]["expr"]):
        assert [it for it in series if selects(query, it)] == [refusal]


def selects(query, labels):
    """Whether a PromQL query's matchers, but for the dashboard's variables, admit a series."""
    matchers = re.findall(r"""(\w+)(=~|!~|!=|=)["']([^$].*?)["']""", query)
    return all(
        bool(re.fullmatch(value if "~" in operator else re.escape(value), labels[name]))
        != operator.startswith("!")
        for name, operator, value in matchers
    )
