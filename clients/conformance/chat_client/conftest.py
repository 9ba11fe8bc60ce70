"""These tests import the Python package that its `check` installed, with Agent Framework."""

import asyncio
import inspect
import os
import site

import pytest

from drivers import CLIENTS
from servers import PATIENCE

pytest.register_assert_rewrite("agents")

os.environ.update(AGENT_FRAMEWORK_USER_AGENT_DISABLED="true", ENABLE_INSTRUMENTATION="false")
for folder in CLIENTS.glob("python/.tools/installed/lib/*/site-packages"):
    site.addsitedir(folder)


def pytest_ignore_collect(config):
    return "python" not in config.option.languages or None


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each test in an event loop of its own."""
    names = inspect.signature(pyfuncitem.obj).parameters
    test = pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
    asyncio.run(asyncio.wait_for(test, PATIENCE))
    return True


@pytest.fixture(params=["awaited", "polled", "streamed"])
def way(request):
    return request.param
