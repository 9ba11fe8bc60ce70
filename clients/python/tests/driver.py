"""The driver that ../../conformance/README.md describes, for both clients."""

import argparse
import asyncio
import hashlib
import inspect
import json
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

import continuo
from continuo import RunState, pb

T = TypeVar("T")

SETTINGS = ["address", "api_key", "ca_file", "cert_file", "key_file", "retry_for", "idle_limit"]
SETTINGS += ["tenant"]
REQUEST = ["agent", "model", "instructions", "extra_tools", "request_id", "labels"]
REQUEST += ["if_busy", "after_run_id", "max_attempts"]
PRINTING = threading.Lock()
# In another zone than UTC, which the client has to allow for.
EPOCH = datetime.fromtimestamp(0, timezone(timedelta(hours=9)))


def say(**fields: object) -> None:
    with PRINTING:
        print(json.dumps(fields), flush=True)


def weather(city: str) -> str:
    """Today's weather."""
    say(called="weather", arguments={"city": city})
    return f"Sunny in {city}"


def broken() -> str:
    say(called="broken", arguments={})
    raise RuntimeError("out of order")


async def got(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def each(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class Driver:
    def __init__(self, options: dict[str, Any], uses_asyncio: bool) -> None:
        self.options = options
        kind = continuo.AsyncClient if uses_asyncio else continuo.Client
        self.client = kind(**self.pick(*SETTINGS))
        self.prompt: Any = options.get("prompt")
        self.target: Any = options.get("target")
        self.session: Any = options.get("session_id")
        self.request = {**self.pick(*REQUEST), "session": self.session}
        self.timeout = options.get("deadline")
        self.period: dict[str, Any] = {
            key.removesuffix("_ms"): EPOCH + timedelta(milliseconds=time)
            for key, time in self.pick("since_ms", "until_ms").items()
        }

    def pick(self, *keys: str) -> dict[str, Any]:
        return {key: self.options[key] for key in keys if key in self.options}

    async def snapshot(self, result: Any, **more: object) -> continuo.Response:
        response: continuo.Response = await got(result)
        items = []
        for item in response.items if self.options.get("read_items") else ():
            data = (await got(self.client.read(item.payload))).encode()
            digest = hashlib.sha256(data).hexdigest()
            items.append({"type": item.type, "size": len(data), "sha256": digest})
        say(
            run_id=response.run.id,
            state=response.state.name,
            text=response.text,
            token=response.resume_token,
            **({"items": items} if items else {}),
            **more,
        )
        return response

    async def run(self) -> None:
        call = self.client.run(self.prompt, timeout=self.timeout, **self.request)
        await self.snapshot(call)

    async def start(self) -> None:
        response = await got(self.client.start(self.prompt, **self.request))
        say(run_id=response.run.id, token=response.resume_token)

    async def poll(self) -> None:
        response = await self.snapshot(self.client.poll(self.target))
        while response.resume_token:
            await asyncio.sleep(response.retry_after)
            response = await self.snapshot(self.client.poll(response.resume_token))

    async def wait(self) -> None:
        await self.snapshot(self.client.wait(self.target, timeout=self.timeout))

    async def stream(self) -> None:
        stream = self.client.stream(
            self.prompt, resume_token=self.target, timeout=self.timeout, **self.request
        )
        deltas = 0
        async for update in each(stream):
            say(sequence=update.sequence, text=update.text, token=update.resume_token)
            deltas += bool(update.text)
            if deltas == self.options.get("stop_after"):
                break
            if update.text and deltas == self.options.get("interrupt_after"):
                if isinstance(stream, continuo.Stream):
                    threading.Timer(0.2, stream.close).start()
                elif task := asyncio.current_task():
                    asyncio.get_running_loop().call_later(0.2, task.cancel)

    async def tools(self) -> None:
        def approver(request: continuo.ApprovalRequest) -> bool:
            say(called="approver", arguments={"name": request.name})
            return bool(self.options["approve"])

        def stuck() -> str:
            say(called="stuck", arguments={})
            if not self.options.get("unstuck"):
                threading.Event().wait()
            return "Free"

        ask = self.options.get("ask") or []
        marked = [] if ask is True else ask
        tools = [
            continuo.Tool(it, needs_approval=it.__name__ in marked, threaded=it is stuck)
            for it in (weather, broken, stuck)
        ]
        loop: dict[str, Any] = {
            "resume_token": self.target,
            "tools": tools,
            "approver": approver if "approve" in self.options else None,
            "needs_approval": ask is True,
            "timeout": self.timeout,
            **self.pick("max_rounds"),
            **self.request,
        }
        if self.options.get("streamed"):
            stream = self.client.stream(self.prompt, **loop)
            async for update in each(stream):
                say(sequence=update.sequence, text=update.text, token=update.resume_token)
            assert stream.run is not None
            assert stream.usage is not None
            response, usage = await got(self.client.poll(stream.run.id)), stream.usage
        else:
            response = await got(self.client.run(self.prompt, **loop))
            usage = response.usage
        tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        await self.snapshot(response, usage=tokens)

    async def cancel(self) -> None:
        say(**summary(await got(self.client.cancel(self.target, **self.pick("discard_turn")))))

    async def cancel_all(self) -> None:
        say(cancelled=await got(self.client.cancel_all(self.options.get("labels", {}))))

    async def describe(self) -> None:
        description: continuo.Description = await got(self.client.describe(self.target))
        kinds = [pb.TimelineEventKind.Name(event.kind) for event in description.timeline]
        say(
            **summary(description.run),
            tenant=description.run.tenant,
            created_ms=description.run.create_time.ToMilliseconds(),
            input=description.input,
            settings=description.settings,
            timeline=[kind.removeprefix("TIMELINE_EVENT_KIND_") for kind in kinds],
        )

    async def usage(self) -> None:
        filters = {**self.period, **self.pick("agent", "labels", "group_by")}
        report: pb.GetUsageResponse = await got(self.client.get_usage(**filters))
        for group in [*report.groups, pb.UsageGroup(totals=report.total)]:
            totals = group.totals
            say(
                key=dict(group.key),
                runs=totals.runs,
                cancelled=totals.cancelled,
                output_tokens=totals.usage.output_tokens,
            )

    async def dismiss(self) -> None:
        await got(self.client.dismiss(self.target))

    async def delete(self) -> None:
        await got(self.client.delete(self.target))

    async def list(self) -> None:
        runs = self.client.list_runs(
            session=self.session, **self.period, **self.pick("labels", "unanswered", "page_size")
        )
        async for run in each(runs):
            say(**summary(run))

    async def agents(self) -> None:
        for agent in await got(self.client.list_agents()):
            say(name=agent.name)

    async def history(self) -> None:
        async for item in each(self.client.history(self.session)):
            say(item=item)

    async def transcript(self) -> None:
        transcript: continuo.Transcript = await got(self.client.transcript(self.session))
        for entry in transcript.entries:
            say(item=entry.item, run_id=entry.run_id, after_run_id=entry.after_run_id)
        for question in transcript.questions:
            say(question=question.run_id, items=question.items)

    async def create_session(self) -> None:
        session = await got(
            self.client.create_session(self.session, **self.pick("labels", "items"))
        )
        say(session_id=session.id)

    async def sessions(self) -> None:
        async for session in each(self.client.list_sessions(**self.pick("labels", "page_size"))):
            say(session_id=session.id, labels=dict(session.labels))

    async def delete_session(self) -> None:
        await got(self.client.delete_session(self.session))


def summary(run: pb.Run) -> dict[str, str]:
    return {"run_id": run.id, "state": RunState(run.state).name}


def describe(error: BaseException) -> dict[str, object]:
    match error:
        case continuo.RunFailedError(response=response, reason=reason):
            details = {**summary(response.run), "reason": reason, "text": response.text}
            return {"error": "run_failed", **details}
        case continuo.RefusedError():
            return {"error": "refused", "code": error.code.name, "reason": error.reason}
        case continuo.UnavailableError():
            return {"error": "unavailable", "resume": error.resume_token}
        case continuo.StartUnconfirmedError():
            return {"error": "start_unconfirmed", "request_id": error.request_id}
        case continuo.UnansweredError():
            return {"error": "unanswered", "run_id": error.response.run.id}
        case continuo.InvalidError():
            return {"error": "invalid"}
        case continuo.DeadlineError():
            return {"error": "deadline"}
        case continuo.ClosedError() | asyncio.CancelledError():
            return {"error": "cancelled"}
    raise error


async def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--asyncio", action="store_true")
    parser.add_argument("action")
    parser.add_argument("options", type=json.loads)
    arguments = parser.parse_args()
    try:
        driver = Driver(arguments.options, arguments.asyncio)
        try:
            await getattr(driver, arguments.action.replace("-", "_"))()
        finally:
            await got(driver.client.close())
    except (continuo.ContinuoError, asyncio.CancelledError) as error:
        say(**describe(error), message=repr(error))


asyncio.run(main())
