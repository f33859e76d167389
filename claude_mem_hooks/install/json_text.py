"""Adding to and removing from a valid JSON text, leaving every other character as it was."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

Place = Sequence[str | int]
_SEPARATORS = re.compile(r"[\s,:\ufeff]*")
_decoder = json.JSONDecoder()


@dataclass(frozen=True)
class _Item:
    key: str | int
    start: int
    value_start: int
    end: int


def _skip(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    return separators.end() if separators else position


def _items(text: str, opening: int) -> list[_Item]:
    items: list[_Item] = []
    start = _skip(text, opening + 1)
    while text[start] not in "]}":
        key: str | int = len(items)
        value_start = start
        if text[opening] == "{":
            key, after_key = _decoder.raw_decode(text, start)
            value_start = _skip(text, after_key)
        end = _decoder.raw_decode(text, value_start)[1]
        items.append(_Item(key, start, value_start, end))
        start = _skip(text, end)
    return items


def _opening(text: str, place: Place) -> int:
    opening = _skip(text, 0)
    for key in place:
        # Of two equal keys the last counts, as in the client.
        opening = [item for item in _items(text, opening) if item.key == key][-1].value_start
    return opening


def append(text: str, place: Place, value: object, key: str | None = None) -> str:
    """Add a member to the object at `place`, or with no key an item to the array there."""
    opening = _opening(text, place)
    items = _items(text, opening)
    first_indent = re.search(r"\n([ \t]+)\S", text)
    step = first_indent[1] if first_indent else "  "
    margin = ("\r\n" if "\r\n" in text else "\n") + step * len(place)
    written = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step)
    written = f"\n{written}".replace("\n", margin + step)
    if items:
        return f"{text[: items[-1].end]},{written}{text[items[-1].end :]}"
    return text[: opening + 1] + written + margin + text[_skip(text, opening + 1) :]


def inside_of_empty(text: str, place: Place) -> str:
    """The white space between the brackets of an empty object or array."""
    opening = _opening(text, place)
    return text[opening + 1 : _skip(text, opening + 1)]


def remove(text: str, place: Place, blank: str = "") -> str:
    """If it was the only item, `blank` is left between the brackets."""
    opening = _opening(text, place[:-1])
    items = _items(text, opening)
    position = max(n for n, item in enumerate(items) if item.key == place[-1])
    item = items[position]
    if position:
        return text[: items[position - 1].end] + text[item.end :]
    before = text[: item.start] if len(items) > 1 else text[: opening + 1] + blank
    return before + text[_skip(text, item.end) :]
