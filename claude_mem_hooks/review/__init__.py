"""Finding what is wrong with a store, and the changes that would mend it."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import replace

from claude_mem_hooks import views
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db import cache, projects
from claude_mem_hooks.review import checks, duplicates
from claude_mem_hooks.review.checks import Change, Proposal
from claude_mem_hooks.review.duplicates import Ask, ModelJudge
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

NOTICE = "review"


def run(
    workspace: Workspace,
    fresh_index: Callable[[], Index],
    agreed: Callable[[views.Finding], bool],
    ask: Ask | None = None,
) -> list[views.Finding]:
    """Those that were applied, then those that are left. Each is offered once."""
    projects.withdraw_notice(workspace.db, workspace.project.id, NOTICE)
    arbiter = ModelJudge(workspace, ask) if ask else None
    applied: list[views.Finding] = []
    offered: set[tuple[str, ...]] = set()
    while True:  # a change can settle other findings, or let those that waited have their turn
        count = len(applied)
        left: list[views.Finding] = []
        for proposal in _propose(workspace, fresh_index(), arbiter):
            finding = _describe(proposal)
            subject = finding.kind, finding.text, *finding.cards
            if proposal.changes and subject not in offered:
                offered.add(subject)
                finding.applied = agreed(finding)
            if finding.applied:
                with workspace.lock():
                    _apply(workspace, proposal.changes)
            (applied if finding.applied else left).append(finding)
        if len(applied) == count:
            break
    if applied:
        cache.prune()  # the vectors of deleted cards, and of secrets
    return applied + left


def _findings(workspace: Workspace, index: Index, arbiter: ModelJudge | None) -> Iterator[Proposal]:
    """The most urgent first."""
    yield from checks.broken(index)
    yield from checks.secrets(workspace, index)
    yield from duplicates.find(index, arbiter)
    yield from checks.stale(workspace, index)
    yield from checks.expired(index)
    yield from checks.unused(workspace, index)
    yield from checks.pending(index)
    yield from checks.retracted(workspace, index)


def _propose(workspace: Workspace, index: Index, arbiter: ModelJudge | None) -> list[Proposal]:
    """No two proposals change one file; the more urgent has it, and the other waits its turn."""
    kept: list[Proposal] = []
    changes: dict[StoredCard, Change] = {}
    with index.lock:
        for proposal in _findings(workspace, index, arbiter):
            earlier = [changes[stored] for stored in proposal.cards if stored in changes]
            is_moot = any(change.after is None for change in earlier)
            if not is_moot and all(editing.is_own(workspace, stored) for stored in proposal.cards):
                kept.append(replace(proposal, remedy=list) if earlier else proposal)
                changes |= {change.stored: change for change in kept[-1].changes}
    return kept


def _describe(proposal: Proposal) -> views.Finding:
    """A secret's proposal comes first, so no other diff shows a file that holds one."""
    secret = proposal.kind == "secret"
    return views.Finding(
        kind=proposal.kind,
        cards=[stored.id for stored in proposal.cards],
        text=proposal.text,
        diff="".join(f"{line}\n" for c in proposal.changes for line in _diff(c, secret=secret)),
        blocking=proposal.is_blocking,
    )


def _diff(change: Change, *, secret: bool) -> list[str]:
    path = change.stored.shown_path
    before, after = change.before.splitlines(), (change.after or "").splitlines()
    target = "/dev/null" if change.after is None else path
    lines = list(difflib.unified_diff(before, after, path, target, n=1, lineterm=""))
    return lines[:2] + ["-(not shown)" if secret and x[0] == "-" else x for x in lines[2:]]


def _apply(workspace: Workspace, changes: list[Change]) -> None:
    writes = [writer.edit(c.stored, c.after) for c in changes if c.after is not None]
    removals = [writer.removal(c.stored) for c in changes if c.after is None]
    workspace.apply(writer.Plan(writes, removals))
