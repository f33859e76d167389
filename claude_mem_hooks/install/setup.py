"""Installing into a project or for the user, and undoing it."""

import contextlib
import importlib
import os
from pathlib import Path

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.curation.editing import create_memory_folder
from claude_mem_hooks.daemon import client
from claude_mem_hooks.db import projects
from claude_mem_hooks.distill import consent
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import client_settings, launcher, user_plugin
from claude_mem_hooks.install.client_settings import SettingsFile
from claude_mem_hooks.project import Checkout, find_checkout, run_git
from claude_mem_hooks.text.chinese import segmenter
from claude_mem_hooks.workspace import Workspace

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
    return msgspec.json.decode(workspace.db.get(f"before {path!a}") or "{}", type=_Before)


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
            workspace.db.put(f"before {path!a}", msgspec.json.encode(before))
        text = client_settings.with_hooks(file.text, _before(workspace, path).blanks)
        if text != file.text:
            files.write_atomically(path, file.encode(text))
    if has_plugin:
        user_plugin.remove()
    else:
        user_plugin.write()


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
    if launcher.write():
        client.stop()  # it belongs to another installation
    if user_plugin.is_installed():
        user_plugin.write()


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
    return not is_used and not sources_of_hooks(None) and user_plugin.remove()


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
