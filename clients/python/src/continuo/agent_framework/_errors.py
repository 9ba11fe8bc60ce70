"""Continuo's errors, as those that the framework's users catch."""

import contextlib
from collections.abc import Iterator

from agent_framework.exceptions import (
    ChatClientContentFilterException,
    ChatClientException,
    ChatClientInvalidAuthException,
    ChatClientInvalidRequestException,
)
from grpc import StatusCode

from .._errors import ContinuoError, InvalidError, RefusedError, RunFailedError


@contextlib.contextmanager
def as_framework_errors() -> Iterator[None]:
    try:
        yield
    except ContinuoError as error:
        raise _kind(error)(str(error)) from error


def _kind(error: ContinuoError) -> type[ChatClientException]:
    match error:
        case RefusedError(code=StatusCode.UNAUTHENTICATED | StatusCode.PERMISSION_DENIED):
            return ChatClientInvalidAuthException
        case InvalidError() | RefusedError(code=StatusCode.INVALID_ARGUMENT):
            return ChatClientInvalidRequestException
        case RunFailedError(reason="CONTENT_FILTERED"):
            return ChatClientContentFilterException
    return ChatClientException
