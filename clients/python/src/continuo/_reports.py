"""Describing a run, and counting runs and tokens."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ._connection import Call
from ._manage import read, timestamp
from ._retry import Retry
from .v1 import run_service_pb2 as pb


@dataclass(frozen=True)
class Description:
    """What a run was asked, and what has happened to it."""

    run: pb.Run
    input: list[dict[str, Any]]
    """The run's own Responses items, without its history."""
    settings: dict[str, Any]
    """Responses request fields, less any credentials. Only operators see an agent's."""
    timeline: list[pb.TimelineEvent]
    omitted_event_count: int
    """How many events were left out of the middle of a long timeline."""


async def describe(call: Call, run_id: str) -> Description:
    request = pb.DescribeRunRequest(run_id=run_id)
    reply: pb.DescribeRunResponse = await Retry(call).unary("DescribeRun", request)
    return Description(
        run=reply.run,
        input=[json.loads(await read(call, item)) for item in reply.input],
        settings=json.loads(await read(call, reply.settings)),
        timeline=list(reply.timeline),
        omitted_event_count=reply.omitted_event_count,
    )


async def usage(
    call: Call,
    since: datetime | None,
    until: datetime | None,
    agent: str | None,
    labels: Mapping[str, str] | None,
    group_by: str | Sequence[str],
) -> pb.GetUsageResponse:
    request = pb.GetUsageRequest(
        start_time=timestamp(since),
        end_time=timestamp(until),
        agent=agent,
        labels=labels,
        group_by=[group_by] if isinstance(group_by, str) else group_by,
    )
    reply: pb.GetUsageResponse = await Retry(call).unary("GetUsage", request)
    return reply
