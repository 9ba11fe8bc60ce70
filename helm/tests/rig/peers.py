"""The MCP servers and the webhook receiver that a pod calls."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "peer", "version": "1"},
}
_TOOLS = {"tools": [{"name": it, "inputSchema": {"type": "object"}} for it in ("look", "hidden")]}
_UNKNOWN = {"code": -32601, "message": "no such method"}


def _text(text):
    return {"content": [{"type": "text", "text": text}]}


# A server for `sh -c`. Its tools answer with its first argument and two of its variables.
SHELL_SERVER = f"""
while read -r line; do
  case $line in *'"id":'*) ;; *) continue ;; esac
  id=${{line#*'"id":'}}
  case $line in
    *'"initialize"'*) reply='"result":{json.dumps(_GREETING)}' ;;
    *'"tools/list"'*) reply='"result":{json.dumps(_TOOLS)}' ;;
    *'"tools/call"'*) reply='"result":{json.dumps(_text("'$1/$pageSize/$API_TOKEN'"))}' ;;
    *) reply='"error":{json.dumps(_UNKNOWN)}' ;;
  esac
  printf '{{"jsonrpc":"2.0","id":%s,%s}}\\n' "${{id%%[,\\}}]*}}" "$reply"
done
"""


@contextmanager
def http_peer():
    with Peer() as peer:
        threading.Thread(target=peer.serve_forever, daemon=True).start()
        try:
            yield peer
        finally:
            peer.shutdown()


class Peer(ThreadingHTTPServer):
    """An MCP server at /mcp, and a receiver at every other path."""

    ANSWER = "Seen over HTTP."

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._posts = []

    def connect(self):
        return socket.create_connection(self.server_address)

    def posts(self, path):
        """The headers and the body of each request so far."""
        return [(headers, body) for to, headers, body in self._posts if to == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server._posts.append((self.path, self.headers, body))
        message = json.loads(body)
        if self.path != "/mcp" or "id" not in message:
            return self._reply(202, b"")
        results = {"initialize": _GREETING, "tools/list": _TOOLS, "tools/call": _text(Peer.ANSWER)}
        result = results.get(message["method"])
        outcome = {"result": result} if result else {"error": _UNKNOWN}
        self._reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode())

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
