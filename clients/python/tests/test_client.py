"""What needs no server. ../../conformance has the rest."""

import json
import pickle
import subprocess
import sys
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import continuo
from continuo import Client, InvalidError, Tool, pb
from continuo._request import start_request
from continuo._settings import Endpoint


@pytest.mark.parametrize(
    ("address", "authority", "uses_tls"),
    [
        ("127.0.0.1:7", "127.0.0.1:7", False),
        (" localhost\n", "localhost:50051", False),
        ("http://localhost", "localhost:80", False),
        ("[::1]:7", "[::1]:7", False),
        ("HTTPS://localhost/", "localhost:443", True),
    ],
)
def test_addresses_are_completed(address, authority, uses_tls):
    endpoint = Endpoint.of(address, None, None, None, None, None)

    assert (endpoint.authority, endpoint.credentials is not None) == (authority, uses_tls)


@pytest.mark.parametrize("address", ["", "7", ":7", "a:b", "a b", "ftp://a", "a/v1", "me:secret@a"])
def test_bad_addresses_are_refused_without_being_repeated(address):
    with pytest.raises(InvalidError, match="host:port") as refusal:
        Client(address)

    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"api_key": "two\nlines"}, "printable"),
        ({"tenant": "two\nlines"}, "tenant"),
        ({"ca_file": "missing.pem"}, "cannot read missing.pem"),
        ({"ca_file": __file__}, "no PEM CERTIFICATE"),
        ({"cert_file": __file__}, "go together"),
        ({"idle_limit": 0}, "idle_limit"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InvalidError, match=cause):
        Client(**settings)


async def needs_a_loop():
    pass


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give input"),
        ({"resume_token": ""}, "no resume token"),
        ({"resume_token": "token", "input": ""}, "with input"),
        ({"resume_token": "token", "model": "other"}, "with model"),
        ({"input": "Hello", "tools": [needs_a_loop]}, "AsyncClient"),
        ({"input": "Hello", "tools": [needs_a_loop, needs_a_loop]}, "same name"),
        ({"input": "Hello", "tools": [], "background": True}, "background"),
        ({"resume_token": "token", "tools": [], "model": "other"}, "with model"),
        ({"input": "Hello", "if_busy": "wait"}, "if_busy"),
    ],
)
def test_nothing_in_a_request_is_dropped(arguments, cause):
    with pytest.raises(InvalidError, match=cause):
        Client().run(**arguments)


def test_a_misspelt_argument_is_an_error():
    with pytest.raises(TypeError, match="sesion"):
        Client().run("Hello", sesion="chat")


def test_a_closed_client_stays_closed():
    with Client() as client:
        pass

    with pytest.raises(continuo.ClosedError):
        client.list_agents()


def test_every_kind_of_input():
    item = {"role": "user", "content": "é"}
    answers = [pb.ToolOutput(call_id="a"), pb.Approval(approval_request_id="b")]

    request = start_request(["Hello", item, *answers], {"run_timeout": 1.5})

    kinds = [input.WhichOneof("kind") for input in request.input]
    assert kinds == ["text", "item_json", "tool_output", "approval"]
    assert json.loads(request.input[1].item_json) == item
    assert request.timeout.ToMilliseconds() == 1500
    assert len(start_request(item, {}).input) == 1


class Place(BaseModel):
    city: str


def forecast(place: Place, days: Annotated[int, Field(le=7)], unit: Literal["C", "F"] = "C"):
    """The coming weather."""
    return place.city, days, unit


def test_a_function_describes_itself_and_checks_its_arguments():
    tool = Tool(forecast)

    parameters = tool.declaration["parameters"]
    assert tool.declaration["description"] == "The coming weather."
    assert list(parameters["properties"]) == ["place", "days", "unit"]
    assert parameters["required"] == ["place", "days"]
    assert tool.call('{"place": {"city": "Oslo"}, "days": 2}') == ("Oslo", 2, "C")
    with pytest.raises(ValueError, match="days"):
        tool.call('{"place": {"city": "Oslo"}, "days": 8}')


def test_a_partials_arguments_stay_out_of_the_models_reach():
    tool = Tool(partial(forecast, Place(city="Oslo")))

    assert (tool.name, tool.declaration["description"]) == ("forecast", "The coming weather.")
    assert list(tool.declaration["parameters"]["properties"]) == ["days", "unit"]
    with pytest.raises(InvalidError, match="keyword"):
        Tool(partial(forecast, unit="F"))


def test_errors_cross_processes():
    response = continuo.Response(pb.Run(id="run_1"), "So far")
    failed = continuo.RunFailedError("It failed", response=response, reason="TIMED_OUT")
    late = continuo.DeadlineError("Too late", resume_token="token", request_id=None)

    for error in failed, late:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_only_the_chat_client_needs_agent_framework():
    program = (
        "import sys; sys.modules['agent_framework'] = None;"
        "import continuo; print(continuo.Client.__name__); import continuo.agent_framework"
    )

    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert ended.stdout == "Client\n"
    assert "continuo[agent-framework]" in ended.stderr.splitlines()[-1]
