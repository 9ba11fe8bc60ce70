import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import offline

offline.enforce()
pytest.register_assert_rewrite("schema", "servers", "wire")

from servers import Simulator  # noqa: E402
from wire import HttpService  # noqa: E402


@pytest.fixture(autouse=True)
def stays_on_loopback():
    yield
    assert not offline.refused_hosts


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
async def one_event_loop(anyio_backend):
    """Some libraries keep a global pool of connections, which belongs to one loop."""


@pytest.fixture(params=["openai", "llama_cpp"])
def dialect(request):
    return request.param


@pytest.fixture
def serve(tmp_path):
    """Starts a simulator with these replies, and a service with a key in front of it."""
    with contextlib.ExitStack() as stack:

        def serve(*replies, dialect="openai", keyed=True, **settings):
            simulator = Simulator(tmp_path, {"replies": replies, "dialect": dialect})
            stack.callback(simulator.kill)
            service = HttpService(tmp_path, simulator, keyed=keyed, **settings)
            stack.callback(service.close)
            return service, simulator

        yield serve


@pytest.fixture
def in_thread():
    """Starts a call, and returns its future. A test that fails does not wait for it."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)
