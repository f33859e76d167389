"""The lines of a transcript as typed records. Only the fields named here are decoded."""

import codecs
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import UNSET, Raw, UnsetType, inspect

MAX_LINE_BYTES = 16 * 1024 * 1024  # room for a prompt with a few pasted screenshots
_SKIP_BYTES = 1024 * 1024


class ToolInput(msgspec.Struct, gc=False):
    command: str = ""
    file_path: str = ""
    notebook_path: str = ""
    # Any tool may have an argument of these names, of any type.
    content: Raw = Raw()
    plan: Raw = Raw()
    todos: Raw = Raw()
    subject: Raw = Raw()
    status: Raw = Raw()
    task_id: Raw = msgspec.field(default=Raw(), name="taskId")


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: ToolInput | None = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = Raw()  # a tool's output: most of a transcript, and seldom needed


class Usage(msgspec.Struct, gc=False):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class Message(msgspec.Struct, gc=False):
    content: str | list[Block] = ""
    model: str = ""
    usage: Usage | None = None


class Origin(msgspec.Struct, gc=False):
    kind: str = ""


class Snapshot(msgspec.Struct, rename="camel", gc=False):
    working_directory: str = ""


class Attachment(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    prompt: str | list[Block] = ""
    command_mode: str = "prompt"
    origin: Origin | None = None
    is_meta: bool = False
    snapshot: Snapshot | None = None


class Record(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str = ""
    uuid: str = ""
    parent_uuid: str | UnsetType | None = UNSET
    logical_parent_uuid: str | None = None
    session_id: str = ""
    timestamp: str = ""
    cwd: str = ""
    git_branch: str | None = None
    message: Message | None = None
    attachment: Attachment | None = None
    origin: Origin | None = None
    prompt_source: str = ""
    entrypoint: str = ""
    content: Raw = Raw()  # of a `system` line
    plan_content: Raw = Raw()
    tool_use_result: Raw = Raw()
    tool_denial_kind: str = ""
    interrupted_by_shutdown: bool = False
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False


_DECODER = msgspec.json.Decoder(Record)
_SHAPE = inspect.type_info(Record)
_SCALARS: dict[type, type] = {inspect.StrType: str, inspect.BoolType: bool, inspect.IntType: int}
_UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)


def read_records(file: BinaryIO) -> Iterator[Record]:
    """Each line that holds a record. Lines past the limit are skipped without being held."""
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = file.readline(_SKIP_BYTES)
        elif record := _decode(line):
            yield record


def blocks_of(content: str | list[Block]) -> list[Block]:
    return [Block(type="text", text=content)] if isinstance(content, str) else content


def unpack(raw: Raw) -> object:
    """The value of a field that was left undecoded; None when it is absent."""
    try:
        return msgspec.json.decode(raw) if raw else None
    except _UNREADABLE:
        pass
    try:
        return msgspec.json.decode(_dump(_load(bytes(raw))))
    except _UNREADABLE:
        return None


def _decode(line: bytes) -> Record | None:
    try:
        return _DECODER.decode(line)
    except _UNREADABLE:
        pass
    # One bad byte or one field of a new type must not cost the whole record.
    try:
        fields = _fitted(_load(line), _SHAPE)
        return None if fields is UNSET else _DECODER.decode(_dump(fields))
    except _UNREADABLE:
        return None


def _load(data: bytes) -> Any:
    text = data.removeprefix(codecs.BOM_UTF8).lstrip(b"\0").decode(errors="replace")
    return json.loads(text, strict=False, parse_constant=lambda _: None)


def _dump(value: object) -> bytes:
    """Half a surrogate pair, left where the client cut a string, becomes a question mark."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _fitted(value: object, shape: inspect.Type) -> object:
    """The value without the parts that do not fit the shape; UNSET when nothing does."""
    if isinstance(shape, inspect.UnionType):
        options = (_fitted(value, option) for option in shape.types)
        return next((option for option in options if option is not UNSET), UNSET)
    if isinstance(shape, inspect.StructType) and isinstance(value, dict):
        present = (field for field in shape.fields if field.encode_name in value)
        fields = {f.encode_name: _fitted(value[f.encode_name], f.type) for f in present}
        return {name: item for name, item in fields.items() if item is not UNSET}
    if isinstance(shape, inspect.ListType) and isinstance(value, list):
        items = (_fitted(item, shape.item_type) for item in value)
        return [item for item in items if item is not UNSET]
    fits = (
        isinstance(shape, inspect.RawType)
        or (isinstance(shape, inspect.NoneType) and value is None)
        or type(value) is _SCALARS.get(type(shape))
    )
    return value if fits else UNSET
