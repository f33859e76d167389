"""The lines of a transcript as typed records. Only the fields named here are decoded."""

import codecs
import json
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
from msgspec import UNSET, Raw, UnsetType, inspect

MAX_LINE_BYTES = 16 * 1024 * 1024  # room for a prompt with a few pasted screenshots
_SKIP_BYTES = 1024 * 1024


class Block(msgspec.Struct, gc=False):
    """A part of a message: text, a tool call, or a tool's result."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    # A tool's input and output are most of a transcript, so they are decoded only when needed.
    input: Raw = Raw()
    content: Raw = Raw()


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

    @property
    def blocks(self) -> list[Block]:
        """Those of its message, or of the prompt that it queues."""
        queued = self.attachment.prompt if self.attachment else []
        content = self.message.content if self.message else queued
        return [Block(type="text", text=content)] if isinstance(content, str) else content

    @property
    def texts(self) -> list[str]:
        return [block.text for block in self.blocks if block.type == "text"]

    @property
    def is_from_person(self) -> bool:
        """A message typed while the model works is an attachment, and has no `user` line."""
        if self.type == "attachment" and (queued := self.attachment):
            is_prompt = queued.type == "queued_command" and queued.command_mode == "prompt"
            is_typed = is_prompt and _is_human(queued.origin) and not queued.is_meta
        else:
            is_typed = self.type == "user"
        is_generated = self.is_meta or self.prompt_source == "system" or unpack(self.plan_content)
        return is_typed and _is_human(self.origin) and not is_generated

    @property
    def is_unattended(self) -> bool:
        """Editors and the desktop app use the SDK too, but under entry points of their own."""
        return (self.entrypoint or self.prompt_source).startswith(("sdk", "claude-code-github"))


def _is_human(origin: Origin | None) -> bool:
    """Old clients and `claude -p` give no origin."""
    return origin is None or origin.kind in {"human", ""}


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


def unpack(raw: Raw) -> object:
    """The value of a field that was left undecoded; None when it is absent."""
    try:
        return msgspec.json.decode(raw) if raw else None
    except _UNREADABLE:
        return _mended(bytes(raw))


def _decode(line: bytes) -> Record | None:
    try:
        return _DECODER.decode(line)
    except _UNREADABLE:
        # One bad byte or one field of a new type must not cost the whole record.
        fields = _fitted(_mended(line), _SHAPE)
    try:
        return _DECODER.decode(msgspec.json.encode(fields)) if fields is not UNSET else None
    except _UNREADABLE:  # nested too deeply
        return None


def _mended(data: bytes) -> object:
    """Reads damaged JSON. Half a surrogate pair, where the client cut a string, becomes "?"."""
    text = data.removeprefix(codecs.BOM_UTF8).lstrip(b"\0").decode(errors="replace")
    try:
        value = json.loads(text, strict=False, parse_constant=lambda _: None)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except _UNREADABLE:
        return None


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
