"""The service as an HTTP caller sees it."""

import json
import re
import subprocess

import openai

from servers import Service

MODEL = "simulated"


class HttpService(Service):
    """A service, and a stock client of it."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.origin = f"http://{self.address}"
        self.base_url = f"{self.origin}/v1"
        self.client = openai.OpenAI(base_url=self.base_url, api_key=self.KEY)

    def close(self):
        self.client.close()
        self.kill()
        self.reservation.close()

    def restart(self):
        """With `kill -9`."""
        self.kill()
        self.launch()

    def create(self, prompt="Hello", **options):
        return self.client.responses.create(model=MODEL, input=prompt, **options)

    def only_response_id(self):
        """From the command line, since the Responses API has no list."""
        command = [self.command[0], "list", f"--server={self.address}"]
        table = subprocess.check_output(command, env={"CONTINUO_API_KEY": self.KEY}, text=True)
        [digits] = re.findall(r"\brun_(\w+)", table)
        return f"resp_{digits}"

    def wait_for_text(self, response_id):
        """Once text can be read, the service has stored what it needs to re-attach."""
        with self.client.responses.retrieve(response_id, stream=True) as stream:
            read_deltas(stream, 1)

    def raw_response(self, response_id):
        """A response as it was sent, which no SDK has mended."""
        return json.loads(self.client.responses.with_raw_response.retrieve(response_id).text)

    def raw_create(self, prompt="Hello", **options):
        """The events of a new response, as they were sent."""
        responses = self.client.responses.with_streaming_response
        return raw_events(responses.create(model=MODEL, input=prompt, stream=True, **options))

    def raw_replay(self, response_id):
        """All events of a response, as they were sent."""
        responses = self.client.responses.with_streaming_response
        return raw_events(responses.retrieve(response_id, stream=True))


def raw_events(call):
    with call as reply:
        lines = reply.read().splitlines()
    return [json.loads(it.removeprefix(b"data:")) for it in lines if it.startswith(b"data:")]


def text_of(events):
    return "".join(it.delta for it in events if it.type == "response.output_text.delta")


def read_deltas(stream, count):
    """The events up to so many text deltas. The stream stays open."""
    events = []
    while count:
        events.append(next(stream))
        count -= events[-1].type == "response.output_text.delta"
    return events


def texts(items):
    """The text of each message among these items, which are an SDK's or a request's."""
    items = [it if isinstance(it, dict) else it.to_dict() for it in items]
    contents = [it["content"] for it in items if "role" in it]
    return [it if isinstance(it, str) else "".join(part["text"] for part in it) for it in contents]
