"""Reads a transcript file into turns. The text is as it was written: callers redact it."""

import glob
import hashlib
import os
import sys
from array import array
from collections import Counter
from pathlib import Path

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from claude_mem_hooks.transcripts import Turn, is_custom_command, own_words
from claude_mem_hooks.transcripts.records import (
    Block,
    Origin,
    Record,
    blocks_of,
    read_records,
    unpack,
)
from claude_mem_hooks.transcripts.tools import (
    UNKNOWN_CALL,
    Agenda,
    Call,
    notified_turn,
    result_turn,
)

# A rewind shows as two prompts that follow the same point of the conversation. Parallel tool calls
# branch too, but not at a prompt.
_NO_PARENT = -1


class History:
    """The conversation as a tree. A parent always has the lower number, so there is no cycle."""

    def __init__(self) -> None:
        self._parents = array("i")
        self._prompts = array("i")
        self._nodes: dict[str, int] = {}
        self._unseen: dict[str, int] = {}  # parents that were skipped, or lie before a tail
        self._roots: dict[str, int] = {}  # by session

    def __contains__(self, uuid: str) -> bool:
        return uuid in self._nodes

    def add(self, record: Record, *, is_prompt: bool, is_step: bool) -> int:
        """Return the record's node. Bookkeeping between two steps shares the earlier one's."""
        node = self._parent_of(record)
        if is_prompt or is_step or record.parent_uuid is None:
            node = self._new_node(node)
        if is_prompt:
            self._prompts.append(node)
        if record.uuid:
            self._nodes[record.uuid] = node
        return node

    def abandoned(self) -> bytearray:
        """A flag for each node. Nothing can be added afterwards."""
        self._nodes.clear()  # the largest part, and of no more use
        flags = bytearray(len(self._parents))
        for prompt in self._abandoned_prompts():
            flags[prompt] = True
        for node, parent in enumerate(self._parents):
            if parent != _NO_PARENT and flags[parent]:
                flags[node] = True
        return flags

    def _abandoned_prompts(self) -> list[int]:
        """Of prompts with one parent, all but the one whose branch went on last."""
        latest = self._latest_descendants()
        live = array("i", [0]) * len(latest)
        for prompt in self._prompts:
            parent = self._parents[prompt]
            live[parent] = max(live[parent], latest[prompt])
        roots = set(self._roots.values())
        return [
            prompt
            for prompt in self._prompts
            if latest[prompt] < live[self._parents[prompt]]
            # Prompts with neither parent nor child come from a writer that links nothing.
            and not (self._parents[prompt] in roots and latest[prompt] == prompt)
        ]

    def _latest_descendants(self) -> "array[int]":
        latest = array("i", range(len(self._parents)))
        for node in reversed(range(len(latest))):
            parent = self._parents[node]
            if parent != _NO_PARENT and latest[node] > latest[parent]:
                latest[parent] = latest[node]
        return latest

    def _parent_of(self, record: Record) -> int:
        previous = len(self._parents) - 1
        uuid = record.parent_uuid or record.logical_parent_uuid
        if not uuid:
            if record.parent_uuid is UNSET:
                return self._new_node(previous)
            return self._stand_in(self._roots, record.session_id, _NO_PARENT)
        node = self._nodes.get(uuid)
        return self._stand_in(self._unseen, uuid, previous) if node is None else node

    def _stand_in(self, known: dict[str, int], name: str, parent: int) -> int:
        if name not in known:
            known[name] = self._new_node(parent)
        return known[name]

    def _new_node(self, parent: int) -> int:
        self._parents.append(parent)
        return len(self._parents) - 1


class Places:
    """A record's `cwd` also follows a `cd` in the shell, which leaves the session where it is."""

    def __init__(self) -> None:
        self.visited: list[str] = []
        self.of_turns: list[str] = []
        self._cwd = ""
        self._unanswered: int | None = None  # the first turn of a prompt that has no answer yet
        self._is_relabelled = False

    def add(self, record: Record, *, tool_is_running: bool) -> None:
        if record.is_sidechain or not record.cwd:
            return
        in_answer = tool_is_running or _is_answer(record)
        if (
            not self.visited
            or _is_cd_command(record)
            or (record.cwd != self._cwd and not in_answer)
        ):
            self.visited.append(record.cwd)
        self._cwd = record.cwd
        if in_answer:
            self._unanswered = None
        elif record.type == "user" and self._unanswered is None:
            self._unanswered = len(self.of_turns)
        elif record.attachment and record.attachment.snapshot:
            self._correct(record.attachment.snapshot.working_directory)

    def place_turns(self, count: int) -> None:
        self.of_turns += [self.visited[-1] if self.visited else ""] * count

    def _correct(self, folder: str) -> None:
        """`--fork-session` gives copied records its own `cwd`. What the model was told stays."""
        self._is_relabelled |= folder not in ("", self._cwd)
        if folder and self._is_relabelled and self._unanswered is not None:
            self.visited.append(folder)
            waiting = self.of_turns[self._unanswered :]
            self.of_turns[self._unanswered :] = [folder] * len(waiting)


