"""Installing into a project or for the user, and undoing it."""

import contextlib
import importlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from importlib.resources import files as package_files
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.curation.editing import create_memory_folder
from claude_mem_hooks.daemon import client
from claude_mem_hooks.db import projects
from claude_mem_hooks.distill import consent
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import client_settings
from claude_mem_hooks.install.client_settings import SettingsFile
from claude_mem_hooks.project import Checkout, find_checkout, run_git
from claude_mem_hooks.text.tokens import segmenter
from claude_mem_hooks.workspace import Home, Workspace, storage_folders

_LONGEST_SHEBANG = 127
# `cmh` for the plugin, which cannot count on PATH.
COMMAND = "import sys\nsys.argv[0] = 'cmh'\nfrom claude_mem_hooks.cli import main\nmain()\n"


def launcher_script(option: str, body: str, python: str = sys.executable) -> bytes:
    home = ascii(str(Path(files.__file__).parent.parent))
    code = f"import sys; sys.path.append({home})\n{body}"
    fits = len(os.fsencode(f"#!{python} {option}")) <= _LONGEST_SHEBANG
    if fits and python.isprintable() and " " not in python:
        return os.fsencode(f"#!{python} {option}\n{code}")
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join([python, option, "-c", code])} "$@"\n')


def _write_scripts() -> bool:
    """Returns whether the hooks ran another installation until now."""
    if not os.path.isabs(data := os.environ.get("XDG_DATA_HOME") or "/"):
        raise CmhError(f"XDG_DATA_HOME is `{data}`; the hooks need an absolute path there")
    body = package_files("claude_mem_hooks").joinpath("hooks", "launcher.py").read_text()
    (files.data_folder() / "plugin").mkdir(parents=True, exist_ok=True)  # for the gate's table
    files.write_atomically(notice_path(), _notice_if_broken())
    _write_script(files.launcher().with_name("cmh"), launcher_script("-EP", COMMAND))
    return _write_script(files.launcher(), launcher_script("-IS", body))


def notice_path() -> Path:
    return files.launcher().with_name("broken.json")


def _notice_if_broken() -> str:
    """What a session's start prints, with `cat`, when the launcher no longer runs."""
    by_script = Path(sys.prefix) == files.data_folder() / "venv"
    remedy = "run install.sh again" if by_script else "install it again, then run `cmh install`"
    message = (
        f"Memory is off: claude-mem-hooks or its Python has gone from {sys.prefix}. "
        f"To mend it, {remedy}. To end this notice, delete {files.launcher().parent}"
    )
    return json.dumps({"systemMessage": message}) + "\n"


def _write_script(path: Path, content: bytes) -> bool:
    if os.access(path, os.X_OK) and path.read_bytes() == content:
        return False
    files.write_atomically(path, content, mode=0o755)
    return True


# Claude Code loads a plugin that lies in the user's `skills` folder, so no file of its is edited.
_MANIFEST = ".claude-plugin/plugin.json"
_DESCRIPTION = "Slash commands and MCP tools, written by `cmh install`."


def plugin_folder() -> Path:
    return files.claude_folder() / "skills" / "mem-hooks"


def is_plugin_written() -> bool:
    manifest = plugin_folder() / _MANIFEST
    return manifest.is_file() and _DESCRIPTION.encode() in manifest.read_bytes()


def write_plugin() -> None:
    """A folder of that name that someone else made is left alone."""
    remove_plugin()
    if os.path.lexists(plugin_folder()):
        return
    files.write_atomically(plugin_folder() / _MANIFEST, json.dumps(_manifest(), indent=2))
    for command in package_files("claude_mem_hooks").joinpath("commands").iterdir():
        files.write_atomically(plugin_folder() / "commands" / command.name, command.read_bytes())


def remove_plugin() -> bool:
    if was_there := is_plugin_written():
        shutil.rmtree(plugin_folder())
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


LOCAL_SETTINGS = ".claude/settings.local.json"


class _Before(msgspec.Struct):
    """What a file with our hooks no longer shows of its former self. None of its content."""

    existed: bool = False
    was_blank: bool = False
    blanks: client_settings.Blanks = {}


