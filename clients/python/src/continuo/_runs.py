"""Starting a run, and polling or streaming it."""

import contextlib
import time

from ._connection import Call
from ._errors import RefusedError, RunFailedError, StartUnconfirmedError, UnavailableError
from ._manage import check_size, upload
from ._request import duration, target
from ._results import Response, has_failed
from ._retry import Retry
from ._updates import Updates
from .v1 import run_service_pb2 as pb

# How long the server is asked to hold a call: within a load balancer's usual 60 idle seconds.
_HOLD = 30
_SHORTEST_POLL_INTERVAL = 0.1


async def run(call: Call, request: pb.StartRunRequest) -> Response:
    return unless_failed(await settled(call, request))


async def wait(call: Call, position: str) -> Response:
    return unless_failed(await settled(call, position))


async def settled(call: Call, origin: pb.StartRunRequest | str) -> Response:
    """The run that a request starts or a position names, once it has settled in any way."""
    if isinstance(origin, pb.StartRunRequest):
        response = await start(call, origin, hold=_hold(call))
        if response.resume_token is None:
            return response
        origin = response.resume_token
    while True:
        asked = time.monotonic()
        response = await poll(call, origin, hold=_hold(call))
        if response.resume_token is None:
            return response
        # The time for which the server held the call counts toward the pause.
        interval = max(response.retry_after, _SHORTEST_POLL_INTERVAL)
        await call.sleep(interval - (time.monotonic() - asked))


async def start(call: Call, request: pb.StartRunRequest, hold: float = 0) -> Response:
    check_size(request)
    if hold:
        request.wait.CopyFrom(duration(hold))
    call.resume_token, call.request_id = None, request.request_id

    # A start that broke off needs long patience and a wrong address needs none, but to a
    # client's very first call the two can look alike.
    if not call.connection.has_answered:
        with contextlib.suppress(RefusedError):
            await Retry(call).unary("ListAgents", pb.ListAgentsRequest())

    retry = Retry(call)
    try:
        reply = await upload(retry, "StartRun", request, hold)
    except (RefusedError, UnavailableError) as error:
        if not retry.in_doubt:
            raise
        message = f"the run with request id {request.request_id} may have started: {error}"
        raise StartUnconfirmedError(message, request_id=request.request_id) from error
    return _response(reply, retry_after=_SHORTEST_POLL_INTERVAL)


async def poll(call: Call, position: str, hold: float = 0) -> Response:
    call.resume_token = position
    request = pb.PollRunRequest(**target(position), wait=duration(hold) if hold else None)
    try:
        reply = await Retry(call).unary("PollRun", request, hold)
    except RefusedError as error:
        if error.reason != "OUTPUT_TOO_LARGE":
            raise
    else:
        return _response(reply, retry_after=reply.retry_after.ToNanoseconds() / 1e9)
    return await _gather(call, position)


def unless_failed(response: Response) -> Response:
    if not has_failed(response.run):
        return response
    failure = response.run.failure
    message = f"run {response.run.id} is {response.state.name}"
    if failure.reason:
        message += f": {failure.message} ({failure.reason})"
    raise RunFailedError(message, response=response, reason=failure.reason)


def _hold(call: Call) -> float:
    """Short enough that a call which times out has its token by then."""
    return max(0, min(_HOLD, call.time_left * 0.8))


def _response(reply: pb.StartRunResponse | pb.PollRunResponse, retry_after: float) -> Response:
    token = reply.resume_token or None
    return Response(reply.run, reply.output.text, list(reply.output.items), token, retry_after)


async def _gather(call: Call, position: str) -> Response:
    """Builds a run's whole output from its stream."""
    updates = Updates(call, position)
    is_whole = False
    texts: list[str] = []
    items: dict[int, pb.Item] = {}
    while not (update := await updates.next()).HasField("settled"):
        is_whole |= update.sequence == 1
        texts.append(update.text_delta.text)
        if update.HasField("item"):
            items[update.item.output_index] = update.item
    if not is_whole and "run_id" not in target(position):
        # The token was from the middle. Only the last update reveals the id that names the start.
        return await _gather(call, update.settled.id)
    return Response(update.settled, "".join(texts), [items[index] for index in sorted(items)])
