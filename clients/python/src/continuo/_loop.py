"""The tool loop. The service holds all its state, so any process can carry it on."""

from . import _manage, _runs
from ._connection import Call
from ._errors import RefusedError
from ._request import Input, Request, refuse_beside_token, start_request
from ._results import Response, RunState
from ._retry import Retry
from ._round import Round, unanswered
from ._tools import Toolbox
from .v1 import run_service_pb2 as pb

# How the server says that another loop, or the user, was first.
_OVERTAKEN = ("REQUEST_ID_REUSED", "RUN_NOT_WAITING")
# A follow-up inherits all of a request but these.
_LIMITS = ("max_attempts", "run_timeout")


class ToolLoop:
    def __init__(self, call: Call, toolbox: Toolbox, max_rounds: int, request: Request) -> None:
        toolbox.check(can_await=call.runtime.can_await)
        self._call = call
        self._toolbox = toolbox
        self._max_rounds = max_rounds
        self._request = request
        self._rounds = 0

    def origin(self, input: Input | None, resume_token: str | None) -> pb.StartRunRequest | str:
        """The request that starts the loop, or the position from which it goes on."""
        if resume_token is None:
            return start_request(input, self._toolbox.declared_in(self._request))
        others = {name: value for name, value in self._request.items() if name not in _LIMITS}
        refuse_beside_token(input=input, **others)
        return resume_token

    async def run(self, input: Input | None, resume_token: str | None) -> Response:
        response = await _runs.settled(self._call, self.origin(input, resume_token))
        self._call.resume_token = response.run.id
        while following := await self.run_after(response):
            response = await _runs.settled(self._call, following.id)
        return _runs.unless_failed(response)

    async def run_after(self, settled: Response) -> pb.Run | None:
        """The run that comes after this one, started if need be; `None` if the loop is over."""
        run = settled.run
        if settled.state == RunState.INPUT_REQUIRED:
            asking_id = run.id
        elif settled.state == RunState.FAILED and run.failure.retryable and run.answer_to_run_id:
            asking_id = run.answer_to_run_id
        else:
            return None

        refusal = None
        while True:
            state = await _manage.get_answer(self._call, asking_id)
            # Even one that has failed, since following it leads back here.
            if state.HasField("answer") and state.answer.id != run.id:
                return state.answer
            if refusal and state.waiting:
                # Nobody was first after all, and another try would only call the functions again.
                raise refusal
            try:
                if run.id == asking_id:
                    return await self._answer(settled, state)
                return await self._retry(run, state)
            except RefusedError as error:
                if error.reason not in _OVERTAKEN:
                    raise
                refusal = error

    async def _answer(self, asking: Response, state: pb.GetAnswerResponse) -> pb.Run:
        if not state.waiting:
            raise unanswered(asking, "its calls were dismissed, or its session has gone on")
        if self._rounds >= self._max_rounds:
            raise unanswered(asking, f"the cap of {self._max_rounds} rounds is reached")
        answers = await Round(self._call, self._toolbox, asking).answer(state.pending_call_ids)
        self._rounds += 1
        return await self._follow_up(asking.run.session_id, asking.run.id, answers, attempts=0)

    async def _retry(self, failed: pb.Run, state: pb.GetAnswerResponse) -> pb.Run | None:
        if not state.waiting or state.attempts >= (self._request.get("max_attempts") or 1):
            return None
        return await self._follow_up(failed.session_id, failed.answer_to_run_id, [], state.attempts)

    async def _follow_up(
        self, session: str, asking_id: str, answers: list[_manage.Answer], attempts: int
    ) -> pb.Run:
        limit = self._request.get("max_attempts")
        fields = Request(
            session=session,
            answer_to_run_id=asking_id,
            # Not random, so that two loops at the same point start one run.
            request_id=f"answer-{asking_id}-{attempts}" if attempts else f"answer-{asking_id}",
            max_attempts=limit and limit - attempts,
            run_timeout=self._request.get("run_timeout"),
        )
        # A start in doubt needs no error of its own here: the loop's token finds the run.
        reply: pb.StartRunResponse = await _manage.upload(
            Retry(self._call), "StartRun", start_request(answers, fields)
        )
        return reply.run