def settings_files(checkout: Checkout | None) -> list[Path]:
    """A project's, or for None the user's.

    In a subfolder the client loads only the local one, and in a worktree the main checkout's.
    """
    if checkout is None:
        return [files.claude_folder() / "settings.json"]
    local = (place.main / LOCAL_SETTINGS for place in _starting_places(checkout))
    return [checkout.root / ".claude/settings.json", *dict.fromkeys(local)]


def _starting_places(checkout: Checkout) -> list[Checkout]:
    """In a submodule, or a worktree of a bare repository, the client looks no further."""
    return [checkout, *(checkout.worktrees() if checkout.is_bare else []), *checkout.submodules()]


def _read_all(checkout: Checkout | None) -> dict[Path, SettingsFile]:
    """All are read before any is written, so a broken one changes nothing."""
    found, places = {}, _starting_places(checkout) if checkout else []
    folders = [folder for place in places for folder in (place.root, place.main)]
    for path in settings_files(checkout):
        real = Path(os.path.realpath(path))
        if checkout and not any(map(real.is_relative_to, folders)):
            raise CmhError(
                f"{path} is a link that leads out of the project. It was left untouched."
            )
        found[real] = SettingsFile(path)
    return found


def _before(workspace: Workspace, path: Path) -> _Before:
    saved = workspace.db.get("settings_before_install", ascii(path))
    return msgspec.json.decode(saved or "{}", type=_Before)


def install(workspace: Workspace) -> None:
    """Into the workspace's project, or with none into the user's settings."""
    found, has_plugin = _read_all(workspace.checkout), _has_plugin(None)
    write_launcher()
    if workspace.checkout:
        turn_on(workspace)
        for place in _starting_places(workspace.checkout):
            _keep_out_of_git(place)
    for path, file in found.items():
        if not client_settings.has_any(file.text):
            before = _Before(file.exists, file.is_blank, client_settings.blanks(file.text))
            workspace.db.put("settings_before_install", msgspec.json.encode(before), ascii(path))
        text = client_settings.with_hooks(file.text, _before(workspace, path).blanks)
        if text != file.text:
            files.write_atomically(path, file.encode(text))
    if has_plugin:
        remove_plugin()
    else:
        write_plugin()


def compile_daemon() -> None:
    """Some installers leave no bytecode, and compiling would use up the first hook's second."""
    importlib.import_module("claude_mem_hooks.daemon.server")
    importlib.import_module("claude_mem_hooks.install.plugin_gate")
    segmenter()


def sources_of_hooks(checkout: Checkout | None) -> list[str]:
    """What gives this project hooks: settings files, and the plugin."""
    sources = [
        str(path) for path, text in _texts(checkout).items() if client_settings.has_any(text)
    ]
    return sources + ["the plugin"] * _has_plugin(checkout)


def lacking_hooks(checkout: Checkout | None) -> list[Path]:
    """The files for `cmh install` to complete, if hooks are missing anywhere in the project."""
    texts = _texts(checkout)
    lacking = [path for path, text in texts.items() if not client_settings.is_complete(text)]
    if _has_plugin(checkout) or settings_files(None)[0] not in lacking:
        return []
    outdated = [path for path in lacking if client_settings.has_any(texts[path])]
    # The local files alone are enough, and the committed one may be on another branch.
    return outdated or [path for path in settings_files(checkout)[1:] if path in lacking]


def _texts(checkout: Checkout | None) -> dict[Path, str]:
    in_order = [*settings_files(None), *settings_files(checkout)]
    return {path: client_settings.read(path) for path in in_order}


def _has_plugin(checkout: Checkout | None) -> bool:
    plugins: dict[str, object] = {}
    for text in _texts(checkout).values():
        listed = client_settings.parse(text).get("enabledPlugins")
        plugins |= listed if isinstance(listed, dict) else {}
    plugins.pop("mem-hooks@skills-dir", None)  # our own, which has no hooks for memory
    return any(name.startswith("mem-hooks@") and enabled for name, enabled in plugins.items())


def write_launcher() -> None:
    if _write_scripts():
        client.stop()  # it belongs to another installation
    if is_plugin_written():
        write_plugin()


