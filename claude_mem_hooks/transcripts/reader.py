"""Reads Claude Code's transcripts. The text comes back as it was written: callers redact it."""

import os
from pathlib import Path

import msgspec

from claude_mem_hooks.transcripts.conversation import Conversation
from claude_mem_hooks.transcripts.places import Places
from claude_mem_hooks.transcripts.records import read_records
from claude_mem_hooks.transcripts.turn import Turn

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
