"""Our hooks in Claude Code's settings: in one of its files, or for one run.

A file is edited as text, so that every other character stays as it was.
"""

import codecs
import contextlib
import json
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError

PACKAGE = Path(files.__file__).parent
_OUR_COMMAND = "/claude-mem-hooks/bin/hook"
_BOM = "\ufeff"
_NO_SETTINGS = "{}\n"
_SEPARATORS = re.compile(r"[\s,:\ufeff]*")
Place = Sequence[str | int]  # the keys and positions that lead to a JSON value


@cache
def our_hooks() -> dict[str, list[dict[str, Any]]]:
    """By event, from the file that the client itself loads when we run as a plugin.

    To PowerShell, each line is `$null` and a comment. To sh, `$null#` is a command that is missing.
    """
    return dict(json.loads((PACKAGE / "hooks/hooks.json").read_bytes())["hooks"])


class Original(msgspec.Struct):
    """What it takes to give a file back as it was before our hooks. None of its content."""

    existed: bool = False
    was_blank: bool = False
    blanks: dict[str, str] = {}  # the white space in each empty container, by its dotted place


class SettingsFile:
    """Decoded as the client does it: UTF-16 after Windows' byte order mark, else UTF-8.

    Bytes that are not UTF-8, as in a GBK file, pass through unchanged.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        data = path.read_bytes() if path.exists() else b""
        wide = data.startswith(codecs.BOM_UTF16_LE)
        self._codec = ("utf-16-le", "surrogatepass") if wide else ("utf-8", "surrogateescape")
        try:
            text = data.decode(*self._codec)
            self._is_blank = not text.removeprefix(_BOM).strip(" \t\r\n")
            self.text = text + _NO_SETTINGS if self._is_blank else text
            self.values = _parse(self.text)
        except (CmhError, UnicodeError) as error:
            is_utf8 = data.decode(errors="ignore").replace("\0", "").encode() == data
            advice = "" if wide or is_utf8 else " Claude Code cannot read it; save it as UTF-8."
            raise CmhError(f"{path}: {error}. It was not changed.{advice}") from None

    def has_our_hooks(self) -> bool:
        return any(_find_ours(self.text))

    def is_complete(self) -> bool:
        """Whether it has each of today's hooks, and no older one."""
        hooks, wanted = self.values.get("hooks", {}), our_hooks()
        present = all(group in hooks.get(event, []) for event in wanted for group in wanted[event])
        return present and len(list(_find_ours(self.text))) == sum(map(len, wanted.values()))

    def original(self) -> Original:
        hooks = self.values.get("hooks")
        places: dict[tuple[str, ...], object] = {(): self.values, ("hooks",): hooks}
        places |= {("hooks", event): hooks.get(event) for event in our_hooks() if hooks}
        empty = [place for place, value in places.items() if value in ({}, [])]
        blanks = {".".join(place): _inside_of_empty(self.text, place) for place in empty}
        return Original(self.path.exists(), self._is_blank, blanks)

    def add_hooks(self, original: Original) -> None:
        if not self.is_complete():
            self._save(with_hooks(_without_hooks(self.text, original.blanks)))

    def remove_hooks(self, original: Original) -> None:
        text = _without_hooks(self.text, original.blanks)
        if _parse(text):
            self._save(text)
        elif original.existed:
            self._save(text.removesuffix(_NO_SETTINGS) if original.was_blank else text)
        else:
            self.path.unlink()
            with contextlib.suppress(OSError):
                self.path.parent.rmdir()

    def _save(self, text: str) -> None:
        files.write_atomically(self.path, text.encode(*self._codec))


def _parse(text: str) -> dict[str, Any]:
    def refuse(constant: str) -> None:
        raise CmhError(f"{constant} is not JSON")

    try:
        settings: dict[str, Any] = json.loads(text.removeprefix(_BOM), parse_constant=refuse)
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
    return settings


def _find_ours(text: str) -> Iterator[tuple[str, int, int]]:
    """The event, the group's position and the hook's position, for each hook of ours."""
    for event, groups in _parse(text).get("hooks", {}).items():
        for position, group in enumerate(groups if isinstance(groups, list) else []):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else []):
                if isinstance(hook, dict) and _OUR_COMMAND in str(hook.get("command")):
                    yield event, position, place


