"""Reads a transcript file into turns. The text is as it was written: callers redact it."""

import glob
import hashlib
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import UNSET
from msgspec.structs import astuple, replace

from claude_mem_hooks.transcripts import Turn, is_custom_command, own_words, plan_of
from claude_mem_hooks.transcripts.records import Message, Record, read_records, unpack
from claude_mem_hooks.transcripts.tools import Tools, background_report

TAIL_BYTES = 256 * 1024

# What a record is to the history. The user can rewind to a prompt, but not to another step.
_Role = Literal["prompt", "step", "bookkeeping"]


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


def locate(transcript: str) -> Path | None:
    """Where a transcript is now: the client moves it when the session changes its folder."""
    path = Path(transcript)
    if path.is_file():
        return path
    moved = path.parent.parent.glob(f"*/{glob.escape(path.name)}") if path.is_absolute() else ()
    return next(filter(Path.is_file, moved), None)


def read_transcript(path: Path) -> Transcript:
    """Any content is tolerated. Raises OSError when the file cannot be read."""
    conversation, places = Conversation(), _Places()
    session_id = cwd = ""
    records = 0
    name = os.fsencode(path.stem).decode(errors="replace")
    with path.open("rb", buffering=TAIL_BYTES) as file:
        for record in read_records(file):
            places.add(record, tool_is_running=bool(conversation.tools.running))
            if added := conversation.add(record):
                places.add_turns(added, last_byte=file.tell() - 1)
            records += record.type in {"user", "assistant"}
            cwd = cwd or record.cwd
            # History copied from another session comes first, and may keep that session's id.
            if record.session_id and session_id != name:
                session_id = record.session_id
        size = file.tell()
    turns, positions = conversation.turns(), places.of_turns
    return Transcript(turns, session_id or name, cwd, records, size, positions, places.visited)


def read_tail(path: Path) -> Tail:
    """The end of a transcript, cheaply. One that is missing or unreadable has an empty tail."""
    conversation = Conversation()
    try:
        if not path.is_file():  # opening a pipe would block
            return Tail()
        with path.open("rb", buffering=TAIL_BYTES) as file:
            if (size := path.stat().st_size) > TAIL_BYTES:
                file.seek(size - TAIL_BYTES - 1)
                file.readline()  # the rest of a line that began earlier
            for record in read_records(file):
                conversation.add(record)
    except (OSError, ValueError):
        return Tail()
    return Tail(conversation.turns(), conversation.context_tokens)


class Conversation:
    """A record's turns depend only on the records before it, so a longer file only adds turns."""

    def __init__(self) -> None:
        self.tools = Tools()
        self.context_tokens = 0
        self._history = _History()
        self._turns: list[Turn] = []
        self._nodes: list[int] = []  # of each turn, in the history
        self._digests: Counter[str] = Counter()

    def add(self, record: Record) -> int:
        """Returns the number of turns that the record gave."""
        if record.is_sidechain or record.uuid in self._history.nodes:
            return 0
        role, turns = self._read(record)
        if role == "bookkeeping" and not (record.uuid or record.message or turns):
            return 0
        node = self._history.add(record, role)
        placed = [self._placed(turn, record, number) for number, turn in enumerate(turns) if turn]
        self._turns += placed
        self._nodes += [node] * len(placed)
        return len(placed)

    def turns(self) -> list[Turn]:
        rewound = self._history.rewound()
        pairs = zip(self._turns, self._nodes, strict=True)
        return [replace(turn, rewound=True) if node in rewound else turn for turn, node in pairs]

    def _read(self, record: Record) -> tuple[_Role, Sequence[Turn | None]]:
        if record.subtype == "compact_boundary" or record.is_compact_summary:
            self.context_tokens = 0
            return "step", []
        if record.type == "assistant" and record.message:
            calls = [self.tools.call(block) for block in record.blocks if block.type == "tool_use"]
            return "step", [self._reply(record, record.message), *calls]
        if record.type == "user" and record.message:
            if results := [block for block in record.blocks if block.type == "tool_result"]:
                return "step", [self.tools.result(block, record) for block in results]
            handed_over = unpack(record.plan_content) or plan_of("\n".join(record.texts))
            if plan := self.tools.new_plan(handed_over):
                return "step", [plan]
        return _read_prompt(record)

    def _reply(self, record: Record, message: Message) -> Turn | None:
        if message.model == "<synthetic>" or record.is_api_error_message or record.is_meta:
            return None
        if message.usage:
            self.context_tokens = sum(filter(None, astuple(message.usage))) or self.context_tokens
        text = "\n\n".join(filter(None, map(str.strip, record.texts)))
        return Turn("", "assistant", text) if text else None

    def _placed(self, turn: Turn, record: Record, number: int) -> Turn:
        name = record.uuid or self._name_by_content(record, turn)
        return replace(
            turn,
            id=f"{name}#{number}" if number else name,
            at=record.timestamp,
            cwd=sys.intern(record.cwd),
            branch=sys.intern(record.git_branch or ""),
            unattended=record.is_unattended,
        )

    def _name_by_content(self, record: Record, turn: Turn) -> str:
        content = f"{record.timestamp}\n{turn.kind}\n{turn.text}"
        digest = hashlib.sha256(content.encode()).hexdigest()[:24]
        self._digests[digest] += 1
        return f"{digest}-{self._digests[digest]}"


