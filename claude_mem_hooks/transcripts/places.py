"""Where a session was at each point. `/cd` moves it, and so does resuming it in another folder."""

import glob
from pathlib import Path

from claude_mem_hooks.transcripts.records import Record, blocks_of, unpack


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
