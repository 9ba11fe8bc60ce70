"""A caller of the Responses API that repeats and resumes nothing by itself."""

import json
from contextlib import closing

import httpx

from .programs import PATIENCE


class Caller:
    """Calls from inside a network. `options` go to httpx."""

    def __init__(self, network, url, key="", **options):
        self._network = network
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(
            base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, **options
        )

    def close(self):
        self._client.close()

    def get(self, path, **headers):
        return self._network.call(self._client.get, path, headers=headers)

    def post(self, path, **options):
        return self._network.call(self._client.post, path, **options)

    def create(self, body, headers=None, prefix="/v1"):
        return self.post(f"{prefix}/responses", json=body, headers=headers)

    def stream(self, body):
        """The events of a new response."""
        return self._events("POST", "/v1/responses", json=body | {"stream": True})

    def resume(self, received):
        """The events after those that a stream has given."""
        query = {"stream": "true", "starting_after": received[-1]["sequence_number"]}
        return self._events("GET", f"/v1/responses/{response_id(received)}", params=query)

    def replay(self, received):
        """All the events of the response that those belong to."""
        return self._events("GET", f"/v1/responses/{response_id(received)}?stream=true")

    def _events(self, method, path, **options):
        return (json.loads(data) for data in self.event_data(method, path, **options))

    def event_data(self, method, path, **options):
        """The data of each server-sent event, as it comes."""
        request = self._client.build_request(method, path, **options)
        with closing(self._network.call(self._client.send, request, stream=True)) as response:
            assert response.status_code == 200, response.read()
            for line in response.iter_lines():
                if line.startswith("data: "):
                    yield line.removeprefix("data: ")


def response_id(events):
    return events[0]["response"]["id"]


def until_text(events):
    """Reads a stream as far as its first text, and leaves it open."""
    received = []
    while not streamed_text(received):
        received.append(next(events))
    return received


def streamed_text(events):
    return "".join(it["delta"] for it in events if it["type"] == "response.output_text.delta")


def output_text(response):
    assert response.status_code == 200, response.text
    return "".join(part["text"] for item in response.json()["output"] for part in item["content"])
