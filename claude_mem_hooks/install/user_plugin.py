"""The slash commands and the MCP server, for a user who did not install from the marketplace.

Claude Code loads a plugin that lies in the user's `skills` folder, so no file of its is edited.
"""

import json
import os
import shlex
import shutil
from importlib.metadata import version
from importlib.resources import files as package_files
from importlib.util import find_spec
from pathlib import Path

from claude_mem_hooks import files

_MANIFEST = ".claude-plugin/plugin.json"
_DESCRIPTION = "Slash commands and MCP tools, written by `cmh install`."


def folder() -> Path:
    return files.claude_folder() / "skills" / "mem-hooks"


def is_installed() -> bool:
    manifest = folder() / _MANIFEST
    return manifest.is_file() and _DESCRIPTION.encode() in manifest.read_bytes()


def write() -> None:
    """A folder of that name that someone else made is left alone."""
    remove()
    if os.path.lexists(folder()):
        return
    files.write_atomically(folder() / _MANIFEST, json.dumps(_manifest(), indent=2))
    for command in package_files("claude_mem_hooks").joinpath("commands").iterdir():
        files.write_atomically(folder() / "commands" / command.name, command.read_bytes())


def remove() -> bool:
    if was_there := is_installed():
        shutil.rmtree(folder())
    return was_there


def _manifest() -> dict[str, object]:
    cmh = str(files.launcher().with_name("cmh"))
    answer = {"type": "command", "command": f"{shlex.quote(cmh)} slash || true", "timeout": 60}
    return {
        "name": "mem-hooks",
        "version": version("claude-mem-hooks"),
        "description": _DESCRIPTION,
        "hooks": {"UserPromptExpansion": [{"matcher": "^mem-hooks:", "hooks": [answer]}]},
        "mcpServers": {"memory": {"command": cmh, "args": ["mcp"]}} if find_spec("mcp") else {},
    }
