"""One round of the tool loop: asking for consent, calling functions and saving their answers."""

import json
import logging
import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from . import _manage
from ._connection import Call
from ._errors import UnansweredError
from ._results import Response
from ._tools import CONTEXT, ApprovalRequest, Tool, Toolbox, ToolContext
from .v1 import run_service_pb2 as pb

_REFUSAL = "Error: the user did not allow this call"

_log = logging.getLogger("continuo")


@dataclass(frozen=True)
class _OpenCall:
    id: str
    request: ApprovalRequest
    tool: Tool | None
    """`None` for an MCP call, which the upstream makes."""
    needs_approval: bool

    @property
    def rank(self) -> int:
        """What can run by itself goes first, so that it waits for no function and no person."""
        if self.tool is None or self.needs_approval:
            return 2
        return 0 if self.tool.threaded else 1


class Round:
    def __init__(self, call: Call, toolbox: Toolbox, asking: Response) -> None:
        self._call = call
        self._toolbox = toolbox
        self._asking = asking
        self._lock = threading.Lock()
        self._outstanding = 0
        self._unsaved: list[_manage.Answer] = []

    async def answer(self, call_ids: Collection[str]) -> list[_manage.Answer]:
        """Answers these calls. It saves all but the last answer, which is left for the start."""
        # No function runs unless all the calls can be answered.
        calls = [it for item in self._asking.pending if (it := await self._open(item, call_ids))]
        self._outstanding = len(calls)
        calls.sort(key=lambda it: it.rank)
        try:
            async with self._call.runtime.jobs(self._call.time_left) as begin:
                for it in calls:
                    is_allowed = not it.needs_approval or await self._ask(it.request)
                    if it.tool is None:
                        await self._keep(pb.Approval(approval_request_id=it.id, approve=is_allowed))
                    elif is_allowed:
                        job = partial(self._use, it.tool, it.id, it.request.arguments)
                        await begin(job, it.tool.threaded)
                    else:
                        await self._keep(pb.ToolOutput(call_id=it.id, output=_REFUSAL))
        except TimeoutError:
            self._call.check()
            raise
        return self._unsaved

    async def _open(self, item: pb.Item, call_ids: Collection[str]) -> _OpenCall | None:
        """The item as a call that the loop can answer, or `None` if it has its answer."""
        tool = None
        asked: pb.ToolCall | pb.ApprovalRequest
        if item.HasField("tool_call"):
            asked, id, server_label = item.tool_call, item.tool_call.call_id, ""
        elif item.HasField("approval_request"):
            asked = item.approval_request
            id, server_label = asked.id, asked.server_label
        else:
            fields = json.loads(await _manage.read(self._call, item.payload))
            if (fields.get("call_id") or fields.get("id")) not in call_ids:
                return None
            raise unanswered(self._asking, f"the loop cannot answer a {item.type!r}")
        if id not in call_ids:
            return None

        if item.HasField("tool_call") and not (tool := self._toolbox.functions.get(asked.name)):
            raise unanswered(self._asking, f"no function is named {asked.name!r}")
        needs_approval = tool is None or tool.needs_approval or self._toolbox.all_need_approval
        if needs_approval and self._toolbox.approver is None:
            raise unanswered(self._asking, f"no approver is set to allow {asked.name!r}")
        arguments = await _manage.read(self._call, asked.arguments)
        request = ApprovalRequest(server_label, asked.name, arguments)
        return _OpenCall(id, request, tool, needs_approval)

    async def _ask(self, request: ApprovalRequest) -> bool:
        self._call.check()
        assert self._toolbox.approver is not None
        verdict = await self._call.runtime.invoke(partial(self._toolbox.approver, request))
        # Truthiness would approve for a coroutine that nobody awaited, or for "no".
        if not isinstance(verdict, bool):
            raise TypeError(f"the approver returned a {type(verdict).__name__}, not a bool")
        return verdict

    async def _use(self, tool: Tool, call_id: str, arguments: str) -> None:
        from pydantic_core import to_json

        self._call.check()
        outer = CONTEXT.set(ToolContext(call_id, self._asking.run.id))
        try:
            result = await self._call.runtime.invoke(partial(tool.call, arguments))
            output = result if isinstance(result, str) else to_json(result).decode()
            answer = pb.ToolOutput(call_id=call_id, output=output)
        except Exception as error:
            _log.info("the tool %s failed, and the model is told", tool.name, exc_info=True)
            answer = pb.ToolOutput(call_id=call_id, output=f"Error: {str(error) or repr(error)}")
        finally:
            CONTEXT.reset(outer)
        await self._keep(answer)

    async def _keep(self, answer: _manage.Answer) -> None:
        with self._lock:
            self._outstanding -= 1
            is_last = self._outstanding == 0
        if is_last:
            self._unsaved.append(answer)
        else:
            await _manage.save_answers(self._call, self._asking.run.id, answer)


def unanswered(response: Response, why: str) -> UnansweredError:
    return UnansweredError(f"run {response.run.id} needs input, but {why}", response=response)
