from collections import Counter

from blocks import Page, classify, pages
from table import TABLE


def pytest_terminal_summary(terminalreporter, config):
    """Counts the blocks of each class, and lists them under -vv."""
    counts = Counter()
    for name, blocks in pages().items():
        for block in blocks:
            entry = classify(block, TABLE.get(name, Page()))
            kind = type(entry).__name__ if entry else "in no class"
            counts[kind] += 1
            if config.get_verbosity() > 0:
                why = (getattr(entry, it, "") for it in ("suite", "what", "reason"))
                terminalreporter.line(f"{name}:{block.line} {kind} {''.join(why)}")
    terminalreporter.line(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
