"""The formats that `cmh import` reads.

To add one, write a function `(memory, path) -> Batch | None` and list it in `FORMATS`. It returns
None for a path that is not in its format, and otherwise a `cards.records.Batch` with one `Record`
for each card. `Memory.import_cards` then redacts them, skips those that are here, and writes them.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from claude_mem_hooks.cards.records import Batch
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers import claude_mem, exports, notes
from claude_mem_hooks.memory import Memory

# The first to return a batch is used. The last two take any folder and any file.
FORMATS: list[Callable[[Memory, Path], Batch | None]] = [
    claude_mem.read,
    exports.read_folder,
    exports.read_store,
    notes.read_claude_folder,
    notes.read,
    exports.read_json,
]


def read(
    memory: Memory, path: Path, projects: Sequence[str] = (), *, all_projects: bool = False
) -> Batch:
    """`projects` and `all_projects` choose from claude-mem's database. The path `-` is stdin."""
    is_stdin = path == Path("-")
    if not is_stdin and not path.exists():
        raise CmhError(f"{path} does not exist")
    if path.is_file() or path.is_dir():  # a pipe has no real path
        path = path.resolve()
    if projects or all_projects:
        if batch := claude_mem.read(memory, path, projects, all_projects=all_projects):
            return batch
        raise CmhError("--from-project and --all-projects apply only to claude-mem's database")
    if is_stdin:
        return exports.parse_json(sys.stdin.buffer, "the input")
    return next(batch for read_format in FORMATS if (batch := read_format(memory, path)))