def turn_on(workspace: Workspace) -> None:
    """Create `.memory/`, and log this user's sessions here from now on."""
    checkout = workspace.require_checkout()
    create_memory_folder(checkout.root)
    if not os.path.lexists(checkout.main / files.MEMORY_FOLDER):  # where background jobs write
        (checkout.main / files.MEMORY_FOLDER).mkdir()
    workspace.register()
    workspace.stores["private"].prepare()
    projects.set_capture(workspace.db, workspace.project.id, True)


def _keep_out_of_git(checkout: Checkout) -> None:
    if not checkout.common_dir or run_git(
        checkout.main, "check-ignore", "--no-index", LOCAL_SETTINGS
    ):
        return
    exclude = checkout.common_dir / "info" / "exclude"
    listed = exclude.read_bytes() if exclude.exists() else b""
    if LOCAL_SETTINGS.encode() not in listed:
        files.write_atomically(exclude, listed + f"\n/{LOCAL_SETTINGS}\n".encode())


def uninstall(workspace: Workspace) -> list[Path]:
    """Cards and logs stay. Returns the files that changed."""
    found = _read_all(workspace.checkout)
    changed = [path for path, file in found.items() if client_settings.has_any(file.text)]
    for path in changed:
        _restore(path, found[path], _before(workspace, path))
    if workspace.checkout:
        if projects.is_forgotten(workspace.project, workspace.checkout):
            workspace.register()  # which ends the notice about it
        projects.set_capture(workspace.db, workspace.project.id, False)
        consent.switch_off(workspace.db, workspace.project.id, "off")
    elif changed:
        for project in projects.every(workspace.db):
            if not _has_hooks(project):
                consent.switch_off(workspace.db, project.id, "uninstalled")
    return changed


def remove_commands_if_unused(workspace: Workspace) -> bool:
    """They serve all projects, so they go with the last hooks."""
    is_used = any(
        project.capture and _has_hooks(project) for project in projects.every(workspace.db)
    )
    return not is_used and not sources_of_hooks(None) and remove_plugin()


def _has_hooks(project: projects.Project) -> bool:
    try:
        return bool(sources_of_hooks(find_checkout(project.root)))
    except (CmhError, OSError):  # the client cannot load such settings either
        return False


def _restore(path: Path, file: SettingsFile, before: _Before) -> None:
    text = client_settings.without_hooks(file.text, before.blanks)
    is_empty = not client_settings.parse(text)
    if is_empty and not before.existed:
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
        return
    if is_empty and before.was_blank:
        text = text.removesuffix(client_settings.NO_SETTINGS)
    files.write_atomically(path, file.encode(text))


_OPTION = "--settings"


def run_client(arguments: list[str]) -> int:
    if not (claude := shutil.which("claude")):
        raise CmhError("`claude` is not on PATH")
    write_launcher()
    settings, others = _take_settings(arguments)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "settings.json")
        path.write_text(client_settings.with_hooks(settings), encoding="utf-8")
        with subprocess.Popen([claude, _OPTION, path, *others]) as client:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the client too
            for number in signal.SIGTERM, signal.SIGHUP:
                signal.signal(number, lambda received, _: client.send_signal(received))
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


def _take_settings(arguments: list[str]) -> tuple[str, list[str]]:
    """The client reads one `--settings`, so the user's is merged into ours."""
    for place, argument in enumerate(takewhile("--".__ne__, arguments)):
        name, equals, value = argument.partition("=")
        if name != _OPTION or not (equals or arguments[place + 1 :]):
            continue
        value = value if equals else arguments[place + 1]
        others = arguments[:place] + arguments[place + (1 if equals else 2) :]
        if value.lstrip().startswith("{"):
            return client_settings.checked(value), others
        if not Path(value).is_file():
            raise CmhError(f"{value} is not a file")
        return client_settings.read(Path(value)), others
    return client_settings.NO_SETTINGS, arguments


_DATA = ("cards", "users")
_STATE = ("state.db", "projects", "pending", "users")


@contextlib.contextmanager
def moving_storage(old_root: str, new_root: str) -> Iterator[None]:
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
