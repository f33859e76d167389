"""The form of an answer: the schema that asks for it, and reading what comes back."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from claude_mem_hooks.distill.llm.calls import ModelError

Shape = TypeVar("Shape")
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 50


def strict_schema(shape: type) -> dict[str, Any]:
    """Structured output wants closed objects; with every field required, none is left to chance."""
    schema = msgspec.json.schema(shape)

    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "properties" in node:
            fields = {name: resolved(field) for name, field in node["properties"].items()}
            closed = {"required": list(fields), "additionalProperties": False}
            return {"type": "object", "properties": fields, **closed}
        if "items" in node:
            return {"type": "array", "items": resolved(node["items"])}
        return (
            {"type": "string", "enum": node["enum"]} if "enum" in node else {"type": node["type"]}
        )

    return resolved(schema)


def parse(answer: str, shape: type[Shape]) -> Shape:
    """A reply is paid for, so all of it that fits is used. Of several objects, the last counts."""
    kind = inspect.type_info(shape)
    names = {field.encode_name for field in cast(inspect.StructType, kind).fields}
    for value in reversed([found for found in _objects(answer) if names & found.keys()]):
        with contextlib.suppress(msgspec.ValidationError, RecursionError):
            return cast(Shape, _fitted(value, kind))
    raise ModelError("the model's reply was not in the form asked for", "reply")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, position, false_starts = json.JSONDecoder(strict=False), 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _OBJECT_START.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, false_starts = start.end(), false_starts + 1
        else:
            yield value


def _fitted(value: Any, kind: inspect.Type) -> Any:
    match kind, value:
        case inspect.StructType(cls=shape, fields=fields), dict():
            given = [field for field in fields if value.get(field.encode_name) is not None]
            fitted = {f.encode_name: _fitted(value[f.encode_name], f.type) for f in given}
            return msgspec.convert(fitted, shape, strict=False)
        case inspect.StructType(), _:
            raise msgspec.ValidationError("expected an object")
        case inspect.ListType(item_type=item), list():
            return _fitting_items(value, item)
        case inspect.ListType(item_type=inspect.StrType() as item), str():
            return _fitting_items([value] if value else [], item)
        case inspect.LiteralType(values=choices), str():
            return next((c for c in choices if str(c).lower() == value.strip().lower()), None)
        case inspect.StrType(), int() | float():
            return str(value)
        case _, str():
            return value.encode(errors="replace").decode()  # half an emoji could not be stored
    return value


def _fitting_items(values: list[Any], kind: inspect.Type) -> list[Any]:
    """One bad item does not cost the others."""
    items = []
    for value in values:
        with contextlib.suppress(msgspec.ValidationError):
            items.append(_fitted(value, kind))
    if values and not items:
        raise msgspec.ValidationError("no item fits")
    return items
