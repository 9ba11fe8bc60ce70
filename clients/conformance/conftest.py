import contextlib
import os

import pytest

# The tests fork only to run other programs, for which gRPC need not stop its threads.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "false"
pytest.register_assert_rewrite("conversation", "drivers", "servers")

from drivers import COMMANDS, Call  # noqa: E402
from proxy import Proxy  # noqa: E402
from servers import Service, Simulator  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--languages",
        type=lambda names: names.split(","),
        default=list(COMMANDS),
        help=f"some of {','.join(COMMANDS)}",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "only(*languages): others cannot express the scenario")
    if unknown := set(config.option.languages) - set(COMMANDS):
        raise pytest.UsageError(f"unknown languages: {', '.join(unknown)}")


def pytest_generate_tests(metafunc):
    if "language" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        chosen = metafunc.config.option.languages
        metafunc.parametrize("language", [it for it in chosen if not only or it in only.args])


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def serve(tmp_path, cleanup):
    """Starts a simulator with these replies, and a service in front of it."""

    def serve(*replies, rules=(), **settings):
        simulator = Simulator(tmp_path, {"replies": replies, "rules": rules})
        cleanup(simulator.kill)
        service = Service(tmp_path, simulator, **settings)
        cleanup(service.reservation.close)
        cleanup(service.kill)
        return service, simulator

    return serve


@pytest.fixture
def proxy_to(cleanup):
    def proxy_to(service, **settings):
        proxy = Proxy(service.port, **settings)
        cleanup(proxy.close)
        return proxy

    return proxy_to


@pytest.fixture
def drive_in(cleanup):
    """Starts a language's driver against a service or a proxy."""

    def drive_in(language, server, action, **options):
        call = Call(language, action, {"address": server.address, **options})
        cleanup(call.kill)
        return call

    return drive_in


@pytest.fixture
def drive(drive_in, language):
    return lambda *arguments, **options: drive_in(language, *arguments, **options)
