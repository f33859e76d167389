"""Settings: the defaults, then the user's file, then the project's."""

import difflib
import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from msgspec import Meta

from claude_mem_hooks import files, yaml_text
from claude_mem_hooks.errors import CmhError

Distiller = Literal["auto", "api", "claude-cli", "local"]
DISTILLERS = """\
A model makes far better cards of your sessions (`auto`) than rules do (`local`, which is free).
  Who pays: the account that each session itself used: your plan, key, cloud or gateway.
  How much: a few thousand tokens of a small model for a session; under a cent with Haiku.
  On a plan it runs your own `claude -p`, so the plan's limits and terms apply."""
USER_ONLY = frozenset(
    ["distiller", "model", "daily_token_limit", "log_retention_days", "storage_root"]
)
# A repo is not trusted: of its value and the user's, the stricter one holds.
_STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    "share": lambda *values: "manual" if "manual" in values else "auto",
    "announce": max,
    "semantic": min,
    "recall_count": min,
    "recall_max_tokens": min,
    "recall_threshold": max,
}
_NEVER_STRICTER = {"share": "auto", "announce": False, "semantic": True, "recall_threshold": 0}


class Settings(msgspec.Struct, frozen=True):
    recall_count: Annotated[int, Meta(ge=0, le=50)] = 3
    recall_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    recall_max_tokens: Annotated[int, Meta(ge=100)] = 800
    announce: bool = True
    semantic: bool = True
    half_life_days: Annotated[float, Meta(gt=0, le=10**9)] = 30
    summary_max_length: Annotated[int, Meta(ge=40)] = 4000
    auto_tag: bool = True
    card_language: Literal["auto", "en", "zh"] = "auto"
    share: Literal["auto", "manual"] = "manual"
    compact_window: Annotated[float, Meta(gt=0, le=1)] = 0.8
    redact_patterns: tuple[str, ...] = ()
    aliases: dict[str, list[str]] = {}
    distiller: Distiller | None = None  # works as `local` until the user has chosen
    model: Annotated[str, Meta(pattern=r"\S")] = "claude-haiku-5-5"
    daily_token_limit: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    log_retention_days: Annotated[int, Meta(ge=0)] = 30
    storage_root: str = ""

    @property
    def uses_model(self) -> bool:
        return self.distiller not in (None, "local")

    def token_limit(self, *, on_a_plan: bool) -> int:
        default = 200_000 if on_a_plan else 1_000_000
        return default if self.daily_token_limit is None else self.daily_token_limit

    def names_of(self, name: str) -> list[str]:
        """A bucket's, tag's or entity's main name, then its aliases."""
        for main, others in self.aliases.items():
            if name.casefold() in map(str.casefold, [main, *others]):
                return [main, *others]
        return [name]


_TYPES = get_type_hints(Settings, include_extras=True)


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    problems: tuple[str, ...]
    unreadable: bool  # a whole file was lost, and its `redact_patterns` with it
    ignored: tuple[str, ...]  # about the project's values that are looser than the user's


def load(project_file: Path | None = None) -> Loaded:
    sources = [files.user_config(), *([project_file] if project_file else [])]
    stamped = tuple((path, files.signature_of(path)) for path in sources)
    settled = all(known is None or files.is_settled(known) for _, known in stamped)
    return _load(stamped) if settled else _load.__wrapped__(stamped)


@lru_cache(maxsize=64)
def _load(sources: tuple[tuple[Path, files.Signature | None], ...]) -> Loaded:
    values = msgspec.structs.asdict(Settings())
    problems: list[str] = []
    ignored: list[str] = []
    unreadable = False
    for position, (path, known) in enumerate(sources):
        try:
            fields = _read(path, trusted=position == 0) if known else {}
        except (CmhError, OSError) as error:
            problems.append(f"{path}: {error}")
            unreadable = True
            continue
        found: list[str] = []
        before = dict(values)
        for key, raw in fields.items():
            _merge(values, key, raw, found.append, trusted=position == 0)
        problems += [f"{path}: {problem}" for problem in found]
        for key in _looser(values, before) if position else ():
            values[key] = before[key]
            ignored.append(f"{path}: {_only_stricter(key)}, so it is ignored")
    return Loaded(Settings(**values), tuple(problems), unreadable, tuple(ignored))


def _looser(project: dict[str, Any], user: dict[str, Any]) -> list[str]:
    return [key for key, pick in _STRICTER.items() if pick(project[key], user[key]) != project[key]]


