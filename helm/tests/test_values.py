"""What the chart refuses, and what it renders, without a cluster."""

import json
import re
import tomllib

import pytest
import yaml

from rig.cluster import helm, render
from rig.programs import CHART, ROOT, Refused

SLED = {"upstream": {"apiKey": "key"}}
POSTGRES = SLED | {"postgres": {"urlSecret": {"name": "database"}}}


@pytest.mark.parametrize("values", [SLED, POSTGRES], ids=["sled", "postgres"])
def test_lints(values):
    helm("lint", "--strict", CHART, values=values)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("replicaCount: 1", "replicaCount"),
        ("persistence: {sise: 1Gi}", "sise"),
        ("settings: {retension: 1d}", "retension"),
        ("agents: {a: {prompt: Hello}}", "prompt"),
        ("tenants: {a: {keySecret: {name: a, kye: a}}}", "kye"),
        ("extraUpstreams: {a: {baseUrl: 'http://a', base_url: a}}", "base_url"),
        ("extraUpstreams: {a: {apiKey: another-vendors}}", "baseUrl"),
        ("operators: {a: {agents: [a]}}", "agents"),
        ("console: {enable: false}", "enable"),
        ("replicas: 2", "replicas"),
        ("autoscaling: {enabled: true}", "autoscaling"),
        ("agents: {a b: {}}", "a b"),
        ("allowedHosts: ['a.example.com:443']", "allowedHosts"),
        ("allowedHosts: ['*']", "allowedHosts"),
        ("allowedOrigins: [chat.example.com]", "allowedOrigins"),
        ("allowedOrigins: ['https://*.example.com']", "allowedOrigins"),
        ("allowedOrigins: ['https://example.com/chat']", "allowedOrigins"),
        ("httpRoute: {hostnames: ['https://example.com']}", "hostnames"),
        ("httpRoute: {timeout: 1d}", "timeout"),
    ],
)
def test_the_schema_refuses(mistake, cause):
    with pytest.raises(Refused, match=f"(?s)schema.*{cause}"):
        render(SLED | yaml.safe_load(mistake))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("upstream: {}", "OpenAI needs a key"),
        ("upstream: {apiKey: a, apiKeySecret: {name: a}}", "only one of"),
        ("extraUpstreams: {default: {baseUrl: 'http://a'}}", "belongs to `upstream`"),
        ("agents: {a: {upstream: absent}}", "absent is not in extraUpstreams"),
        ("tenants: {a: {agents: [absent]}}", "absent is not in agents"),
        ("tenants: {Web_1: {}}", "or set keySecret"),
        ("tenants: {default: null}", "any pod could read every run"),
        ("operators: {On_call: {}}", "operators.On_call: .* or set keySecret"),
        ("{tenants: {default: null}, operators: {a: {}}}", "any pod could read every run"),
        (
            "{tenants: {a: {keySecret: {name: keys}}},"
            " operators: {b: {keySecret: {name: keys, key: api-key}}}}",
            "operators.b: tenants.a has the same keySecret",
        ),
        (
            "{httpRoute: {enabled: true, parentRefs: [{name: a}], console: true},"
            " console: {enabled: false}}",
            "needs console.enabled",
        ),
        (
            "{httpRoute: {enabled: true, parentRefs: [{name: a}], hostnames: [a], console: true},"
            " tenants: {default: null}, allowUnauthenticated: true}",
            "name an operator",
        ),
        ("allowUnauthenticated: true", "no effect"),
        ("tls: {clientCaSecret: {name: a}}", "needs tls.secretName"),
        ("postgres: {caSecret: {name: a}}", "needs postgres.urlSecret"),
        ("metrics: {serviceMonitor: {enabled: true}}", "needs metrics.enabled"),
        ("grpcRoute: {enabled: true}", "needs parentRefs"),
        ("httpRoute: {enabled: true}", "needs parentRefs"),
        (
            "{httpRoute: {enabled: true, parentRefs: [{name: a}]},"
            " tenants: {default: null}, allowUnauthenticated: true}",
            "set httpRoute.hostnames or allowedHosts",
        ),
    ],
)
def test_values_that_cannot_work_are_refused(mistake, cause):
    with pytest.raises(Refused, match=cause):
        render(SLED | yaml.safe_load(mistake))


