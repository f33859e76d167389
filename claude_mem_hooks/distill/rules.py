"""What CLAUDE.md already says. Claude reads it in every session, so it needs no card."""

import contextlib
import os
from pathlib import Path

from claude_mem_hooks import files, paths
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text.similarity import Statement, says_all_of

_MOST_BYTES = 200_000


def of_project(root: Path) -> str:
    found = [root / name for name in ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")]
    found += sorted(root.glob(".claude/rules/*.md"))
    inside = [path for path in found if Path(os.path.realpath(path)).is_relative_to(root)]
    return "\n".join(filter(None, map(_read, inside)))


class Rules:
    def __init__(self, root: Path) -> None:
        text = f"{of_project(root)}\n{_read(paths.claude_folder() / 'CLAUDE.md')}"
        paragraphs = [part for part in text.split("\n\n") if len(part) < 400]
        self._statements = [Statement(part) for part in {*text.split("\n"), *paragraphs}]

    def cover(self, text: str) -> bool:
        said = Statement(text)
        return any(said.topic <= r.words and says_all_of(r, said) for r in self._statements)


def _read(path: Path) -> str:
    with contextlib.suppress(OSError, CmhError):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return files.decode(path.read_bytes())
    return ""
