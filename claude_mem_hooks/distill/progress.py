"""Where a session's work stands, read straight from its turns."""

from collections.abc import Sequence
from itertools import accumulate

from claude_mem_hooks.distill import local
from claude_mem_hooks.text import shorten, tokens
from claude_mem_hooks.transcripts.turn import Turn

_MOST_FILES, _MOST_COMMANDS = 8, 4
# A session's start waits for this, so only so much of a long session is read.
_OPENING_TURNS, _RECENT_TURNS, _LONGEST_TURN, _EXTRACTED_CHARACTERS = 10, 400, 8000, 60_000
# Looking around teaches nothing about how this project is built or tested.
_LOOKING = ("ls", "cat", "grep", "rg", "find", "head", "tail", "wc", "echo", "pwd", "git", "sed")


def changed_files(turns: Sequence[Turn]) -> list[str]:
    """Most recent first."""
    return list(dict.fromkeys(turn.text for turn in reversed(turns) if turn.kind == "edit"))


def handoff(turns: Sequence[Turn], topic: str) -> str:
    """For the next session on this branch. A session that changed no file left no work."""
    if not (changed := changed_files(turns)):
        return ""
    last = next((turn for turn in reversed(turns) if turn.kind == "command"), None)
    return _labelled(
        ("Working on", topic),
        ("Changed", ", ".join(changed[:_MOST_FILES])),
        ("Still failing", shorten(last.text, 150) if last and last.failed else ""),
    )


def telling(turns: list[Turn]) -> list[Turn]:
    """A session's opening and its recent part."""
    kept = [turn for turn in turns if not turn.rewound]
    recent = [t for t in kept[_OPENING_TURNS:][-_RECENT_TURNS:] if len(t.text) < _LONGEST_TURN]
    return kept[:_OPENING_TURNS] + recent


def working_memory(turns: Sequence[Turn]) -> str:
    """What a compaction is apt to lose: the goal, decisions, files and commands that work."""
    asked = [
        t.text for t in turns if t.kind == "user" and len(tokens.topic_words(t.text[:300])) > 1
    ]
    budget = accumulate(len(turn.text) for turn in reversed(turns))
    affordable = sum(size < _EXTRACTED_CHARACTERS for size in budget)
    facts = local.extract(turns[len(turns) - affordable :]).facts
    worked = {turn.text: not turn.failed for turn in turns if turn.kind == "command"}
    commands = [c for c, ok in worked.items() if ok and c.partition(" ")[0] not in _LOOKING]
    return _labelled(
        ("Goal", shorten(asked[0], 200) if asked else ""),
        ("Latest request", shorten(asked[-1], 200) if len(asked) > 1 else ""),
        ("Changed", ", ".join(changed_files(turns)[:_MOST_FILES])),
        *(("Works", shorten(command, 150)) for command in commands[-_MOST_COMMANDS:]),
        *((fact.type.capitalize(), fact.text) for fact in facts),
    )


def _labelled(*lines: tuple[str, str]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in lines if text)
