"""One call of the chat client, which takes a run for each round of the framework's tool loop."""

from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import takewhile
from typing import Any
from uuid import uuid4

from agent_framework import ChatResponseUpdate, Content, Message

from .._async import AsyncClient
from .._errors import InvalidError, RunFailedError, UnansweredError
from .._request import Request
from .._results import Response
from .._runs import unless_failed
from ..v1 import run_service_pb2 as pb
from . import _output
from ._errors import as_framework_errors
from ._input import Json, input_items
from ._options import run_fields
from ._tokens import Token

# The label by which a token from an earlier round finds the run that came next.
_ANSWERS = "continuo.answers"
# The tool loop changes the tools, which replace the extra ones, and no run inherits the last two.
_SENT_AFTER_RESUME = ("tools", "extra_tools", "tool_choice", "max_attempts", "run_timeout")


class Turn:
    def __init__(self, client: AsyncClient, options: Mapping[str, Any], has_session: bool) -> None:
        given = options.get("continuation_token")
        self._client = client
        self._token = None if given is None else Token.parse(given)
        stores = options.get("store") is not False or bool(options.get("conversation_id"))
        self._store = self._token.store if self._token else stores
        self._waits = not (self._token or options.get("background"))
        # A session is kept until it is deleted, so a caller without one is not given one.
        self._needs_session = has_session and self._store
        self._asking: pb.Run | None = None

    async def respond(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> ChatResponseUpdate:
        """The next round, whole, or only a token while its run is live."""
        with as_framework_errors():
            if position := self._resume_position():
                response = await self._client.poll(position)
                while answer := await self._answer_to(response.run):
                    response = await self._client.poll(answer.id)
            else:
                response = await self._run(messages, options, waits=self._waits)
            # Partial text is left out, since history providers would store it at every poll.
            if response.resume_token:
                return self._about(response.run, position=response.resume_token)
            if _output.finish_reason(response.run) is None:
                unless_failed(response)
            contents = await _output.of_response(self._client, response)
            return self._ending(response.run, contents + await self._calls(response))

    async def stream(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> AsyncIterator[ChatResponseUpdate]:
        """The next round, or the rest of the one that the token names."""
        with as_framework_errors():
            resumed_at = self._resume_position()
            if (position := resumed_at) is None:
                started = await self._run(messages, options, waits=False)
                position = started.resume_token or started.run.id
                yield self._about(started.run, position=position)
            while True:
                async with self._client.stream(resume_token=position) as updates:
                    while (update := await anext(updates)).resume_token:
                        position = update.resume_token
                        if contents := await _output.of_update(self._client, update):
                            yield self._update(contents, position)
                run = update.proto.settled
                if not (resumed_at and (answer := await self._answer_to(run))):
                    break
                yield self._ending(run, [])
                yield self._about(answer, position=(position := answer.id))

            if _output.finish_reason(run) is None:
                unless_failed(await self._client.poll(run.id))
            if run.pending_output_indexes:
                # The framework runs only the calls that this stream shows it, so they come last,
                # from the server. They have no token if it would bring a resume no further.
                calls = await self._calls(await self._client.poll(run.id))
                yield self._update(calls, None if position == resumed_at else position)
            yield self._ending(run, [])

    def _resume_position(self) -> str | None:
        return self._token.position if self._token and self._asking is None else None

    async def _run(
        self, messages: Sequence[Message], options: Mapping[str, Any], *, waits: bool
    ) -> Response:
        items, request = self._request(messages, options)
        if not items:
            raise InvalidError("give a message, or the continuation token of an unfinished answer")
        try:
            return await self._client.run(items, background=not waits, **request)
        except RunFailedError as error:
            return error.response

    def _request(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> tuple[list[Json], Request]:
        session = options.get("conversation_id")
        if self._token and self._asking:
            # A resume knows neither the prompt nor its options, and the run's session has both.
            session = self._asking.session_id
            messages = [*takewhile(lambda it: it.role != "assistant", reversed(messages))][::-1]
            options = {name: options.get(name) for name in _SENT_AFTER_RESUME}
        elif session is None and self._needs_session:
            session = str(uuid4())
        request = run_fields(options)
        request["session"] = session
        if self._asking:
            request["labels"] = {**self._asking.labels, _ANSWERS: self._asking.id}
        return input_items(messages, session), request

    async def _answer_to(self, run: pb.Run) -> pb.Run | None:
        if not run.pending_output_indexes:
            return None
        session = run.session_id if self._store else None
        runs = self._client.list_runs(session=session, labels={_ANSWERS: run.id}, page_size=1)
        return await anext(runs, None)

    async def _calls(self, response: Response) -> list[Content]:
        """Hands over the calls that the next round will answer."""
        calls = await _output.calls(self._client, response)
        if calls and self._resume_position():
            # A tool must not run for a call that can no longer take its result.
            session = await self._client.get_session(response.run.session_id)
            is_open = (calls[0].call_id or calls[0].id) in session.pending_call_ids
            if session.live_run_id or not is_open:
                message = f"the session has gone on since run {response.run.id} made its calls"
                raise UnansweredError(message, response=response)
        if calls:
            self._asking = response.run
        return calls

    def _ending(self, run: pb.Run, contents: list[Content]) -> ChatResponseUpdate:
        update = self._about(run, contents + _output.usage(run))
        update.finish_reason = _output.finish_reason(run)
        return update

    def _about(
        self, run: pb.Run, contents: Sequence[Content] = (), position: str | None = None
    ) -> ChatResponseUpdate:
        update = self._update(contents, position)
        update.response_id, update.model = run.id, run.model or None
        update.conversation_id = run.session_id if self._store and run.session_id else None
        update.created_at = run.create_time.ToJsonString()
        update.raw_representation = run
        return update

    def _update(self, contents: Sequence[Content], position: str | None) -> ChatResponseUpdate:
        return ChatResponseUpdate(
            contents=contents,
            # A role alone would add an empty message to the response.
            role="assistant" if contents else None,
            continuation_token=Token(position, self._store).to_framework() if position else None,
        )