def with_hooks(text: str) -> str:
    if "hooks" not in _parse(text):
        text = _append(text, [], {}, key="hooks")
    for event, groups in our_hooks().items():
        if event not in _parse(text)["hooks"]:
            text = _append(text, ["hooks"], [], key=event)
        for group in groups:
            text = _append(text, ["hooks", event], group)
    return text


def _without_hooks(text: str, blanks: dict[str, str]) -> str:
    while found := next(_find_ours(text), None):
        event, position, place = found
        hooks = _parse(text)["hooks"]
        # Whatever held nothing but this hook goes with it, unless it was there before.
        target: Place = ["hooks", event, position, "hooks", place]
        if len(hooks[event][position]["hooks"]) == 1:
            target = target[:3]
            if len(hooks[event]) == 1 and f"hooks.{event}" not in blanks:
                target = target[: 1 if len(hooks) == 1 and "hooks" not in blanks else 2]
        text = _remove(text, target, blanks.get(".".join(map(str, target[:-1])), ""))
    return text


def run_claude(arguments: list[str]) -> int:
    """Run Claude Code with our hooks in a temporary settings file. Returns its exit code."""
    if not (claude := shutil.which("claude")):
        raise CmhError("`claude` is not on PATH")
    settings, others = _take_settings(arguments)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "settings.json")
        path.write_bytes(with_hooks(_without_hooks(settings, {})).encode(errors="replace"))
        with subprocess.Popen([claude, "--settings", path, *others]) as client:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the client too
            for number in signal.SIGTERM, signal.SIGHUP:
                signal.signal(number, lambda received, _: client.send_signal(received))
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


def _take_settings(arguments: list[str]) -> tuple[str, list[str]]:
    """The client reads only one `--settings`, so ours has to include the user's."""
    for place, argument in enumerate(takewhile("--".__ne__, arguments)):
        name, equals, value = argument.partition("=")
        if name != "--settings" or not (equals or arguments[place + 1 :]):
            continue
        value = value if equals else arguments[place + 1]
        others = arguments[:place] + arguments[place + (1 if equals else 2) :]
        if value.lstrip().startswith("{"):
            return value, others
        if not Path(value).is_file():
            raise CmhError(f"{value} is not a file")
        return SettingsFile(Path(value)).text.removeprefix(_BOM), others
    return _NO_SETTINGS, arguments


# Editing a valid JSON text in place.


class _Item(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def _skip(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    return separators.end() if separators else position


def _items(text: str, opening: int) -> list[_Item]:
    """Of the object or array whose bracket is at `opening`."""
    items: list[_Item] = []
    start, decode = _skip(text, opening + 1), json.JSONDecoder().raw_decode
    while text[start] not in "]}":
        key, key_end = decode(text, start) if text[opening] == "{" else (len(items), start)
        value_start = _skip(text, key_end)
        items.append(_Item(key, start, value_start, decode(text, value_start)[1]))
        start = _skip(text, items[-1].end)
    return items


def _opening(text: str, place: Place) -> int:
    opening = _skip(text, 0)
    for key in place:
        # Of two equal keys the last counts, as in the client.
        opening = [item for item in _items(text, opening) if item.key == key][-1].value_start
    return opening


def _inside_of_empty(text: str, place: Place) -> str:
    opening = _opening(text, place)
    return text[opening + 1 : _skip(text, opening + 1)]


def _append(text: str, place: Place, value: object, key: str | None = None) -> str:
    """Add a member to the object at `place`, or with no key an item to the array there."""
    opening = _opening(text, place)
    first_indent = re.search(r"\n([ \t]+)\S", text)
    step = first_indent[1] if first_indent else "  "
    margin = ("\r\n" if "\r\n" in text else "\n") + step * len(place)
    written = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step)
    written = f"\n{written}".replace("\n", margin + step)
    if items := _items(text, opening):
        return f"{text[: items[-1].end]},{written}{text[items[-1].end :]}"
    return text[: opening + 1] + written + margin + text[_skip(text, opening + 1) :]


def _remove(text: str, place: Place, blank: str) -> str:
    """If it was the only item, `blank` is left between the brackets."""
    opening = _opening(text, place[:-1])
    items = _items(text, opening)
    position = max(n for n, item in enumerate(items) if item.key == place[-1])
    item = items[position]
    if position:
        return text[: items[position - 1].end] + text[item.end :]
    before = text[: item.start] if len(items) > 1 else text[: opening + 1] + blank
    return before + text[_skip(text, item.end) :]
