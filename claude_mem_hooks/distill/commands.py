"""Distilling on the user's command, in this process and on its account."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from claude_mem_hooks import dates, ipc
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.db.sessions import Session
from claude_mem_hooks.distill import accounts, consent, ingest, prompt
from claude_mem_hooks.distill.ingest import triage
from claude_mem_hooks.distill.worker import Worker
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import claude_folder
from claude_mem_hooks.project import Checkout, find_checkout, run_git
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import count_tokens
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import Transcript, read_transcript
from claude_mem_hooks.workspace import Workspace

_SESSIONS_AT_ONCE = 4  # few, so that stopping leaves little queued
_FOLDER_NAME_LENGTH = 200
_NOTHING_NEW = "nothing new; `cmh process --redo` distils logged sessions again"


@dataclass(frozen=True)
class Past:
    path: Path
    tokens: int  # about what a model would read


def main_of(workspace: Workspace) -> Workspace:
    """The workspace that jobs run in. Raises when something would hold them up."""
    workspace.require_checkout()
    workspace.register()
    main = consent.main_workspace(workspace.home, workspace.project.id) or workspace
    if obstacle := consent.distilling_blocker(main):
        raise CmhError(f"nothing can be distilled while {obstacle}")
    return main


def distil_files(workspace: Workspace, files: Sequence[Path], *, force: bool) -> Iterator[Session]:
    """Yields each session once it is done, with the outcome of this run."""
    for path in files:
        if not path.is_file():
            raise CmhError(f"{path} is not a file")
    main = main_of(workspace)
    account = accounts.current_fingerprint(main)
    worker = Worker(main, account, force=force)
    for start in range(0, len(files), _SESSIONS_AT_ONCE):
        group = [
            _enrol(workspace, path, account) for path in files[start : start + _SESSIONS_AT_ONCE]
        ]
        worker.run([session for session, _ in group])
        for session, had_work in group:
            done = sessions.get(main.db, session.project, session.id) or session
            yield done if had_work or not done.outcome else replace(done, outcome=_NOTHING_NEW)


def _enrol(workspace: Workspace, path: Path, account: str) -> tuple[Session, bool]:
    """The session, and whether any of it is still to be distilled."""
    transcript = read_transcript(path)
    if transcript.size and not transcript.records and not _looks_like_json(path):
        raise CmhError(f"{path} is not a Claude Code transcript")
    db, project, here = workspace.db, workspace.project.id, workspace.require_checkout()
    root = (_worktree_of(here, transcript) or here).root
    known = sessions.get(db, project, transcript.session_id)
    patterns = known.patterns if known else "[]"
    place = str(path.resolve()), str(root)
    session = Session(
        project, transcript.session_id, *place, account, patterns, path.stat().st_mtime
    )
    sessions.record(db, session)
    jobs.hand_over(db, project, account, session.id)
    session = sessions.get(db, project, session.id) or session
    if not _worktree_of(here, transcript):  # the user named it, so it counts as this project's
        ingest.log_session(workspace, session, from_anywhere=True)
    has_work = _waiting(workspace, transcript) or jobs.of_session(db, project, session.id)
    return session, bool(has_work)


def _looks_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1000).lstrip().startswith(b"{")


def _waiting(workspace: Workspace, transcript: Transcript) -> list[Turn]:
    """The turns that no job has taken."""
    log, checkout = Log(workspace.db, workspace.project.id), workspace.require_checkout()
    places = consent.own_places(transcript, checkout, str(checkout.root))
    new = consent.storable(workspace, transcript, places)
    logged = [each.turn for each in log.undistilled(transcript.session_id)]
    return logged + [turn for turn in new if not turn.rewound]


def retry(workspace: Workspace, *, force: bool, this_key: bool) -> None:
    """Make all that is queued due now. `force` also queues what was found not worth it."""
    db, project = workspace.db, workspace.project.id
    if force:
        passed_over = "project = ? AND (due > 0 OR outcome LIKE 'no card%')"
        for session in sessions._select(db, passed_over, project):
            ingest.log_session(workspace, session)
            ingest.make_jobs(workspace, [session], force=True)
    if this_key:
        jobs.hand_over(db, project, accounts.current_fingerprint(workspace))
    jobs.retry_now(db, project)


def history(workspace: Workspace, *, force: bool = False) -> list[Past]:
    """This project's transcripts with turns that are worth distilling and are not, oldest first."""
    checkout, db, project = workspace.require_checkout(), workspace.db, workspace.project.id
    running, found = {session.id for session in sessions.still_open(db)}, []
    for path in sorted(_candidates(checkout), key=lambda path: path.stat().st_mtime):
        transcript = read_transcript(path)
        if transcript.session_id in running or not _worktree_of(checkout, transcript):
            continue
        turns = _waiting(workspace, transcript)
        if not force and triage(turns):
            turns = []
        for job in jobs.of_session(db, project, transcript.session_id):  # of a run that was stopped
            queued = Log(db, project).of_job(job.id)
            turns += [each.turn for each in queued if each.session == transcript.session_id]
        if turns:
            found.append(Past(path, input_tokens(workspace.settings, turns)))
    return found


