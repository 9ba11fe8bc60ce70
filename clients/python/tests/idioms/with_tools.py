"""Run by ../../../conformance/test_idioms.py."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from continuo import AsyncClient, Client, Tool, pb, tool_context

client = Client("localhost:50051")
calls = []


def weather(city: str):
    calls.append((city, tool_context().call_id, tool_context().run_id))
    return "Sunny"


def cities():
    called = [city for city, *_ in calls]
    calls.clear()
    return called


# An answer that was saved by hand is kept, and a function learns which call it answers.
asking = client.run("coat")
oslo, rome = (item.tool_call.call_id for item in asking.pending)
client.save_answers(asking.run.id, pb.ToolOutput(call_id=oslo, output="Sleet"))
assert list(client.get_answer(asking.run.id).pending_call_ids) == [rome]
done = client.run(resume_token=asking.run.id, tools=[weather])
assert calls == [("Rome", rome, asking.run.id)]
assert client.get_answer(asking.run.id).answer.id == done.run.id
calls.clear()


# An approver that gives up loses nothing that was done before its question.
def only_oslo(request):
    if "Oslo" not in request.arguments:
        raise EOFError
    return True


for kind in Client, AsyncClient:
    loop = {"request_id": kind.__name__, "tools": [weather], "needs_approval": True}
    with contextlib.suppress(EOFError):
        asyncio.run(kind("localhost:50051").run("coat", approver=only_oslo, **loop))
    assert cities() == ["Oslo"]
    assert client.run("coat", approver=lambda _: True, **loop).text == "Done."
    assert cities() == ["Rome"]

# Two loops that answer the same round differently end in the same run.
all_four = threading.Barrier(4, timeout=30)
racer = Tool(lambda city: all_four.wait(), name="weather", threaded=True)
with ThreadPoolExecutor(2) as pool:
    racing = [pool.submit(client.run, "coat", request_id="race", tools=[racer]) for _ in range(2)]
assert racing[0].result().run.id == racing[1].result().run.id
assert not all_four.broken

# A stream that comes late still gets every try, and its token lasts from round to round.
loop = {"tools": [Tool(lambda city: "Stormy", name="weather")], "max_attempts": 3}
stream = client.stream("coat", **loop)
tokens, updates = zip(*((stream.resume_token, update) for update in stream), strict=True)
assert "".join(update.text for update in updates) == "It began. It began. Done."
assert all(tokens[:-1])
assert stream.resume_token is None
assert tuple(client.stream(resume_token=tokens[0], **loop)) == updates[1:]

print("12 creates")
