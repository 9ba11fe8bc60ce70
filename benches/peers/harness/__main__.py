"""The command line."""

import argparse
import asyncio
import json
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from aiohttp import ClientSession, TCPConnector

from .durable_streams import InRust, OnCaddy
from .litellm import LiteLLM
from .load import Load, Window, fetch_answers
from .peer import Peer
from .processes import Processes

PEERS: dict[str, Peer] = {
    "durable-streams-caddy": OnCaddy(),
    "durable-streams-rust": InRust(),
    "litellm": LiteLLM(),
}


async def measure(peer: Peer, upstream: str, runs: int, seconds: float) -> Window:
    with tempfile.TemporaryDirectory(prefix="continuo-peer-") as folder:
        processes = Processes(Path(folder))
        # Idle connections are dropped before a server would close them under a request.
        connector = TCPConnector(limit=0, keepalive_timeout=3)
        try:
            async with ClientSession(connector=connector, raise_for_status=True) as http:
                answers = await fetch_answers(http, upstream)
                await peer.start(processes, upstream)
                return await Load(peer, http, answers).measure(runs, seconds, processes.cpu_seconds)
        except Exception:
            print(processes.log_tails(), end="", file=sys.stderr)
            raise
        finally:
            processes.stop()


def main() -> None:
    parser = argparse.ArgumentParser(prog="run", description="Measures one peer.")
    parser.add_argument("name", nargs="?", choices=PEERS)
    parser.add_argument("--list", action="store_true", help="print the peers' names")
    parser.add_argument("--upstream", metavar="URL", help="a simulator's base URL, ending in /v1")
    parser.add_argument("--runs", type=int, help="live runs (default: a load the peer holds)")
    parser.add_argument("--seconds", type=float, default=20, help="how long to measure")
    options = parser.parse_args()
    if options.list:
        print(*PEERS, sep="\n")
        return
    if not (options.name and options.upstream):
        parser.error("a peer's name and --upstream are required")
    peer = PEERS[options.name]
    runs = peer.default_runs if options.runs is None else options.runs
    if not (runs > 0 and options.seconds > 0):
        parser.error("--runs and --seconds must be positive")

    # Exiting by an exception, unlike the default action, stops the peer on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    version = peer.install()
    window = asyncio.run(measure(peer, options.upstream.rstrip("/"), runs, options.seconds))
    print(json.dumps({"name": options.name, "version": version, "runs": runs, **asdict(window)}))


main()
