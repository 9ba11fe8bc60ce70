"""Runs a file of prompts, with retries and totals. docs/guides/batch.md explains it."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from continuo import AsyncClient, RunFailedError, RunState

TRIES = 3
AT_ONCE = 16


async def answer(client: AsyncClient, batch: str, line: int, prompt: str) -> bool:
    """Prints the outcome of one prompt's last try. Says whether it completed."""
    for number in range(1, TRIES + 1):
        try:
            # The same id finds the same run, so a repeated batch pays for nothing twice.
            request_id = f"{batch}/{line}/{number}"
            last = await client.run(prompt, request_id=request_id, labels={"batch": batch})
        except RunFailedError as error:
            last = error.response
        if not last.run.failure.retryable:
            break
    outcome = {"state": last.state.name, "reason": last.run.failure.reason, "text": last.text}
    print(json.dumps({"line": line, "tries": number, **outcome}), flush=True)
    return last.state == RunState.COMPLETED


async def run_batch(address: str, batch: str, prompts: dict[int, str]) -> bool:
    """Prints a line for each prompt and then the totals. Says whether all completed."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def work(line: int, prompt: str) -> bool:
        async with slots:
            return await answer(client, batch, line, prompt)

    async with AsyncClient(address) as client:
        results = await asyncio.gather(*(work(*numbered) for numbered in prompts.items()))
        # This counts the tries that failed, which may be billed too.
        total = (await client.get_usage(labels={"batch": batch})).total

    totals = {
        "completed": results.count(True),
        "failed": results.count(False),
        "runs": total.runs,
        "input_tokens": total.usage.input_tokens,
        "output_tokens": total.usage.output_tokens,
    }
    print(json.dumps(totals))
    return all(results)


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
