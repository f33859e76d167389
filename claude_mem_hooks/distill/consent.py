"""Which turns a project may log, and what makes its queued work wait."""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import Literal

from claude_mem_hooks import dates, ipc
from claude_mem_hooks.db import Database, projects, sessions
from claude_mem_hooks.db.log import EVERY_PROJECT, Log
from claude_mem_hooks.project import Checkout, find_checkout, worktrees_of
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import Transcript, locate, read_transcript
from claude_mem_hooks.workspace import Home, Workspace


def main_workspace(home: Home, project_id: str) -> Workspace | None:
    """None while the repo is not where it was last seen."""
    project = projects.get(home.db, project_id)
    # The worktrees of a bare repository come and go, and any of them will do.
    bare = (found for found in worktrees_of(Path(project.identity)) if found.is_bare)
    has_own_checkout = (own := find_checkout(project.root)) and own.git_dir == Path(
        project.identity
    )
    workspace = Workspace(home, own if has_own_checkout else next(bare, own))
    return workspace if workspace.project.id == project_id else None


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


# Pausing is a state of the project, and its sessions are read when it begins and ends.
# `CMH_DISABLE` and `uninstall` leave none to read them, so they note a position in the transcript.
_LINGER_SECONDS = 15


def storable(workspace: Workspace, transcript: Transcript, places: list[str]) -> list[Turn]:
    """The turns that are new to the project's log and may enter it. `places` are the project's."""
    db, project = workspace.db, workspace.project.id
    _bar_turns_said_while_off(db)
    if projects.is_paused(db, project):
        return []
    placed = zip(transcript.turns, transcript.positions, strict=True)
    return Log(db, project).unseen(turn for turn, position in placed if position.place in places)


def own_places(transcript: Transcript, checkout: Checkout, root: str) -> list[str]:
    """Of the folders that a session was in, those of this project. `root` is where hooks saw it."""
    visited, tops = list(dict.fromkeys(transcript.places)), (Path(root), checkout.main)

    def is_own(place: str) -> bool:
        if found := os.path.isdir(place) and find_checkout(place):
            return checkout.shares_project(found)
        # A worktree may be gone, and a repo may have been renamed.
        return len(visited) == 1 or any(Path(place).is_relative_to(top) for top in tops)

    return [*filter(is_own, visited), ""]  # the records of some writers have no folder


def switch_on(transcript: str, *, at_start: bool) -> bool:
    """A hook has run in a project that is logged. Returns whether what follows counts."""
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
    """The hooks are leaving. What was said so far is still logged, and nothing after it."""
    for session in sessions._select(db, "project = ? AND transcript != ''", project):
        path = locate(session.transcript)
        if session.pid or path == Path(session.transcript):
            ipc.note_switch(state, str(path or session.transcript))
        if session.pid:
            sessions.queue(db, session, ended=True)


def _read_switches(path: Path) -> list[tuple[str, int, str]]:
    """The state, the transcript's size and its path, at each switch."""
    entries = (entry.split(" ", 2) for entry in os.fsdecode(path.read_bytes()).split("\0")[:-1])
    return [(e[0], int(e[1]), e[2]) for e in entries if len(e) == 3 and e[1].isdecimal()]


def _bar_turns_said_while_off(db: Database) -> None:
    """By their ids and in every project, since a fork copies them to a transcript of its own."""
    for path in Path(ipc.switches_folder()).glob("*"):
        with contextlib.suppress(FileNotFoundError):  # another process has tidied it away
            switches = _read_switches(path)
            if transcript := switches and locate(switches[-1][2]):
                _bar(db, transcript, _stretches(switches))
            elif time.time() - path.stat().st_mtime > dates.DAY:  # its first prompt may yet come
                path.unlink()
                db.delete("barred_bytes", ascii(path.name))


def _stretches(switches: list[tuple[str, int, str]]) -> list[range]:
    """The bytes that were written while memory was off."""
    ends = [size for _, size, _ in switches[1:]] + [sys.maxsize]
    paired = zip(switches, ends, strict=True)
    return [range(size, end) for (state, size, _), end in paired if state != "on"]


def _bar(db: Database, path: Path, stretches: list[range]) -> None:
    done, size = db.get("barred_bytes", ascii(path.name)) or 0, path.stat().st_size
    if not any(max(stretch.start, done) < min(stretch.stop, size) for stretch in stretches):
        return
    transcript = read_transcript(path)
    placed = zip(transcript.turns, transcript.positions, strict=True)
    barred = [turn for turn, at in placed if any(at.last_byte in s for s in stretches)]
    Log(db, EVERY_PROJECT).skip(transcript.session_id, barred)
    db.put("barred_bytes", size, ascii(path.name))
