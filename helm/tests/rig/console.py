"""The requests that a browser makes of the console."""

import json
import re


class Browser:
    """Sends no Sec-Fetch-Site, as over plain HTTP, so that a form's Origin has to match its Host.

    The caller keeps the cookie.
    """

    def __init__(self, caller, origin):
        self._caller = caller
        self._headers = {"origin": origin, "host": origin.partition("://")[2]}

    def get(self, path):
        return self._caller.get(f"/console{path}", **self._headers)

    def submit(self, path, **fields):
        return self._caller.post(f"/console{path}", data=fields, headers=self._headers)

    def sign_in(self, key):
        response = self.submit("/sign-in", key=key)
        assert (response.status_code, response.headers.get("location")) == (303, "/console")

    def listed_runs(self):
        page = self.get("/runs")
        assert page.status_code == 200, page.text
        return set(re.findall(r'href="/console/runs/(\w+)', page.text))

    def answer(self, run):
        """The pieces of a run's text, as they come."""
        path = f"/console/runs/{run}/answer"
        for data in self._caller.event_data("GET", path, headers=self._headers):
            if data == "end":
                return
            yield from (it["text"] for it in json.loads(data) if it["type"] == "text")
        raise AssertionError("the stream was cut")
