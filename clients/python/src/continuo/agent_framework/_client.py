"""The chat client: the framework's layers, around a `Turn`."""

from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from agent_framework import (
    BaseChatClient,
    ChatAndFunctionMiddlewareTypes,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    ContinuationToken,
    FunctionInvocationConfiguration,
    FunctionInvocationLayer,
    Message,
    ResponseStream,
)
from agent_framework.observability import ChatTelemetryLayer

from .._async import AsyncClient
from .._settings import File
from ._errors import as_framework_errors
from ._options import ContinuoChatOptions
from ._tokens import Token, with_tokens
from ._turn import Turn

_TURN = "continuo_turn"


class ContinuoChatClient(
    FunctionInvocationLayer[ContinuoChatOptions],
    ChatMiddlewareLayer[ContinuoChatOptions],
    ChatTelemetryLayer[ContinuoChatOptions],
    BaseChatClient[ContinuoChatOptions],
):
    """Makes each of an agent's model calls a Continuo run."""

    OTEL_PROVIDER_NAME: ClassVar[str] = "continuo"
    STORES_BY_DEFAULT: ClassVar[bool] = True
    SERVICE_CONTINUATION_OPTION_NAMES: ClassVar[tuple[str, ...]] = (
        "conversation_id",
        "continuation_token",
    )

    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        agent: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        ca_file: File | None = None,
        cert_file: File | None = None,
        key_file: File | None = None,
        retry_for: float = 300,
        connect_for: float = 2,
        idle_limit: float = 45,
        middleware: Sequence[ChatAndFunctionMiddlewareTypes] | None = None,
        function_invocation_configuration: FunctionInvocationConfiguration | None = None,
    ) -> None:
        """Takes the settings of `continuo.Client` except `tenant`, and these.

        Args:
            agent: A named agent from the server's configuration.
            model: By default that agent's model, or else the server's.
            middleware: The framework's chat and function middleware.
            function_invocation_configuration: The framework's limits on the tool loop.
        """
        super().__init__(
            middleware=middleware,
            function_invocation_configuration=function_invocation_configuration,
        )
        self.address = address
        self.agent = agent
        self.model = model
        self._new_client = partial(
            AsyncClient,
            address,
            api_key=api_key,
            ca_file=ca_file,
            cert_file=cert_file,
            key_file=key_file,
            retry_for=retry_for,
            connect_for=connect_for,
            idle_limit=idle_limit,
        )
        self._client = self._new_client()

    async def cancel(self, continuation_token: ContinuationToken) -> None:
        """Stops the token's run, which leaving its stream never does."""
        with as_framework_errors():
            await self._client.cancel(Token.parse(continuation_token).position)

    async def close(self) -> None:
        """Ends the calls that are under way, but not their runs. A later call connects again."""
        # Each `async with Agent(...)` closes its client, which the next agent may share.
        client, self._client = self._client, self._new_client()
        await client.close()

    def service_url(self) -> str:
        return self.address

    def _get_turn(
        self,
        messages: Sequence[Message],
        *,
        stream: bool = False,
        options: Mapping[str, Any] | None = None,
        client_kwargs: Mapping[str, Any] | None = None,
        **more: Any,
    ) -> Any:
        """Wraps the tool loop, which by itself would resume the same token in every round."""
        client_kwargs = client_kwargs or {}
        with as_framework_errors():
            turn = Turn(self._client, options or {}, client_kwargs.get("session") is not None)
        layers: Any = super().get_response
        result = layers(
            messages,
            stream=stream,
            options=options,
            client_kwargs={**client_kwargs, _TURN: turn},
            **more,
        )
        if not stream:
            return result
        return ResponseStream(with_tokens(result), finalizer=lambda _: result.get_final_response())

    # Type checkers keep the framework's overloads.
    if not TYPE_CHECKING:
        get_response = _get_turn

    def _inner_get_response(
        self,
        *,
        messages: Sequence[Message],
        stream: bool,
        options: Mapping[str, Any],
        **kwargs: Any,
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        turn: Turn = kwargs[_TURN]
        options = {"agent": self.agent, "model": self.model, **options}
        join = partial(ChatResponse.from_updates, output_format_type=options.get("response_format"))
        if stream:
            return ResponseStream(turn.stream(messages, options), finalizer=join)

        async def respond() -> ChatResponse:
            return join([await turn.respond(messages, options)])

        return respond()
