"""Installing into a project or for the user, undoing it, and moving the storage folder."""

import contextlib
import importlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import EXPECTED, CmhError
from claude_mem_hooks.install.client_settings import PACKAGE, Original, SettingsFile
from claude_mem_hooks.install.slash import CMH_SCRIPT
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.project import Checkout, find_checkout, run_git
from claude_mem_hooks.text.tokens import segmenter

LOCAL_SETTINGS = ".claude/settings.local.json"
_MAX_SHEBANG = 127
_MANIFEST = ".claude-plugin/plugin.json"
_PLUGIN_DESCRIPTION = "Slash commands and MCP tools, written by `cmh install`."  # marks it as ours
# What lies in each of the two `files.storage_folders`.
_STORED = ("cards", "users"), ("state.db", "projects", "pending", "users")


def install(memory: Memory) -> None:
    """Into the memory's project, or with none into the user's settings."""
    found, has_plugin = _read_settings(memory.checkout), _has_marketplace_plugin(None)
    write_launcher()
    if memory.checkout:
        memory.turn_on()
        for place in _starting_places(memory.checkout):
            _keep_out_of_git(place)
    for file in found:
        if not file.has_our_hooks():
            memory.save_original_settings(file.path, msgspec.json.encode(file.original()))
        file.add_hooks(_original(memory, file))
    if has_plugin:
        _remove_plugin()
    else:
        _write_plugin()


def uninstall(memory: Memory) -> list[Path]:
    """Cards and logs stay. Returns the files that changed."""
    changed = [file for file in _read_settings(memory.checkout) if file.has_our_hooks()]
    for file in changed:
        file.remove_hooks(_original(memory, file))
    if memory.checkout:
        memory.turn_off()
    elif changed:
        for project in memory.projects():
            if not _has_hooks(project.root):
                memory.note_uninstalled(project.id)
    return [file.path for file in changed]


def _original(memory: Memory, file: SettingsFile) -> Original:
    return msgspec.json.decode(memory.original_settings(file.path) or "{}", type=Original)


def warm_up() -> None:
    """Some installers leave no bytecode, and compiling would use up the first hook's second."""
    importlib.import_module("claude_mem_hooks.daemon.server")
    importlib.import_module("claude_mem_hooks.install.plugin_gate")
    segmenter()


# Which of Claude Code's settings files have hooks.


def settings_paths(checkout: Checkout | None) -> list[Path]:
    """A project's, the committed one first; or for None the user's.

    In a subfolder the client loads only the local one, and in a worktree the main checkout's.
    """
    if checkout is None:
        return [files.claude_folder() / "settings.json"]
    local = (place.main / LOCAL_SETTINGS for place in _starting_places(checkout))
    return [checkout.root / ".claude/settings.json", *dict.fromkeys(local)]


def _starting_places(checkout: Checkout) -> list[Checkout]:
    """In a submodule, or a worktree of a bare repository, the client looks no further up."""
    return [checkout, *(checkout.worktrees() if checkout.is_bare else []), *checkout.submodules()]


def _read_settings(checkout: Checkout | None) -> list[SettingsFile]:
    """The files to change. All are read before any is written, so a broken one changes nothing."""
    places = _starting_places(checkout) if checkout else []
    folders = [folder for place in places for folder in (place.root, place.main)]
    found = {}
    for path in settings_paths(checkout):
        real = Path(os.path.realpath(path))
        if checkout and not any(map(real.is_relative_to, folders)):
            raise CmhError(f"{path} is a link that leads out of the project. It was not changed.")
        found[real] = SettingsFile(real)
    return list(found.values())


def settings_in_force(checkout: Checkout | None) -> list[SettingsFile]:
    """The user's file, then the project's."""
    return list(map(SettingsFile, dict.fromkeys(settings_paths(None) + settings_paths(checkout))))


def sources_of_hooks(checkout: Checkout | None) -> list[str]:
    """What gives this project hooks: settings files, and the plugin."""
    sources = [str(file.path) for file in settings_in_force(checkout) if file.has_our_hooks()]
    return [*sources, "the plugin"] if _has_marketplace_plugin(checkout) else sources


def lacking_hooks(checkout: Checkout | None) -> list[Path]:
    """The files for `cmh install` to complete, if hooks are missing anywhere in the project."""
    found = settings_in_force(checkout)
    if _has_marketplace_plugin(checkout) or found[0].is_complete():  # these serve every folder
        return []
    incomplete = [file for file in found if not file.is_complete()]
    outdated = [file.path for file in incomplete if file.has_our_hooks()]
    # The local files alone are enough, and the committed one may be on another branch.
    local = settings_paths(checkout)[1:]
    return outdated or [file.path for file in incomplete if file.path in local]


def _has_hooks(root: str) -> bool:
    try:
        return bool(sources_of_hooks(find_checkout(root)))
    except EXPECTED:  # the client cannot load such settings either
        return False


def _has_marketplace_plugin(checkout: Checkout | None) -> bool:
    plugins: dict[str, object] = {}
    for file in settings_in_force(checkout):
        listed = file.values.get("enabledPlugins")
        plugins |= listed if isinstance(listed, dict) else {}
    plugins.pop("mem-hooks@skills-dir", None)  # the one that `_write_plugin` makes
    return any(name.startswith("mem-hooks@") and enabled for name, enabled in plugins.items())


