"""The MCP servers from PyPI and npm, as tables of `[mcp_servers]`."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PACKAGES = HERE / "node_modules/@modelcontextprotocol"
# Not a version manager's shim, which would need an environment.
NODE = subprocess.check_output(["node", "--print", "process.execPath"], text=True).strip()
EVERYTHING_JS = PACKAGES / "server-everything/dist/index.js"
NO_TELEMETRY = {"OTEL_SDK_DISABLED": "true"}

EVERYTHING = {"command": [NODE, EVERYTHING_JS, "stdio"]}
TIME = {"command": ["mcp-server-time", "--local-timezone", "UTC"], "env": NO_TELEMETRY}
LEDGER = {"command": [sys.executable, HERE / "ledger.py"], "env": NO_TELEMETRY}
GIT_ENV = {"PATH": str(Path(shutil.which("git")).parent), "GIT_CONFIG_NOSYSTEM": "1"}


def git(repository):
    command = ["mcp-server-git", "--repository", repository]
    return {"command": command, "env": GIT_ENV | NO_TELEMETRY}


def filesystem(folder):
    return {"command": [NODE, PACKAGES / "server-filesystem/dist/index.js", folder]}


@contextlib.contextmanager
def everything_over_http():
    command = [NODE, "--require", HERE / "loopback.cjs", EVERYTHING_JS, "streamableHttp"]
    with subprocess.Popen(command, env={}, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = next(it.split()[1] for it in server.stdout if it.startswith("port "))
            yield {"url": f"http://127.0.0.1:{port}/mcp"}
        finally:
            server.kill()