def _only_stricter(key: str) -> str:
    return f"a project's `{key}` can only be stricter than the user's"


def _read(path: Path, *, trusted: bool) -> dict[str, Any]:
    if not trusted and (path.is_symlink() or path.parent.is_symlink()):
        raise CmhError("is a link, and links in a repo are not followed")
    with path.open("rb") as file:
        return yaml_text.load_mapping(files.decode(file.read(8 * yaml_text.MAX_CHARACTERS)))


def _merge(
    values: dict[str, Any], key: str, raw: object, report: Callable[[str], None], *, trusted: bool
) -> None:
    # Patterns are taken one by one, so a bad one does not switch off the others.
    for part in raw if key == "redact_patterns" and isinstance(raw, list) else [raw]:
        if part == "" and key in _TYPES:
            continue
        try:
            value = convert(key, part, trusted=trusted)
        except CmhError as error:
            report(str(error))
            continue
        if key == "redact_patterns":
            values[key] += value
        elif key == "aliases":
            for name, others in value.items():
                values[key][name] = list(dict.fromkeys(values[key].get(name, []) + others))
        else:
            values[key] = value


def check_key(key: str) -> None:
    if key not in _TYPES:
        near = difflib.get_close_matches(key, _TYPES, 1)
        raise CmhError(
            f"unknown setting `{key}`" + (f"; did you mean `{near[0]}`?" if near else "")
        )


def convert(key: str, raw: object, *, trusted: bool) -> Any:
    """A setting's value from its YAML, or an error that names it."""
    check_key(key)
    if key in USER_ONLY and not trusted:
        raise CmhError(f"`{key}` can only be set in the user's settings")
    try:
        value = msgspec.convert(_tidied(key, raw), _TYPES[key], strict=False)
        _check_further(key, value)
    except (msgspec.ValidationError, UnicodeError):
        raise CmhError(f"bad value for `{key}`: expected {_expected(key)}") from None
    except CmhError as error:
        raise CmhError(f"bad value for `{key}`: {error}") from None
    return value


def _tidied(key: str, raw: object) -> object:
    """As people type it: `yes`, full-width letters and digits, one item for a list."""
    if key == "aliases" and isinstance(raw, dict):
        return {name: [names] if isinstance(names, str) else names for name, names in raw.items()}
    if not isinstance(raw, str) or key in ("model", "storage_root"):
        return raw
    if key == "redact_patterns":
        return [raw]
    plain = unicodedata.normalize("NFKC", raw).lower()
    return yaml_text.as_bool(plain) if _TYPES[key] is bool else plain


def _check_further(key: str, value: Any) -> None:
    if key == "storage_root" and value and not os.path.isabs(os.path.expanduser(value)):
        raise CmhError("expected an absolute path")
    if key == "redact_patterns":
        from claude_mem_hooks.redaction import check_pattern

        for pattern in value:
            check_pattern(pattern)


def _expected(key: str) -> str:
    from msgspec import inspect

    kind = inspect.type_info(_TYPES[key])
    match kind.types[0] if isinstance(kind, inspect.UnionType) else kind:
        case inspect.LiteralType(values=choices):
            return f"one of {', '.join(map(str, choices))}"
        case inspect.IntType(ge=least, le=most):
            return f"a whole number from {least}" + (f" to {most}" if most else "")
        case inspect.FloatType(ge=least, le=most):
            return f"a number {'above' if least is None else 'from'} 0, at most {most}"
        case inspect.BoolType():
            return "true or false"
        case inspect.DictType():
            return "names with their aliases, such as {database: [db]}"
    return "text"


def store(path: Path, key: str, raw: object) -> None:
    """Set one key in a settings file, keeping the rest as typed."""
    trusted = path == files.user_config()
    value = msgspec.to_builtins(convert(key, raw, trusted=trusted))
    if not trusted and (key, value) in _NEVER_STRICTER.items():
        raise CmhError(f"{_only_stricter(key)}; to set your own, leave out --project")
    try:
        text, encoding = "", "utf_8"
        if path.exists() or (path.is_symlink() and not trusted):
            _read(path, trusted=trusted)
            text, encoding = files.decode_exactly(path.read_bytes())
        text = yaml_text.set_field(text, key, yaml_text.dump_value(value))
    except CmhError as error:
        raise CmhError(f"{path}: {error}") from None
    data = text.encode("utf_8" if encoding == "cp1252" else encoding)  # it has no Chinese
    files.write_atomically(path.resolve() if trusted else path, data)