def _read_prompt(record: Record) -> tuple[_Role, list[Turn]]:
    texts = record.texts
    if report := next(filter(None, map(background_report, texts)), None):
        return "bookkeeping", [report]
    if not record.is_from_person:
        return "bookkeeping", []
    role: _Role = "prompt" if record.message else "step"  # a queued message comes in mid-turn
    if words := "\n\n".join(filter(None, map(own_words, texts))):
        return role, [Turn("", "user", words)]
    return role if any(map(is_custom_command, texts)) else "bookkeeping", []


class _History:
    """The conversation as a tree, in which a rewind shows as two prompts with one parent.

    Nodes are numbered in order from the root, 0, so broken links cannot make a cycle.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, int] = {}  # by uuid
        self._parents = [0]
        self._prompts: list[int] = []
        self._missing: dict[str, int] = {}  # parents that were skipped, or lie before a tail
        self._starts: dict[str, int] = {}  # by session

    def add(self, record: Record, role: _Role) -> int:
        """Returns the record's node. Bookkeeping shares the node of the step before it."""
        node = self._parent_of(record)
        if role != "bookkeeping" or record.parent_uuid is None:
            node = self._new_node(node)
        if role == "prompt":
            self._prompts.append(node)
        if record.uuid:
            self.nodes[record.uuid] = node
        return node

    def rewound(self) -> set[int]:
        """Of prompts with one parent, all but the one that went on last, and their descendants."""
        parents, starts = self._parents, set(self._starts.values())
        latest = list(range(len(parents)))  # the last descendant of each node
        for node in reversed(range(len(parents))):
            latest[parents[node]] = max(latest[parents[node]], latest[node])
        live = {parents[prompt]: prompt for prompt in sorted(self._prompts, key=latest.__getitem__)}
        rewound = {
            prompt
            for prompt in self._prompts
            if prompt != live[parents[prompt]]
            # Prompts with neither parent nor child come from a writer that links nothing.
            and not (parents[prompt] in starts and latest[prompt] == prompt)
        }
        for node, parent in enumerate(parents):
            if parent in rewound:
                rewound.add(node)
        return rewound

    def _parent_of(self, record: Record) -> int:
        previous = len(self._parents) - 1
        if uuid := record.parent_uuid or record.logical_parent_uuid:
            return self.nodes.get(uuid) or self._named_node(self._missing, uuid, previous)
        if record.parent_uuid is UNSET:
            return self._new_node(previous)
        return self._named_node(self._starts, record.session_id, 0)

    def _named_node(self, known: dict[str, int], name: str, parent: int) -> int:
        if name not in known:
            known[name] = self._new_node(parent)
        return known[name]

    def _new_node(self, parent: int) -> int:
        self._parents.append(parent)
        return len(self._parents) - 1


class _Places:
    """The session's folder at each turn. `/cd` moves it, and so does resuming it somewhere else.

    A record's `cwd` also follows a `cd` in the shell, which does not move the session.
    """

    def __init__(self) -> None:
        self.visited: list[str] = []
        self.of_turns: list[Position] = []
        self._cwd = ""
        self._unanswered: int | None = None  # the first turn of a prompt that has no answer yet
        self._is_fork = False

    def add(self, record: Record, *, tool_is_running: bool) -> None:
        if record.is_sidechain or not record.cwd:
            return
        in_answer = tool_is_running or _is_answer(record)
        has_moved = _is_cd_command(record) or (record.cwd != self._cwd and not in_answer)
        if has_moved or not self.visited:
            self.visited.append(record.cwd)
        self._cwd = record.cwd
        if in_answer:
            self._unanswered = None
        elif record.type == "user" and self._unanswered is None:
            self._unanswered = len(self.of_turns)
        elif record.attachment and record.attachment.snapshot:
            self._correct(record.attachment.snapshot.working_directory)

    def add_turns(self, count: int, last_byte: int) -> None:
        self.of_turns += [Position(last_byte, self.visited[-1] if self.visited else "")] * count

    def _correct(self, folder: str) -> None:
        """`--fork-session` overwrites `cwd` in what it copies, but not a snapshot's folder."""
        self._is_fork |= folder not in ("", self._cwd)
        if folder and self._is_fork and self._unanswered is not None:
            self.visited.append(folder)
            waiting = self.of_turns[self._unanswered :]
            self.of_turns[self._unanswered :] = [replace(at, place=folder) for at in waiting]


def _is_answer(record: Record) -> bool:
    blocks = record.blocks if record.message else []
    is_output = any(b.type == "tool_result" or b.text.startswith("<bash-") for b in blocks)
    return is_output or record.type == "assistant"


def _is_cd_command(record: Record) -> bool:
    """Known by its output, since a `/cd` may fail."""
    is_command = record.subtype == "local_command"
    return is_command and str(unpack(record.content)).startswith("<local-command-stdout>Moved to ")
