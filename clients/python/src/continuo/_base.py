"""What the two clients have in common."""

from typing import TypeVar

from . import _runs
from ._connection import Call, Connection
from ._errors import InvalidError
from ._follower import Follower
from ._loop import ToolLoop
from ._parsing import Parser
from ._request import Input, Request, refuse_beside_token, start_request
from ._results import Parsed, Response
from ._runtime import Runtime
from ._settings import Endpoint, File, Patience
from ._tools import Toolbox

T = TypeVar("T")


class BaseClient:
    _runtime: type[Runtime]

    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        api_key: str | None = None,
        tenant: str | None = None,
        ca_file: File | None = None,
        cert_file: File | None = None,
        key_file: File | None = None,
        retry_for: float = 300,
        connect_for: float = 2,
        idle_limit: float = 45,
    ) -> None:
        """Checks the settings and reads their files. The client connects on first use.

        Args:
            address: `host:port`, or `https://host:port` for TLS.
            api_key: A bearer key, which goes with every call.
            tenant: With an operator's key, the one tenant to see. Reading sessions needs it.
            ca_file: PEM authorities to trust in place of gRPC's own.
            cert_file: With `key_file`, the PEM identity for mutual TLS.
            retry_for: Seconds for which a call retries without progress.
            connect_for: The same for a server that has never answered, unless the call names a run.
            idle_limit: Seconds of silence after which a connection counts as dead.
        """
        self._connection = Connection(
            Endpoint.of(address, api_key, tenant, ca_file, cert_file, key_file),
            Patience(retry_for, connect_for, idle_limit),
        )

    def _call(self, timeout: float | None) -> Call:
        return Call(self._connection, self._runtime(), timeout)

    async def _run(
        self,
        input: Input | None,
        background: bool,
        resume_token: str | None,
        toolbox: Toolbox,
        max_rounds: int,
        timeout: float | None,
        request: Request,
    ) -> Response:
        call = self._call(timeout)
        if toolbox.is_given and not background:
            return await ToolLoop(call, toolbox, max_rounds, request).run(input, resume_token)
        if toolbox.is_given and not toolbox.is_all_hosted:
            raise InvalidError("tools run in this process, so they cannot go with background=True")
        if resume_token is not None:
            refuse_beside_token(input=input, **request)
            return _runs.unless_failed(await _runs.poll(call, resume_token))
        begin = _runs.start if background else _runs.run
        return await begin(call, start_request(input, toolbox.declared_in(request)))

    async def _parse(
        self,
        output_type: type[T],
        input: Input | None,
        strict: bool,
        resume_token: str | None,
        toolbox: Toolbox,
        max_rounds: int,
        timeout: float | None,
        request: Request,
    ) -> Parsed[T]:
        call, parser = self._call(timeout), Parser(output_type)
        if resume_token is None:
            request = parser.ask(request, strict)
        response = await ToolLoop(call, toolbox, max_rounds, request).run(input, resume_token)
        return await parser.parse(call, response)

    def _follow(
        self,
        input: Input | None,
        resume_token: str | None,
        toolbox: Toolbox,
        max_rounds: int,
        timeout: float | None,
        request: Request,
    ) -> Follower:
        call = self._call(timeout)
        if toolbox.is_given:
            loop = ToolLoop(call, toolbox, max_rounds, request)
            return Follower(call, loop.origin(input, resume_token), loop)
        if resume_token is None:
            return Follower(call, start_request(input, request), None)
        refuse_beside_token(input=input, **request)
        return Follower(call, resume_token, None)
