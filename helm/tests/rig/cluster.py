"""A real kube-apiserver on loopback. It admits and stores objects, and runs none of them."""

import json
import secrets
from contextlib import ExitStack, contextmanager

import trustme
import yaml

from .programs import CHART, environment, free_port, run, running, succeeds, wait_until

RELEASE = "continuo"


@contextmanager
def api_server(folder):
    """Yields the environment in which helm and kubectl reach it."""
    authority, token = trustme.CA(), secrets.token_hex()
    identity = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    identity.private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")

    store, port = f"http://127.0.0.1:{free_port()}", free_port()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    env = environment(HOME=str(folder), KUBECONFIG=str(folder / "kubeconfig"))

    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        "--listen-peer-urls=http://127.0.0.1:0",
        "--unsafe-no-fsync",
    ]
    server = [
        "kube-apiserver",
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={pem}",
        f"--tls-private-key-file={pem}",
        f"--token-auth-file={folder}/tokens.csv",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={pem}",
        f"--service-account-signing-key-file={pem}",
        "--service-cluster-ip-range=10.96.0.0/16",
        # With no controller to lift its finalizer, a deleted claim would look like a kept one.
        "--disable-admission-plugins=StorageObjectInUseProtection",
    ]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        processes = [stack.enter_context(running(*it, stderr=log)) for it in (etcd, server)]
        wait_until(
            lambda: succeeds(lambda: run("kubectl", "get", "--raw=/readyz", env=env)), *processes
        )
        yield env


def helm(*arguments, values, env=None):
    return run("helm", *arguments, "--values=-", stdin=yaml.safe_dump(values), env=env)


def render(values, release=RELEASE):
    """What `helm template` prints, by kind and name."""
    objects = filter(None, yaml.safe_load_all(helm("template", release, CHART, values=values)))
    return {(it["kind"], it["metadata"]["name"]): it for it in objects}


class Namespace:
    """A new namespace that enforces the restricted profile, with room for one release."""

    def __init__(self, env):
        self.env, self.name = env, f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("Namespace", {"name": self.name, "labels": labels})

    def kubectl(self, *arguments, stdin=""):
        return run("kubectl", "--namespace", self.name, *arguments, stdin=stdin, env=self.env)

    def helm(self, *arguments):
        return run("helm", "--namespace", self.name, *arguments, env=self.env)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def create(self, kind, metadata, *flags, **fields):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
        command = ("create", "--filename=-", "--output=json", *flags)
        return json.loads(self.kubectl(*command, stdin=json.dumps(manifest)))

    def secret(self, name, data):
        self.create("Secret", {"name": name}, stringData=data)

    def deploy(self, verb, values):
        """Installs or upgrades the release, and returns what Helm prints."""
        return helm(verb, RELEASE, CHART, "--namespace", self.name, values=values, env=self.env)

    def admit(self, template):
        """Submits a pod as a controller would, and returns it with the server's defaults."""
        metadata = {"generateName": "pod-", **template["metadata"]}
        return self.create("Pod", metadata, "--dry-run=server", spec=template["spec"])

    def workload(self):
        found = self.get("statefulsets,deployments", f"--field-selector=metadata.name={RELEASE}")
        (workload,) = found["items"]
        return workload

    def service_pod(self):
        return self.admit(self.workload()["spec"]["template"])

    def maintenance_pod(self):
        return self.admit(self.get("deployment", f"{RELEASE}-maintenance")["spec"]["template"])

    def test_pods(self):
        """The pods of `helm test`, in the order in which it runs them."""
        hooks = filter(None, yaml.safe_load_all(self.helm("get", "hooks", RELEASE)))
        weight = "helm.sh/hook-weight"
        in_order = sorted(hooks, key=lambda it: int(it["metadata"]["annotations"][weight]))
        return [self.admit(hook) for hook in in_order]
