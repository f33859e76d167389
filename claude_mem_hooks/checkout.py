"""Finding the project that a folder belongs to, from files alone: prompts cannot wait for Git."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from claude_mem_hooks.paths import CONFIG_FILE, MEMORY_FOLDER, is_possible


@dataclass(frozen=True)
class Checkout:
    root: Path
    git_dir: Path | None = None
    common_dir: Path | None = None  # shared by all worktrees

    @cached_property
    def main(self) -> Path:
        """The main checkout. A bare repository has none, so each worktree stands for itself."""
        common = self.common_dir
        return common.parent if common and common.name == ".git" else self.root

    @property
    def is_bare(self) -> bool:
        """Whether it is a linked worktree of a repository that has no main checkout."""
        return self.git_dir != self.common_dir and self.main == self.root

    @property
    def identity(self) -> Path:
        return self.common_dir or self.root

    @cached_property
    def _config_files(self) -> list[Path]:
        return [
            root / MEMORY_FOLDER / CONFIG_FILE for root in dict.fromkeys([self.root, self.main])
        ]

    def config_file(self) -> Path:
        own, *others = self._config_files
        return others[0] if others and not own.exists() and others[0].exists() else own

    def worktrees(self) -> list["Checkout"]:
        """The linked worktrees that still exist."""
        pointers = self.common_dir.glob("worktrees/*/gitdir") if self.common_dir else ()
        roots = (os.path.realpath(p.parent / _first_line(str(p)) / "..") for p in sorted(pointers))
        return [c for c in map(_git_checkout, roots) if c and c.identity == self.identity]

    def branch(self) -> str:
        head = _first_line(f"{self.git_dir}/HEAD") if self.git_dir else ""
        name = head.removeprefix("ref: refs/heads/")
        # With the reftable format, HEAD holds only this placeholder.
        return name if name not in (head, ".invalid") else ""

    def relative(self, path: str) -> str | None:
        """A path as cards cite it, or None when it lies outside the project."""
        if not is_possible(whole := os.path.join(self.root, path)):
            return None
        absolute = Path(os.path.realpath(whole))
        inner = find(absolute.parent)
        root = inner.root if inner and inner.identity == self.identity else self.root
        return absolute.relative_to(root).as_posix() if absolute.is_relative_to(root) else None


def find(start: Path | str) -> Checkout | None:
    """The Git repository around `start`, or else the nearest folder with `.memory/`."""
    if not is_possible(str(start)):
        return None
    folder = os.path.realpath(start)
    nearest_memory = None
    while True:
        if checkout := _git_checkout(folder):
            return checkout
        if nearest_memory is None and os.path.isdir(f"{folder}/{MEMORY_FOLDER}"):
            nearest_memory = Checkout(Path(folder))
        if folder == "/":
            return nearest_memory
        folder = os.path.dirname(folder)


def _git_checkout(folder: str) -> Checkout | None:
    git_dir = os.path.join(folder, ".git")
    try:
        owner = os.stat(git_dir).st_uid
    except OSError:
        return None
    # As in Git, a stranger's repository in a shared parent such as /tmp claims nothing below it.
    if owner != os.getuid() and os.stat(folder).st_mode & 0o002:
        return None
    if os.path.isfile(git_dir):
        git_dir = os.path.realpath(
            os.path.join(folder, _first_line(git_dir).removeprefix("gitdir: "))
        )
    if not os.path.exists(f"{git_dir}/HEAD"):
        return None
    common = os.path.normpath(os.path.join(git_dir, _first_line(f"{git_dir}/commondir")))
    return Checkout(Path(folder), Path(git_dir), Path(common))


def _first_line(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(4096).strip())
    except OSError:
        return ""
