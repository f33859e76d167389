"""Distilling the logged sessions again, in place of the automatic cards that they left."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db import jobs, sessions
from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.distill import ingest
from claude_mem_hooks.distill.triage import why_not_worth
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace


@dataclass
class Redo:
    """Cards that anyone has edited, shared, committed, muted or kept private are not touched."""

    sessions: dict[str, list[Logged]] = field(default_factory=dict)  # worth distilling
    cards: dict[str, list[StoredCard]] = field(default_factory=dict)  # to replace, by session
    without_log: list[StoredCard] = field(default_factory=list)


def survey(workspace: Workspace, *, force: bool) -> Redo:
    db, project, found = workspace.db, workspace.project.id, Redo()
    cards = _automatic_cards(workspace)
    for session in sessions.where(db, "project = ? ORDER BY seen", project):
        turns = Log(db, project).not_rewound(session.id)
        since = min((dates.time_of(x.turn.at) for x in turns if x.turn.at), default=0)
        logged = [s for s in cards[session.id] if turns and s.card.created >= since]
        found.without_log += (
            s for s in cards[session.id] if s not in logged and s.card.status == "active"
        )
        if logged:
            found.cards[session.id] = logged
        if turns and (force or not why_not_worth([x.turn for x in turns])):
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


def queue(workspace: Workspace, redo: Redo, account: str) -> None:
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
