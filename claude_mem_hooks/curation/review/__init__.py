"""Finding what is wrong with a store, and the changes that would mend it."""

import difflib
from collections.abc import Iterable

from claude_mem_hooks import views
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.review import overlaps, singles
from claude_mem_hooks.curation.review.proposal import Change, Proposal
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.workspace import Workspace


def propose(workspace: Workspace, index: Index, *, use_model: bool) -> list[Proposal]:
    """No two proposals change one file; the more urgent has it, and the other waits its turn."""
    found = [
        *singles.broken(index),
        *singles.secrets(workspace, index),
        *overlaps.find(workspace, index, use_model=use_model),
        *singles.stale(workspace, index),
        *singles.aged(workspace, index),
        *singles.pending(index),
    ]
    changed: set[str] = set()
    for proposal in found:
        if not changed.isdisjoint(filed.id for filed in proposal.cards):
            proposal.changes = []
        changed.update(change.filed.id for change in proposal.changes)
    return found


def describe(workspace: Workspace, proposal: Proposal) -> views.Finding:
    diff = "".join(map(_diff, proposal.changes))
    return views.Finding(
        kind=proposal.kind,
        cards=[filed.id for filed in proposal.cards],
        text=proposal.text,
        diff=workspace.redact(diff),
        blocking=proposal.is_blocking,
    )


def _diff(change: Change) -> str:
    path = change.filed.shown_path
    before, after = editing.text_of(change.filed).splitlines(), (change.text or "").splitlines()
    target = "/dev/null" if change.text is None else path
    return "".join(
        f"{line}\n" for line in difflib.unified_diff(before, after, path, target, n=1, lineterm="")
    )


def apply(changes: Iterable[Change]) -> None:
    """Writes come before deletions, so stopping halfway loses nothing."""
    ordered = sorted(changes, key=lambda change: change.text is None)
    for change in ordered:
        editing.current_bytes(change.filed)
    for change in ordered:
        if change.text is None:
            change.filed.path.unlink()
        else:
            editing.save(change.filed, change.text)
