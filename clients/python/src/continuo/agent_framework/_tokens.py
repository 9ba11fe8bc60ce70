"""Continuation tokens, and giving one to every update."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

from agent_framework import ChatResponseUpdate, ContinuationToken, ResponseStream

from .._errors import InvalidError


@dataclass(frozen=True)
class Token:
    position: str
    """A resume token, or a run id for the run's beginning."""
    store: bool
    """Whether Continuo keeps the history. A resume does not repeat the options that said so."""

    @classmethod
    def parse(cls, token: object) -> Self:
        if not (isinstance(token, Mapping) and isinstance(token.get("resume_token"), str)):
            raise InvalidError("the continuation token is not one that ContinuoChatClient gave")
        return cls(token["resume_token"], token.get("store") is not False)

    def to_framework(self) -> ContinuationToken:
        return cast(ContinuationToken, {"resume_token": self.position, "store": self.store})


async def with_tokens(
    stream: ResponseStream[ChatResponseUpdate, Any],
) -> AsyncIterator[ChatResponseUpdate]:
    """Gives tokens to the updates between two runs, such as the results of tools.

    They wait for the next run's first token, so a caller who has seen a result and resumes
    does not make the tool run again.
    """
    held: list[ChatResponseUpdate] = []
    token = None
    async with stream:
        async for update in stream:
            # Text without a token comes from middleware, and there may be no run to wait for.
            if update.continuation_token is None and not update.text:
                held.append(update)
                continue
            token = update.continuation_token
            for earlier in held:
                earlier.continuation_token = token
                yield earlier
            held.clear()
            yield update
    for update in held:
        # No token means that nothing more is coming, such as a request for approval.
        update.continuation_token = None if update is held[-1] else token
        yield update
