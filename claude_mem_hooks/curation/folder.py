"""Creating a project's `.memory/`."""

from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.paths import MEMORY_FOLDER

_STARTERS = {
    ".gitignore": f"{files.TEMPORARY_PREFIX}*\n",
    "README.md": """\
# Project memory

Every other Markdown file here is a card: one decision, rule or lesson that claude-mem-hooks gives
to Claude Code when a prompt needs it. Add, edit and delete cards by hand; commit them like code.
Your own drafts, made from your sessions, are in `drafts/`. Git ignores them until `cmh share`.
""",
}


def create_memory_folder(root: Path) -> None:
    """For `init` alone: untracked files that another checkout also adds would block `git pull`."""
    folder = root / MEMORY_FOLDER
    Store("project", folder).prepare()
    # A README that the team deleted stays away.
    for name in [".gitignore"] if folder.is_dir() else _STARTERS:
        if not (folder / name).exists():
            files.write_atomically(folder / name, _STARTERS[name])
