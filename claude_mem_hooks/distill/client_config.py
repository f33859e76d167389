"""What Claude Code's own files say about its provider. They are only ever read."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from claude_mem_hooks.project import find_checkout

_KEY_SUFFIX = 20  # as much of a key as the client remembers


@dataclass
class Config:
    env: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # each setting whose value is a string
    model_overrides: dict[str, Any] = field(default_factory=dict)


class _Answers(msgspec.Struct):
    rejected: list[str] = []


class _Project(msgspec.Struct, rename="camel"):
    has_trust_dialog_accepted: bool = False


class State(msgspec.Struct, rename="camel"):
    """`.claude.json`."""

    env: dict[str, Any] = {}
    custom_api_key_responses: _Answers = msgspec.field(default_factory=_Answers)
    projects: dict[str, _Project] = {}

    def trusts(self, folder: Path) -> bool:
        return self.projects.get(str(folder), _Project()).has_trust_dialog_accepted

    def has_declined(self, key: str) -> bool:
        return key.strip()[-_KEY_SUFFIX:] in self.custom_api_key_responses.rejected


def state(environment: Mapping[str, str]) -> State:
    path = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(path.read_bytes(), type=State)
    return State()


def load(
    environment: Mapping[str, str], folder: Path | None, arguments: Sequence[str] = ()
) -> Config:
    """The settings of a client that began in `folder`; for None, only the user's own."""
    config = Config()
    for layer in _layers(environment, folder, arguments):
        config.env |= {name: _as_text(value) for name, value in _mapping(layer.get("env")).items()}
        config.texts |= {name: value for name, value in layer.items() if isinstance(value, str)}
        config.model_overrides |= _mapping(layer.get("modelOverrides"))
    return config


def _layers(
    environment: Mapping[str, str], folder: Path | None, arguments: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The weakest first."""
    home = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    files = [("user", home / "settings.json")]
    if folder:
        checkout = find_checkout(folder)
        files.append(("project", folder / ".claude/settings.json"))
        tops = [checkout.main, folder] if checkout else [folder]
        files += [("local", top / ".claude/settings.local.json") for top in tops]
    sources = _option(arguments, "--setting-sources")
    yield from (_read(path) for source, path in files if sources is None or source in sources)
    if folder and (extra := _option(arguments, "--settings")):
        yield _parse(extra) if extra.lstrip().startswith("{") else _read(folder / extra)


def _option(arguments: Sequence[str], name: str) -> str | None:
    values = [after for before, after in pairwise(arguments) if before == name]
    values += [word.partition("=")[2] for word in arguments if word.startswith(f"{name}=")]
    return values[-1] if values else None


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        if path.is_file():  # opening a pipe would block
            return _parse(path.read_bytes())
    return {}


def _parse(data: str | bytes) -> dict[str, Any]:
    """The client, too, ignores settings that are not JSON, and reads on past bad bytes."""
    if isinstance(data, bytes):
        data = data.decode(json.detect_encoding(data), "replace")
    with contextlib.suppress(ValueError, RecursionError):
        return _mapping(json.loads(data))
    return {}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_text(value: object) -> str:
    return value.replace("\0", "") if isinstance(value, str) else json.dumps(value)
