"""What both kinds of stream do: start if need be, follow, and report a failure at the end."""

from . import _manage, _runs
from ._connection import Call
from ._loop import ToolLoop
from ._results import RunState, Update, has_failed
from ._updates import Updates
from .v1 import run_service_pb2 as pb


class Follower:
    def __init__(self, call: Call, origin: pb.StartRunRequest | str, loop: ToolLoop | None) -> None:
        self.call = call
        self.resume_token = origin if isinstance(origin, str) else None
        # The run whose last update has just been read.
        self.settled: pb.Run | None = None
        self._source = Updates(call, origin) if isinstance(origin, str) else origin
        self._loop = loop

    async def next(self) -> Update | None:
        if self.settled is not None:
            if (following := await self._run_after(self.settled)) is None:
                return None
            self.settled, self.resume_token = None, following
            self._source = Updates(self.call, following)
        if not isinstance(self._source, Updates):
            started = await _runs.start(self.call, self._source)
            self.resume_token = started.resume_token
            self._source = Updates(self.call, started.resume_token or started.run.id)

        update = Update(await self._source.next())
        if update.kind == "settled":
            self.settled = update.proto.settled
        if self.settled is None or not self._may_go_on(self.settled):
            self.resume_token = update.resume_token
        return update

    def _may_go_on(self, run: pb.Run) -> bool:
        return self._loop is not None and RunState(run.state) in (
            RunState.INPUT_REQUIRED,
            RunState.FAILED,
        )

    async def _run_after(self, run: pb.Run) -> str | None:
        if not (has_failed(run) or self._may_go_on(run)):
            return None
        # This stream may have begun in the middle, so only the server has all the output.
        response = await _runs.poll(self.call, run.id)
        self.call.resume_token = self.resume_token or run.id
        if self._loop and (latest := await self._loop.run_after(response)):
            return await self._first_try(run, latest)
        self.resume_token = None
        _runs.unless_failed(response)
        return None

    async def _first_try(self, read: pb.Run, latest: pb.Run) -> str:
        """The service names only the latest try at an answer, and a reader is owed them all."""
        first = latest
        since = read.create_time.ToNanoseconds()
        request = pb.ListRunsRequest(session_id=latest.session_id, page_size=10)
        async for page in _manage.pages(self.call, "ListRuns", request):
            for run in page.runs:
                if run.id == read.id or run.create_time.ToNanoseconds() < since:
                    return first.id
                if run.answer_to_run_id == latest.answer_to_run_id:
                    first = run
        return first.id
