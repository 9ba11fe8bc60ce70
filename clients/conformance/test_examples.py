"""The code in the READMEs and the docs runs as it stands."""

import re

import pytest

from drivers import CLIENTS, run_program
from servers import FAILS, call, says

ROOT = CLIENTS.parent
GUIDES = ["clients", "agent-framework", "chat", "batch", "tool-loop"]
PAGES = [
    *sorted(CLIENTS.glob("*/README.md")),
    ROOT / "README.md",
    *(ROOT / f"docs/guides/{name}.md" for name in GUIDES),
]
# A code block's mark, and the client and the file name that go with it.
KINDS = {
    "python": ("python", "example.py"),
    "ts": ("typescript", "example.mts"),
    "go": ("go", "example.go"),
    "java": ("java", "Example.java"),
}
RULES = [
    {"when": "coat", "replies": [{"output": [call("weather", city="Oslo")]}]},
    {"when": "doomed", "replies": [says("It began well", ending=FAILS)]},
    {"when": "capital", "replies": [says('{"city": "Oslo"}')]},
]


def pytest_generate_tests(metafunc):
    examples = []
    for page in PAGES:
        blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
        if page == ROOT / "README.md":
            # tests/sdks/python runs those that use the OpenAI SDK.
            blocks = [it for it in blocks if not re.search(r"(?m)^(import|from) openai\b", it[1])]
        programs = [(*KINDS[mark], code) for mark, code in blocks if mark in KINDS]
        for number, (client, file, code) in enumerate(programs, 1):
            if client in metafunc.config.option.languages:
                is_opening = number == 1 and page.parent.name == client
                name = f"{page.relative_to(ROOT)}-{number}"
                examples.append(pytest.param(client, file, code, is_opening, id=name))
    metafunc.parametrize(("client", "file", "code", "is_opening"), examples)


def test_example(serve, tmp_path, client, file, code, is_opening):
    is_secure = "https://" in code
    answer = {"output": ["answer"], "pace": "2ms"}
    service, upstream = serve(answer, rules=RULES, tls=is_secure, keyed=is_secure)

    printed = run_program(client, tmp_path / file, code, service)

    assert upstream.count("creates") > 0
    if is_opening:
        texts = [response["text"] for response in upstream.control("responses")]
        assert any(text in printed for text in texts if text)
