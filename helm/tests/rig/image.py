"""The image that the Dockerfile describes, put together from the binary under test."""

import json
import os
import re

from .programs import ROOT, binary, run

_FINAL_STAGE = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
# Those of the base image's libraries that a Rust program may link.
_LIBRARIES = re.compile(r"(ld-linux.*|libc|libm|libgcc_s)\.so\.\d")
# The image with this tag holds the last release's binary instead.
RELEASED_TAG = "released"
# The image with this tag has a shell too, as one for an MCP server's `command` must.
SHELL_TAG = "with-shell"


def _instructions(name):
    return re.findall(rf"^{name} (.*)$", _FINAL_STAGE, re.MULTILINE)


ENTRYPOINT = json.loads(_instructions("ENTRYPOINT")[0])
ENV = dict(line.split("=", 1) for line in _instructions("ENV"))


def _libraries(program):
    return re.findall(r"(/\S+) \(0x", run("ldd", program))


def files(name):
    """Maps each path in the named image to a file on this machine."""
    is_released = name.endswith(f":{RELEASED_TAG}")
    program = os.environ["CONTINUO_TEST_RELEASED"] if is_released else binary()
    libraries = _libraries(program)
    for library in libraries:
        assert _LIBRARIES.fullmatch(library.rpartition("/")[2]), f"the image lacks {library}"
    shared = [*libraries, "/etc/ssl/certs/ca-certificates.crt", "/dev/null", "/dev/urandom"]
    if name.endswith(f":{SHELL_TAG}"):
        shared += ["/bin/sh", *_libraries("/bin/sh")]
    return {ENTRYPOINT[0]: program} | {path: path for path in shared}
