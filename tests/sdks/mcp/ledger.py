"""An MCP server on the `mcp` package that counts its calls. As a program, it serves stdio."""

import asyncio
import contextlib
import os
import socket
import subprocess
import threading
from collections import Counter

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)
IDEMPOTENT = ToolAnnotations(idempotent_hint=True)


def receipt(key, number=1):
    return f"{key} was call {number}"


class Ledger:
    """A call counts as soon as it arrives, so one that is cut off has had its side effect."""

    def __init__(self):
        self.calls = Counter()
        self.cancelled = []
        # A call of a tool that is in `holding` adds its key to `held`, and waits.
        self.holding = set()
        self.held = []
        self.server = MCPServer("ledger", log_level="CRITICAL")
        self.add_counter("pay", None)
        self.add_counter("tip", None)
        self.add_counter("put", IDEMPOTENT)
        self.add_counter("look", READ_ONLY)
        for tool in revision, header, spawn:
            self.server.tool(annotations=READ_ONLY, structured_output=False)(tool)

    def add_counter(self, name, annotations):
        @self.server.tool(name, annotations=annotations, structured_output=False)
        async def count(key: str, seconds: float = 0) -> str:
            self.calls[key] += 1
            number = self.calls[key]
            try:
                if name in self.holding:
                    self.held.append(key)
                while name in self.holding:  # noqa: ASYNC110 - another thread ends it
                    await asyncio.sleep(0.01)
                await asyncio.sleep(seconds)
            except asyncio.CancelledError:
                self.cancelled.append(key)
                raise
            return receipt(key, number)

    @contextlib.contextmanager
    def over_http(self):
        """Serves in the tests' own process, and so outlives any service."""
        config = uvicorn.Config(
            self.server.streamable_http_app(),
            log_level="critical",
            # Closing an idle connection could break a call that no test meant to break.
            timeout_keep_alive=3600,
            timeout_graceful_shutdown=1,
        )
        http = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            thread = threading.Thread(target=http.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield self
            finally:
                self.holding.clear()
                http.should_exit = True
                thread.join()


def revision(context: Context) -> str:
    """The protocol revision of this call."""
    return context.protocol_version


def header(name: str, context: Context) -> str:
    """A header of this call."""
    return context.headers[name]


def spawn() -> str:
    """Starts a process that heeds neither its input nor SIGTERM. Gives this id, and that one."""
    command = ["/bin/sh", "-c", "trap '' TERM HUP; echo; exec /bin/sleep 600"]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    child.stdout.readline()
    return f"{os.getpid()} {child.pid}"


if __name__ == "__main__":
    Ledger().server.run()
