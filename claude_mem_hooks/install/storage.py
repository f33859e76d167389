"""Taking personal cards and state along when `storage_root` changes."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Home, storage_folders

_DATA = ("cards", "users")
_STATE = ("state.db", "projects", "pending", "users")


@contextlib.contextmanager
def moving(old_root: str, new_root: str) -> Iterator[None]:
    """Copy, let the caller switch the setting, then delete: the only copy is never at risk."""
    moves = _moves(old_root, new_root)
    files.private_folder(storage_folders(new_root)[1])  # an unusable folder fails here
    if moves:
        client.stop()
        Home().db.flush()
    try:
        for source, target in moves.items():
            _copy(source, target)
        yield
    except BaseException:
        _remove(moves.values())
        raise
    if moves:
        client.stop()  # a hook may have started one on the old folders
        _remove([*moves, *storage_folders(old_root)[1].glob("state.db-*")])


def _moves(old_root: str, new_root: str) -> dict[Path, Path]:
    old, new = storage_folders(old_root), storage_folders(new_root)
    moves = {
        source / name: target / name
        for source, target, names in zip(old, new, (_DATA, _STATE), strict=True)
        for name in names
        if source.resolve() != target.resolve() and (source / name).exists()
    }
    for source, target in moves.items():
        if new[0].resolve().is_relative_to(source.resolve()):
            raise CmhError(f"{new[0]} lies inside {source}, which has to move")
        if os.path.lexists(target):
            raise CmhError(
                f"{target} exists already. To use what is there and move nothing, "
                f"set `storage_root` in {files.user_config()} by hand"
            )
    return moves


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target)


def _remove(entries: Iterable[Path]) -> None:
    for path in entries:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
