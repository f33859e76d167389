"""Creating a project's `.memory/`."""

from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.paths import MEMORY_FOLDER

_STARTERS = {
    ".gitignore": f"{files.TEMPORARY_PREFIX}*\n",
    "README.md": """\
# Project memory

Every other Markdown file here is a card: one decision, rule or lesson that claude-mem-hooks gives
to Claude Code when a prompt needs it. Add, edit and delete cards by hand; commit them like code.
""",
}


def check_memory_folder(folder: Path) -> None:
    if folder.is_symlink() or folder.is_file():
        raise CmhError(f"{folder} must be a real folder, not a link or a file")


def create_memory_folder(root: Path) -> None:
    """For `init` alone: untracked files that another checkout also adds would block `git pull`."""
    folder = root / MEMORY_FOLDER
    check_memory_folder(folder)
    # A README that the team deleted stays away.
    for name in [".gitignore"] if folder.is_dir() else _STARTERS:
        if not (folder / name).exists():
            files.write_atomically(folder / name, _STARTERS[name])
