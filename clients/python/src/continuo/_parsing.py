"""Asking for JSON of a given type, and checking the answer."""

import json
from typing import Any, Generic, TypeVar

from . import _manage
from ._connection import Call
from ._errors import InvalidError, OutputError
from ._request import Request
from ._results import Parsed, Response

T = TypeVar("T")


class Parser(Generic[T]):
    def __init__(self, output_type: type[T]) -> None:
        # Slow to import, and most programs never need it.
        from pydantic import TypeAdapter

        if isinstance(output_type, str):
            raise TypeError("parse takes the answer's type first, and then the input")
        self._adapter = TypeAdapter(output_type)

    def ask(self, request: Request, strict: bool) -> Request:
        """The request, with the type's schema as its `text.format`."""
        options = request.get("options") or {}
        text = options.get("text") or {}
        if "format" in text:
            raise InvalidError("parse sets text.format, so the options cannot")
        schema = self._adapter.json_schema()
        if "$ref" in schema:
            # A recursive type is only a reference, and upstreams want an object at the root.
            name = schema.pop("$ref").rpartition("/")[2]
            schema |= schema["$defs"][name]
        if schema.get("type") != "object":
            raise InvalidError("the answer has to be a JSON object; put this type in a model")
        if strict:
            _close(schema)
        format = {"type": "json_schema", "name": "response", "schema": schema, "strict": strict}
        return {**request, "options": {**options, "text": {**text, "format": format}}}

    async def parse(self, call: Call, response: Response) -> Parsed[T]:
        from pydantic import ValidationError

        try:
            value = self._adapter.validate_json(await _last_message(call, response))
        except ValidationError as error:
            message = f"the answer of run {response.run.id} does not fit its type: {error}"
            raise OutputError(message, response=response) from error
        return Parsed(response.run, response.text, response.items, value=value)


def _close(schema: dict[str, Any]) -> None:
    """Makes every field required and allows no others, as strict mode demands."""
    schema.pop("default", None)
    if "properties" in schema:
        schema.update(required=list(schema["properties"]), additionalProperties=False)
    children = [
        *(child for key in ("properties", "$defs") for child in schema.get(key, {}).values()),
        *(child for key in ("anyOf", "oneOf", "prefixItems") for child in schema.get(key, ())),
        schema.get("items"),
    ]
    for child in children:
        if isinstance(child, dict):
            _close(child)


async def _last_message(call: Call, response: Response) -> str:
    """A model may comment on its work in messages before the one with the answer."""
    messages = [item for item in response.items if item.type == "message"]
    if len(messages) < 2:
        return response.text
    parts = json.loads(await _manage.read(call, messages[-1].payload))["content"]
    return "".join(part.get("text", "") for part in parts)
