"""An open-loop load: runs start on schedule, however far behind their readers are."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import ClientSession

from .peer import Peer
from .processes import PeerError

DELTAS_PER_SECOND = 50
PROMPTS = 8
FIRST_RUN_SECONDS = 120
# How far readers may be behind on average, beyond their wait between polls.
LAG_SECONDS = 1.0


@dataclass(frozen=True)
class Answer:
    prompt: str
    text: str

    @property
    def deltas(self) -> int:
        return len(self.text.split())

    @property
    def seconds(self) -> float:
        return self.deltas / DELTAS_PER_SECOND


@dataclass(frozen=True)
class Window:
    events: int
    seconds: float
    cpu_seconds: float
    lag_seconds: float
    held: bool


def output_text(response: dict[str, Any]) -> str:
    return "".join(part["text"] for item in response["output"] for part in item.get("content", ()))


async def fetch_answers(http: ClientSession, upstream: str) -> list[Answer]:
    """Asks the simulator itself, which always gives one prompt the same words."""

    async def fetch(prompt: str) -> Answer:
        request = {"model": "simulated", "input": prompt}
        async with http.post(f"{upstream}/responses", json=request) as response:
            return Answer(prompt, output_text(await response.json()))

    return await asyncio.gather(*(fetch(f"Prompt {number}") for number in range(PROMPTS)))


@dataclass(eq=False)
class Reader:
    answer: Answer
    started: float = field(default_factory=time.monotonic)
    text: str = ""
    deltas: int = 0

    def receive(self, text: str) -> int:
        """Checks the text so far, and returns how many of its deltas are new."""
        if not (text.startswith(self.text) and self.answer.text.startswith(text)):
            raise PeerError(f"wrong text for {self.answer.prompt!r}: {text!r}")
        new = len(text[len(self.text) :].split())
        self.text = text
        self.deltas += new
        return new

    def finish(self) -> None:
        if self.text != self.answer.text:
            raise PeerError(f"the text for {self.answer.prompt!r} ends early: {self.text!r}")

    def backlog(self) -> float:
        """How many deltas are due by the upstream's pace and have not arrived."""
        due = (time.monotonic() - self.started) * DELTAS_PER_SECOND
        return min(due, self.answer.deltas) - self.deltas


class Load:
    def __init__(self, peer: Peer, http: ClientSession, answers: list[Answer]) -> None:
        self._peer = peer
        self._http = http
        self._answers = answers
        self._readers: set[Reader] = set()
        self._events = 0

    async def measure(self, runs: int, seconds: float, cpu_seconds: Callable[[], float]) -> Window:
        # One run alone pays for whatever the peer loads on first use.
        await asyncio.wait_for(self._read(self._answers[0]), FIRST_RUN_SECONDS)

        tasks: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            tasks.add(group.create_task(self._start_runs(runs, group, tasks)))
            # After one answer's length all the runs are live, and they end as fast as they start.
            longest = max(answer.seconds for answer in self._answers)
            await asyncio.sleep(1.5 * longest + self._peer.poll_seconds)

            events, began, cpu = self._events, time.monotonic(), cpu_seconds()
            await asyncio.sleep(seconds)
            lag = sum(reader.backlog() for reader in self._readers) / (runs * DELTAS_PER_SECOND)
            window = Window(
                events=self._events - events,
                seconds=round(time.monotonic() - began, 3),
                cpu_seconds=round(cpu_seconds() - cpu, 3),
                lag_seconds=round(lag, 3),
                held=lag <= self._peer.poll_seconds + LAG_SECONDS,
            )
            for task in tasks:
                task.cancel()
        return window

    async def _start_runs(
        self, runs: int, group: asyncio.TaskGroup, tasks: set[asyncio.Task[None]]
    ) -> None:
        due = time.monotonic()
        for answer in itertools.cycle(self._answers):
            tasks.add(group.create_task(self._read(answer)))
            due += answer.seconds / runs
            await asyncio.sleep(due - time.monotonic())

    async def _read(self, answer: Answer) -> None:
        reader = Reader(answer)
        self._readers.add(reader)
        async for text in self._peer.run(self._http, answer.prompt):
            self._events += reader.receive(text)
        reader.finish()
        self._readers.remove(reader)
