"""Which turns a project may log, and what blocks its queue. A blocker is a reason, or "".

The daemon imports this file, so it must not import the worker.
"""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import Literal

from claude_mem_hooks import dates, files, ipc
from claude_mem_hooks.db import Database, projects, sessions
from claude_mem_hooks.db.sessions import EVERY_PROJECT, Log
from claude_mem_hooks.project import Checkout, find_checkout, worktrees_of
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import Transcript, locate, read_transcript
from claude_mem_hooks.workspace import Home, Workspace

_LINGER_SECONDS = 15


def main_workspace(home: Home, project_id: str) -> Workspace | None:
    """The project's main checkout. None while the repo is not where it was last seen."""
    project = projects.get(home.db, project_id)
    checkout = find_checkout(project.root)
    if not checkout or checkout.git_dir != Path(project.identity):
        # The worktrees of a bare repository come and go, and any of them will do.
        checkout = next((c for c in worktrees_of(Path(project.identity)) if c.is_bare), checkout)
    workspace = Workspace(home, checkout)
    return workspace if workspace.project.id == project_id else None


def turn_on(workspace: Workspace) -> None:
    """Log this user's sessions in the project from now on."""
    folder = workspace.require_checkout().main / files.MEMORY_FOLDER
    if not os.path.lexists(folder):  # background jobs write to the main checkout
        folder.mkdir()
    workspace.register()
    workspace.stores["private"].prepare()
    projects.set_capture(workspace.db, workspace.project.id, True)


def turn_off(workspace: Workspace) -> None:
    if projects.is_forgotten(workspace.project, workspace.require_checkout()):
        workspace.register()  # which ends the notice about the lost state
    projects.set_capture(workspace.db, workspace.project.id, False)
    switch_off(workspace.db, workspace.project.id, "off")


def logging_blocker(workspace: Workspace) -> str:
    if workspace.load_settings().unreadable:
        return "a settings file cannot be read, and it may hold `redact_patterns`"
    return ""


def distilling_blocker(workspace: Workspace) -> str:
    if projects.get(workspace.db, workspace.project.id).paused:
        return "this project is paused"
    return _writing_blocker(workspace) or logging_blocker(workspace)


def _writing_blocker(workspace: Workspace) -> str:
    checkout = workspace.require_checkout()
    if checkout.is_bare:  # its drafts lie in Git's own folder
        return ""
    store = workspace.stores.get("main") or workspace.stores["project"]
    if not store.exists():
        return f"{store.root} is missing; run `cmh init`"
    return "" if os.access(store.root, os.W_OK) else f"{store.root} is read-only; run `chmod u+w`"


def loggable_turns(workspace: Workspace, transcript: Transcript, places: list[str]) -> list[Turn]:
    """The turns that are new to the project's log and may enter it. `places` are the project's.

    Call `skip_turns_said_while_off` first.
    """
    db, project = workspace.db, workspace.project.id
    if projects.is_paused(db, project):
        return []
    placed = zip(transcript.turns, transcript.positions, strict=True)
    return Log(db, project).unseen(turn for turn, position in placed if position.place in places)


def own_places(transcript: Transcript, checkout: Checkout, root: str) -> list[str]:
    """The folders that a session was in and that are this project's. Hooks saw it in `root`."""
    visited, tops = list(dict.fromkeys(transcript.places)), (Path(root), checkout.main)

    def is_own(place: str) -> bool:
        if found := os.path.isdir(place) and find_checkout(place):
            return checkout.shares_project(found)
        # A worktree may be gone, and a repo may have been renamed.
        return len(visited) == 1 or any(Path(place).is_relative_to(top) for top in tops)

    return [*filter(is_own, visited), ""]  # the records of some writers have no folder


# With `CMH_DISABLE` and after `uninstall`, no process of ours sees what is said. So a small file
# for each transcript records its size at every switch between on and off.


def switch_on(transcript: str, *, at_start: bool) -> bool:
    """Record that a hook has run. Returns False for a hook that was just uninstalled."""
    path = Path(ipc.switches_of(transcript))
    with contextlib.suppress(OSError, IndexError):
        state, _, _ = _read_switches(path)[-1]
        # A running client calls hooks for a moment after they have left its settings.
        lingers = state == "uninstalled" and time.time() - path.stat().st_mtime < _LINGER_SECONDS
        if lingers and not at_start:
            return False
        if state != "on":
            ipc.note_switch("on", str(locate(transcript) or transcript))
    return True


def switch_off(db: Database, project: str, state: Literal["off", "uninstalled"]) -> None:
    """The hooks are being removed. What was said so far is still logged, and nothing after it."""
    for session in sessions.of_project(db, project):
        if not session.transcript:
            continue
        path = locate(session.transcript)
        if session.pid or path == Path(session.transcript):
            ipc.note_switch(state, str(path or session.transcript))
        if session.pid:
            sessions.queue(db, session, ended=True)


def _read_switches(path: Path) -> list[tuple[str, int, str]]:
    """The state, the transcript's size and its path, at each switch."""
    entries = (entry.split(" ", 2) for entry in os.fsdecode(path.read_bytes()).split("\0")[:-1])
    return [(e[0], int(e[1]), e[2]) for e in entries if len(e) == 3 and e[1].isdecimal()]


def skip_turns_said_while_off(db: Database) -> None:
    """By their ids and in every project, since a fork copies them to a transcript of its own."""
    for path in Path(ipc.switches_folder()).glob("*"):
        with contextlib.suppress(FileNotFoundError):  # another process has tidied it away
            switches = _read_switches(path)
            if transcript := switches and locate(switches[-1][2]):
                _skip_turns_in(db, transcript, _off_ranges(switches))
            elif time.time() - path.stat().st_mtime > dates.DAY:  # its first prompt may yet come
                path.unlink()
                db.delete("barred_bytes", ascii(path.name))


def _off_ranges(switches: list[tuple[str, int, str]]) -> list[range]:
    """The bytes that were written while memory was off."""
    ends = [size for _, size, _ in switches[1:]] + [sys.maxsize]
    paired = zip(switches, ends, strict=True)
    return [range(size, end) for (state, size, _), end in paired if state != "on"]


def _skip_turns_in(db: Database, path: Path, ranges: list[range]) -> None:
    done, size = db.get("barred_bytes", ascii(path.name)) or 0, path.stat().st_size
    if not any(max(part.start, done) < min(part.stop, size) for part in ranges):
        return
    transcript = read_transcript(path)
    placed = zip(transcript.turns, transcript.positions, strict=True)
    off = [turn for turn, at in placed if any(at.last_byte in part for part in ranges)]
    Log(db, EVERY_PROJECT).skip(transcript.session_id, off)
    db.put("barred_bytes", size, ascii(path.name))
