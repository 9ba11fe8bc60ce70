"""Keeps the libraries on loopback, and away from the keys of whoever runs the tests."""

import os
import sys

SETTINGS = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "ENABLE_INSTRUMENTATION": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "*",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
INHERITED = ("AZURE_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OPENAI_", "OTEL_")
LOOPBACK = {"localhost", "127.0.0.1", "::1"}

# A library may swallow the error of a refusal, so they are also kept here.
refused_hosts = []


def enforce():
    """Has to be called before any library is imported."""
    for name in list(os.environ):
        if name.startswith(INHERITED) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(SETTINGS)
    sys.addaudithook(refuse_other_hosts)


def refuse_other_hosts(event, arguments):
    match event, arguments:
        case ("socket.getaddrinfo", (host, *_)) | ("socket.connect", (_, (host, *_))):
            if host is not None and os.fsdecode(host) not in LOOPBACK:
                refused_hosts.append(host)
                raise PermissionError(f"{host} is not on loopback")
