"""The asyncio client. `_sync.py` documents each method."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack

from . import _manage, _reports, _runs, _sessions
from ._base import BaseClient
from ._follower import Follower
from ._reports import Description
from ._request import Input, Request, start_request
from ._results import Parsed, Response, RunState, Update, total_usage
from ._runtime import Asyncio
from ._sessions import Transcript
from ._tools import Approver, Toolbox, Tools
from .v1 import run_service_pb2 as pb

T = TypeVar("T")


class AsyncStream(AsyncIterator[Update]):
    """`Stream`, for asyncio. Cancelling a read loses nothing: the next one carries on.

    It does cancel the functions that a tool loop is running, and the next read calls them again.
    """

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    @property
    def resume_token(self) -> str | None:
        """Names the updates that are yet to be read; `None` before the start and at the end."""
        return self._follower.resume_token

    @property
    def run(self) -> pb.Run | None:
        """The run whose last update has just been read, so the last run at the end."""
        return self._follower.settled

    @property
    def usage(self) -> pb.Usage | None:
        """The tokens of `run` and of all the tool rounds that led to it."""
        return None if self.run is None else total_usage(self.run)

    async def __anext__(self) -> Update:
        if (update := await self._follower.next()) is None:
            raise StopAsyncIteration
        return update

    async def aclose(self) -> None:
        """Stops reading. The run goes on."""
        self._follower.call.runtime.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class AsyncClient(BaseClient):
    """`Client`, for asyncio. Cancelling a task ends its call, but never the run."""

    _runtime = Asyncio

    async def run(
        self,
        input: Input | None = None,
        *,
        background: bool = False,
        resume_token: str | None = None,
        tools: Tools | None = None,
        approver: Approver | None = None,
        needs_approval: bool = False,
        max_rounds: int = 10,
        timeout: float | None = None,
        **request: Unpack[Request],
    ) -> Response:
        """See `Client.run`. The calls of a round run concurrently, plain functions in threads."""
        toolbox = Toolbox(tools, approver, needs_approval)
        return await self._run(
            input, background, resume_token, toolbox, max_rounds, timeout, request
        )

    async def parse(
        self,
        output_type: type[T],
        input: Input | None = None,
        *,
        strict: bool = False,
        resume_token: str | None = None,
        tools: Tools | None = None,
        approver: Approver | None = None,
        needs_approval: bool = False,
        max_rounds: int = 10,
        timeout: float | None = None,
        **request: Unpack[Request],
    ) -> Parsed[T]:
        """See `Client.parse`."""
        toolbox = Toolbox(tools, approver, needs_approval)
        return await self._parse(
            output_type, input, strict, resume_token, toolbox, max_rounds, timeout, request
        )

    async def start(
        self,
        input: Input | None = None,
        *,
        timeout: float | None = None,
        **request: Unpack[Request],
    ) -> Response:
        """See `Client.start`."""
        return await _runs.start(self._call(timeout), start_request(input, request))

    async def poll(self, target: str, *, timeout: float | None = None) -> Response:
        """See `Client.poll`."""
        return await _runs.poll(self._call(timeout), target)

    async def wait(self, target: str, *, timeout: float | None = None) -> Response:
        """See `Client.wait`."""
        return await _runs.wait(self._call(timeout), target)

    def stream(
        self,
        input: Input | None = None,
        *,
        resume_token: str | None = None,
        tools: Tools | None = None,
        approver: Approver | None = None,
        needs_approval: bool = False,
        max_rounds: int = 10,
        timeout: float | None = None,
        **request: Unpack[Request],
    ) -> AsyncStream:
        """See `Client.stream`."""
        toolbox = Toolbox(tools, approver, needs_approval)
        return AsyncStream(self._follow(input, resume_token, toolbox, max_rounds, timeout, request))

    async def cancel(
        self, target: str, *, discard_turn: bool = False, timeout: float | None = None
    ) -> pb.Run:
        """See `Client.cancel`."""
        return await _manage.cancel(self._call(timeout), target, discard_turn)

    async def cancel_all(self, labels: Mapping[str, str], *, timeout: float | None = None) -> int:
        """See `Client.cancel_all`."""
        return await _manage.cancel_all(self._call(timeout), labels)

    async def delete(self, target: str, *, timeout: float | None = None) -> None:
        """See `Client.delete`."""
        await _manage.delete(self._call(timeout), target)

    async def read(self, payload: pb.Payload, *, timeout: float | None = None) -> str:
        """See `Client.read`."""
        return await _manage.read(self._call(timeout), payload)

    def list_runs(
        self,
        *,
        state: RunState | None = None,
        agent: str | None = None,
        session: str | None = None,
        labels: Mapping[str, str] | None = None,
        unanswered: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        page_size: int | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[pb.Run]:
        """See `Client.list_runs`."""
        return _manage.runs(
            self._call(timeout), state, agent, session, labels, unanswered, since, until, page_size
        )

    async def describe(self, run_id: str, *, timeout: float | None = None) -> Description:
        """See `Client.describe`."""
        return await _reports.describe(self._call(timeout), run_id)

    async def get_usage(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        agent: str | None = None,
        labels: Mapping[str, str] | None = None,
        group_by: str | Sequence[str] = (),
        timeout: float | None = None,
    ) -> pb.GetUsageResponse:
        """See `Client.get_usage`."""
        return await _reports.usage(self._call(timeout), since, until, agent, labels, group_by)

    async def list_agents(self, *, timeout: float | None = None) -> list[pb.Agent]:
        """See `Client.list_agents`."""
        return await _manage.agents(self._call(timeout))

    async def get_answer(
        self, run_id: str, *, timeout: float | None = None
    ) -> pb.GetAnswerResponse:
        """See `Client.get_answer`."""
        return await _manage.get_answer(self._call(timeout), run_id)

    async def save_answers(
        self, run_id: str, answers: Input, *, timeout: float | None = None
    ) -> None:
        """See `Client.save_answers`."""
        await _manage.save_answers(self._call(timeout), run_id, answers)

    async def dismiss(self, run_id: str, *, timeout: float | None = None) -> None:
        """See `Client.dismiss`."""
        await _manage.dismiss(self._call(timeout), run_id)

    async def create_session(
        self,
        session: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        items: Input = (),
        timeout: float | None = None,
    ) -> pb.Session:
        """See `Client.create_session`."""
        return await _sessions.create(self._call(timeout), session, labels, items)

    def list_sessions(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        page_size: int | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[pb.Session]:
        """See `Client.list_sessions`."""
        return _sessions.matching(self._call(timeout), labels, page_size)

    async def get_session(self, session: str, *, timeout: float | None = None) -> pb.Session:
        """See `Client.get_session`."""
        return await _sessions.get(self._call(timeout), session)

    def history(
        self, session: str, *, timeout: float | None = None
    ) -> AsyncIterator[dict[str, Any]]:
        """See `Client.history`."""
        return _sessions.history(self._call(timeout), session)

    async def transcript(self, session: str, *, timeout: float | None = None) -> Transcript:
        """See `Client.transcript`."""
        return await _sessions.transcript(self._call(timeout), session)

    async def delete_session(self, session: str, *, timeout: float | None = None) -> None:
        """See `Client.delete_session`."""
        await _manage.delete_session(self._call(timeout), session)

    async def close(self) -> None:
        """See `Client.close`."""
        await self._connection.close(Asyncio())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
