"""Steps that the tests of running pods share."""

import json
import ssl
from contextlib import closing

from . import simulator
from .cluster import RELEASE
from .programs import wait_until
from .responses import Caller

VALUES = {
    "upstream": {"baseUrl": "http://model:8080/v1", "model": "simulated", "apiKey": simulator.KEY}
}
KEYLESS = VALUES | {"tenants": {"default": None}, "allowUnauthenticated": True}


def schedule_service(node, upstream):
    pod = node.schedule(node.namespace.service_pod())
    pod.route("model", 8080, upstream.connect)
    return pod


def start_service(node, upstream):
    return schedule_service(node, upstream).start().wait_until_ready()


def helm_test(node, backend):
    """The exit code of the first pod of `helm test` that fails, or else 0."""
    codes = (run_test_pod(node, it, backend) for it in node.namespace.test_pods())
    return next(filter(None, codes), 0)


def run_test_pod(node, manifest, backend):
    pod = node.schedule(manifest)
    pod.route_to_service(RELEASE, backend)
    return pod.start().exit_code()


def http_caller(node, backend, key="", **options):
    """A caller of the Responses API in another pod, whose connections the Service carries."""
    pod = node.schedule(node.namespace.test_pods()[0])
    url = f"http://127.0.0.1:{pod.route_to_service(RELEASE, backend)}"
    return node.enter_context(closing(Caller(pod.network, url, key, **options)))


def generated_key(node, tenant="default"):
    return node.data("secret", f"continuo-key-{tenant}")["api-key"].decode()


def start_half_a_run(pod, upstream, key, *flags, gate=simulator.GATE):
    """Returns the run's first resume token, once the upstream has stopped halfway."""
    started = pod.continuo("run", "--detach", "--json", *flags, gate, key=key)
    token = json.loads(started)["resume_token"]
    wait_until(
        lambda: upstream.is_holding(gate) and pod.continuo("poll", token, key=key), pod.process
    )
    return token


def tls_secret(authority, name):
    """The keys of a Secret such as cert-manager writes."""
    identity = authority.issue_cert(name)
    pems = {
        "tls.crt": identity.cert_chain_pems[0],
        "tls.key": identity.private_key_pem,
        "ca.crt": authority.cert_pem,
    }
    return {key: pem.bytes().decode() for key, pem in pems.items()}


def tls_server(authority, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context
