"""The blocking client."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack

from . import _manage, _reports, _runs, _sessions
from ._base import BaseClient
from ._follower import Follower
from ._reports import Description
from ._request import Input, Request, start_request
from ._results import Parsed, Response, RunState, Update, total_usage
from ._runtime import Blocking, finish
from ._sessions import Transcript
from ._tools import Approver, Toolbox, Tools
from .v1 import run_service_pb2 as pb

T = TypeVar("T")


class Stream(Iterator[Update]):
    """A run's updates, each once and in order, whatever happens to the connection.

    If the run failed, stopped short or was cancelled, `RunFailedError` follows the last update.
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

    def __next__(self) -> Update:
        if (update := finish(self._follower.next())) is None:
            raise StopIteration
        return update

    def close(self) -> None:
        """Stops reading, from any thread. The reader gets `ClosedError`, and the run goes on."""
        self._follower.call.runtime.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Client(BaseClient):
    """A blocking client, which threads may share.

    A `target` is a resume token or a run id. A `timeout` is in seconds, and ends the call but
    never the run.
    """

    _runtime = Blocking

    def run(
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
        """Starts a run and waits until it settles. A failed run raises `RunFailedError`.

        With `background`, it returns at once, like `start`. With a `resume_token` in place of
        input, it polls once. With `tools` or an `approver`, it answers the model's calls until a
        run completes, at most `max_rounds` times, and a token from any round carries that loop on.
        With `needs_approval`, the approver is asked before every function.
        """
        toolbox = Toolbox(tools, approver, needs_approval)
        return finish(
            self._run(input, background, resume_token, toolbox, max_rounds, timeout, request)
        )

    def parse(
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
        """Like `run`, but asks for JSON of a type that pydantic knows, and validates the answer.

        With `strict`, the upstream enforces the schema, in which every field is then required.
        With a `resume_token`, it waits for a run that an earlier `parse` started.
        """
        toolbox = Toolbox(tools, approver, needs_approval)
        return finish(
            self._parse(
                output_type, input, strict, resume_token, toolbox, max_rounds, timeout, request
            )
        )

    def start(
        self,
        input: Input | None = None,
        *,
        timeout: float | None = None,
        **request: Unpack[Request],
    ) -> Response:
        """Starts a run and returns once it is stored, with the token of its beginning."""
        return finish(_runs.start(self._call(timeout), start_request(input, request)))

    def poll(self, target: str, *, timeout: float | None = None) -> Response:
        """The run as it stands, even a failed one."""
        return finish(_runs.poll(self._call(timeout), target))

    def wait(self, target: str, *, timeout: float | None = None) -> Response:
        """Waits until the run settles. A failed run raises `RunFailedError`."""
        return finish(_runs.wait(self._call(timeout), target))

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
    ) -> Stream:
        """Streams a new run, which starts at the first read, or the updates after a token.

        With `tools` or an `approver`, it goes on through every round of the tool loop.
        """
        toolbox = Toolbox(tools, approver, needs_approval)
        return Stream(self._follow(input, resume_token, toolbox, max_rounds, timeout, request))

    def cancel(
        self, target: str, *, discard_turn: bool = False, timeout: float | None = None
    ) -> pb.Run:
        """Stops the run, here and upstream. A settled run is returned unchanged.

        Its session keeps the question and the text so far, unless `discard_turn` is set.
        """
        return finish(_manage.cancel(self._call(timeout), target, discard_turn))

    def cancel_all(self, labels: Mapping[str, str], *, timeout: float | None = None) -> int:
        """Stops every live run that has all these labels, and returns how many that were.

        If the call has to be retried, the count leaves out those that its earlier tries stopped.
        """
        return finish(_manage.cancel_all(self._call(timeout), labels))

    def delete(self, target: str, *, timeout: float | None = None) -> None:
        """Removes a settled run, its blobs and the upstream's stored copy."""
        finish(_manage.delete(self._call(timeout), target))

    def read(self, payload: pb.Payload, *, timeout: float | None = None) -> str:
        """A payload's JSON, which is fetched first if it is a blob."""
        return finish(_manage.read(self._call(timeout), payload))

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
    ) -> Iterator[pb.Run]:
        """The runs that match every filter, newest first. Pages are fetched as they are read.

        With `since` and `until`, only those stored from the one and before the other.
        """
        call = self._call(timeout)
        return _each(
            _manage.runs(call, state, agent, session, labels, unanswered, since, until, page_size)
        )

    def describe(self, run_id: str, *, timeout: float | None = None) -> Description:
        """A run's input, settings and timeline."""
        return finish(_reports.describe(self._call(timeout), run_id))

    def get_usage(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        agent: str | None = None,
        labels: Mapping[str, str] | None = None,
        group_by: str | Sequence[str] = (),
        timeout: float | None = None,
    ) -> pb.GetUsageResponse:
        """Counts the runs that match every filter by their state, and adds up their tokens.

        The period is widened to whole hours. `group_by` takes any of `hour`, `day`, `tenant`,
        `agent`, `model`, `upstream` and `label:KEY`.
        """
        return finish(_reports.usage(self._call(timeout), since, until, agent, labels, group_by))

    def list_agents(self, *, timeout: float | None = None) -> list[pb.Agent]:
        """The agents that this client may use."""
        return finish(_manage.agents(self._call(timeout)))

    def get_answer(self, run_id: str, *, timeout: float | None = None) -> pb.GetAnswerResponse:
        """Whether an INPUT_REQUIRED run still waits, and which run has answered it."""
        return finish(_manage.get_answer(self._call(timeout), run_id))

    def save_answers(self, run_id: str, answers: Input, *, timeout: float | None = None) -> None:
        """Stores answers to some of a waiting run's calls, and starts nothing."""
        finish(_manage.save_answers(self._call(timeout), run_id, answers))

    def dismiss(self, run_id: str, *, timeout: float | None = None) -> None:
        """Closes a waiting run's calls as unanswered, and starts nothing."""
        finish(_manage.dismiss(self._call(timeout), run_id))

    def create_session(
        self,
        session: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        items: Input = (),
        timeout: float | None = None,
    ) -> pb.Session:
        """Stores a session with `items` as its history. By default its id is random."""
        return finish(_sessions.create(self._call(timeout), session, labels, items))

    def list_sessions(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        page_size: int | None = None,
        timeout: float | None = None,
    ) -> Iterator[pb.Session]:
        """The sessions that have all these labels, most recently used first."""
        return _each(_sessions.matching(self._call(timeout), labels, page_size))

    def get_session(self, session: str, *, timeout: float | None = None) -> pb.Session:
        """A session without its history."""
        return finish(_sessions.get(self._call(timeout), session))

    def history(self, session: str, *, timeout: float | None = None) -> Iterator[dict[str, Any]]:
        """A session's Responses items, oldest first."""
        return _each(_sessions.history(self._call(timeout), session))

    def transcript(self, session: str, *, timeout: float | None = None) -> Transcript:
        """A session's history with each item's origin, and the questions yet to join it."""
        return finish(_sessions.transcript(self._call(timeout), session))

    def delete_session(self, session: str, *, timeout: float | None = None) -> None:
        """Removes a session and its history, but not its runs."""
        finish(_manage.delete_session(self._call(timeout), session))

    def close(self) -> None:
        """Closes the connection. Calls that are under way get `ClosedError`, and runs go on."""
        finish(self._connection.close(Blocking()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _each(items: AsyncIterator[T]) -> Iterator[T]:
    async def step() -> T:
        return await anext(items)

    while True:
        try:
            item = finish(step())
        except StopAsyncIteration:
            return
        yield item
