"""What calls return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, TypeVar

from .v1 import run_service_pb2 as pb

T = TypeVar("T")


class RunState(IntEnum):
    """A run's state. It compares equal to the `state` of a `pb.Run`."""

    UNSPECIFIED = pb.RUN_STATE_UNSPECIFIED
    QUEUED = pb.RUN_STATE_QUEUED
    RUNNING = pb.RUN_STATE_RUNNING
    COMPLETED = pb.RUN_STATE_COMPLETED
    INPUT_REQUIRED = pb.RUN_STATE_INPUT_REQUIRED
    INCOMPLETE = pb.RUN_STATE_INCOMPLETE
    FAILED = pb.RUN_STATE_FAILED
    CANCELLED = pb.RUN_STATE_CANCELLED

    @classmethod
    def _missing_(cls, value: object) -> "RunState":
        return cls.UNSPECIFIED

    def __str__(self) -> str:
        return self.name


def has_failed(run: pb.Run) -> bool:
    return RunState(run.state) in (RunState.FAILED, RunState.INCOMPLETE, RunState.CANCELLED)


def total_usage(run: pb.Run) -> pb.Usage:
    return run.total_usage if run.HasField("total_usage") else run.usage


@dataclass(frozen=True)
class Response:
    """A run and all its output at one moment."""

    run: pb.Run
    text: str = ""
    """The answer so far."""
    items: Sequence[pb.Item] = field(default=(), repr=False)
    resume_token: str | None = None
    """Names the position just after this output; `None` once the run has settled."""
    retry_after: float = 0
    """The seconds that the server suggests waiting before the next poll."""

    @property
    def state(self) -> RunState:
        return RunState(self.run.state)

    @property
    def usage(self) -> pb.Usage:
        """The tokens of this run and of all the tool rounds that led to it."""
        return total_usage(self.run)

    @property
    def pending(self) -> list[pb.Item]:
        """The calls that an INPUT_REQUIRED run waits on."""
        indexes = set(self.run.pending_output_indexes)
        return [item for item in self.items if item.output_index in indexes]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Parsed(Response, Generic[T]):
    """A completed run, with its answer as a value of the type that was asked for."""

    value: T = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class Update:
    """One step of a run."""

    proto: pb.Update

    @property
    def text(self) -> str:
        """The next piece of the answer; empty on other kinds of update."""
        return self.proto.text_delta.text

    @property
    def resume_token(self) -> str | None:
        """Resumes just after this update; `None` on a run's last one."""
        return self.proto.resume_token or None

    @property
    def sequence(self) -> int:
        return self.proto.sequence

    @property
    def kind(self) -> str | None:
        """The field of `proto` that is set, such as `text_delta`, `item` or `settled`."""
        kind: str | None = self.proto.WhichOneof("kind")
        return kind

    def __str__(self) -> str:
        return self.text