def _keep_out_of_git(checkout: Checkout) -> None:
    is_ignored = run_git(checkout.main, "check-ignore", "--no-index", LOCAL_SETTINGS)
    if is_ignored or not checkout.common_dir:
        return
    exclude = checkout.common_dir / "info" / "exclude"
    listed = exclude.read_bytes() if exclude.exists() else b""
    if LOCAL_SETTINGS.encode() not in listed:
        files.write_atomically(exclude, listed + f"\n/{LOCAL_SETTINGS}\n".encode())


# The launcher: the scripts that know where this machine's copy of the product is.


def write_launcher() -> None:
    if not os.path.isabs(data := os.environ.get("XDG_DATA_HOME") or "/"):
        raise CmhError(f"XDG_DATA_HOME is `{data}`; the hooks need an absolute path there")
    (files.data_folder() / "plugin").mkdir(parents=True, exist_ok=True)  # for plugin_gate.py
    files.write_atomically(notice_path(), _notice_if_broken())
    launcher, hook = files.launcher(), script("-IS", (PACKAGE / "hooks/launcher.py").read_text())
    files.write_atomically(launcher.with_name("cmh"), script("-EP", CMH_SCRIPT), mode=0o755)
    if not os.access(launcher, os.X_OK) or launcher.read_bytes() != hook:
        files.write_atomically(launcher, hook, mode=0o755)
        client.stop()  # a running daemon belongs to another installation
    if _is_plugin_ours():
        _write_plugin()


def script(option: str, body: str, python: str = sys.executable) -> bytes:
    code = f"import sys; sys.path.append({str(PACKAGE.parent)!a})\n{body}"
    fits = len(os.fsencode(f"#!{python} {option}")) <= _MAX_SHEBANG
    if fits and python.isprintable() and " " not in python:
        return os.fsencode(f"#!{python} {option}\n{code}")
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join([python, option, "-c", code])} "$@"\n')


def notice_path() -> Path:
    return files.launcher().with_name("broken.json")


def _notice_if_broken() -> str:
    """What a session's start prints, with `cat`, when the launcher no longer runs."""
    by_script = Path(sys.prefix) == files.data_folder() / "venv"
    remedy = "run install.sh again" if by_script else "install it again, then run `cmh install`"
    message = (
        f"Memory is off: claude-mem-hooks or its Python has gone from {sys.prefix}. "
        f"To fix it, {remedy}. To end this notice, delete {files.launcher().parent}"
    )
    return json.dumps({"systemMessage": message}) + "\n"


# The slash commands and the MCP server, for a user who did not install from the marketplace.


def plugin_folder() -> Path:
    """Claude Code loads a plugin from here, so none of its own files has to be edited."""
    return files.claude_folder() / "skills" / "mem-hooks"


def remove_plugin_if_unused(memory: Memory) -> bool:
    """It serves all projects, so it goes with the last hooks."""
    is_used = any(project.capture and _has_hooks(project.root) for project in memory.projects())
    return not is_used and not sources_of_hooks(None) and _remove_plugin()


def _is_plugin_ours() -> bool:
    manifest = plugin_folder() / _MANIFEST
    return manifest.is_file() and _PLUGIN_DESCRIPTION.encode() in manifest.read_bytes()


def _remove_plugin() -> bool:
    if was_there := _is_plugin_ours():
        shutil.rmtree(plugin_folder())
    return was_there


def _write_plugin() -> None:
    _remove_plugin()
    if os.path.lexists(folder := plugin_folder()):  # someone else made it
        return
    cmh = str(files.launcher().with_name("cmh"))
    answer = {"type": "command", "command": f"{shlex.quote(cmh)} slash || true", "timeout": 60}
    manifest = {
        "name": "mem-hooks",
        "version": version("claude-mem-hooks"),
        "description": _PLUGIN_DESCRIPTION,
        "hooks": {"UserPromptExpansion": [{"matcher": "^mem-hooks:", "hooks": [answer]}]},
        "mcpServers": {"memory": {"command": cmh, "args": ["mcp"]}} if find_spec("mcp") else {},
    }
    files.write_atomically(folder / _MANIFEST, json.dumps(manifest, indent=2))
    for command in (PACKAGE / "commands").iterdir():
        files.write_atomically(folder / "commands" / command.name, command.read_bytes())


# Taking personal cards and state along when `storage_root` changes.


@contextlib.contextmanager
def moving_storage(old_root: str, new_root: str) -> Iterator[None]:
    """Copy, let the caller switch the setting, then delete: the only copy is never at risk."""
    moves = _moves(old_root, new_root)
    files.private_folder(files.storage_folders(new_root)[1])  # an unusable folder fails here
    if moves:
        client.stop()
        Memory.around(None).flush()
    try:
        for source, target in moves.items():
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy2(source, target)
        yield
    except BaseException:
        _remove(moves.values())
        raise
    if moves:
        client.stop()  # a hook may have started one on the old folders
        _remove([*moves, *files.storage_folders(old_root)[1].glob("state.db-*")])


def _moves(old_root: str, new_root: str) -> dict[Path, Path]:
    old, new = files.storage_folders(old_root), files.storage_folders(new_root)
    moves = {
        source / name: target / name
        for source, target, names in zip(old, new, _STORED, strict=True)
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


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
