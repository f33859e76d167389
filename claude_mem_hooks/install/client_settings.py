"""Our hooks in one of Claude Code's settings files."""

import json
from collections.abc import Collection, Iterator
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import json_text

Groups = dict[str, list[dict[str, Any]]]
_OUR_COMMAND = "/claude-mem-hooks/bin/hook"
NO_SETTINGS = "{}\n"


def our_hooks() -> Groups:
    manifest = package_files("claude_mem_hooks").joinpath("hooks", "hooks.json").read_bytes()
    groups: Groups = json.loads(manifest)["hooks"]
    return groups


def read(path: Path) -> str:
    """The file's text, checked as far as we rely on it."""
    try:
        text = files.decode_exactly(path.read_bytes())[0] if path.exists() else ""
        return checked(text if text.strip() else NO_SETTINGS)
    except CmhError as error:
        raise CmhError(f"{path}: {error}. It was left untouched.") from None


def checked(text: str) -> str:
    try:
        settings = json.loads(text)
    except json.JSONDecodeError as error:
        raise CmhError(f"line {error.lineno}: {error.msg}") from None
    except RecursionError:
        raise CmhError("nested too deeply") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict):
        raise CmhError("expected an object, and an object under `hooks`")
    for event in our_hooks():
        if not isinstance(hooks.get(event, []), list):
            raise CmhError(f"expected a list under `hooks.{event}`")
    return text


def _ours(text: str) -> Iterator[tuple[str, int, int]]:
    for event, groups in json.loads(text).get("hooks", {}).items():
        for position, group in enumerate(groups if isinstance(groups, list) else []):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else []):
                if isinstance(hook, dict) and _OUR_COMMAND in str(hook.get("command")):
                    yield event, position, place


def has_any(text: str) -> bool:
    return any(_ours(text))


def is_complete(text: str) -> bool:
    hooks, wanted = json.loads(text).get("hooks", {}), our_hooks()
    present = all(group in hooks.get(event, []) for event in wanted for group in wanted[event])
    return present and len(list(_ours(text))) == sum(map(len, wanted.values()))


def empty_places(text: str) -> list[str]:
    """The containers that were there with nothing in them, which `without_hooks` should keep."""
    hooks = json.loads(text).get("hooks")
    return ["hooks"] if hooks == {} else [event for event in hooks or {} if hooks[event] == []]


def with_hooks(text: str) -> str:
    if is_complete(text):
        return text
    text = without_hooks(text)
    if "hooks" not in json.loads(text):
        text = json_text.append(text, [], {}, "hooks")
    for event, groups in our_hooks().items():
        if event not in json.loads(text)["hooks"]:
            text = json_text.append(text, ["hooks"], [], event)
        for group in groups:
            text = json_text.append(text, ["hooks", event], group)
    return text


def without_hooks(text: str, keep: Collection[str] = ()) -> str:
    while found := next(_ours(text), None):
        event, position, place = found
        hooks = json.loads(text)["hooks"]
        # Whatever held nothing but this hook goes with it.
        target: list[str | int] = ["hooks", event, position, "hooks", place]
        if len(hooks[event][position]["hooks"]) == 1:
            target = target[:3]
            if len(hooks[event]) == 1 and event not in keep:
                target = target[: 1 if len(hooks) == 1 and "hooks" not in keep else 2]
        text = json_text.remove(text, target)
    return text
