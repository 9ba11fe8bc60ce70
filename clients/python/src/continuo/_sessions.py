"""Creating, listing and reading sessions."""

import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ._connection import Call
from ._manage import pages, read, upload
from ._request import Input, inputs
from ._retry import Retry
from .v1 import run_service_pb2 as pb


@dataclass(frozen=True)
class Entry:
    """An item of a session's history, and where it came from."""

    item: dict[str, Any]
    run_id: str
    """The run that added it; empty if a caller did."""
    after_run_id: str
    """The `after_run_id` that replaces its turn and all that follows."""


@dataclass(frozen=True)
class Question:
    """The input of a run that has not settled."""

    run_id: str
    items: list[dict[str, Any]]


@dataclass(frozen=True)
class Transcript:
    """All that a chat window shows of a session."""

    session: pb.Session
    entries: list[Entry]
    """The history, oldest first."""
    questions: list[Question]
    """That of the live run, and then those of the enqueued ones."""


async def create(
    call: Call, session_id: str | None, labels: Mapping[str, str] | None, items: Input
) -> pb.Session:
    # With an id, a retry finds the session that a lost try made.
    request = pb.CreateSessionRequest(
        session_id=session_id or str(uuid4()), labels=labels, items=inputs(items)
    )
    reply: pb.CreateSessionResponse = await upload(Retry(call), "CreateSession", request)
    return reply.session


async def matching(
    call: Call, labels: Mapping[str, str] | None, page_size: int | None
) -> AsyncIterator[pb.Session]:
    request = pb.ListSessionsRequest(labels=labels, page_size=page_size)
    async for page in pages(call, "ListSessions", request):
        for session in page.sessions:
            yield session


async def get(call: Call, session_id: str) -> pb.Session:
    request = pb.GetSessionRequest(session_id=session_id, page_size=1)
    page: pb.GetSessionResponse = await Retry(call).unary("GetSession", request)
    return page.session


async def history(call: Call, session_id: str) -> AsyncIterator[Any]:
    async for page in pages(call, "GetSession", pb.GetSessionRequest(session_id=session_id)):
        for item in page.items:
            yield await _item(call, item)


async def transcript(call: Call, session_id: str) -> Transcript:
    entries = []
    async for page in pages(call, "GetSession", pb.GetSessionRequest(session_id=session_id)):
        for item, origin in zip(page.items, page.origins, strict=True):
            entries.append(Entry(await _item(call, item), origin.run_id, origin.after_run_id))
    questions = []
    for question in page.questions:
        items = [await _item(call, item) for item in question.items]
        questions.append(Question(question.run_id, items))
    return Transcript(page.session, entries, questions)


async def _item(call: Call, payload: Any) -> Any:
    return json.loads(await read(call, payload))
