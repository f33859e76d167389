"""The formats that `cmh import` reads."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from claude_mem_hooks.cards.records import Batch, Place
from claude_mem_hooks.cards.store import DRAFTS, Store
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER, claude_folder
from claude_mem_hooks.importers import claude_mem, export, notes
from claude_mem_hooks.ipc import NAME
from claude_mem_hooks.project import Checkout, find_checkout
from claude_mem_hooks.workspace import Workspace

_MOST_JSON_BYTES = 256 << 20


def read(
    workspace: Workspace, given: Path, projects: Sequence[str] = (), *, all_projects: bool = False
) -> Batch:
    """`projects` and `all_projects` choose from claude-mem's database. The path `-` is stdin."""
    if given != Path("-") and not given.exists():
        raise CmhError(f"{given} does not exist")
    if given.resolve() == claude_folder().resolve() and (moved := _moved_auto_memory(workspace)):
        return notes.read(moved, automatic=True)
    path = _narrowed(workspace, given.resolve())
    if _is_database(path):
        names = None if all_projects else projects or [workspace.require_checkout().main.name]
        return claude_mem.read(path, names)
    if projects or all_projects:
        raise CmhError("--from-project and --all-projects apply only to claude-mem's database")
    if given == Path("-"):
        return _read_json(sys.stdin.buffer, "the input")
    if path.is_dir() or path.suffix.lower() in notes.SUFFIXES:
        return _read_markdown(workspace, path)
    with given.open("rb") as file:
        return _read_json(file, str(given))


def _moved_auto_memory(workspace: Workspace) -> Path | None:
    """Where `autoMemoryDirectory` points, in the settings that count most."""
    project = workspace.require_checkout()
    own = project.main / ".claude/settings.local.json", project.root / ".claude/settings.json"
    for path in *own, claude_folder() / "settings.json":
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            named: str = json.loads(path.read_bytes())["autoMemoryDirectory"]
            if not (folder := project.root / os.path.expanduser(named)).is_dir():
                raise CmhError(f"{folder}, the `autoMemoryDirectory` of {path}, does not exist")
            return folder
    return None


def _narrowed(workspace: Workspace, path: Path) -> Path:
    """Within another program's folder, the part that is this project's memory."""
    if path.name == export.MANIFEST and any(p.is_dir() for p in path.parent.iterdir()):
        return path.parent
    if (path / claude_mem.FILE).is_file():
        return path / claude_mem.FILE
    if path.parent.name == "projects" and path.name[:1] == "-" and (path / "memory").is_dir():
        return path / "memory"
    for projects in path / "projects", path:
        # Claude Code names a project's folder after its path, with dashes for slashes.
        if projects.name == "projects" and any(projects.glob("-*")):
            root = workspace.require_checkout().main
            folder = projects / re.sub(r"[^A-Za-z0-9]", "-", str(root)) / "memory"
            if not folder.is_dir():
                raise CmhError(f"this project has no auto memory: {folder} does not exist")
            return folder
    return path


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(claude_mem.MAGIC)) == claude_mem.MAGIC


def _read_json(file: BinaryIO, label: str) -> Batch:
    too_large = os.fstat(file.fileno()).st_size > _MOST_JSON_BYTES
    if too_large or len(data := file.read(_MOST_JSON_BYTES + 1)) > _MOST_JSON_BYTES:
        raise CmhError(f"{label} is larger than 256 MB; export to a Markdown folder instead")
    return export.read_json(data, label)


def _read_markdown(workspace: Workspace, path: Path) -> Batch:
    """A part of an export or of a store keeps its shelf, so that personal cards stay personal."""
    own = {shelf.root.resolve(): kind for kind, shelf in workspace.stores.items()}
    for folder in path, *path.parents:
        if (folder / export.MANIFEST).is_file() and _is_in_export(path, folder):
            return export.read_folder(folder, path)
        kind = own.get(folder) or ("personal" if folder.match(f"{NAME}/cards") else None)
        if kind or folder.name == MEMORY_FOLDER:
            return _read_store(folder, path, "project" if kind in (None, "main") else kind)
    return notes.read(path)


def _is_in_export(path: Path, folder: Path) -> bool:
    return path == folder or path.relative_to(folder).parts[0] in export.PLACES


def _read_store(folder: Path, part: Path, place: Place) -> Batch:
    batch = Batch("a folder of cards")
    stores = {place: Store("project", folder)}
    if folder.name == MEMORY_FOLDER:  # its owner's drafts stay drafts
        found = find_checkout(folder)
        owner = found if found and found.root == folder.parent else Checkout(folder.parent)
        stores = {
            "project": Store("project", folder, owner),
            "private": Store("private", folder / DRAFTS, owner),
        }
    for kind, store in stores.items():
        export.read_cards(batch, store, part, kind)
    return batch
