"""Real MCP servers, over both transports and in both protocol revisions."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import packaged
from peers import USAGE, call, plan, told
from rig import AGENT, approvals, check, mcp_calls
from servers import reserve_port, wait_until


@pytest.fixture(params=["stdio", "http"])
def everything(request, stack):
    """It speaks only the revisions with a handshake."""
    if request.param == "stdio":
        return packaged.EVERYTHING
    return stack.enter_context(packaged.everything_over_http())


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    git(folder, "config", "user.name", "Ada")
    git(folder, "config", "user.email", "ada@example.com")
    git(folder, "commit", "--allow-empty", "--message=Begin")
    (folder / "notes").write_text("Notes")
    git(folder, "add", "notes")
    return folder


def git(folder, *arguments):
    command = ["git", *arguments]
    return subprocess.check_output(command, cwd=folder, env=packaged.GIT_ENV, text=True)


def test_rounds_come_in_one_stream(serve, model, everything):
    service = serve({"demo": everything})
    prompt = plan(
        [call("demo__get-sum", a=2, b=3), call("demo__echo", message="Hei på deg")],
        [call("demo__get-sum", a=5, b=8)],
    )

    with service.responses.stream(model=AGENT, input=prompt) as stream:
        events = list(stream)
        response = stream.get_final_response()

    outputs = ["The sum of 2 and 3 is 5.", "Echo: Hei på deg", "The sum of 5 and 8 is 13."]
    calls = mcp_calls(response)
    assert [it.type for it in response.output] == ["mcp_call"] * 3 + ["message"]
    assert [it.name for it in calls] == ["get-sum", "echo", "get-sum"]
    assert {(it.server_label, it.status, it.error) for it in calls} == {("demo", "completed", None)}
    assert [it.output for it in calls] == told(response) == outputs
    assert json.loads(calls[0].arguments) == {"a": 2, "b": 3}
    assert len(model.generations) == 3
    assert response.usage.total_tokens == 3 * USAGE["total_tokens"]

    types = [it.type for it in events]
    assert types.count("response.created") == types.count("response.completed") == 1
    numbers = [it.sequence_number for it in events]
    assert numbers == sorted(set(numbers))
    for index, item in enumerate(calls):
        own = [it for it in events if getattr(it, "output_index", None) == index]
        assert own[0].type == "response.output_item.added"
        assert own[-1].type == "response.output_item.done"
        assert own[-1].item.to_dict() == item.to_dict()
        assert "response.mcp_call.completed" in [it.type for it in own]
        deltas = [it.delta for it in own if it.type == "response.mcp_call_arguments.delta"]
        assert "".join(deltas) == item.arguments
    assert not [it for it in types if "function_call" in it]

    with service.responses.stream(response_id=response.id) as replay:
        assert [(it.sequence_number, it.type) for it in replay] == [
            *zip(numbers, types, strict=True)
        ]


def test_errors_images_and_long_results_reach_the_model_as_text(serve, everything):
    service = serve({"demo": {**everything, "max_result_size": "1KiB"}})

    response = service.run(
        [
            call("demo__get-sum", a="two", b=3),
            call("demo__no-such-tool"),
            call("demo__get-tiny-image"),
            call("demo__echo", message="å" * 5000),
        ]
    )

    calls = mcp_calls(response)
    assert [it.status for it in calls] == ["failed", "failed", "completed", "completed"]
    assert [it.error is None for it in calls] == [False, False, True, True]
    invalid, missing, image, long = told(response)
    assert "number" in invalid
    assert "no such tool" in missing
    assert "The image above is the MCP logo." in image
    assert "left out" in image
    assert "iVBOR" not in image
    assert 400 < long.count("å") <= 512
    assert "cut" in long


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_with_both_revisions_gets_the_new_one(serve, ledger, transport):
    service = serve({"own": packaged.LEDGER if transport == "stdio" else {"url": ledger.url}})

    assert told(service.run([call("own__revision")])) == ["2026-07-28"]


def test_a_secret_header_reaches_the_server(serve, ledger):
    server = {"url": ledger.url, "headers": {"authorization": {"env": "LEDGER_KEY"}}}
    service = serve({"own": server}, env={"LEDGER_KEY": "Bearer sesame"})

    assert told(service.run([call("own__header", name="authorization")])) == ["Bearer sesame"]


def test_git_commits_once_and_only_when_approved(serve, repository):
    service = serve({"git": packaged.git(repository), "time": packaged.TIME})
    here = {"repo_path": str(repository)}
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}

    asking = service.run(
        [call("git__git_status", **here), call("time__convert_time", time="12:00", **zones)],
        [call("git__git_commit", message="Add notes", **here)],
        [call("git__git_log", **here)],
    )

    status, time = mcp_calls(asking)
    assert "new file:   notes" in status.output
    assert "T21:00:00+09:00" in time.output
    [request] = approvals(asking)
    assert (request.server_label, request.name) == ("git", "git_commit")
    assert json.loads(request.arguments) == {"message": "Add notes", **here}
    assert git(repository, "log", "--format=%s") == "Begin\n"

    service.restart()
    answers = [service.answer(asking), service.answer(asking)]

    assert git(repository, "log", "--format=%s") == "Add notes\nBegin\n"
    assert answers[0].id != answers[1].id
    for answer in answers:
        commit, log = mcp_calls(answer)
        assert commit.approval_request_id == request.id
        assert git(repository, "rev-parse", "HEAD").strip() in commit.output
        assert "Add notes" in log.output
        assert told(answer) == [status.output, time.output, commit.output, log.output]


def test_a_file_is_written_only_when_approved(serve, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    note = folder / "note"
    service = serve({"files": packaged.filesystem(folder)})
    rounds = (
        [call("files__write_file", path=str(note), content="Hello")],
        [call("files__read_text_file", path=str(note))],
    )

    denied = service.answer(service.run(*rounds), approve=False)

    assert not note.exists()
    assert "ENOENT" in told(denied)[1]

    with service.answer(service.run(*rounds), stream=True) as stream:
        *_, completed = stream

    assert note.read_text() == told(completed.response)[1] == "Hello"


def test_tools_narrows_what_the_model_sees_and_can_call(serve, model):
    server = {**packaged.EVERYTHING, "tools": ["echo", "get-sum"], "env": {"COLOUR": "mauve"}}
    service = serve({"demo": server})

    response = service.run([call("demo__get-env"), call("demo__echo", message="Hi")])

    assert model.offered() == {"demo__echo", "demo__get-sum"}
    assert [it.status for it in mcp_calls(response)] == ["failed", "completed"]
    assert "mauve" not in response.to_json()


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, {}),
        (
            {"WORDS": "a b $HOME 'c'", "API_TOKEN": {"env": "GIVEN"}},
            {"WORDS": "a b $HOME 'c'", "API_TOKEN": "given"},
        ),
    ],
    ids=["none", "some"],
)
def test_a_child_gets_only_the_environment_that_it_is_given(serve, env, expected):
    server = {**packaged.EVERYTHING, "env": env}
    service = serve({"demo": server}, env={"GIVEN": "given", "WITHHELD": "withheld"})

    [printed] = told(service.run([call("demo__get-env")]))

    assert json.loads(printed) == expected


def living_processes():
    """The parent of each, by id."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            state, parent, *_ = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()
            if state != "Z":
                parents[int(name)] = int(parent)
    return parents