def test_every_example_in_the_manual_renders():
    manual = (ROOT / "docs/operations/kubernetes.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        render(SLED | yaml.safe_load(example))


def test_the_chart_has_the_version_of_the_crate():
    crate = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == crate["version"]


@pytest.mark.parametrize("values", [SLED, POSTGRES], ids=["sled", "postgres"])
def test_the_grace_period_outlasts_the_drain(values):
    objects = render(values | {"drainSeconds": 3600})
    (pod,) = (it["spec"]["template"]["spec"] for it in objects.values() if is_workload(it))
    (container,) = pod["containers"]
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"] if values is POSTGRES else 0
    assert "--drain-grace=3600s" in container["args"]
    assert pod["terminationGracePeriodSeconds"] > pause + 3600


def test_no_operator_shares_a_key_or_a_file_with_a_tenant():
    operators = {"default": {}, "On_call": {"keySecret": {"name": "own"}}}
    objects = render(SLED | {"tenants": {"operator-default": {}}, "operators": operators})
    config = tomllib.loads(objects["ConfigMap", "continuo"]["data"]["continuo.toml"])
    volume = objects["StatefulSet", "continuo"]["spec"]["template"]["spec"]["volumes"][0]
    secrets = (it["secret"] for it in volume["projected"]["sources"] if "secret" in it)
    secret_by_file = {it["items"][0]["path"]: it["name"] for it in secrets}

    def secret_by_holder(section):
        return {name: secret_by_file[it["keys"][0]["file"]] for name, it in config[section].items()}

    assert secret_by_holder("tenants") == {
        "default": "continuo-key-default",
        "operator-default": "continuo-key-operator-default",
    }
    assert secret_by_holder("operators") == {
        "default": "continuo-operator-key-default",
        "On_call": "own",
    }
    assert {name for kind, name in objects if kind == "Secret"} == {*secret_by_file.values()} - {
        "own"
    }


def test_values_reused_from_a_chart_without_the_console_mean_its_defaults():
    values = SLED | {"tenants": {"default": {"keySecret": {"name": "keys"}}}, "httpRoute": route()}
    absent = {"operators": None, "console": None, "httpRoute": route() | {"console": None}}
    assert render(values | absent) == render(values)


def test_long_release_names_stay_valid_and_apart():
    metrics = {"metrics": {"enabled": True}}
    first, second = (render(SLED | metrics, "a" * 52 + end).keys() for end in "bc")
    assert not first & second
    assert all(len(name) <= 63 for kind, name in first if kind == "Service")
    assert all(len(name) <= 52 for kind, name in first if kind == "StatefulSet")


def test_a_policy_with_no_peers_admits_only_the_test():
    policy = {"enabled": True, "apiFrom": [], "metricsFrom": []}
    objects = render(SLED | {"networkPolicy": policy, "metrics": {"enabled": True}})
    (rule,) = objects["NetworkPolicy", "continuo"]["spec"]["ingress"]
    (peer,) = rule["from"]
    for name in ("continuo-test", "continuo-test-http"):
        labels = objects["Pod", name]["metadata"]["labels"]
        assert peer["podSelector"]["matchLabels"].items() <= labels.items()
    assert peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "test"


def test_workload_identity_marks_the_account_and_the_pod():
    objects = render(
        {
            "upstream": {"baseUrl": "https://example.openai.azure.com"},
            "azureWorkloadIdentity": {"clientId": "client", "tenantId": "directory"},
        }
    )
    assert objects["ServiceAccount", "continuo"]["metadata"]["annotations"] == {
        "azure.workload.identity/client-id": "client",
        "azure.workload.identity/tenant-id": "directory",
    }
    pod = objects["StatefulSet", "continuo"]["spec"]["template"]
    assert pod["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    assert pod["spec"]["serviceAccountName"] == "continuo"


def test_the_route_leads_to_the_service():
    route = {"enabled": True, "parentRefs": [{"name": "gateway"}]}
    objects = render(SLED | {"grpcRoute": route, "service": {"port": 80}})
    (rule,) = objects["GRPCRoute", "continuo"]["spec"]["rules"]
    assert rule["backendRefs"] == [{"name": "continuo", "port": 80}]
    assert objects["Service", "continuo"]["spec"]["ports"][0]["port"] == 80


def route(hostnames=(), **parent):
    parents = [{"name": "gateway", **parent}]
    return {"enabled": True, "parentRefs": parents, "hostnames": list(hostnames)}


def test_the_http_route_leads_to_the_service_and_limits_no_call():
    def only_rule(**values):
        objects = render(SLED | {"httpRoute": route() | values, "service": {"port": 80}})
        (rule,) = objects["HTTPRoute", "continuo"]["spec"]["rules"]
        return rule

    def prefixes(*paths):
        return [{"path": {"type": "PathPrefix", "value": path}} for path in paths]

    assert only_rule() == {
        "matches": prefixes("/v1", "/openai"),
        "timeouts": {"request": "0s"},
        "backendRefs": [{"name": "continuo", "port": 80}],
    }
    assert only_rule(grpc=True)["matches"] == prefixes("/v1", "/openai", "/continuo.v1.RunService")
    assert only_rule(console=True)["matches"] == prefixes("/v1", "/openai", "/console")
    assert only_rule(timeout="1h30m")["timeouts"] == {"request": "1h30m"}
    assert "timeouts" not in only_rule(timeout="")


@pytest.mark.parametrize(
    ("http", "grpc"),
    [
        (route(), route()),
        (route(["a.example.com"]), route()),
        (route(["a.example.com"]), route(["b.example.com", "a.example.com"])),
        (route(["*.example.com"]), route(["a.b.example.com"])),
        (route(["a.example.com"], namespace="default"), route(["*.example.com"], kind="Gateway")),
    ],
)
def test_routes_that_share_a_listener_and_a_host_name_are_refused(http, grpc):
    with pytest.raises(Refused, match="only one of an httpRoute and a grpcRoute"):
        render(SLED | {"httpRoute": http, "grpcRoute": grpc})


@pytest.mark.parametrize(
    ("http", "grpc"),
    [
        (route(["example.com"]), route(["*.example.com"])),
        (route(["a.example.com"]), route(["grpc.a.example.com"])),
        (route(sectionName="http"), route(sectionName="grpc")),
        (route(["a.example.com"]), route(["a.example.com"], name="other")),
    ],
)
def test_routes_that_are_apart_stand_side_by_side(http, grpc):
    objects = render(SLED | {"httpRoute": http, "grpcRoute": grpc})
    for kind, values in (("HTTPRoute", http), ("GRPCRoute", grpc)):
        spec = objects[kind, "continuo"]["spec"]
        assert spec["parentRefs"] == values["parentRefs"]
        assert spec.get("hostnames", []) == values["hostnames"]


@pytest.mark.parametrize(
    ("values", "protocol"),
    [
        ({}, "kubernetes.io/h2c"),
        ({"tls": {"secretName": "server"}}, "https"),
        ({"service": {"appProtocol": "grpc"}}, "grpc"),
        ({"service": {"appProtocol": ""}}, None),
    ],
)
def test_the_port_declares_its_protocol(values, protocol):
    (port,) = render(SLED | values)["Service", "continuo"]["spec"]["ports"]
    assert (port["name"], port.get("appProtocol")) == ("grpc", protocol)


def test_the_monitor_selects_only_the_metrics_service():
    objects = render(SLED | {"metrics": {"enabled": True, "serviceMonitor": {"enabled": True}}})
    monitor = objects["ServiceMonitor", "continuo"]["spec"]
    (service,) = (
        it
        for (kind, _), it in objects.items()
        if kind == "Service"
        and monitor["selector"]["matchLabels"].items() <= it["metadata"]["labels"].items()
    )
    assert [it["name"] for it in service["spec"]["ports"]] == [monitor["endpoints"][0]["port"]]


def test_the_dashboard_and_the_alerts_ship_unchanged():
    on = {"enabled": True}
    objects = render(SLED | {"metrics": on | {"prometheusRule": on, "dashboard": on}})
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert objects["PrometheusRule", "continuo"]["spec"] == alerts
    (dashboard,) = objects["ConfigMap", "continuo-dashboard"]["data"].values()
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())


def is_workload(manifest):
    return manifest["kind"] in ("StatefulSet", "Deployment")
