"""Runs a file of prompts, with retries and totals. docs/guides/batch.md explains it."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from continuo import AsyncClient, Response, RunFailedError, RunState

TRIES = 3
AT_ONCE = 16


async def answer(client: AsyncClient, batch: str, line: int, prompt: str) -> list[Response]:
    """Every try at one prompt. The last has the outcome."""
    tries = []
    for number in range(1, TRIES + 1):
        try:
            # The same id finds the same run, so a repeated batch pays for nothing twice.
            request_id = f"{batch}/{line}/{number}"
            tries.append(await client.run(prompt, request_id=request_id, labels={"batch": batch}))
        except RunFailedError as error:
            tries.append(error.response)
        if not tries[-1].run.failure.retryable:
            break
    return tries


async def run_batch(address: str, batch: str, prompts: dict[int, str]) -> bool:
    """Prints a line for each prompt and then the totals. Says whether all completed."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def work(line: int, prompt: str) -> list[Response]:
        async with slots:
            tries = await answer(client, batch, line, prompt)
        last = tries[-1]
        outcome = {"state": last.state.name, "reason": last.run.failure.reason, "text": last.text}
        print(json.dumps({"line": line, "tries": len(tries), **outcome}), flush=True)
        return tries

    async with AsyncClient(address) as client:
        results = await asyncio.gather(*(work(*numbered) for numbered in prompts.items()))

    completed = sum(tries[-1].state == RunState.COMPLETED for tries in results)
    # A try that failed is billed too.
    usages = [response.usage for tries in results for response in tries]
    totals = {
        "completed": completed,
        "failed": len(results) - completed,
        "runs": len(usages),
        "input_tokens": sum(usage.input_tokens for usage in usages),
        "output_tokens": sum(usage.output_tokens for usage in usages),
    }
    print(json.dumps(totals))
    return completed == len(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="localhost:50051", help="of Continuo")
    parser.add_argument("batch", help="a name; give the same one to carry on")
    parser.add_argument("prompts", type=Path, help="a file with one prompt on each line")
    arguments = parser.parse_args()
    lines = arguments.prompts.read_text(encoding="utf-8").splitlines()
    prompts = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    sys.exit(0 if asyncio.run(run_batch(arguments.address, arguments.batch, prompts)) else 1)


if __name__ == "__main__":
    main()
