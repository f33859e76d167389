"""Cards from and to Markdown with YAML front matter."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from claude_mem_hooks import dates, yaml_text
from claude_mem_hooks.cards import TYPES, Card, is_retired, stated_status
from claude_mem_hooks.errors import CmhError

_FRONT_MATTER = re.compile(
    r"\A\s*---[ \t]*(?>\r\n?|\n)(.*?)(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)", re.DOTALL
)
_HEADING = re.compile(r"\A#{1,6}[ \t\xa0\u3000]+([^\n]{1,300})$", re.MULTILINE)
_SECTION = re.compile(r"^(?:#{2,4} |-{3,}$|\*\*[^*\n]{1,40}\*\*$)", re.MULTILINE)
_IS_ADR = re.compile(r"ADR\b|ADR-?\d|\d{1,4}[.:-] ", re.I)
# A line such as `description: Use X: not Y`, which YAML refuses and its author meant as text.
_UNQUOTED = re.compile(
    r"^([ \t]*[\w-]+: ++)"
    r"((?![\"'\[{|>#])[^\r\n]*:(?:[ \t][^\r\n]*)?|(?:[`@]|\*(?!\w))[^\r\n]*)(?=\r|$)",
    re.M,
)
_TAG_LINE = re.compile(r"^[*_]{0,2}(?:标签|標籤|Tags)[*_]{0,2} ?[:：][*_]{0,2}(.*)$", re.I | re.M)
_CONFLICT_START = re.compile(r"^<{7}(?: |$)", re.MULTILINE)
_CONFLICT_END = re.compile(r"^>{7}(?: |$)", re.MULTILINE)
# The types of Claude Code's auto memory.
_FOREIGN_TYPES = {"user": "preference", "feedback": "constraint"}
_CHOICES = {"type": TYPES, "status": ("active", "archived")}
_MOST_ITEMS = 100
WITHHELD = "(withheld: merge conflict)"
_CONFLICT_MARKER = re.compile(r"^(?:<{7}|={7}|>{7}|[|]{7}).*\n", re.MULTILINE)
_SUCCESSION_FIELDS = ("supersedes", "key", "scope", "created", "source", "told")


class Problem(msgspec.Struct, frozen=True):
    line: int
    text: str


def parse(text: str) -> tuple[Card | None, list[Problem]]:
    """The card, unless it must be withheld, and what is wrong with the file."""
    if (start := _CONFLICT_START.search(text)) and _CONFLICT_END.search(text, start.end()):
        line = text.count("\n", 0, start.start()) + 1
        problem = Problem(line, "has merge-conflict markers, so it is withheld")
        return _placeholder(text), [problem]
    fields, body, problems = _split(text)
    body = body.strip()
    heading = _HEADING.match(body)
    # Under a title from the front matter, a lesser heading opens a section.
    if heading and not (fields.get("title") and body.startswith("##")):
        fields["title"], body = heading[1].strip(), body[heading.end() :].strip()
    # Only in a document: a short card may well quote an order's "status: rejected".
    if "status" not in fields and (_SECTION.search(body) or _IS_ADR.match(fields.get("title", ""))):
        fields["status"] = _status(stated_status(body))
    description = fields.pop("description", "")
    if description not in body and description != fields.get("title"):
        body = f"{description}\n\n{body}".strip()
    body_tags = [tag.lstrip("#") for line in _TAG_LINE.findall(body) for tag in _names(line)]
    fields["tags"] = tuple(dict.fromkeys([*fields.get("tags", ()), *body_tags]))[:_MOST_ITEMS]
    return Card(body=body, **fields) if body or fields.get("title") else None, problems


def _placeholder(text: str) -> Card | None:
    """An archived card for a conflicted file, so that the cards it superseded stay so."""
    fields = _split(_CONFLICT_MARKER.sub("", text))[0]
    kept = {name: fields[name] for name in _SUCCESSION_FIELDS if name in fields}
    is_successor = "supersedes" in kept or "key" in kept
    return Card(body=WITHHELD, status="archived", **kept) if is_successor else None


def _split(text: str) -> tuple[dict[str, Any], str, list[Problem]]:
    match = _FRONT_MATTER.match(text)
    if not match:
        unclosed = re.match(r"---[ \t]*\n\w+:", text)
        return {}, text, [Problem(1, "front matter has no closing `---`")] if unclosed else []
    above = text.count("\n", 0, match.start(1))
    try:
        raw = yaml_text.load_mapping(_with_quotes(match[1]))
    except yaml_text.YamlError as error:
        problem = Problem(above + error.line, f"broken front matter: {error.problem}")
        return {}, text, [problem]
    if isinstance(metadata := raw.get("metadata"), dict) and "type" in metadata:
        raw.setdefault("type", metadata["type"])
    raw.setdefault("status", raw.get("状态") or raw.get("狀態"))
    raw.setdefault("title", raw.get("name", ""))
    fields, problems = {}, []
    for name, read in _READERS.items():
        if raw.get(name):
            try:
                fields[name] = read(raw[name])
            except (CmhError, ValueError) as error:
                line = above + yaml_text.line_of(match[1], name)
                problems.append(Problem(line, f"bad value for `{name}`: {error}"))
    return fields, text[match.end() :], problems


def _with_quotes(front_matter: str) -> str:
    """With quotes around the values that need them. Valid YAML stays as it is."""
    if not _UNQUOTED.search(front_matter):
        return front_matter
    try:
        yaml_text.load_mapping(front_matter)
    except yaml_text.YamlError:
        return _UNQUOTED.sub(lambda m: m[1] + yaml_text.dump_value(m[2].strip()), front_matter)
    return front_matter


def _line(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected a single value")
    return " ".join(value.split())


def _phrases(value: object) -> tuple[str, ...]:
    items = value[:_MOST_ITEMS] if isinstance(value, list) else [value]
    return tuple(filter(None, map(_line, items)))


def _names(value: object) -> tuple[str, ...]:
    names = (name for item in _phrases(value) for name in re.split("[,，、;；]", item))
    return tuple(filter(None, map(str.strip, names)))[:_MOST_ITEMS]


def _number(kind: type, low: int, high: int) -> Callable[[object], object]:
    def read(value: object) -> object:
        try:
            number = float(_line(value))
        except ValueError:
            number = low - 1
        if not low <= number <= high:
            raise ValueError(f"expected a number from {low} to {high}")
        return kind(number)

    return read


def _type(value: object) -> str:
    name = _line(value).lower()
    return name if name in TYPES else _FOREIGN_TYPES.get(name, "fact")


def _status(value: object) -> str:
    return "archived" if is_retired(_line(value)) else "active"


def _flag(value: object) -> bool:
    if not isinstance(flag := yaml_text.as_bool(value), bool):
        raise ValueError("expected true or false")
    return flag


def _path(value: object) -> str:
    return _line(value).replace("\\", "/").removeprefix("./").rstrip("/")


_READERS: dict[str, Callable[[Any], object]] = {
    "title": _line,
    "description": _line,
    "type": _type,
    "key": _line,
    "scope": _path,
    "tags": _names,
    "cues": _phrases,
    "files": lambda value: tuple(map(_path, _names(value))),
    "entities": _names,
    "when": _phrases,
    "importance": _number(int, 1, 5),
    "confidence": _number(float, 0, 1),
    "status": _status,
    "ttl": lambda value: _number(int, 0, 36_500)(_line(value).removesuffix("d")),
    "created": lambda value: dates.parse_date(_line(value)),
    "source": _line,
    "branch": _line,
    "commit": _line,
    "supersedes": lambda value: tuple(
        _path(name).removeprefix(".memory/").removesuffix(".md") for name in _phrases(value)
    ),
    "pinned": _flag,
    "told": _flag,
}


def render(card: Card) -> str:
    fields = msgspec.to_builtins(card)
    lines = [
        f"{name}: {dates.iso(value) if name == 'created' else yaml_text.dump_value(value)}\n"
        for name, value in fields.items()
        if name not in ("title", "body")
    ]
    # A quoted conflict would get the card withheld.
    text = _CONFLICT_START.sub(lambda marker: f" {marker[0]}", card.text)
    return f"---\n{''.join(lines)}---\n{text}\n" if lines else f"{text}\n"


def field_value(name: str, value: object) -> object:
    """A field's value as it should be written, or an error that says what is wrong with it."""
    if name not in Card.__struct_fields__ or name in ("title", "body"):
        raise CmhError(f"cards have no field `{name}`")
    typed = list(value) if isinstance(value, list | tuple) else str(value)
    try:
        read = _READERS[name](typed)
    except (CmhError, ValueError) as error:
        raise CmhError(f"bad value for `{name}`: {error}") from None
    choices = _CHOICES.get(name)
    if choices and value not in choices:
        raise CmhError(f"bad value for `{name}`: expected one of {', '.join(choices)}")
    return value if name == "created" else msgspec.to_builtins(read)


