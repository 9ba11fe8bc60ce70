"""Blobs and pages; cancelling, listing and deleting; answers and agents."""

from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from ._connection import Call
from ._errors import InvalidError, ProtocolError, RefusedError
from ._request import Input, inputs, target
from ._results import RunState
from ._retry import Retry
from ._status import StatusError
from .v1 import run_service_pb2 as pb

Answer: TypeAlias = pb.ToolOutput | pb.Approval
_Paged: TypeAlias = pb.ListRunsRequest | pb.ListSessionsRequest | pb.GetSessionRequest

_MAX_REQUEST_BYTES = 128 << 20
# The slowest upload that is not taken for a dead connection.
_UPLOAD_BYTES_PER_SECOND = 128 << 10


async def read(call: Call, payload: pb.Payload) -> str:
    if not payload.HasField("blob"):
        return payload.json
    data = bytearray()
    retry = Retry(call)
    while len(data) < payload.blob.size:
        request = pb.ReadBlobRequest(blob_id=payload.blob.id, offset=len(data))
        attempt = call.stream("ReadBlob", request)
        try:
            while len(data) < payload.blob.size:
                data += (await call.message(attempt)).data
                retry.progressed()
        except StatusError as status:
            await retry.back_off(status)
        finally:
            attempt.rpc.cancel()
    if len(data) != payload.blob.size:
        raise ProtocolError("the server sent a blob of the wrong size")
    return data.decode()


def check_size(request: Message) -> int:
    if (size := request.ByteSize()) > _MAX_REQUEST_BYTES:
        limit = _MAX_REQUEST_BYTES >> 20
        raise InvalidError(f"the request has {size} bytes, and the limit is {limit} MiB")
    return size


async def upload(retry: Retry, name: str, request: Message, hold: float = 0) -> Any:
    """A call whose request may be large."""
    return await retry.unary(name, request, hold + check_size(request) / _UPLOAD_BYTES_PER_SECOND)


async def pages(call: Call, name: str, request: _Paged) -> AsyncIterator[Any]:
    while True:
        page = await Retry(call).unary(name, request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def timestamp(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    converted = Timestamp()
    # Protobuf would take a naive time for UTC, where Python means local time.
    converted.FromDatetime(time.astimezone(UTC))
    return converted


async def cancel(call: Call, position: str, discard_turn: bool) -> pb.Run:
    call.resume_token = position
    request = pb.CancelRunRequest(**target(position), discard_turn=discard_turn)
    reply: pb.CancelRunResponse = await Retry(call).unary("CancelRun", request)
    return reply.run


async def cancel_all(call: Call, labels: Mapping[str, str]) -> int:
    request = pb.CancelRunsRequest(labels=labels)
    reply: pb.CancelRunsResponse = await Retry(call).unary("CancelRuns", request)
    return reply.cancelled_count


async def runs(
    call: Call,
    state: RunState | None,
    agent: str | None,
    session: str | None,
    labels: Mapping[str, str] | None,
    unanswered: bool,
    since: datetime | None,
    until: datetime | None,
    page_size: int | None,
) -> AsyncIterator[pb.Run]:
    request = pb.ListRunsRequest(
        state=f"RUN_STATE_{RunState(state).name}" if state else None,
        agent=agent,
        session_id=session,
        labels=labels,
        unanswered=unanswered,
        start_time=timestamp(since),
        end_time=timestamp(until),
        page_size=page_size,
    )
    async for page in pages(call, "ListRuns", request):
        for run in page.runs:
            yield run


async def get_answer(call: Call, run_id: str) -> pb.GetAnswerResponse:
    request = pb.GetAnswerRequest(run_id=run_id)
    reply: pb.GetAnswerResponse = await Retry(call).unary("GetAnswer", request)
    return reply


async def save_answers(call: Call, run_id: str, answers: Input) -> None:
    request = pb.SaveAnswersRequest(run_id=run_id, answers=inputs(answers))
    await upload(Retry(call), "SaveAnswers", request)


async def dismiss(call: Call, run_id: str) -> None:
    await Retry(call).unary("DismissCalls", pb.DismissCallsRequest(run_id=run_id))


async def agents(call: Call) -> list[pb.Agent]:
    reply: pb.ListAgentsResponse = await Retry(call).unary("ListAgents", pb.ListAgentsRequest())
    return list(reply.agents)


async def delete(call: Call, position: str) -> None:
    await _remove(call, "DeleteRun", pb.DeleteRunRequest(**target(position)))


async def delete_session(call: Call, session_id: str) -> None:
    await _remove(call, "DeleteSession", pb.DeleteSessionRequest(session_id=session_id))


async def _remove(call: Call, name: str, request: Message) -> None:
    retry = Retry(call)
    try:
        await retry.unary(name, request)
    except RefusedError as error:
        # An earlier try may have done the work, and its answer been lost.
        if not (error.code == grpc.StatusCode.NOT_FOUND and retry.in_doubt):
            raise
