"""The suite notices a wrong example."""

import pytest

from blocks import Elsewhere, Impossible, Page, blocks_of
from test_pages import check_page

CLUSTER = Page(blocks={"```sh": Impossible("it needs a cluster")})
PROGRAM = "from continuo import Client\nraise SystemExit(Client('localhost:50051').run('Hi').text)"


@pytest.mark.parametrize(
    ("language", "text", "page", "complaint"),
    [
        ("ruby", "puts 1", Page(), "is in no class"),
        ("", "continuo list", Page(), "is in no class"),
        ("sh", "continuo list --colour | cat", Page(), "unexpected argument"),
        ("sh", "docker push continuo", Page(), "command not found"),
        ("sh", "echo https://example.com", Page(), "for loopback"),
        ("sh", "cargo test --test chaos no_such_trial", Page(), "the source has no"),
        ("sh", "kubectl exec pod -- continuo export --colour -", CLUSTER, "unexpected argument"),
        ("sh", "kubectl get pods --colour", CLUSTER, "unknown flag"),
        ("console", "$ echo one two\none", Page(), "expected:"),
        ("console", '$ echo \'{"a": "1"}\' | jq .\n{\n"a": "2" }', Page(), "expected:"),
        ("toml", "[agents.a]\ncolour = 1", Page(), "colour"),
        ("python", PROGRAM, Page(), "This is a simulated answer"),
        ("go", "", Page(blocks={"```go": Elsewhere("LICENSE", "page.md")}), "no longer runs"),
    ],
)
def test_mistake(language, text, page, complaint, tmp_path):
    blocks = blocks_of(f"```{language}\n{text}\n```\n")
    with pytest.raises((AssertionError, pytest.fail.Exception), match=complaint):
        check_page("page.md", blocks, page, tmp_path)
