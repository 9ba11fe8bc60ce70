"""Installing, upgrading and uninstalling, as a real API server sees them."""

from base64 import b64decode

import pytest
import yaml

from rig.cluster import RELEASE, render
from rig.programs import Refused

SLED = {"upstream": {"apiKey": "key"}}
POSTGRES = SLED | {"postgres": {"urlSecret": {"name": "database"}}}
both_modes = pytest.mark.parametrize("values", [SLED, POSTGRES], ids=["sled", "postgres"])


def generated_key(namespace, tenant="default"):
    return b64decode(namespace.get("secret", f"continuo-key-{tenant}")["data"]["api-key"])


@both_modes
def test_an_upgrade_keeps_the_key_and_replaces_pods_only_for_a_change(namespace, values):
    namespace.deploy("install", values)
    key, installed = generated_key(namespace), namespace.workload()["spec"]
    assert len(key) >= 32

    namespace.deploy("upgrade", values)
    assert namespace.workload()["spec"] == installed

    namespace.deploy("upgrade", values | {"tenants": {"web": {}}})
    assert namespace.workload()["spec"]["template"] != installed["template"]
    assert generated_key(namespace) == key != generated_key(namespace, "web")


@both_modes
def test_the_restricted_profile_admits_the_pods(namespace, values):
    namespace.deploy("install", values)
    for pod in (namespace.service_pod(), *namespace.test_pods()):
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert not pod["spec"]["enableServiceLinks"]
        assert "serviceAccountToken" not in str(pod["spec"].get("volumes"))


def test_the_restricted_profile_refuses_a_lax_pod(namespace):
    namespace.deploy("install", SLED | {"securityContext": {"allowPrivilegeEscalation": True}})
    with pytest.raises(Refused, match='violates PodSecurity "restricted'):
        namespace.service_pod()


def test_rendering_again_without_the_cluster_cannot_change_the_key(namespace):
    def apply():
        secret = render(SLED)["Secret", "continuo-key-default"]
        secret["metadata"]["namespace"] = namespace.name
        namespace.kubectl("apply", "--filename=-", stdin=yaml.safe_dump(secret))

    apply()
    key = generated_key(namespace)
    with pytest.raises(Refused, match="immutable"):
        apply()
    assert generated_key(namespace) == key


def test_rendering_is_repeatable_with_a_key_secret():
    values = SLED | {"tenants": {"default": {"keySecret": {"name": "keys"}}}}
    assert render(values) == render(values)


def test_a_deleted_key_is_generated_anew(namespace):
    namespace.deploy("install", SLED)
    leaked = generated_key(namespace)
    namespace.kubectl("delete", "secret", "continuo-key-default")
    namespace.deploy("upgrade", SLED)
    assert generated_key(namespace) != leaked


def test_an_upgrade_keeps_the_key_of_an_operator(namespace):
    def keys_after(verb):
        namespace.deploy(verb, SLED | {"operators": {"admin": {}}})
        return namespace.get("secret", "continuo-operator-key-admin")["data"]

    assert keys_after("install") == keys_after("upgrade")


def test_only_the_volume_survives_an_uninstall(namespace):
    namespace.deploy("install", SLED)
    namespace.helm("uninstall", RELEASE)
    kinds = "all,configmaps,secrets,serviceaccounts,persistentvolumeclaims"
    assert namespace.kubectl("get", kinds, "-o=name") == "persistentvolumeclaim/continuo-data\n"


def test_a_release_moves_to_postgres_and_scales(namespace):
    namespace.deploy("install", SLED | {"replicas": 0})
    workload = namespace.workload()
    assert (workload["kind"], workload["spec"]["replicas"]) == ("StatefulSet", 0)
    assert not namespace.get("poddisruptionbudgets")["items"]

    namespace.deploy("upgrade", POSTGRES)
    workload = namespace.workload()
    assert (workload["kind"], workload["spec"]["replicas"]) == ("Deployment", 2)
    assert workload["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    budget = namespace.get("poddisruptionbudget", "continuo")
    assert budget["spec"]["selector"] == workload["spec"]["selector"]
    namespace.get("persistentvolumeclaim", "continuo-data")

    scaled = POSTGRES | {"autoscaling": {"enabled": True}}
    namespace.deploy("upgrade", scaled)
    target = namespace.get("horizontalpodautoscaler", "continuo")["spec"]["scaleTargetRef"]
    namespace.kubectl("scale", f"{target['kind']}/{target['name']}", "--replicas=5")
    namespace.deploy("upgrade", scaled | {"podLabels": {"team": "ml"}})
    assert namespace.workload()["spec"]["replicas"] == 5

    namespace.deploy("upgrade", scaled | {"maintenance": True})
    assert namespace.workload()["spec"]["replicas"] == 0
    namespace.deploy("upgrade", scaled)
    assert namespace.workload()["spec"]["replicas"] > 0, "an autoscaler does not scale from zero"


def test_the_options_for_operators_are_admitted(namespace):
    values = yaml.safe_load("""
        image: {repository: example.com/continuo, tag: "1", pullSecrets: [registry]}
        service: {type: LoadBalancer, port: 443, annotations: {a: b}}
        serviceAccount: {name: caller, annotations: {a: b}}
        metrics: {enabled: true}
        networkPolicy: {enabled: true, egress: [{ports: [{port: 443}]}]}
        disruptionBudget: {maxUnavailable: 25%}
        podAnnotations: {a: b}
        nodeSelector: {pool: general}
        rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: ssd, operator: Exists}]}]
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]
        tolerations: [{key: spot, operator: Exists}]
        topologySpreadConstraints:
          - {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
        extraEnv: [{name: NO_PROXY, value: .svc}]
        extraVolumes: [{name: scratch, emptyDir: {}}]
        extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
    """)
    namespace.deploy("install", POSTGRES | values)
    service, tests = namespace.service_pod(), namespace.test_pods()
    assert service["spec"]["affinity"] == values["affinity"]
    assert [list(it["spec"]["affinity"]) for it in tests] == [["nodeAffinity"]] * 2
    for pod in (service, *tests):
        assert pod["spec"]["serviceAccountName"] == "caller"
        assert pod["spec"]["nodeSelector"] == {"pool": "general"}
        assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
        assert pod["spec"]["containers"][0]["image"] == "example.com/continuo:1"
    assert namespace.get("networkpolicy", "continuo")["spec"]["policyTypes"][-1] == "Egress"
