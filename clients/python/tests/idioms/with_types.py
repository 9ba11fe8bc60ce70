"""Run by ../../../conformance/test_idioms.py."""

import asyncio

from pydantic import BaseModel

from continuo import AsyncClient, Client, OutputError, RunState, attachment

client = Client("localhost:50051")


class Capital(BaseModel):
    city: str


class Count(BaseModel):
    city: int


# The answer is the last message, after the model's remark.
parsed = client.parse(Capital, "The capital?")
assert (parsed.value, parsed.state) == (Capital(city="Oslo"), RunState.COMPLETED)
assert client.parse(Capital, resume_token=parsed.run.id).value == parsed.value
assert asyncio.run(AsyncClient("localhost:50051").parse(Capital, "capital")).value == parsed.value

try:
    client.parse(Count, "The capital?")
except OutputError as error:
    assert "Oslo" in error.response.text  # noqa: PT017
else:
    raise AssertionError("a string passed for a number")

# An attachment and a hosted tool are taken as they are.
report = attachment(b"%PDF-1.7")
hosted = [{"type": "web_search"}]
assert client.run(["Read it.", report], tools=hosted, session="files").text == "Done."
assert list(client.history("files"))[1]["content"] == report["content"]
assert client.wait(client.run("Look.", tools=hosted, background=True).run.id).text == "Done."

print("5 creates")
