"""The binary, run as the chart's replicas on a real PostgreSQL."""

import os
import secrets
import socket
from subprocess import PIPE
from urllib.parse import urlsplit

import psycopg
import pytest
import trustme

from rig.image import RELEASED_TAG
from rig.programs import PATIENCE, succeeds, wait_until
from rig.release import (
    VALUES,
    generated_key,
    helm_test,
    http_caller,
    schedule_service,
    start_half_a_run,
    start_service,
    tls_server,
)
from rig.responses import streamed_text, until_text
from rig.simulator import GATE, OTHER_GATE

POSTGRES = VALUES | {"postgres": {"urlSecret": {"name": "database"}}}


class Database:
    """A database of the test's own, which pods know as `database:5432`."""

    def __init__(self, server, name):
        self._server = urlsplit(server)
        self.url = f"postgres://{self._server.netloc.rpartition('@')[0]}@database:5432/{name}"

    def route(self, pod, greet=None):
        address = (self._server.hostname, self._server.port or 5432)
        return pod.route("database", 5432, lambda: socket.create_connection(address), greet)


@pytest.fixture
def database():
    server, name = os.environ["CONTINUO_TEST_POSTGRES"], f"chart_{secrets.token_hex(8)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield Database(server, name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def start_replica(node, upstream, database):
    pod = schedule_service(node, upstream)
    database.route(pod)
    return pod.start()


def test_a_run_outlives_a_rolling_upgrade(database, namespace, node, upstream):
    namespace.secret("database", {"url": database.url})
    namespace.deploy("install", POSTGRES)
    old = [start_replica(node, upstream, database) for _ in range(2)]
    for pod in old:
        pod.wait_until_ready()
    key = generated_key(node)
    token = start_half_a_run(old[0], upstream, key)

    namespace.deploy("upgrade", POSTGRES | {"settings": {"retention": "7d"}})
    for pod in old:
        new = start_replica(node, upstream, database).wait_until_ready()
        pod.stop()
    upstream.release()
    assert new.continuo("stream", token, key=key) == upstream.only_answer()
    assert helm_test(node, new) == 0


def test_an_http_stream_resumes_on_another_replica(database, namespace, node, upstream):
    namespace.secret("database", {"url": database.url})
    namespace.deploy("install", POSTGRES)
    old, new = (start_replica(node, upstream, database).wait_until_ready() for _ in range(2))
    key = generated_key(node)
    events = http_caller(node, old, key).stream({"input": GATE})
    received = until_text(events)

    old.stop()
    *more, interruption = events
    assert interruption["type"] == "error"
    received += more
    upstream.release()
    caller = http_caller(node, new, key)
    received += caller.resume(received)
    assert received == list(caller.replay(received))
    assert streamed_text(received) == upstream.only_answer()


def test_runs_outlive_an_upgrade_from_the_last_release(database, namespace, node, upstream):
    namespace.secret("database", {"url": database.url})
    values = POSTGRES | {"agents": {"foreground": {"background": False}}, "drainSeconds": PATIENCE}
    namespace.deploy("install", values | {"image": {"tag": RELEASED_TAG}})
    old, key = start_replica(node, upstream, database).wait_until_ready(), generated_key(node)
    tokens = [
        start_half_a_run(old, upstream, key),
        start_half_a_run(old, upstream, key, "--agent=foreground", gate=OTHER_GATE),
    ]

    def is_listening(pod):
        return succeeds(lambda: pod.connect("grpc").close())

    # A Deployment stops the old pod only once the new one is ready.
    namespace.deploy("upgrade", values)
    new = start_replica(node, upstream, database).wait_until_ready()
    assert not is_listening(new), "the new release serves beside the old one"
    old.process.terminate()
    wait_until(lambda: not old.passes("readiness"), old.process)
    upstream.release(OTHER_GATE)
    assert old.exit_code() == 0

    wait_until(lambda: is_listening(new), new.process)
    upstream.release()
    answers = [new.continuo("stream", token, key=key) for token in tokens]
    assert answers == [response["text"] for response in upstream.control("responses")]
    assert helm_test(node, new) == 0


def test_a_live_run_moves_from_the_volume_to_postgres(database, namespace, node, upstream):
    namespace.deploy("install", VALUES)
    old, key = start_service(node, upstream), generated_key(node)
    token = start_half_a_run(old, upstream, key)

    namespace.deploy("upgrade", VALUES | {"maintenance": True})
    assert namespace.workload()["spec"]["replicas"] == 0
    old.stop()
    source = node.schedule(namespace.maintenance_pod()).start()
    selector = namespace.get("service", "continuo")["spec"]["selector"]
    assert not selector.items() <= source.manifest["metadata"]["labels"].items()
    export = source.exec("export", "-", stdout=PIPE)

    namespace.secret("database", {"url": database.url})
    namespace.deploy("upgrade", POSTGRES | {"maintenance": True})
    target = node.schedule(namespace.maintenance_pod())
    database.route(target)
    assert target.start().exec("import", "-", stdin=export.stdout).wait(PATIENCE) == 0
    assert export.wait(PATIENCE) == 0
    source.stop()

    namespace.deploy("upgrade", POSTGRES)
    new = start_replica(node, upstream, database).wait_until_ready()
    upstream.release()
    assert new.continuo("stream", token, key=key) == upstream.only_answer()


def test_readiness_follows_the_database(database, namespace, node, upstream):
    namespace.secret("database", {"url": database.url})
    namespace.deploy("install", POSTGRES | {"settings": {"lease": "2s"}})
    pod = schedule_service(node, upstream)
    route = database.route(pod)
    pod.start().wait_until_ready()

    route.close()
    wait_until(lambda: not pod.passes("readiness"), pod.process)
    assert pod.passes("liveness")
    database.route(pod)
    pod.wait_until_ready()


def test_the_database_is_verified_against_its_own_authority(database, namespace, node, upstream):
    authority = trustme.CA()
    url = f"{database.url}?sslmode=verify-full"
    namespace.secret("database", {"uri": url, "ca.crt": authority.cert_pem.bytes().decode()})
    postgres = {"urlSecret": {"name": "database", "key": "uri"}, "caSecret": {"name": "database"}}
    namespace.deploy("install", VALUES | {"postgres": postgres})

    async def accept_tls(reader, writer):
        await reader.readexactly(8)  # SSLRequest
        writer.write(b"S")
        await writer.start_tls(tls_server(authority, "database"))

    pod = schedule_service(node, upstream)
    database.route(pod, accept_tls)
    assert helm_test(node, pod.start().wait_until_ready()) == 0