def skipped_since(workspace: Workspace, since: float) -> Path | None:
    """The transcript of this project's latest session, if no hook has seen that session."""
    checkout = workspace.require_checkout()
    recent = [path for path in _candidates(checkout) if path.stat().st_mtime > since]
    for path in sorted(recent, key=lambda path: path.stat().st_mtime, reverse=True):
        if sessions.get(workspace.db, workspace.project.id, path.stem):
            return None
        was_off = Path(ipc.switches_of(str(path))).exists()
        if not was_off and _worktree_of(checkout, read_transcript(path)):
            return path
    return None


def input_tokens(settings: Settings, turns: Sequence[Turn]) -> int:
    """An estimate, without the existing cards that a model is shown as well."""
    text = prompt.conversation([Logged(0, "", turn) for turn in turns])
    calls = 1 + len(text) // ingest.JOB_CHARACTERS
    return count_tokens(text) + calls * count_tokens(prompt.system(settings))


def _candidates(checkout: Checkout) -> set[Path]:
    listed = run_git(checkout.root, "worktree", "list", "--porcelain") or ""
    roots = {str(checkout.root), *re.findall(r"^worktree (.*)", listed, re.MULTILINE)}
    names = {re.sub(r"[^A-Za-z0-9]", "-", root)[:_FOLDER_NAME_LENGTH] for root in roots}
    folder = claude_folder() / "projects"
    return {path for name in names for path in folder.glob(f"{name}*/*.jsonl") if path.is_file()}


def _worktree_of(checkout: Checkout, transcript: Transcript) -> Checkout | None:
    """None if it ran in another project. Two can share a transcript folder, so records decide."""
    ran_in = filter(None, map(find_checkout, transcript.places))
    return next(filter(checkout.shares_project, ran_in), None)


def set_paused(workspace: Workspace, paused: bool) -> None:
    """What was said before a pause is logged, and what is said during it never is."""
    workspace.require_checkout()
    workspace.register()
    if obstacle := consent.logging_blocker(workspace):
        raise CmhError(obstacle)
    for session in sessions.unfinished(workspace.db, workspace.project.id):
        ingest.log_session(workspace, session)
    projects.set_paused(workspace.db, workspace.project.id, paused)


@dataclass
class Redo:
    """Cards that anyone has edited, shared, committed, muted or kept private are not touched."""

    sessions: dict[str, list[Logged]] = field(default_factory=dict)  # worth distilling
    cards: dict[str, list[StoredCard]] = field(default_factory=dict)  # to replace, by session
    without_log: list[StoredCard] = field(default_factory=list)


def plan_redo(workspace: Workspace, *, force: bool) -> Redo:
    db, project, found = workspace.db, workspace.project.id, Redo()
    cards = _automatic_cards(workspace)
    for session in sessions.of_project(db, project):
        turns = Log(db, project).not_rewound(session.id)
        since = min((dates.time_of(x.turn.at) for x in turns if x.turn.at), default=0)
        logged = [s for s in cards[session.id] if turns and s.card.created >= since]
        found.without_log += (
            s for s in cards[session.id] if s not in logged and s.card.status == "active"
        )
        if logged:
            found.cards[session.id] = logged
        if turns and (force or not triage([x.turn for x in turns])):
            found.sessions[session.id] = turns
    return found


def _automatic_cards(workspace: Workspace) -> defaultdict[str, list[StoredCard]]:
    index, usage = Index(workspace.stores.values()), workspace.usage.every()
    index.refresh()
    found = defaultdict(list)
    for stored in index.catalog:
        used = usage.get(stored.id)
        is_unseen = used and stored.card.source and not used.muted and used.review != "kept"
        if is_unseen and editing.is_replaceable(workspace, stored.store, stored.name):
            found[stored.card.source].append(stored)
    return found


def queue_redo(workspace: Workspace, redo: Redo, account: str) -> None:
    """The old cards stand in for each job, so they go only once its own are written."""
    log = Log(workspace.db, workspace.project.id)
    with workspace.lock():
        with workspace.db.transaction():
            for session, turns in redo.sessions.items():
                sessions.update(workspace.db, workspace.project.id, session, outcome="")
                _queue_session(workspace, account, turns, redo.cards.get(session, []))
            log.drop_empty_jobs()
        unworthy = (cards for name, cards in redo.cards.items() if name not in redo.sessions)
        removals = [writer.removal(stored) for cards in unworthy for stored in cards]
        workspace.apply(writer.Plan(removals=removals), resumed=True)


def _queue_session(
    workspace: Workspace, account: str, turns: list[Logged], cards: list[StoredCard]
) -> None:
    for chunk in ingest.chunks(turns):
        end = dates.time_of(chunk[-1].turn.at)
        own = [s for s in cards if s.card.created < end or chunk[-1] is turns[-1]]
        cards = [stored for stored in cards if stored not in own]
        job = ingest.add_job(workspace, account, chunk)
        job.stand_ins = msgspec.json.encode([stored.id for stored in own]).decode() if own else ""
        jobs.save(workspace.db, job)


def archive(workspace: Workspace, cards: list[StoredCard]) -> None:
    archived = {"status": "archived"}
    with workspace.lock():
        edits = [writer.edit(s, editing.with_fields(writer.text_of(s), archived)) for s in cards]
        workspace.apply(writer.Plan(edits))
