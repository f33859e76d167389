"""YAML as people write it: read within limits, and edited one field at a time."""

import contextlib
import re
from typing import Any

import yaml

from claude_mem_hooks.errors import CmhError

MAX_CHARACTERS = 65_536
MAX_DEPTH = 20


class YamlError(CmhError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line, self.problem = line, problem


def load_mapping(text: str) -> dict[str, Any]:
    """Every scalar stays a string, so `commit: 12e4` and the tag `no` keep their spelling."""
    try:
        _check_limits(text)
        value = yaml.load(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "while scanning" in (error.context or "") else None
        mark = mark or error.problem_mark
        line = min(mark.line + 1 if mark else 1, len(text.splitlines()))
        raise YamlError(line, error.problem or "not valid YAML") from None
    except (yaml.YAMLError, UnicodeError):
        raise YamlError(1, "holds a character that YAML does not allow") from None
    if value and not isinstance(value, dict):
        raise YamlError(1, "expected lines of the form `key: value`")
    return value or {}


def _check_limits(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise YamlError(1, f"longer than {MAX_CHARACTERS:,} characters")
    size = 0  # with every alias written out
    sizes: dict[str | None, int] = {}  # by anchor
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) or 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            if len(unclosed) > MAX_DEPTH:
                raise YamlError(line, f"nested deeper than {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = unclosed.pop()
            size += 1
            sizes[anchor] = size - size_before
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
            if size > MAX_CHARACTERS:
                raise YamlError(line, f"longer than {MAX_CHARACTERS:,} characters with its aliases")


def load_value(text: str) -> object:
    """A value typed on the command line: a YAML list or mapping, or else the text itself."""
    with contextlib.suppress(YamlError):
        if text.startswith(("[", "{")):
            return load_mapping(f"value: {text}")["value"]
    return text


def line_of(text: str, key: str) -> int:
    lines = enumerate(text.splitlines(), 1)
    return next((number for number, line in lines if line.startswith(key)), 1)


def dump_value(value: object) -> str:
    """A value on one line."""
    listed = yaml.dump(
        [value], Dumper=_OneLineDumper, default_flow_style=True, allow_unicode=True, width=1 << 30
    )
    return listed.strip()[1:-1]


class _OneLineDumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return '"' if self.analysis and self.analysis.multiline else style


def set_field(text: str, key: str, value: str) -> str:
    """Give `key` the YAML `value`; comments, order and all other fields stay as typed."""
    wanted = load_mapping(text) | load_mapping(f"{key}: {value}")
    with contextlib.suppress(yaml.YAMLError, YamlError):
        changed = _spliced(text, key, value)
        if load_mapping(changed) == wanted:
            return changed
    # As when the value is an anchor that another field refers to.
    raise YamlError(line_of(text, key), f"`{key}` cannot be changed alone; edit the file by hand")


def newline_of(text: str) -> str:
    """The ending of the first line."""
    return match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"


def _spliced(text: str, key: str, value: str) -> str:
    newline = newline_of(text)
    root = yaml.compose(text, yaml.CBaseLoader)
    fields = root.value if isinstance(root, yaml.MappingNode) else []
    for name, node in reversed(fields):
        if name.value == key:
            colon = text.index(":", name.end_mark.index) + 1
            end = max(_end_of(node, text), colon)
            return f"{text[:colon]} {value}{text[end:]}"
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        closing = root.end_mark.index - 1
        opening = text[:closing].rstrip().rstrip(",") + (", " if fields else "")
        return f"{opening}{key}: {value}{text[closing:]}"
    indent = " " * fields[0][0].start_mark.column if fields else ""
    separator = newline if text and not text.endswith(("\n", "\r")) else ""
    return f"{text}{separator}{indent}{key}: {value}{newline}"


def _end_of(node: yaml.Node, text: str) -> int:
    """A block's own end mark lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        node = last[1] if isinstance(node, yaml.MappingNode) else last
    return len(text[: node.end_mark.index].rstrip())


def as_bool(value: object) -> object:
    """YAML's spellings of true and false; anything else is returned as it is."""
    spellings = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    return spellings.get(value.lower(), value) if isinstance(value, str) else value
