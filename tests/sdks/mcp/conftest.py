import contextlib

import pytest

import offline

offline.enforce()
pytest.register_assert_rewrite("peers", "rig", "servers")

from ledger import Ledger  # noqa: E402
from peers import Model  # noqa: E402
from rig import ToolService  # noqa: E402


@pytest.fixture(autouse=True)
def stays_on_loopback():
    yield
    assert not offline.refused_hosts


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def ledger():
    with Ledger().over_http() as ledger:
        yield ledger


@pytest.fixture
def serve(tmp_path, model):
    """Starts a service whose agent has these MCP servers."""
    with contextlib.ExitStack() as stack:

        def serve(servers, **settings):
            service = ToolService(tmp_path, model, servers, **settings)
            stack.callback(service.close)
            return service

        yield serve
