"""Installing into a project or for the user, and undoing it."""

import contextlib
import importlib
import json
import os
from pathlib import Path

from claude_mem_hooks import files, git, paths
from claude_mem_hooks.checkout import Checkout
from claude_mem_hooks.curation.folder import create_memory_folder
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import client_settings, launcher
from claude_mem_hooks.recall.chinese import segmenter
from claude_mem_hooks.state import projects
from claude_mem_hooks.workspace import Workspace

LOCAL_SETTINGS = ".claude/settings.local.json"
_THE_FILE = "the file"


def settings_files(checkout: Checkout | None) -> list[Path]:
    """A project's, or for None the user's. In a subfolder the client loads only the local one."""
    if checkout is None:
        return [paths.claude_folder() / "settings.json"]
    return [checkout.root / ".claude/settings.json", checkout.root / LOCAL_SETTINGS]


def _read_all(checkout: Checkout | None) -> dict[Path, str]:
    """All are read before any is written, so a broken one changes nothing."""
    texts = {}
    for path in settings_files(checkout):
        real = Path(os.path.realpath(path))
        if checkout and not real.is_relative_to(checkout.root):
            raise CmhError(
                f"{path} is a link that leads out of the project. It was left untouched."
            )
        texts[real] = client_settings.read(path)
    return texts


def install(workspace: Workspace) -> None:
    """Into the workspace's project, or with none into the user's settings."""
    checkout = workspace.checkout
    texts = _read_all(checkout)
    if checkout:
        turn_on(workspace)
        _keep_out_of_git(checkout)
    write_launcher()
    for path, text in texts.items():
        if not client_settings.has_any(text):
            were_there = client_settings.empty_places(text) + [_THE_FILE] * path.exists()
            workspace.db.put(f"empty in {path}", json.dumps(were_there))
        if (changed := client_settings.with_hooks(text)) != text or not _is_utf8(path, text):
            files.write_atomically(path, changed)


def compile_daemon() -> None:
    """Some installers leave no bytecode, and compiling would use up the first hook's second."""
    importlib.import_module("claude_mem_hooks.daemon.server")
    segmenter()


def installed_in(checkout: Checkout | None) -> list[Path]:
    """The settings files that give this project all the hooks."""
    places = dict.fromkeys([*settings_files(checkout), *settings_files(None)])
    return [path for path in places if client_settings.is_complete(client_settings.read(path))]


def _is_utf8(path: Path, text: str) -> bool:
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf") == text.encode()


def write_launcher() -> None:
    if launcher.write():
        client.stop()  # it belongs to another installation


def turn_on(workspace: Workspace) -> None:
    """Create `.memory/`, and log this user's sessions here from now on."""
    checkout = workspace.require_checkout()
    create_memory_folder(checkout.root)
    if not os.path.lexists(checkout.main / paths.MEMORY_FOLDER):  # where background jobs write
        (checkout.main / paths.MEMORY_FOLDER).mkdir()
    workspace.register()
    projects.set_capture(workspace.db, workspace.project.id, True)


def _keep_out_of_git(checkout: Checkout) -> None:
    if not checkout.common_dir or git.ask(
        checkout.root, "check-ignore", "--no-index", LOCAL_SETTINGS
    ):
        return
    exclude = checkout.common_dir / "info" / "exclude"
    listed = exclude.read_bytes() if exclude.exists() else b""
    if LOCAL_SETTINGS.encode() not in listed:
        files.write_atomically(exclude, listed + f"\n/{LOCAL_SETTINGS}\n".encode())


def uninstall(workspace: Workspace) -> list[Path]:
    """Cards and logs stay. Returns the files that changed."""
    changed = []
    for path, text in _read_all(workspace.checkout).items():
        if not client_settings.has_any(text):
            continue
        were_there = json.loads(workspace.db.get(f"empty in {path}") or "[]")
        text = client_settings.without_hooks(text, were_there)
        if json.loads(text) or _THE_FILE in were_there:
            files.write_atomically(path, text)
        else:
            path.unlink()
            with contextlib.suppress(OSError):
                path.parent.rmdir()
        changed.append(path)
    if workspace.checkout:
        projects.set_capture(workspace.db, workspace.project.id, False)
    return changed
