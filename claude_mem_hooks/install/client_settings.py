"""Our hooks in one of Claude Code's settings files."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from claude_mem_hooks.errors import CmhError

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


def _json_append(text: str, place: Place, value: object, key: str | None = None) -> str:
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


def _inside_of_empty(text: str, place: Place) -> str:
    """The white space between the brackets of an empty object or array."""
    opening = _opening(text, place)
    return text[opening + 1 : _skip(text, opening + 1)]


def _json_remove(text: str, place: Place, blank: str = "") -> str:
    """If it was the only item, `blank` is left between the brackets."""
    opening = _opening(text, place[:-1])
    items = _items(text, opening)
    position = max(n for n, item in enumerate(items) if item.key == place[-1])
    item = items[position]
    if position:
        return text[: items[position - 1].end] + text[item.end :]
    before = text[: item.start] if len(items) > 1 else text[: opening + 1] + blank
    return before + text[_skip(text, item.end) :]


# The white space in each container that was empty before we came, by its dotted place.
Blanks = dict[str, str]
_OUR_COMMAND = "/claude-mem-hooks/bin/hook"
_BOM = "\ufeff"
NO_SETTINGS = "{}\n"


@cache
def our_hooks() -> dict[str, list[dict[str, Any]]]:
    """From the file that the client itself loads when we run as a plugin.

    To PowerShell, each line is `$null` and a comment. To sh, `$null#` is a command that is missing.
    """
    manifest = package_files("claude_mem_hooks").joinpath("hooks", "hooks.json").read_bytes()
    return dict(json.loads(manifest)["hooks"])


class SettingsFile:
    """Decoded as the client does it: UTF-16 after Windows' byte order mark, else UTF-8.

    Bytes that are not UTF-8, as in a GBK file, pass through unchanged.
    """

    def __init__(self, path: Path) -> None:
        self.exists = path.exists()
        self.data = path.read_bytes() if self.exists else b""
        wide = self.data.startswith(codecs.BOM_UTF16_LE)
        self._codec = ("utf-16-le", "surrogatepass") if wide else ("utf-8", "surrogateescape")
        try:
            text = self.data.decode(*self._codec)
            self.is_blank = not text.removeprefix(_BOM).strip(" \t\r\n")
            self.text = checked(text + NO_SETTINGS if self.is_blank else text)
        except (CmhError, UnicodeError) as error:
            is_utf8 = self.data.decode(errors="ignore").replace("\0", "").encode() == self.data
            advice = "" if wide or is_utf8 else " Claude Code cannot read it; save it as UTF-8."
            raise CmhError(f"{path}: {error}. It was left untouched.{advice}") from None

    def encode(self, text: str) -> bytes:
        return text.encode(*self._codec)


def read(path: Path) -> str:
    """The file's text as the client sees it."""
    return SettingsFile(path).text.removeprefix(_BOM).encode(errors="replace").decode()


def parse(text: str) -> Any:
    return json.loads(text.removeprefix(_BOM), parse_constant=_refuse)


def _refuse(constant: str) -> None:
    raise CmhError(f"{constant} is not JSON")


def checked(text: str) -> str:
    try:
        settings = parse(text)
    except json.JSONDecodeError as error:
        raise CmhError(f"line {error.lineno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise CmhError("nested too deeply, or a number is too long") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict):
        raise CmhError("expected an object, and an object under `hooks`")
    for event in our_hooks():
        if not isinstance(hooks.get(event, []), list):
            raise CmhError(f"expected a list under `hooks.{event}`")
    return text


def _ours(text: str) -> Iterator[tuple[str, int, int]]:
    for event, groups in parse(text).get("hooks", {}).items():
        for position, group in enumerate(groups if isinstance(groups, list) else []):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else []):
                if isinstance(hook, dict) and _OUR_COMMAND in str(hook.get("command")):
                    yield event, position, place


def has_any(text: str) -> bool:
    return any(_ours(text))


def is_complete(text: str) -> bool:
    hooks, wanted = parse(text).get("hooks", {}), our_hooks()
    present = all(group in hooks.get(event, []) for event in wanted for group in wanted[event])
    return present and len(list(_ours(text))) == sum(map(len, wanted.values()))


def blanks(text: str) -> Blanks:
    """What `without_hooks` needs in order to give this very text back."""
    settings = parse(text)
    hooks = settings.get("hooks")
    places: dict[tuple[str, ...], object] = {(): settings, ("hooks",): hooks}
    places |= {("hooks", event): hooks.get(event) for event in our_hooks() if hooks}
    empty = [place for place, value in places.items() if value in ({}, [])]
    return {".".join(place): _inside_of_empty(text, place) for place in empty}


def with_hooks(text: str, kept: Blanks | None = None) -> str:
    if is_complete(text):
        return text
    text = without_hooks(text, kept or {})
    if "hooks" not in parse(text):
        text = _json_append(text, [], {}, "hooks")
    for event, groups in our_hooks().items():
        if event not in parse(text)["hooks"]:
            text = _json_append(text, ["hooks"], [], event)
        for group in groups:
            text = _json_append(text, ["hooks", event], group)
    return text


def without_hooks(text: str, kept: Blanks) -> str:
    while found := next(_ours(text), None):
        event, position, place = found
        hooks = parse(text)["hooks"]
        # Whatever held nothing but this hook goes with it, unless it was there before.
        target: list[str | int] = ["hooks", event, position, "hooks", place]
        if len(hooks[event][position]["hooks"]) == 1:
            target = target[:3]
            if len(hooks[event]) == 1 and f"hooks.{event}" not in kept:
                target = target[: 1 if len(hooks) == 1 and "hooks" not in kept else 2]
        text = _json_remove(text, target, kept.get(".".join(map(str, target[:-1])), ""))
    return text