def _is_answer(record: Record) -> bool:
    blocks = blocks_of(record.message.content) if record.message else []
    is_output = any(b.type == "tool_result" or b.text.startswith("<bash-") for b in blocks)
    return is_output or record.type == "assistant"


def _is_cd_command(record: Record) -> bool:
    """Its output is looked at, since a `/cd` may fail."""
    is_command = record.subtype == "local_command"
    return is_command and str(unpack(record.content)).startswith("<local-command-stdout>Moved to ")


def locate(transcript: str) -> Path | None:
    """A transcript goes with its session to the new folder's directory. None if there is none."""
    path = Path(transcript)
    if path.is_file():
        return path
    if not path.is_absolute():
        return None
    moved = path.parent.parent.glob(f"*/{glob.escape(path.name)}")
    return next(filter(Path.is_file, moved), None)


class Conversation:
    """A record's turns depend only on the records before it, so a longer file only adds turns."""

    def __init__(self) -> None:
        self.context_tokens = 0
        self._turns: list[Turn] = []
        self._nodes = array("i")  # for each turn, its place in the history
        self._history = History()
        self._agenda = Agenda()
        self._open_calls: dict[str, Call] = {}
        self._hashes: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._turns)

    @property
    def tool_is_running(self) -> bool:
        return bool(self._open_calls)

    def add(self, record: Record) -> None:
        if record.is_sidechain or record.uuid in self._history:
            return
        if record.subtype == "compact_boundary" or record.is_compact_summary:
            self.context_tokens = 0
            self._keep(record, [], is_step=True)
        elif record.type == "assistant" and record.message:
            self._add_reply(record, blocks_of(record.message.content))
        elif record.type == "user" and record.message:
            self._add_user_line(record, blocks_of(record.message.content))
        elif words := _queued_words(record):
            self._keep(record, [Turn("", "user", words)], is_step=True)
        elif record.attachment and (report := _report(blocks_of(record.attachment.prompt))):
            self._keep(record, [report])
        elif record.uuid:
            self._keep(record, [])

    def turns(self) -> list[Turn]:
        """Call it once, after the last record."""
        abandoned = self._history.abandoned()
        for place, node in enumerate(self._nodes):
            if abandoned[node]:
                self._turns[place] = replace(self._turns[place], rewound=True)
        return self._turns

    def _add_reply(self, record: Record, blocks: list[Block]) -> None:
        text = ""
        if _is_from_model(record):
            self.context_tokens = _context_tokens(record) or self.context_tokens
            text = "\n\n".join(filter(None, map(str.strip, _texts(blocks))))
        turns = [Turn("", "assistant", text) if text else None]
        for block in blocks:
            if block.type == "tool_use":
                self._open_calls[block.id] = Call.of(block)
                turns.append(self._agenda.plan_in_call(block))
        self._keep(record, turns, is_step=True)

    def _add_user_line(self, record: Record, blocks: list[Block]) -> None:
        if results := [block for block in blocks if block.type == "tool_result"]:
            self._keep(record, [self._result(block, record) for block in results], is_step=True)
        elif plan := self._agenda.plan_in_prompt(record, "\n".join(_texts(blocks))):
            self._keep(record, [plan], is_step=True)
        elif report := _report(blocks):
            self._keep(record, [report])
        elif not _is_from_person(record):
            self._keep(record, [])
        elif words := _words(blocks):
            self._keep(record, [Turn("", "user", words)], is_prompt=True)
        else:
            self._keep(record, [], is_prompt=any(map(is_custom_command, _texts(blocks))))

    def _result(self, block: Block, record: Record) -> Turn | None:
        call = self._open_calls.pop(block.tool_use_id, UNKNOWN_CALL)
        return result_turn(call, block, record, self._agenda)

    def _keep(
        self,
        record: Record,
        turns: list[Turn | None],
        *,
        is_prompt: bool = False,
        is_step: bool = False,
    ) -> None:
        node = self._history.add(record, is_prompt=is_prompt, is_step=is_step)
        for place, turn in enumerate(turns):
            if turn:
                name = record.uuid or self._name_by_content(record, turn)
                placed = replace(
                    turn,
                    id=f"{name}#{place}" if place else name,
                    at=record.timestamp,
                    cwd=sys.intern(record.cwd),
                    branch=sys.intern(record.git_branch or ""),
                    unattended=_is_unattended(record),
                )
                self._turns.append(placed)
                self._nodes.append(node)

    def _name_by_content(self, record: Record, turn: Turn) -> str:
        content = f"{record.timestamp}\n{turn.kind}\n{turn.text}"
        digest = hashlib.sha256(content.encode()).hexdigest()[:24]
        self._hashes[digest] += 1
        return f"{digest}-{self._hashes[digest]}"