def descendants(pid, parents):
    children = {child for child, parent in parents.items() if parent == pid}
    return children.union(*(descendants(it, parents) for it in children))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "drain"])
def test_children_and_theirs_end_with_the_service(serve, ending):
    service = serve({"own": packaged.LEDGER, "demo": packaged.EVERYTHING})
    # With this timer, server-everything has a reason to stay when its input closes.
    asking = service.run([call("own__spawn")], [call("demo__toggle-simulated-logging")])
    spawned, toggled = told(service.answer(asking))
    assert "Started" in toggled
    own = {int(it) for it in spawned.split()}
    family = descendants(service.child.pid, living_processes())
    assert own < family

    service.child.send_signal(ending)

    try:
        wait_until(lambda: not family & living_processes().keys())
    finally:
        for pid in family & living_processes().keys():
            os.kill(pid, signal.SIGKILL)


def test_runs_share_a_child_and_one_that_ended_is_started_again(serve):
    service = serve({"own": packaged.LEDGER})

    def child():
        [spawned] = told(service.run([call("own__spawn")]))
        return int(spawned.split()[0])

    first = child()
    assert child() == first
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: first not in living_processes())
    assert child() != first


def test_check_lists_each_servers_tools(tmp_path, model, ledger, repository, stack):
    remote = stack.enter_context(packaged.everything_over_http())
    servers = {
        "git": packaged.git(repository),
        "time": packaged.TIME,
        "files": packaged.filesystem(repository),
        "demo": {**remote, "tools": ["get-sum"]},
        "own": {"url": ledger.url},
    }

    result = check(tmp_path, model, servers)

    assert result.returncode == 0, result
    tools = dict(re.findall(r"^tool +(\S+): (.*)", result.stdout, re.MULTILINE))
    assert tools["git.git_log"] == tools["time.convert_time"] == "read-only"
    assert tools["files.write_file"] == "idempotent, needs approval"
    assert tools["git.git_commit"] == tools["own.pay"] == "never repeated, needs approval"
    assert [it for it in tools if it.startswith("demo.")] == ["demo.get-sum"]
    assert not ledger.calls
    assert not model.generations


def test_check_fails_for_servers_that_are_missing(tmp_path, model):
    with reserve_port() as closed:
        down = {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}
        result = check(tmp_path, model, {"down": down, "mute": {"command": ["/bin/false"]}})

    assert result.returncode == 1
    assert re.findall(r"^FAILED +(\w+):", result.stdout, re.MULTILINE) == ["down", "mute"]
