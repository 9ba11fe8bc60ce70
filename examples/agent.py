"""An agent that asks before it sends an email. docs/guides/tool-loop.md explains it."""

import argparse
import contextlib
from pathlib import Path
from urllib.parse import quote

from continuo import ApprovalRequest, Client, Tool, tool_context

OUTBOX = Path("outbox")


def search(query: str) -> str:
    """Searches the company's reports."""
    print(f"[searching for {query}]", flush=True)
    return "Sales rose by 4% in March."


def send_email(to: str, body: str) -> str:
    """Sends an email."""
    # The folder stands in for a mail service that takes an idempotency key.
    context = tool_context()
    key = quote(f"{context.run_id}-{context.call_id}", safe="")
    OUTBOX.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError), open(OUTBOX / key, "x", encoding="utf-8") as email:
        email.write(f"To: {to}\n\n{body}\n")
    print(f"[sent an email to {to}]", flush=True)
    return "Sent."


def ask(request: ApprovalRequest) -> bool:
    print(f"Allow {request.name} {request.arguments}? [y/N]", flush=True)
    return input().strip().lower() == "y"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="localhost:50051", help="of Continuo")
    parser.add_argument("job", help="a name; give the same one to carry on")
    parser.add_argument("task")
    arguments = parser.parse_args()

    with Client(arguments.address) as client:
        stream = client.stream(
            arguments.task,
            request_id=arguments.job,
            tools=[search, Tool(send_email, needs_approval=True)],
            approver=ask,
            max_attempts=3,
        )
        for update in stream:
            print(update.text, end="", flush=True)
        if usage := stream.usage:
            print(f"\n[{usage.input_tokens} tokens in, {usage.output_tokens} out]")


if __name__ == "__main__":
    main()
