"""Turns a transcript's records, one at a time, into turns."""

import hashlib
import sys
from array import array
from collections import Counter

from msgspec.structs import replace

from claude_mem_hooks.transcripts.agenda import Agenda
from claude_mem_hooks.transcripts.records import Block, Origin, Record, blocks_of, unpack
from claude_mem_hooks.transcripts.rewinds import History
from claude_mem_hooks.transcripts.speech import is_custom_command, own_words
from claude_mem_hooks.transcripts.tool_results import UNKNOWN_CALL, Call, notified_turn, result_turn
from claude_mem_hooks.transcripts.turn import Turn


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
