"""The two ways to wait.

The client's logic is written once, as coroutines. Under `Asyncio` they suspend as usual. Under
`Blocking` each wait blocks the thread instead, so they never suspend, and `finish` runs one to its
end with no event loop and no thread of its own.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import grpc

from ._settings import Endpoint

T = TypeVar("T")
# gRPC's two flavours have no types in common.
Channel: TypeAlias = Any
Method: TypeAlias = Any
Rpc: TypeAlias = Any
Job: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
Begin: TypeAlias = Callable[[Job, bool], Awaitable[None]]
"""Begins a job. The flag says whether a blocking client may give it a thread of its own."""

_CHANNEL_OPTIONS = [
    # Otherwise a new channel would inherit the dead connection of the one that it replaces.
    ("grpc.use_local_subchannel_pool", 1),
    # The client has its own backoff, and gRPC's would add up to two minutes to it.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]


class RpcCancelledError(Exception):
    """The RPC, or its channel, was closed on this side."""


class Runtime(ABC):
    """The waits of one call. A wait that passes its `limit` raises `TimeoutError`."""

    can_await: bool
    _grpc: Any
    _stopped: threading.Event | asyncio.Event
    _rpc: Rpc = None

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        """Ends the wait that is under way, if any."""
        self._stopped.set()
        if (rpc := self._rpc) is not None:
            rpc.cancel()

    def open(self, endpoint: Endpoint) -> Channel:
        target = f"dns:///{endpoint.authority}"
        if endpoint.credentials is None:
            return self._grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        return self._grpc.secure_channel(target, endpoint.credentials, _CHANNEL_OPTIONS)

    @contextlib.contextmanager
    def _attending(self, rpc: Rpc) -> Iterator[None]:
        self._rpc = rpc
        try:
            if self.is_stopped:
                raise RpcCancelledError
            yield
        except BaseException:
            rpc.cancel()
            raise

    @abstractmethod
    def home(self) -> object:
        """What a channel is tied to, and cannot be used outside."""

    @abstractmethod
    def unary(self, method: Method) -> Method:
        """The form of a unary method that returns at once."""

    @abstractmethod
    async def close(self, channel: Channel) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def reply(self, rpc: Rpc, limit: float) -> Any: ...

    @abstractmethod
    async def message(self, rpc: Rpc, limit: float) -> Any:
        """A stream's next message, or `None` after its last."""

    @abstractmethod
    async def invoke(self, function: Callable[[], Any]) -> Any:
        """Calls the user's code."""

    @abstractmethod
    def jobs(self, limit: float) -> contextlib.AbstractAsyncContextManager[Begin]:
        """A block that begins jobs, and waits for them at its end, even after an `Exception`."""


class Blocking(Runtime):
    can_await = False
    _grpc = grpc
    _stopped: threading.Event

    def __init__(self) -> None:
        self._stopped = threading.Event()

    def home(self) -> object:
        return os.getpid()

    def unary(self, method: Method) -> Method:
        return method.future

    async def close(self, channel: Channel) -> None:
        channel.close()

    async def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    async def reply(self, rpc: Rpc, limit: float) -> Any:
        with self._attending(rpc):
            try:
                return rpc.result(min(limit, threading.TIMEOUT_MAX))
            except grpc.FutureTimeoutError:
                raise TimeoutError from None
            except grpc.FutureCancelledError:
                raise RpcCancelledError from None

    async def message(self, rpc: Rpc, limit: float) -> Any:
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            rpc.cancel()

        # A blocking read has no time limit of its own.
        timer = threading.Timer(min(limit, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        with self._attending(rpc):
            timer.start()
            try:
                return next(rpc, None)
            except grpc.RpcError:
                if expired.is_set():
                    raise TimeoutError from None
                raise
            finally:
                timer.cancel()

    async def invoke(self, function: Callable[[], Any]) -> Any:
        return function()

    @contextlib.asynccontextmanager
    async def jobs(self, limit: float) -> AsyncIterator[Begin]:
        deadline = time.monotonic() + limit
        futures: list[concurrent.futures.Future[None]] = []

        async def begin(job: Job, threaded: bool) -> None:
            _raise_any_failure(futures)
            if threaded:
                futures.append(_in_thread(job))
            else:
                # In the caller's thread, where its connections and thread-locals are.
                await job()

        def join() -> None:
            time_left = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
            if concurrent.futures.wait(futures, time_left).not_done:
                raise TimeoutError

        try:
            yield begin
        except Exception:
            join()
            raise
        join()
        _raise_any_failure(futures)


class Asyncio(Runtime):
    can_await = True
    _grpc = grpc.aio
    _stopped: asyncio.Event

    def __init__(self) -> None:
        self._stopped = asyncio.Event()

    def home(self) -> object:
        return asyncio.get_running_loop()

    def unary(self, method: Method) -> Method:
        return method

    async def close(self, channel: Channel) -> None:
        await channel.close()

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()

    async def reply(self, rpc: Rpc, limit: float) -> Any:
        return await self._wait(rpc, lambda: rpc, limit)

    async def message(self, rpc: Rpc, limit: float) -> Any:
        message = await self._wait(rpc, rpc.read, limit)
        return None if message is self._grpc.EOF else message

    async def _wait(self, rpc: Rpc, step: Callable[[], Awaitable[T]], limit: float) -> T:
        task = asyncio.current_task()
        assert task is not None
        cancellations = task.cancelling()
        with self._attending(rpc):
            try:
                async with asyncio.timeout(limit):
                    return await step()
            except asyncio.CancelledError:
                # gRPC reports a cancelled RPC as if the task had been cancelled.
                if task.cancelling() > cancellations:
                    raise
                raise RpcCancelledError from None

    async def invoke(self, function: Callable[[], Any]) -> Any:
        # A plain function may block. An async one only makes its coroutine in that thread.
        result = await asyncio.to_thread(function)
        return await result if inspect.isawaitable(result) else result

    @contextlib.asynccontextmanager
    async def jobs(self, limit: float) -> AsyncIterator[Begin]:
        tasks: list[asyncio.Task[None]] = []

        async def begin(job: Job, threaded: bool) -> None:
            _raise_any_failure(tasks)
            tasks.append(asyncio.create_task(job()))

        try:
            async with asyncio.timeout(limit):
                try:
                    yield begin
                except Exception:
                    await asyncio.gather(*tasks, return_exceptions=True)
                    raise
                await asyncio.gather(*tasks, return_exceptions=True)
            _raise_any_failure(tasks)
        finally:
            for task in tasks:
                task.cancel()


def _raise_any_failure(
    jobs: Iterable[asyncio.Task[None] | concurrent.futures.Future[None]],
) -> None:
    for job in jobs:
        if job.done():
            job.result()


def _in_thread(job: Job) -> concurrent.futures.Future[None]:
    future = concurrent.futures.Future[None]()

    def work() -> None:
        try:
            future.set_result(finish(job()))
        except BaseException as error:
            future.set_exception(error)

    # Not a pool's thread, in which a function that hangs would keep the process from exiting.
    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return future


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine whose waits are all `Blocking`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a blocking call suspended")
