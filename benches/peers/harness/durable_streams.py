"""The two Durable Streams servers, with a feeder that copies each response into a stream."""

import json
import os
import subprocess
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import ClientResponse, ClientSession

from .peer import INSTALLED, ROOT
from .processes import Processes, free_port

SETUP = ROOT / "durable-streams"
FEEDER = INSTALLED / "feeder"


class DurableStreams(ABC):
    poll_seconds = 0.0

    @abstractmethod
    def _install_server(self) -> str:
        """Returns its version."""

    @abstractmethod
    async def _start_server(self, processes: Processes, port: int) -> None: ...

    def install(self) -> str:
        subprocess.run(["go", "build", "-buildvcs=false", "-o", FEEDER], cwd=SETUP, check=True)
        return self._install_server()

    async def start(self, processes: Processes, upstream: str) -> None:
        server = free_port()
        self._streams = f"http://127.0.0.1:{server}/v1/stream"
        await self._start_server(processes, server)

        feeder = free_port()
        self._feeder = f"http://127.0.0.1:{feeder}"
        await processes.serve(
            "feeder",
            feeder,
            FEEDER,
            f"-listen=127.0.0.1:{feeder}",
            f"-upstream={upstream}",
            f"-streams={self._streams}",
        )

    async def run(self, http: ClientSession, prompt: str) -> AsyncIterator[str]:
        run = uuid.uuid4()
        async with http.post(f"{self._feeder}/{run}", params={"prompt": prompt}):
            pass

        text, offset = "", "-1"
        # The server ends each connection after a minute, and the reader resumes from its offset.
        while True:
            query = {"offset": offset, "live": "sse"}
            async with http.get(f"{self._streams}/{run}", params=query) as response:
                async for kind, data in _events(response):
                    if kind == "control":
                        offset = data["streamNextOffset"]
                        continue
                    text += "".join(message.get("delta", "") for message in data)
                    yield text
                    if data[-1]["type"] == "response.completed":
                        return


class OnCaddy(DurableStreams):
    default_runs = 300

    PACKAGE = "github.com/durable-streams/durable-streams/packages/caddy-plugin/cmd/caddy"
    VERSION = "v0.0.0-20260116005712-42bf4d3b3e45"
    PROGRAM = INSTALLED / f"durable-streams-{VERSION}" / "caddy"

    def _install_server(self) -> str:
        if not self.PROGRAM.exists():
            subprocess.run(
                ["go", "install", f"{self.PACKAGE}@{self.VERSION}"],
                env={**os.environ, "GOBIN": str(self.PROGRAM.parent), "CGO_ENABLED": "0"},
                check=True,
            )
        return self.VERSION

    async def _start_server(self, processes: Processes, port: int) -> None:
        config = f"--config={SETUP / 'Caddyfile'}"
        await processes.serve("server", port, self.PROGRAM, "run", config, PORT=str(port))


class InRust(DurableStreams):
    default_runs = 1000

    VERSION = "0.1.5"
    FOLDER = INSTALLED / f"durable-streams-{VERSION}"
    PROGRAM = FOLDER / "bin" / "durable-streams-server"

    def _install_server(self) -> str:
        if not self.PROGRAM.exists():
            crate = f"durable-streams@{self.VERSION}"
            subprocess.run(
                ["cargo", "install", "--locked", "--root", self.FOLDER, crate], check=True
            )
        return self.VERSION

    async def _start_server(self, processes: Processes, port: int) -> None:
        flags = ("--port", str(port), "--data-dir", "data")
        await processes.serve("server", port, self.PROGRAM, *flags)


async def _events(response: ClientResponse) -> AsyncIterator[tuple[str, Any]]:
    """The name and JSON data of each server-sent event."""
    while block := await response.content.readuntil(b"\n\n"):
        name, *lines = block.decode().strip().split("\n")
        data = "".join(line.removeprefix("data:") for line in lines)
        yield name.removeprefix("event:").strip(), json.loads(data)
