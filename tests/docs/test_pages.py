"""Each fenced block is in a class, and passes what that class asks."""

import json
import re
from contextlib import closing

import pytest

from blocks import ROOT, Command, Elsewhere, Impossible, NoExample, Page, Run, classify, pages
from reader import Reader
from table import TABLE

PAGES = {name: blocks for name, blocks in pages().items() if blocks}
BY_LANGUAGE = {
    "python": 'python "$BLOCK"',
    "toml": 'cp "$BLOCK" continuo.toml; CONTINUO_CONFIG=continuo.toml; continuo check',
}


@pytest.mark.parametrize("name", TABLE)
def test_each_entry_of_the_table_is_used(name):
    page, blocks = TABLE[name], PAGES[name]
    keys = [*page.blocks, *page.commands, *page.swaps]
    assert [key for key in keys if not any(it.has(key) for it in blocks)] == []
    commands = [command for it in blocks if it.is_shell for command, _ in it.commands()]
    assert [key for key in page.commands if not any(key in it for it in commands)] == []


@pytest.mark.parametrize("name", PAGES)
def test_page(name, tmp_path):
    check_page(name, PAGES[name], TABLE.get(name, Page()), tmp_path)


def check_page(name, blocks, page, folder):
    entries = [(block, classify(block, page)) for block in blocks]
    typed = "".join(block.text for block, it in entries if block.is_shell and isinstance(it, Run))
    with closing(Reader(folder, page)) as reader:
        reader.do(page.setup)
        if not re.search("continuo simulate|llama-server", typed):
            reader.serve("continuo simulate")
        for block, entry in entries:
            print(f"{name}:{block.line}")  # The last one in a failure's output is the culprit.
            match entry:
                case Run():
                    run(reader, block, entry, page.needs_service and "continuo serve" not in typed)
                case Elsewhere(suite, proof):
                    assert proof in (ROOT / suite).read_text(), f"{suite} no longer runs it"
                case NoExample():
                    if block.language == "json":
                        assert json.loads(block.text)
                case Impossible():
                    reader.do(entry.before)
                    if block.is_shell:
                        for command, _ in block.commands():
                            reader.do(f'(source "$TESTS/stand-ins.sh"\n{command}\n)')
                    else:
                        feed(reader, block.text, entry.by)
                case None:
                    pytest.fail(f"{name}:{block.line} is in no class: see tests/docs/README.md")


def run(reader, block, entry, needs_service):
    if needs_service and block.language != "toml" and "continuo serve" not in reader.servers:
        reader.serve("continuo serve")
    reader.do(entry.before)
    if not block.is_shell:
        text = reader.on_loopback(block.text + entry.lacks)
        feed(reader, text, entry.by or BY_LANGUAGE[block.language])
        return
    for command, shown in block.commands():
        hints = (it for key, it in reader.page.commands.items() if key in command)
        reader.type(command, shown, next(hints, Command()))


def feed(reader, text, command):
    assert command, "the entry needs a command that checks the block"
    path = reader.home / "block"
    path.write_text(reader.localize(text))
    reader.environment["BLOCK"] = str(path)
    reader.do(command)
