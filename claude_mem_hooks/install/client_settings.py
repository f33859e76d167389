"""Our hooks in one of Claude Code's settings files."""

import codecs
import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import json_text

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
    return {".".join(place): json_text.inside_of_empty(text, place) for place in empty}


def with_hooks(text: str, kept: Blanks | None = None) -> str:
    if is_complete(text):
        return text
    text = without_hooks(text, kept or {})
    if "hooks" not in parse(text):
        text = json_text.append(text, [], {}, "hooks")
    for event, groups in our_hooks().items():
        if event not in parse(text)["hooks"]:
            text = json_text.append(text, ["hooks"], [], event)
        for group in groups:
            text = json_text.append(text, ["hooks", event], group)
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
        text = json_text.remove(text, target, kept.get(".".join(map(str, target[:-1])), ""))
    return text
