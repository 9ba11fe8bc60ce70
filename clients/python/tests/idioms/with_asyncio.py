"""Run by ../../../conformance/test_idioms.py."""

import asyncio

from continuo import AsyncClient, ClosedError, DeadlineError

client = AsyncClient("localhost:50051")


async def a_cancelled_read_loses_nothing():
    stream, text, interruptions = client.stream("slow"), "", 0
    limit = 0.001
    while True:
        try:
            async with asyncio.timeout(limit):
                text += (await anext(stream)).text
            limit = 0.001
        except TimeoutError:
            interruptions += 1
            limit *= 2
        except StopAsyncIteration:
            break
    assert text == "One two three four five"
    assert interruptions


async def the_calls_of_a_round_are_concurrent():
    both = asyncio.Barrier(2)

    async def weather(city: str):
        await both.wait()
        return {"city": city}

    assert (await client.run("coat", tools=[weather], session="trip")).text == "Done."
    outputs = [item["output"] async for item in client.history("trip") if "output" in item]
    assert sorted(outputs) == ['{"city":"Oslo"}', '{"city":"Rome"}']


async def a_timeout_ends_a_tool_that_hangs():
    async def weather(city: str):
        await asyncio.Event().wait()

    running = client.run("coat", tools=[weather], timeout=5)
    [outcome] = await asyncio.gather(running, return_exceptions=True)
    assert isinstance(outcome, DeadlineError)


async def closing_the_client_is_no_cancellation():
    token = await anext(it.resume_token async for it in client.stream("endless") if it.text)
    waiting = asyncio.create_task(client.wait(token))
    await asyncio.sleep(0.2)
    await client.close()
    [outcome] = await asyncio.gather(waiting, return_exceptions=True)
    assert isinstance(outcome, ClosedError)


# Each has a loop of its own, and one client serves them all.
asyncio.run(a_cancelled_read_loses_nothing())
asyncio.run(the_calls_of_a_round_are_concurrent())
asyncio.run(a_timeout_ends_a_tool_that_hangs())
asyncio.run(closing_the_client_is_no_cancellation())
print("5 creates")
