"""A chat client for Microsoft Agent Framework, whose streams resume exactly."""

from importlib.util import find_spec

if find_spec("agent_framework") is None:
    raise ModuleNotFoundError(
        "continuo.agent_framework needs Microsoft Agent Framework: "
        "install this package with its extra, as `continuo[agent-framework]`",
        name="agent_framework",
    )

from ._client import ContinuoChatClient
from ._options import ContinuoChatOptions

__all__ = ["ContinuoChatClient", "ContinuoChatOptions"]
