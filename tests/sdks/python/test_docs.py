"""The OpenAI SDK programs in the README and the guide run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from servers import FAILS, PATIENCE, says, words

ROOT = Path(__file__).parents[3]
PAGES = ["README.md", "docs/guides/responses.md"]
ADDRESS = "http://localhost:50051"


def programs_in(page):
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    programs = [it for it in blocks if re.search(r"^(import|from) openai\b", it, re.M)]
    assert programs, f"{page} has no program for the OpenAI SDK"
    return programs


def start(code, service):
    assert ADDRESS in code, "the program would call another server"
    code = code.replace(ADDRESS, f"http://localhost:{service.port}")
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    return subprocess.Popen([sys.executable, "-c", code], **output)


def finish(program, *, may_raise=False):
    """The rest of what it prints."""
    try:
        printed, _ = program.communicate(timeout=PATIENCE)
    finally:
        program.kill()
    assert may_raise or program.returncode == 0, printed
    return printed.decode()


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page}-{number}")
        for page in PAGES
        for number, code in enumerate(programs_in(page), 1)
    ],
)
def test_program(serve, code):
    service, upstream = serve(words(), keyed=False)

    printed = finish(start(code, service))

    answers = [it["text"] for it in upstream.control("responses")]
    assert answers
    if "print(" in code:
        assert answers[-1] in printed


def test_the_readmes_program_outlives_a_crash(serve):
    service, upstream = serve(words(gate_after=10), keyed=False)
    program = start(programs_in("README.md")[0], service)

    try:
        head = program.stdout.read(1).decode()
        service.restart()
        upstream.open_gate()
    finally:
        rest = finish(program)

    assert head + rest == f"{upstream.only_text()}\n[completed]\n"


def test_the_readmes_program_ends_when_the_story_fails(serve):
    service, _ = serve(says("It began well", ending=FAILS), keyed=False)

    printed = finish(start(programs_in("README.md")[0], service), may_raise=True)

    assert printed.count("It began well") == 1
    assert "[failed]" in printed or "The model broke down" in printed
