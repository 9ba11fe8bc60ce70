"""The console of the chart's pods, and the keys that open it."""

import json
import re

from rig.console import Browser
from rig.programs import run
from rig.release import KEYLESS, VALUES, generated_key, http_caller, start_service


def browser(node, pod):
    return Browser(http_caller(node, pod), "http://127.0.0.1:50051")


def start_run(pod, key=""):
    started = pod.continuo("run", "--detach", "--json", "Say hello", key=key)
    return json.loads(started)["run"]["id"]


def operator_key_from(notes, namespace):
    (command,) = re.findall(r"(?m)^  (kubectl .* get secret continuo-operator-key-.*)", notes)
    return run("sh", "-c", command, env=namespace.env)


def test_an_operator_lists_the_runs_of_every_tenant(namespace, node, upstream):
    namespace.secret("on-call", {"keys.txt": "the-key-of-whoever-is-on-call"})
    operators = {"admin": {}, "on-call": {"keySecret": {"name": "on-call", "key": "keys.txt"}}}
    notes = namespace.deploy("install", VALUES | {"tenants": {"web": {}}, "operators": operators})
    assert "http://127.0.0.1:50051/console\n" in notes
    pod = start_service(node, upstream)
    runs = {name: start_run(pod, generated_key(node, name)) for name in ("default", "web")}

    visitor = browser(node, pod)
    for key in (operator_key_from(notes, namespace), "the-key-of-whoever-is-on-call"):
        assert visitor.get("/runs").headers["location"].startswith("/console/sign-in")
        visitor.sign_in(key)
        assert visitor.listed_runs() == set(runs.values())
        visitor.submit("/sign-out")

    visitor.sign_in(generated_key(node, "web"))
    assert visitor.listed_runs() == {runs["web"]}


def test_without_tenants_only_the_console_asks_for_a_key(namespace, node, upstream):
    assert "The console needs a key" in namespace.deploy("install", KEYLESS)
    notes = namespace.deploy("upgrade", KEYLESS | {"operators": {"admin": {}}})
    pod = start_service(node, upstream)
    started, visitor = start_run(pod), browser(node, pod)

    assert visitor.get("/runs").headers["location"].startswith("/console/sign-in")
    visitor.sign_in(operator_key_from(notes, namespace))
    assert visitor.listed_runs() == {started}


def test_the_console_can_be_turned_off(namespace, node, upstream):
    notes = namespace.deploy("install", VALUES | {"console": {"enabled": False}})
    assert "console" not in notes
    caller = http_caller(node, start_service(node, upstream), generated_key(node))
    assert caller.get("/console/sign-in").status_code == 404
    assert caller.get("/v1/models").status_code == 200
