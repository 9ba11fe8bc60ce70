"""A chat backend with no table of its own. docs/guides/chat.md explains it."""

import argparse
import contextlib
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from continuo import START, Client, ContinuoError, RefusedError, RunFailedError, RunState, Stream

Json = dict[str, Any]
STATUSES = {
    "NOT_FOUND": HTTPStatus.NOT_FOUND,
    "INVALID_ARGUMENT": HTTPStatus.BAD_REQUEST,
    "ALREADY_EXISTS": HTTPStatus.CONFLICT,
}


class NotFoundError(Exception):
    """There is no such thing, or it is another user's."""


class Chats:
    """One user's conversations, each of which is a session."""

    def __init__(self, client: Client, user: str) -> None:
        self.client = client
        self.user = user

    def create(self, title: str) -> Json:
        session = self.client.create_session(labels={"user": self.user, "title": title})
        return {"id": session.id}

    def index(self) -> Json:
        sessions = self.client.list_sessions(labels={"user": self.user})
        return {"chats": [{"id": it.id, "title": it.labels.get("title")} for it in sessions]}

    def check_owner(self, chat: str) -> None:
        if self.client.get_session(chat).labels.get("user") != self.user:
            raise NotFoundError

    def show(self, chat: str) -> Json:
        transcript = self.client.transcript(chat)
        messages = [
            {"role": it.item["role"], "text": text_of(it.item), "after": it.after_run_id}
            for it in transcript.entries
            if "role" in it.item
        ]
        pending = [{"run": it.run_id, "text": text_of(it.items[0])} for it in transcript.questions]
        return {"messages": messages, "pending": pending}

    def send(self, chat: str, message_id: str, text: str, after: str | None) -> Json:
        if after not in (None, START):
            # A run of another session would bring that session's history with it.
            runs = {it.run_id for it in self.client.transcript(chat).entries}
            if after not in runs:
                raise NotFoundError
        started = self.client.start(
            text,
            session=chat,
            request_id=f"{chat}/{message_id}",
            after_run_id=after,
            if_busy="interrupt" if after else "enqueue",
        )
        return {"run": started.run.id}

    def watch(self, chat: str, position: str) -> Stream:
        self.check_run(chat, position)
        return self.client.stream(resume_token=position)

    def stop(self, chat: str, run: str) -> Json:
        self.check_run(chat, run)
        return {"state": RunState(self.client.cancel(run).state).name}

    def check_run(self, chat: str, position: str) -> None:
        if self.client.poll(position).run.session_id != chat:
            raise NotFoundError


def text_of(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(it.get("text", "") for it in content)


class Handler(BaseHTTPRequestHandler):
    client: Client

    def do_GET(self) -> None:
        try:
            result = self.route()
        except NotFoundError:
            self.send_error(HTTPStatus.NOT_FOUND)
        except (KeyError, TypeError, ValueError):
            self.send_error(HTTPStatus.BAD_REQUEST)
        except RefusedError as error:
            self.send_error(STATUSES.get(error.code.name, HTTPStatus.BAD_GATEWAY), error.reason)
        except ContinuoError:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            # A browser that leaves takes nothing with it: the run goes on.
            with contextlib.suppress(ConnectionError):
                self.reply(result)

    do_POST = do_GET

    def route(self) -> Json | Stream:
        # This header stands in for your own sign-in.
        if not (user := self.headers["X-User"]):
            raise ValueError("no user")
        chats = Chats(self.client, user)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        path = self.path.strip("/").split("/")
        if len(path) > 1:
            chats.check_owner(path[1])
        match self.command, path:
            case "GET", ["chats"]:
                return chats.index()
            case "POST", ["chats"]:
                return chats.create(body["title"])
            case "GET", ["chats", chat]:
                return chats.show(chat)
            case "POST", ["chats", chat, "messages"]:
                return chats.send(chat, body["id"], str(body["text"]), body.get("after"))
            case "GET", ["chats", chat, "runs", run]:
                return chats.watch(chat, self.headers["Last-Event-ID"] or run)
            case "POST", ["chats", chat, "runs", run, "stop"]:
                return chats.stop(chat, run)
        raise NotFoundError

    def reply(self, result: Json | Stream) -> None:
        self.send_response(HTTPStatus.OK)
        is_stream = isinstance(result, Stream)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        if not isinstance(result, Stream):
            self.wfile.write(json.dumps(result).encode())
            return
        with result, contextlib.suppress(RunFailedError):
            for update in result:
                if update.text:
                    self.event(f"id: {update.resume_token}", update.text)
                elif update.kind == "settled":
                    self.event("event: end", RunState(update.proto.settled.state).name)

    def event(self, field: str, data: str) -> None:
        self.wfile.write(f"{field}\ndata: {json.dumps(data)}\n\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="localhost:50051", help="of Continuo")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    Handler.client = Client(arguments.address)
    with ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
