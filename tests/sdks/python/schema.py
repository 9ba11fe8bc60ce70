"""The Open Responses schema, for the kinds of things that it covers."""

import functools
import json
import os
from pathlib import Path

from jsonschema import Draft202012Validator

SHARED = Path(os.environ["CONTINUO_TEST_SHARED"]) / "responses"
COMPONENTS = json.loads((SHARED / "open-responses.json").read_text())["components"]
SCHEMAS = COMPONENTS["schemas"]


def type_of(name):
    [kind] = SCHEMAS[name]["properties"]["type"]["enum"]
    return kind


def types_in(union):
    return {type_of(it["$ref"].rpartition("/")[2]) for it in SCHEMAS[union]["oneOf"]}


EVENTS = {type_of(name): name for name in SCHEMAS if name.endswith("StreamingEvent")}
ITEMS, ANNOTATIONS, TOOLS = types_in("ItemField"), types_in("Annotation"), types_in("Tool")
# The members that hold things whose types the schema has only some of.
LISTS = {"output": ITEMS, "annotations": ANNOTATIONS, "tools": TOOLS}
SINGLES = {"item": ITEMS, "annotation": ANNOTATIONS}


def check_response(response):
    validator("ResponseResource").validate(covered(response))


def check_event(event):
    if not is_outside(event, EVENTS):
        validator(EVENTS[event["type"]]).validate(covered(event))


def check_stream(service, events):
    """Checks a whole stream, and that a replay and a GET agree with it. Returns its response."""
    for event in events:
        check_event(event)
    assert events[0]["type"] == "response.created"
    numbers = [it["sequence_number"] for it in events]
    assert numbers == sorted(set(numbers))

    response = events[-1]["response"]
    assert service.raw_replay(response["id"]) == events
    assert service.raw_response(response["id"]) == response
    return response


@functools.cache
def validator(name):
    return Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": COMPONENTS})


def is_outside(thing, types):
    """A thing without a type is not outside the schema, but wrong."""
    kind = thing.get("type") if isinstance(thing, dict) else None
    return bool(kind) and kind not in types


def covered(value):
    """`value` without the items, annotations and tools whose types the schema lacks."""
    if isinstance(value, list):
        return [covered(it) for it in value]
    if not isinstance(value, dict):
        return value
    members = {}
    for name, member in value.items():
        if name in LISTS and isinstance(member, list):
            member = [it for it in member if not is_outside(it, LISTS[name])]
        elif name in SINGLES and is_outside(member, SINGLES[name]):
            member = None
        elif name == "schema" and value.get("type") == "json_schema":
            # The schema allows only null here, where OpenAI and its SDKs have the caller's schema.
            member = None
        members[name] = covered(member)
    return members
