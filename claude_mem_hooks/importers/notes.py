"""Folders of Markdown that others wrote: notes, ADRs and Claude Code's auto memory."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from claude_mem_hooks.cards.records import Batch, is_auto_memory
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import claude_folder
from claude_mem_hooks.importers.exports import MANIFEST
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import legible, plural

_SUFFIXES = ".md", ".markdown"


def read(memory: Memory, path: Path, *, automatic: bool = False) -> Batch | None:
    """Any folder, or one Markdown file. `automatic` says that it is known to be auto memory."""
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        return None
    automatic = automatic or is_auto_memory(path if path.is_dir() else path.parent)
    batch = Batch("Claude Code's auto memory" if automatic else "notes")
    if not path.is_dir():
        batch.add_note(path.parent, path.name, "notes", automatic=automatic)
        return batch
    for name in _walk(path, batch):
        if Path(name).name.lower() == "readme.md":
            batch.remarks.append(f"Left out {legible(name)}: a README is not a card.")
        else:
            folder = legible(path.name).lstrip(".") or "notes"
            batch.add_note(path, name, folder, automatic=automatic)
    return batch


def _walk(root: Path, batch: Batch) -> Iterator[str]:
    """The Markdown files. Links to folders are listed too, so that they are reported as skipped."""
    others, errors = 0, list[OSError]()
    for parent, folders, names in os.walk(root, onerror=errors.append):
        place = Path(parent).relative_to(root)
        folders[:] = sorted(f for f in folders if f[0] != "." and f != "node_modules")
        if MANIFEST in names:  # as notes, its personal cards would land in Git
            batch.remarks.append(f"Left out {legible(str(place))}: import an export by itself.")
            folders.clear()
            continue
        visible = sorted(name for name in names if name[0] != ".")
        wanted = [name for name in visible if name.lower().endswith(_SUFFIXES)]
        others += len(visible) - len(wanted)
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        yield from (str(place / name) for name in [*wanted, *links])
    for error in errors:
        batch.skip(legible(error.filename), error.strerror or "")
    if others:
        batch.remarks.append(f"Left out {plural(others, 'file')} other than Markdown.")


def read_claude_folder(memory: Memory, path: Path) -> Batch | None:
    """Of `~/.claude`, its `projects` or one project in that, only the auto memory."""
    own_folders = claude_folder().resolve(), (Path.home() / ".claude").resolve()
    projects = path if path.name == "projects" else path / "projects"
    # Claude Code names a project's folder after its path, with dashes for slashes.
    if path.parent.name == "projects" and path.name.startswith("-"):
        folder = path / "memory"
    elif path == own_folders[0] and (moved := _auto_memory_directory(memory)):
        folder = moved
    elif projects.parent in own_folders or any(projects.glob("-*")):
        name = re.sub(r"[^A-Za-z0-9]", "-", str(memory.require_checkout().main))
        folder = projects / name / "memory"
    else:
        return None
    if not folder.is_dir():
        raise CmhError(f"this project has no auto memory: {folder} does not exist")
    return read(memory, folder, automatic=True)


def _auto_memory_directory(memory: Memory) -> Path | None:
    """Claude Code's setting `autoMemoryDirectory`, from the file that has precedence."""
    project = memory.require_checkout()
    own = project.main / ".claude/settings.local.json", project.root / ".claude/settings.json"
    for path in *own, claude_folder() / "settings.json":
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            named: str = json.loads(path.read_bytes())["autoMemoryDirectory"]
            if not (folder := project.root / os.path.expanduser(named)).is_dir():
                raise CmhError(f"{folder}, the `autoMemoryDirectory` of {path}, does not exist")
            return folder
    return None
