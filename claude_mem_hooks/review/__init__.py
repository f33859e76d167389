"""`cmh review`: run the checks, show each fix as a diff, and apply those that the user accepts."""

import difflib
from collections.abc import Callable, Iterator

from claude_mem_hooks import views
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation.editing import may_change
from claude_mem_hooks.db import cache, projects
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.review import checks, duplicates
from claude_mem_hooks.review.checks import Problem
from claude_mem_hooks.review.duplicates import Ask, ModelJudge
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

NOTICE = "review"
# The other kinds come with time or concern one user, and must not fail a team's CI.
_BLOCKING = ("broken", "secret", "contradiction", "duplicate", "stale")
Changes = dict[StoredCard, tuple[str, str | None]]  # a file's text, and its new text or None


def run(
    workspace: Workspace,
    fresh_index: Callable[[], Index],
    accepts: Callable[[views.Finding], bool],
    ask: Ask | None = None,
) -> list[views.Finding]:
    """The findings that were applied, then those that are left. Each is offered once."""
    projects.withdraw_notice(workspace.db, workspace.project.id, NOTICE)
    judge = ModelJudge(workspace, ask)
    applied: list[views.Finding] = []
    offered: set[tuple[str, ...]] = set()
    while True:  # a fix can settle other findings, or free a file for the next fix
        count, left = len(applied), []
        for finding, changes in _findings(workspace, fresh_index(), judge):
            subject = finding.kind, finding.text, *finding.cards
            if changes and subject not in offered:
                offered.add(subject)
                finding.applied = accepts(finding)
            if finding.applied:
                _apply(workspace, changes)
                applied.append(finding)
            else:
                left.append(finding)
        if len(applied) == count:
            break
    if applied:
        cache.prune()  # the vectors of deleted cards, and of secrets
    return applied + left


def _problems(workspace: Workspace, index: Index, judge: ModelJudge) -> Iterator[Problem]:
    """The most urgent first. Secrets come before other fixes, so that no diff shows one."""
    active = checks.active_cards(index.catalog)
    yield from checks.secrets(workspace, index.catalog)
    yield from duplicates.find(index.catalog, active, judge)
    yield from checks.stale(workspace, active)
    yield from checks.expired(index.catalog)
    yield from checks.unused(workspace, active)
    yield from checks.pending(index.catalog)
    yield from checks.retracted(workspace, index.catalog)


def _findings(
    workspace: Workspace, index: Index, judge: ModelJudge
) -> list[tuple[views.Finding, Changes]]:
    """No two fixes change one file: the less urgent waits for the next round."""
    planned: Changes = {}
    with index.lock:
        found = [(finding, Changes()) for finding in checks.broken_files(index)]
        for problem in _problems(workspace, index, judge):
            new_texts = [planned[stored][1] for stored in problem.cards if stored in planned]
            if None not in new_texts and all(may_change(workspace, s) for s in problem.cards):
                changes = {} if new_texts else _changes(problem)
                planned |= changes
                found.append((_describe(problem, changes), changes))
    return found


def _changes(problem: Problem) -> Changes:
    try:
        texts = {stored: writer.text_of(stored) for stored in problem.fix}
        changes = {stored: (text, problem.fix[stored](text)) for stored, text in texts.items()}
    except (CmhError, FileNotFoundError):  # the file has just changed, or its YAML is broken
        return {}
    return {stored: (old, new) for stored, (old, new) in changes.items() if new != old}


def _describe(problem: Problem, changes: Changes) -> views.Finding:
    diff = []
    for stored, (old, new) in changes.items():
        paths = stored.shown_path, "/dev/null" if new is None else stored.shown_path
        texts = old.splitlines(), (new or "").splitlines()
        lines = list(difflib.unified_diff(*texts, *paths, n=1, lineterm=""))
        if problem.kind == "secret":
            lines[2:] = ["-(not shown)" if line[0] == "-" else line for line in lines[2:]]
        diff += lines
    return views.Finding(
        kind=problem.kind,
        cards=[stored.id for stored in problem.cards],
        text=problem.text,
        diff="".join(f"{line}\n" for line in diff),
        blocking=problem.kind in _BLOCKING and all(s.store.in_repo for s in problem.cards),
    )


def _apply(workspace: Workspace, changes: Changes) -> None:
    with workspace.lock():
        writes = [writer.edit(s, new) for s, (_, new) in changes.items() if new is not None]
        removals = [writer.removal(s) for s, (_, new) in changes.items() if new is None]
        workspace.apply(writer.Plan(writes, removals))
