"""Attachments, typed output and the list of tools, without a server."""

import base64

import pytest
from pydantic import BaseModel

from continuo import Client, InvalidError, attachment, tool_context
from continuo._parsing import Parser
from continuo._tools import Toolbox

PNG = b"\x89PNG\r\n\x1a\n"


def test_a_file_is_an_image_or_not_by_its_media_type(tmp_path):
    (tmp_path / "sales.csv").write_bytes(b"a,b")
    (tmp_path / "photo").write_bytes(PNG)
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    image = {"type": "input_image", "image_url": url, "detail": "auto"}

    assert attachment(PNG) == {"type": "message", "role": "user", "content": [image]}
    assert attachment(tmp_path / "photo")["content"] == [image]
    assert attachment(str(tmp_path / "sales.csv"))["content"] == [
        {"type": "input_file", "filename": "sales.csv", "file_data": "data:text/csv;base64,YSxi"}
    ]
    assert attachment(b"", media_type="application/pdf")["content"][0]["filename"] == "file.pdf"


def test_a_file_that_cannot_be_attached_is_named(tmp_path):
    with pytest.raises(InvalidError, match=r"cannot read .*missing\.pdf"):
        attachment(tmp_path / "missing.pdf")
    with pytest.raises(InvalidError, match="give media_type"):
        attachment(b"anything")


class Node(BaseModel):
    name: str = "root"
    children: list["Node"]


def text_options(output_type, strict=False, **text):
    return Parser(output_type).ask({"options": {"text": text}}, strict)["options"]["text"]


def test_a_types_schema_joins_the_text_options():
    text = text_options(Node, verbosity="low")

    schema = text["format"]["schema"]
    assert (text["verbosity"], text["format"]["type"]) == ("low", "json_schema")
    assert (schema["type"], schema["required"]) == ("object", ["children"])


def test_a_strict_schema_is_closed_at_every_level():
    format = text_options(Node, strict=True)["format"]

    assert format["strict"]
    for schema in format["schema"], format["schema"]["$defs"]["Node"]:
        assert (schema["required"], schema["additionalProperties"]) == (["name", "children"], False)
        assert "default" not in schema["properties"]["name"]


def test_what_parse_cannot_ask_for():
    with pytest.raises(InvalidError, match="JSON object"):
        text_options(list[int])
    with pytest.raises(InvalidError, match=r"text\.format"):
        text_options(Node, format={"type": "text"})
    with pytest.raises(TypeError, match="type first"):
        Client().parse("Hello", Node)


def weather(city: str):
    return city


def test_a_hosted_tool_is_only_declared():
    toolbox = Toolbox([weather, {"type": "web_search"}], None, False)

    given, hosted, function = toolbox.declared_in({"extra_tools": [{"type": "mcp"}]})["extra_tools"]

    assert (given, hosted) == ({"type": "mcp"}, {"type": "web_search"})
    assert [function["name"]] == list(toolbox.functions) == ["weather"]


@pytest.mark.parametrize(
    ("tools", "error", "cause"),
    [
        (["web_search"], TypeError, "a tool is a function.* str"),
        ([None], TypeError, "a tool is a function"),
        ([pytest], TypeError, "a tool is a function.* module"),
        ({"type": "web_search"}, TypeError, "tools is a list"),
        (weather, TypeError, "tools is a list"),
        ([{"name": "weather"}], InvalidError, "needs a type"),
    ],
)
def test_what_is_no_tool_is_named(tools, error, cause):
    with pytest.raises(error, match=cause):
        Client().run("Hello", tools=tools)


def test_there_is_no_context_outside_a_tool():
    with pytest.raises(InvalidError, match="tool loop"):
        tool_context()
