"""Taking personal cards and state along when `storage_root` changes."""

import contextlib
import shutil
from collections.abc import Iterator

from claude_mem_hooks import files
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Home, storage_folders

_DATA, _STATE = ("cards", "users"), ("state.db", "projects", "pending", "users")


@contextlib.contextmanager
def moving(home: Home, storage_root: str) -> Iterator[None]:
    """Copy, let the caller switch the setting, then delete: the only copy is never at risk."""
    old, new = storage_folders(home.storage_root), storage_folders(storage_root)
    pairs = [
        (source / name, target / name)
        for source, target, names in zip(old, new, (_DATA, _STATE), strict=True)
        for name in names
        if source.resolve() != target.resolve() and (source / name).exists()
    ]
    if taken := [target for _, target in pairs if target.exists()]:
        raise CmhError(
            f"{taken[0]} exists already; to use it, set `storage_root` in the file by hand"
        )
    if pairs:
        client.stop()
        home.db.flush()
        files.private_folder(new[1])
    for source, target in pairs:
        shutil.copytree(source, target, symlinks=True) if source.is_dir() else shutil.copy2(
            source, target
        )
    yield
    for source, _ in pairs:
        shutil.rmtree(source) if source.is_dir() else source.unlink()
