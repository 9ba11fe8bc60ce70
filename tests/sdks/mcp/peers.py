"""The model and the webhook receiver. Both run in the tests' own process."""

import base64
import contextlib
import itertools
import json
import re
import secrets
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from wire import texts

USAGE = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("content-length", 0))
        with contextlib.suppress(ConnectionError):
            self.body = self.rfile.read(length)
            # A sender that is killed may leave half a request.
            if len(self.body) == length and (length or self.command != "POST"):
                self.server.answer(self)

    do_POST = do_DELETE = do_GET

    def begin(self, status, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"content-type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body, **headers):
        self.begin(status, **headers)
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Peer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def call(name, /, **arguments):
    """A `key` of None becomes one that no other call of any generation has."""
    return {"name": name, "arguments": arguments}


def plan(*rounds):
    """A prompt that has the model make each list of calls, and then say what it was told."""
    return json.dumps(rounds)


def told(response):
    """The tool outputs that the model had been given when it wrote this answer."""
    return json.loads(response.output_text)


class Generation:
    def __init__(self, number, run_id, request):
        self.id = f"resp_model{number}"
        self.run_id = run_id
        self.request = request
        self.began = time.monotonic()

        items = request["input"]
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        rounds = json.loads(texts(it for it in items if it.get("role") == "user")[0])
        self.told = [it["output"] for it in items if it.get("type") == "function_call_output"]
        # Many chat templates pair calls and outputs by position.
        assert call_ids(items, "function_call") == call_ids(items, "function_call_output")
        self.round = [0, *itertools.accumulate(map(len, rounds))].index(len(self.told))

        if self.round < len(rounds):
            calls = enumerate(rounds[self.round])
            self.output = [function_call(f"{number}_{index}", **it) for index, it in calls]
        else:
            part = {"type": "output_text", "text": json.dumps(self.told), "annotations": []}
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            self.output = [{**message, "status": "completed", "content": [part]}]

    def response(self, done):
        response = {"id": self.id, "object": "response", "model": "scripted", "background": True}
        if done:
            return {**response, "status": "completed", "output": self.output, "usage": USAGE}
        return {**response, "status": "in_progress", "output": []}

    def events(self):
        yield {"type": "response.created", "response": self.response(done=False)}
        for index, item in enumerate(self.output):
            place = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                empty = {"content": []}
                delta = {"type": "response.output_text.delta", "content_index": 0}
                delta["delta"] = item["content"][0]["text"]
            else:
                empty = {"arguments": ""}
                delta = {"type": "response.function_call_arguments.delta"}
                delta["delta"] = item["arguments"]
            added = {**item, **empty, "status": "in_progress"}
            yield {"type": "response.output_item.added", "output_index": index, "item": added}
            yield {**delta, **place}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": self.response(done=True)}


def call_ids(items, kind):
    return [it["call_id"] for it in items if it.get("type") == kind]


def function_call(key, name, arguments):
    if arguments.get("key", "") is None:
        arguments = {**arguments, "key": key}
    item = {"type": "function_call", "id": f"fc_{key}", "call_id": f"call_{key}", "name": name}
    return {**item, "arguments": json.dumps(arguments), "status": "completed"}


class Model(Peer):
    """A Responses server with background mode, which follows the `plan` in its prompt."""

    def __init__(self):
        super().__init__()
        self.base_url = f"{self.url}/v1"
        self.generations = {}
        self.numbers = itertools.count()
        self.errors = []
        # Seconds for each event.
        self.pace = 0

    def __exit__(self, *_):
        super().__exit__()
        assert not self.errors

    def offered(self):
        """The names of the functions in the first create."""
        first, *_ = self.generations.values()
        return {tool["name"] for tool in first.request["tools"]}

    def answer(self, http):
        url = urlsplit(http.path)
        query = parse_qs(url.query)
        if url.path == "/v1/responses":
            return self.create(http)
        if url.path == "/v1/models":
            return http.reply(200, {"object": "list", "data": [{"id": "scripted"}]})
        name = url.path.removeprefix("/v1/responses/").removesuffix("/cancel")
        generation = self.generations.get(name)
        if generation is None:
            error = {
                "message": f"Response with id '{name}' not found.",
                "type": "invalid_request_error",
            }
            return http.reply(404, {"error": error})
        if "stream" in query:
            return self.stream(http, generation, int(query.get("starting_after", [-1])[0]))
        done = self.time_until(generation, len(list(generation.events())) - 1) == 0
        return http.reply(200, generation.response(done))

    def create(self, http):
        try:
            [run_id] = re.findall(r"run_[0-9a-f]{32}", http.headers["x-client-request-id"])
            generation = Generation(next(self.numbers), run_id, json.loads(http.body))
        except Exception as error:
            self.errors.append((error, http.body))
            return http.reply(400, {"error": {"message": repr(error)}})
        self.generations[generation.id] = generation
        return self.stream(http, generation, -1)

    def stream(self, http, generation, after):
        http.begin(200, "text/event-stream")
        for number, event in enumerate(generation.events()):
            if number > after:
                time.sleep(self.time_until(generation, number))
                data = json.dumps({**event, "sequence_number": number})
                http.wfile.write(f"event: {event['type']}\ndata: {data}\n\n".encode())

    def time_until(self, generation, event_number):
        return max(0, generation.began + event_number * self.pace - time.monotonic())


def new_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


@dataclass
class Delivery:
    path: str
    headers: dict
    body: bytes
    status: int = 0

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def event(self):
        return json.loads(self.body)


class Receiver(Peer):
    """`decide` gives the status for a delivery, from it and the number of its earlier tries."""

    def __init__(self, decide=lambda delivery, tries: 200):
        super().__init__()
        self.decide = decide
        self.deliveries = []

    def answer(self, http):
        headers = {name.lower(): value for name, value in http.headers.items()}
        delivery = Delivery(http.path, headers, http.body)
        tries = sum(it.id == delivery.id for it in self.deliveries)
        delivery.status = self.decide(delivery, tries)
        self.deliveries.append(delivery)
        http.reply(delivery.status, {}, location=f"{self.url}/elsewhere")

    def received(self):
        return [it for it in self.deliveries if it.status == 200]