def check_choices(old: str, new: str) -> None:
    """Reading takes any `type` or `status`, as other tools have their own. An edit may not."""
    before, after = _as_written(old), _as_written(new)
    for name in _CHOICES:
        if (value := after.get(name)) and value != before.get(name):
            field_value(name, str(value).lower())


def _as_written(text: str) -> dict[str, Any]:
    match = _FRONT_MATTER.match(text)
    try:
        return yaml_text.load_mapping(match[1]) if match else {}
    except yaml_text.YamlError:
        return {}


def front_matter_of(text: str) -> str:
    return match[0] if (match := _FRONT_MATTER.match(text)) else ""


def with_body(text: str, body: str) -> str:
    """The file's text with its front matter and heading, and another body."""
    front = front_matter_of(text)
    heading = _HEADING.match(re.sub(r"\r\n?", "\n", text[len(front) :].strip()))
    rest = f"{heading[0]}\n\n{body}\n" if heading else f"{body}\n"
    return front + rest.replace("\n", yaml_text.newline_of(text))


def with_field(text: str, name: str, value: object) -> str:
    """The file's text with one field changed, and nothing else."""
    written = yaml_text.dump_value(field_value(name, value))
    newline = yaml_text.newline_of(text)
    if not (match := _FRONT_MATTER.match(text)):
        return newline.join(["---", f"{name}: {written}", "---", text])
    if not match[1]:
        return f"{text[: match.end(1)]}{name}: {written}{newline}{text[match.end(1) :]}"
    try:
        changed = yaml_text.set_field(_with_quotes(match[1]), name, written)
    except yaml_text.YamlError as error:
        raise CmhError(f"front matter, {error}") from None
    return text[: match.start(1)] + changed + text[match.end(1) :]


def problems_of(text: str) -> list[Problem]:
    """What is wrong with a file's text, whatever its line endings."""
    card, problems = parse(re.sub(r"\r\n?", "\n", text))
    return problems or ([] if card else [Problem(1, "the card would be empty")])
