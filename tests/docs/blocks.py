"""The fenced blocks of a page, the four classes, and how shown output is compared."""

import re
import subprocess
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^[ >]*(`{3,}|~{3,}) *([^`\n]*)\n(.*?)^[ >]*\1 *$", re.M | re.S)
# What differs each time, although a page shows it in full: ids, tokens and a poll's delay.
VARYING = re.compile(r"(?<=run_)[0-9a-f]{32}|\bAQ[\w.-]+|(?<=\")[\d.]+(?=s\")")
# The start of an id, which stands for the whole, or a capital word.
PLACEHOLDER = re.compile(r"\b[a-z]+_\d\w*\.\.\.\w*|\bTOKEN\b")
JSON_MEMBER = re.compile(r'"\w+": (?:"[^"]*"|[{\[])')
TEST_COMMAND = re.compile(
    r"(\w+=\S+ )*(cargo (build|test|bench)\b|(\.ci|benches|clients|fuzz|helm|scripts|tests)/)"
)


@dataclass
class Run:
    """This suite runs it."""

    before: str = ""  # Shell commands to run first.
    lacks: str = ""  # The sections that a TOML block refers to and does not show.
    by: str = ""  # The command that takes a block which is not shell, from the file $BLOCK.


@dataclass
class Elsewhere:
    """Another suite runs it, and that suite's file contains `proof`."""

    suite: str
    proof: str


@dataclass
class NoExample:
    """Output, a diagram, or a fragment of a format."""

    what: str


@dataclass
class Impossible:
    """It cannot run here. Shell goes through stand-ins.sh, and anything else through `by`."""

    reason: str
    by: str = ""
    before: str = ""


@dataclass
class Command:
    """What a page does not say about one of its commands."""

    before: str = ""
    status: int = 0
    prints: str = ""  # Matched like the output in a console block.
    typed: str = ""  # A line of the console block that is input.
    ctrl_c_when: str = ""  # A shell condition, for a command that the block shows ^C for.
    then: str = ""  # Shell commands that must succeed afterwards.


@dataclass
class Page:
    """The keys of `blocks` and `commands` are any part of their text, the fence included."""

    setup: str = ""
    script: str = ""  # The simulator's.
    needs_service: bool = True  # Whether to start one, unless the page does.
    swaps: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, Run | Elsewhere | NoExample | Impossible] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)


@dataclass
class Block:
    line: int
    language: str
    text: str

    def has(self, key):
        return key in f"```{self.language}\n{self.text}"

    @property
    def is_shell(self):
        return self.language in ("sh", "console")

    def commands(self):
        """Each command, with the output that the block shows for it."""
        found, is_whole = [], True
        for line in self.text.splitlines(keepends=True):
            if not is_whole:
                found[-1][0] += line
            elif self.language == "console" and not line.startswith("$ "):
                found[-1][1] += line
                continue
            elif line.strip() and not line.startswith("#"):
                found.append([line.removeprefix("$ "), ""])
            else:
                continue
            parsed = subprocess.run(["bash", "-nc", found[-1][0]], capture_output=True)
            is_whole = not (parsed.returncode or parsed.stderr or line.endswith("\\\n"))
        assert is_whole, f"line {self.line}: bash cannot parse {found[-1][0]}"
        return [(command.strip(), shown) for command, shown in found]


def pages():
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return {str(path.relative_to(ROOT)): blocks_of(path.read_text()) for path in paths}


def blocks_of(text):
    assert not re.search(r"(?m)^[ >]*(```|~~~)", FENCE.sub("", text)), "a fence is not closed"
    return [
        Block(text.count("\n", 0, it.start()) + 1, it[2].strip(), textwrap.dedent(it[3]))
        for it in FENCE.finditer(text)
    ]


def classify(block, page):
    """The first entry that fits, or the language's default, or None."""
    for key, entry in page.blocks.items():
        if block.has(key):
            return entry
    if block.is_shell and all(TEST_COMMAND.match(it) for it, _ in block.commands()):
        return Impossible("it builds the project or runs its other tests")
    if block.is_shell or block.language in ("toml", "python"):
        return Run()
    return NoExample("text") if block.language == "text" else None


def match(shown, printed):
    """What the placeholders stood for, or None unless all that is shown was printed, in order.

    A line has to match a whole line, and `...` stands for anything. JSON may be laid out in
    another way, and may have more members.
    """
    shown = VARYING.sub("...", shown)
    is_json = shown.startswith("{\n")
    parts = JSON_MEMBER.findall(shown) if is_json else shown.splitlines()
    values, position = {}, 0
    for part in parts:
        if part.strip() in ("", "..."):
            continue
        names = PLACEHOLDER.findall(part)
        pieces = (re.escape(it).replace(r"\.\.\.", ".*") for it in PLACEHOLDER.split(part))
        pattern = next(pieces)
        for name, piece in zip(names, pieces, strict=True):
            prefix = "".join(name.partition("_")[:2]) if "_" in name else ""
            pattern += rf"({prefix}[\w-]+){piece}"
        found = re.compile(pattern if is_json else f"^{pattern}$", re.M).search(printed, position)
        if not found:
            return None
        values |= zip(names, found.groups(), strict=True)
        position = found.end()
    return values
