"""What can be wrong with a card by itself."""

import time
from collections.abc import Iterator

from claude_mem_hooks import dates
from claude_mem_hooks.cards import lifecycle
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.review.proposal import Change, Proposal, set_fields
from claude_mem_hooks.recall.drift import Drift, names_in_code
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.redaction import find_secrets
from claude_mem_hooks.state.marks import Mark
from claude_mem_hooks.workspace import Workspace

_UNUSED_BELOW = 1 / 64  # six half-lives


def active(index: Index) -> list[Filed]:
    now = time.time()
    cards = (filed for filed in index.catalog if index.catalog.standing(filed, now) == "active")
    return sorted(cards, key=lambda filed: filed.id)


def broken(index: Index) -> Iterator[Proposal]:
    for shelf, name, problem in index.problems():
        text = f"{shelf.root / name}: line {problem.line}: {problem.text}"
        yield Proposal("broken", [], text, in_repo=shelf.in_repo)


def secrets(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    patterns = workspace.settings.redact_patterns
    for filed in index.catalog:
        text = editing.text_of(filed)
        if found := find_secrets(text, patterns):
            places = ", ".join(f"{finding.kind} on line {finding.line}" for finding in found[:5])
            advice = "If it was ever committed, replace the secret too."
            change = Change(filed, editing.redacted(workspace, text))
            yield Proposal("secret", [filed], f"{places}. {advice}", [change])


def stale(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    drift = Drift(workspace)
    for filed in active(index):
        card = filed.card
        if card.type == "session":
            continue
        if renames := drift.renames(filed):
            text = "; ".join(f"{old} was renamed to {new}" for old, new in renames.items())
            cited = [renames.get(path, path) for path in card.files]
            yield Proposal("stale", [filed], text, set_fields(filed, files=cited))
        elif lost := drift.losses(filed):
            all_lost = len(lost) == len(card.files) + len(names_in_code(card)) and not card.pinned
            changes = set_fields(filed, status="archived") if all_lost else []
            yield Proposal(
                "stale", [filed], f"no longer in this checkout: {', '.join(lost)}", changes
            )


def aged(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    now, catalog = time.time(), index.catalog
    marks, half_life = workspace.marks.every(), workspace.settings.half_life_days
    for filed in sorted(catalog, key=lambda filed: filed.id):
        if filed.lapses <= now:
            # Deleting it would bring back whatever it supersedes.
            if all(old.lapses <= now for old in catalog.predecessors(filed)):
                yield Proposal(
                    "expired",
                    [filed],
                    f"ended on {dates.day(filed.expires)}",
                    [Change(filed, None)],
                )
        elif catalog.standing(filed, now) != "active":
            continue
        elif filed.expires <= now:
            text = f"was due for a check on {dates.day(filed.expires)}; raise its `ttl` to keep it"
            yield Proposal("expired", [filed], text, set_fields(filed, status="archived"))
        elif _may_be_archived(filed):
            mark = marks.get(filed.id, Mark())
            # Use is counted for each user, so only the one whose session wrote it is asked.
            if mark.written and lifecycle.freshness(filed, mark, now, half_life) < _UNUSED_BELOW:
                text = f"not recalled since {dates.day(max(filed.date, mark.used))}"
                yield Proposal("unused", [filed], text, set_fields(filed, status="archived"))


def _may_be_archived(filed: Filed) -> bool:
    return not filed.card.is_protected and filed.card.type in ("fact", "goal", "gotcha")


def pending(index: Index) -> Iterator[Proposal]:
    for filed in index.catalog:
        if not filed.shelf.is_pending:
            continue
        advice = f"`cmh approve {filed.id}` or `cmh forget {filed.id}`"
        challenged = filter(None, map(index.catalog.get, filed.card.supersedes))
        if protected := [old for old in challenged if old.card.is_protected]:
            text = f"a session says otherwise than a hand-written or pinned card: {advice}"
            yield Proposal("contradiction", [filed, *protected], text)
        else:
            yield Proposal("pending", [filed], f"{filed.card.headline}: {advice}")
