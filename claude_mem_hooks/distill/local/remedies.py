"""Commands that failed until they were run another way."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_mem_hooks.transcripts.turn import Turn

_LOOK_AHEAD = 8  # turns
_LONGEST = 160
# Getting one of these wrong teaches nothing about the project.
_EVERYDAY = re.compile(
    r"(?:ls|cat|cd|grep|rg|find|head|tail|sed|awk|echo|rm|mv|cp|mkdir|wc|which|git|gh|kill|curl)\b"
)
_SETTING = re.compile(r"[A-Z][A-Z0-9_]*=|--?[A-Za-z]")
_OUTPUT_HANDLING = re.compile(r" (?:2>|\||>).*")
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ && ")
_DISPLAY_FLAG = re.compile(r"-[vqsxk]+$|--(?:verbose|quiet|help|version|debug|show|list|dry|tb)")


class Remedy(NamedTuple):
    turn: int  # of the command that worked
    quote: str  # that command as it was typed
    failed: str
    error: str
    worked: str

    @property
    def amendment(self) -> list[str]:
        return [word for word in self.worked.split() if word not in self.failed.split()]


def find_remedies(turns: Sequence[Turn]) -> list[Remedy]:
    by_command: dict[str, Remedy] = {}
    for index, turn in enumerate(turns):
        if turn.kind == "command" and turn.failed and (remedy := _remedy(turns, index)):
            by_command.setdefault(remedy.worked, remedy)
    return list(by_command.values())


def _remedy(turns: Sequence[Turn], index: int) -> Remedy | None:
    failed = _essence(turns[index].text)
    if not failed or _EVERYDAY.match(failed):
        return None
    for later in range(index + 1, min(index + 1 + _LOOK_AHEAD, len(turns))):
        turn = turns[later]
        if turn.kind == "edit":
            return None  # then the edit may be what mended it
        if turn.kind != "command" or turn.failed:
            continue
        worked = _essence(turn.text)
        if worked == failed:
            return None
        if _is_amended(failed, worked):
            return Remedy(later, turn.text, failed, _first_line(turns[index].error), worked)
    return None


def _essence(command: str) -> str:
    if "\n" in command.strip() or len(command) > 2 * _LONGEST:
        return ""
    essence = _OUTPUT_HANDLING.sub("", _CHANGE_OF_FOLDER.sub("", command.strip()))
    return essence if len(essence) <= _LONGEST else ""


def _is_amended(failed: str, worked: str) -> bool:
    """The same command with a further setting, a step before it, or another launcher."""
    before, after = failed.split(), worked.split()
    added = [word for word in after if word not in before]
    if len(set(before) & set(after)) < 0.6 * len(set(before)):
        return False
    if after[-len(before) :] == before or after[1:] == before[1:] != []:
        return True
    return any(_SETTING.match(word) and not _DISPLAY_FLAG.match(word) for word in added)


def _first_line(error: str) -> str:
    lines = [line.strip() for line in error.splitlines() if not line.startswith("Exit code")]
    return next(filter(None, lines), "")
