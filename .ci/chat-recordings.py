"""Takes the Chat Completions streams out of pydantic-ai's test cassettes (MIT).

Usage: chat-recordings.py SOURCE_DISTRIBUTION FOLDER
"""

import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import yaml


def streams(archive: Path) -> Iterator[tuple[str, str]]:
    """Yields the host and the body of each stream."""
    with tarfile.open(archive) as files:
        for member in files:
            file = files.extractfile(member) if member.name.endswith(".yaml") else None
            if file is None or b"chat.completion.chunk" not in (
                cassette := file.read()
            ):
                continue
            for call in yaml.safe_load(cassette)["interactions"]:
                body = call["response"].get("body", {}).get("string") or call[
                    "response"
                ].get("content")
                if isinstance(body, str) and "chat.completion.chunk" in body:
                    yield urlsplit(call["request"]["uri"]).netloc, body


def main(archive: Path, folder: Path) -> None:
    found = set(streams(archive))
    folder.mkdir()
    for number, (host, body) in enumerate(sorted(found)):
        (folder / f"{host}_{number}.sse").write_text(body, encoding="utf-8")


main(Path(sys.argv[1]), Path(sys.argv[2]))
