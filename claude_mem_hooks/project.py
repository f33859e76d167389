"""The project that a folder belongs to, and read-only questions to Git.

The project is found from files alone, because a prompt cannot wait for Git.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.files import CONFIG_FILE, MEMORY_FOLDER, is_valid_path

_TIMEOUT_SECONDS = 60
# A larger file is data, and counts as binary in a diff.
_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.bigFileThreshold=2m")


def run_git(root: Path, *arguments: str, stdin: str = "") -> str | None:
    """Git's output, or None when it says no or is not there."""
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, "-C", root, *arguments],
            input=os.fsencode(stdin),
            capture_output=True,
            env=environment,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError):  # ValueError: a NUL in a name
        return None
    return os.fsdecode(done.stdout)


def git_paths(root: Path, command: str, *arguments: str, stdin: str = "") -> list[str]:
    """The paths that a command lists."""
    listed = (run_git(root, command, "-z", *arguments, stdin=stdin) or "").split("\0")
    return [name for field in listed if (name := field.strip("\n"))]


def branch_tip(root: Path, branch: str) -> str:
    """The short hash of a branch's last commit; empty when there is no such branch."""
    return (run_git(root, "rev-parse", "--verify", "--short", f"refs/heads/{branch}") or "").strip()


def may_track(root: Path, path: Path) -> bool:
    """True also when Git cannot say, since the callers then leave the file alone."""
    return run_git(root, "ls-files", "--", f":(literal){path}") != ""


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

    def shares_project(self, other: "Checkout | None") -> bool:
        return other is not None and is_same_folder(self.identity, other.identity)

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
        return worktrees_of(self.common_dir) if self.common_dir else []

    def submodules(self) -> list["Checkout"]:
        """Those that are checked out, and have no memory of their own."""
        found = (_git_checkout(f"{self.root}/{path}") for path in _submodule_paths(self.root))
        own = [
            c
            for c in found
            if c and c.root != self.root and find_checkout(c.root) == find_checkout(self.root)
        ]
        return [c for submodule in own for c in (submodule, *submodule.submodules())]

    def superproject(self) -> "Checkout | None":
        outer = next(filter(None, map(_git_checkout, map(str, self.root.parents))), None)
        is_listed = outer and str(self.root.relative_to(outer.root)) in _submodule_paths(outer.root)
        return outer if is_listed else None

    def branch(self) -> str:
        head = _first_line(f"{self.git_dir}/HEAD") if self.git_dir else ""
        name = head.removeprefix("ref: refs/heads/")
        # With the reftable format, HEAD holds only this placeholder.
        return name if name not in (head, ".invalid") else ""

    def relative(self, path: str) -> str | None:
        """A path as cards cite it, or None when it lies outside the project."""
        if not is_valid_path(whole := os.path.join(self.root, path)):
            return None
        absolute = Path(os.path.realpath(whole))
        inner = find_checkout(absolute.parent)
        root = inner.root if inner and self.shares_project(inner) else self.root
        return absolute.relative_to(root).as_posix() if absolute.is_relative_to(root) else None


def find_checkout(start: Path | str) -> Checkout | None:
    """The Git repository around `start`, or else the nearest folder with `.memory/`."""
    if not is_valid_path(str(start)):
        return None
    folder, below = os.path.realpath(start), ""
    nearest_memory = None
    while not (found := _git_checkout(folder)):
        if nearest_memory is None and os.path.isdir(f"{folder}/{MEMORY_FOLDER}"):
            nearest_memory = Checkout(Path(folder))
        if folder == "/":
            return nearest_memory
        folder, below = os.path.split(folder)
    # A repository of dotfiles holds the whole home folder, but is about little of it.
    if below and is_same_folder(folder, os.path.expanduser("~")):
        return nearest_memory or (found if _tracks(found, below) else None)
    parent = None if os.path.isdir(f"{folder}/{MEMORY_FOLDER}") else found.superproject()
    return find_checkout(parent.root) if parent and parent.root != Path.home() else found


def is_same_folder(one: Path | str, other: Path | str) -> bool:
    """Also under two spellings, as with a bind mount or letter case on macOS."""
    try:
        return one == other or os.path.samefile(one, other)
    except OSError:
        return False


def worktrees_of(common_dir: Path) -> list[Checkout]:
    """That of the default branch comes first, as it is the likeliest to stay."""
    pointers = sorted(common_dir.glob("worktrees/*/gitdir"))
    roots = (os.path.realpath(p.parent / _first_line(str(p)) / "..") for p in pointers)
    found = [c for c in map(_git_checkout, roots) if c and is_same_folder(c.identity, common_dir)]
    default = _first_line(f"{common_dir}/HEAD")
    return sorted(found, key=lambda c: _first_line(f"{c.git_dir}/HEAD") != default)


def _tracks(checkout: Checkout, folder: str) -> bool:
    return folder in _tracked_folders(
        checkout.root, files.signature_of(f"{checkout.git_dir}/index")
    )


@lru_cache(maxsize=1)
def _tracked_folders(root: Path, index: files.Signature | None) -> frozenset[str]:
    return frozenset(name.partition("/")[0] for name in git_paths(root, "ls-files"))


def _submodule_paths(root: Path) -> list[str]:
    """A repo is not trusted, so only plain paths inside it count."""
    listing = root / ".gitmodules"
    if not listing.is_file() or not os.access(listing, os.R_OK):
        return []
    with listing.open("rb") as file:
        text = os.fsdecode(file.read(1 << 20))
    paths = (path.strip().strip('"') for path in re.findall(r"(?m)^[ \t]*path[ \t]*=(.+)", text))
    inside = (path for path in paths if path and is_valid_path(f"{root}/{path}"))
    return [path for path in inside if os.path.realpath(root / path) == f"{root}/{path}"]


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