def _texts(blocks: list[Block]) -> list[str]:
    return [block.text for block in blocks if block.type == "text"]


def _words(blocks: list[Block]) -> str:
    return "\n\n".join(filter(None, map(own_words, _texts(blocks))))


def _report(blocks: list[Block]) -> Turn | None:
    return next(filter(None, map(notified_turn, _texts(blocks))), None)


def _is_unattended(record: Record) -> bool:
    """Editors and the desktop app use the SDK too, under entry points of their own."""
    return (record.entrypoint or record.prompt_source).startswith(("sdk", "claude-code-github"))


def _is_human(origin: Origin | None) -> bool:
    """Old clients and `claude -p` give no origin."""
    return origin is None or origin.kind in {"human", ""}


def _is_from_person(record: Record) -> bool:
    return (
        _is_human(record.origin)
        and not record.is_meta
        and record.prompt_source != "system"
        and not unpack(record.plan_content)
    )


def _is_from_model(record: Record) -> bool:
    is_synthetic = record.message is None or record.message.model == "<synthetic>"
    return not (is_synthetic or record.is_api_error_message or record.is_meta)


def _queued_words(record: Record) -> str:
    """A message typed while the model was working has no `user` line."""
    queued = record.attachment
    if record.type != "attachment" or queued is None or queued.type != "queued_command":
        return ""
    is_typed = queued.command_mode == "prompt" and _is_human(queued.origin) and not queued.is_meta
    return _words(blocks_of(queued.prompt)) if is_typed and _is_from_person(record) else ""


def _context_tokens(record: Record) -> int:
    usage = record.message.usage if record.message else None
    if usage is None:
        return 0
    counts = (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens)
    return sum(filter(None, counts))


TAIL_BYTES = 256 * 1024


class Position(msgspec.Struct, frozen=True, gc=False):
    last_byte: int  # of the turn's line
    place: str  # the session's folder at the time


class Transcript(msgspec.Struct, frozen=True):
    turns: list[Turn]
    session_id: str
    cwd: str  # the first one seen
    records: int  # user and assistant lines, whether or not they gave a turn
    size: int  # bytes read
    positions: list[Position]  # one for each turn
    places: list[str]  # where the session began, and each folder that it moved to


class Tail(msgspec.Struct, frozen=True):
    turns: list[Turn] = []
    context_tokens: int = 0  # what the model last read; 0 if unknown or just compacted


def read_transcript(path: Path) -> Transcript:
    """Any content is tolerated. Raises OSError when the file cannot be read."""
    conversation, places = Conversation(), Places()
    last_bytes: list[int] = []
    session_id = cwd = ""
    records = 0
    name = os.fsencode(path.stem).decode(errors="replace")
    with path.open("rb", buffering=TAIL_BYTES) as file:
        for record in read_records(file):
            places.add(record, tool_is_running=conversation.tool_is_running)
            conversation.add(record)
            if added := len(conversation) - len(last_bytes):
                last_bytes += [file.tell() - 1] * added
                places.place_turns(added)
            records += record.type in {"user", "assistant"}
            cwd = cwd or record.cwd
            # History copied from another session comes first, and may keep that session's id.
            if record.session_id and session_id != name:
                session_id = record.session_id
        size = file.tell()
    turns, positions = conversation.turns(), list(map(Position, last_bytes, places.of_turns))
    return Transcript(turns, session_id or name, cwd, records, size, positions, places.visited)


def read_tail(path: Path) -> Tail:
    """The end of a transcript, cheaply. One that is missing or unreadable has an empty tail."""
    conversation = Conversation()
    try:
        if not path.is_file():  # opening a pipe would block
            return Tail()
        with path.open("rb", buffering=TAIL_BYTES) as file:
            if (size := file.seek(0, os.SEEK_END)) > TAIL_BYTES:
                file.seek(size - TAIL_BYTES - 1)
                file.readline()  # the rest of a line that began earlier
            else:
                file.seek(0)
            for record in read_records(file):
                conversation.add(record)
    except (OSError, ValueError):
        return Tail()
    return Tail(conversation.turns(), conversation.context_tokens)
