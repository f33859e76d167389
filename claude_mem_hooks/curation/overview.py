"""Cards by the page, by the week and by the session, and one card in full."""

import datetime
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from claude_mem_hooks import views
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.card import TYPES
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import drift
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Workspace

_MOST_CHOICES, _MOST_VERSIONS, _WEEKS = 200, 20, 26


def overview(browser: Browser, index: Index) -> views.Overview:
    every = sorted(index.catalog, key=lambda stored: stored.date, reverse=True)
    now = time.time()
    statuses = Counter(index.catalog.status(stored, now) for stored in every)
    sources = dict.fromkeys(stored.card.source for stored in every if stored.card.source)
    topics = {s.card.source: s.card.headline for s in every if s.card.type == "session"}
    problems = (
        legible(f"{store.shown_root}/{name}:{problem.line}: {problem.text}")
        for store, name, problem in index.problems()
    )
    return views.Overview(
        recalled=statuses["active"],
        waiting=len(browser.waiting()),
        types=list(TYPES),
        tags=_commonest(tag for stored in every for tag in stored.tags),
        buckets=_commonest(stored.bucket for stored in every if stored.bucket),
        sources=[(source, topics.get(source, "")) for source in list(sources)[:_MOST_CHOICES]],
        problems=sorted(problems)[:_MOST_CHOICES],
    )


def _commonest(names: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common(_MOST_CHOICES)]


def page(
    browser: Browser, catalog: Catalog, found: Sequence[StoredCard], offset: int, limit: int
) -> views.Page:
    """Past the end, the last card."""
    offset = min(offset, max(len(found) - 1, 0))
    shown = found[offset : offset + limit]
    made = _cards_of_sessions(catalog, shown)
    rows = [
        views.Row(
            browser.describe(stored),
            list(map(browser.describe, replaced_by(catalog, stored))),
            list(map(browser.describe, catalog.successors(stored))),
            list(map(browser.describe, made[stored.card.source] if _is_summary(stored) else [])),
        )
        for stored in shown
    ]
    return views.Page(rows, len(found), offset)


def _is_summary(stored: StoredCard) -> bool:
    return stored.card.type == "session" and bool(stored.card.source)


def _cards_of_sessions(
    catalog: Catalog, cards: Sequence[StoredCard]
) -> dict[str, list[StoredCard]]:
    sessions = {stored.card.source for stored in cards if _is_summary(stored)}
    made = [s for s in catalog if s.card.source in sessions and not _is_summary(s)]
    found = defaultdict(list)
    for stored in sorted(made, key=lambda stored: (stored.date, stored.id)):
        found[stored.card.source].append(stored)
    return found


def replaced_by(catalog: Catalog, stored: StoredCard) -> list[StoredCard]:
    """The cards that this one replaces, or would replace once approved."""
    if stored.store.is_pending:
        return list(filter(None, map(catalog.get, stored.card.supersedes)))
    return catalog.predecessors(stored)


def versions(catalog: Catalog, stored: StoredCard) -> list[StoredCard]:
    """What it replaced, the card itself, and what replaced it, in that order."""
    earlier = _reached(stored, catalog.predecessors)
    return list(dict.fromkeys([*reversed(earlier), *_reached(stored, catalog.successors)]))


def _reached(
    start: StoredCard, step: Callable[[StoredCard], Iterable[StoredCard]]
) -> list[StoredCard]:
    found = [start]
    for stored in found:
        if len(found) < _MOST_VERSIONS:
            others = (other for other in step(stored) if other not in found)
            found += sorted(others, key=lambda other: abs(other.date - start.date))
    return found[:_MOST_VERSIONS]


def details(workspace: Workspace, catalog: Catalog, id: str) -> views.Details:
    if not (stored := catalog.get(id)):
        raise CmhError(f"{id} was moved or deleted")
    browser, links = Browser(workspace, catalog), set(stored.card.links)
    others = sorted(catalog, key=lambda other: other.date) if links else []
    return views.Details(
        card=browser.describe(stored),
        file=views.CardFile(writer.text_of(stored), stored.digest),
        path=stored.shown_path,
        body=stored.card.body,
        cues=list(stored.card.cues),
        links={name: other.id for other in others for name in other.link_names & links},
        replaces=list(map(browser.describe, replaced_by(catalog, stored))),
        versions=list(map(browser.describe, versions(catalog, stored))),
        neighbours=browser.neighbours(stored),
        remarks=drift.Drift(workspace).remarks(stored),
        is_waiting=stored in browser.waiting(),
    )


def weeks(found: Sequence[StoredCard]) -> list[views.Week]:
    """The weeks up to the newest of these cards, which come newest first."""
    if not found:
        return []
    mondays = [_monday(stored.date) for stored in found]
    last = min(mondays[0], _monday(time.time()))
    types = {last - datetime.timedelta(weeks=back): Counter[str]() for back in range(_WEEKS)}
    offsets: dict[datetime.date, int] = {}
    for offset, (monday, stored) in enumerate(zip(mondays, found, strict=True)):
        if monday in types:
            types[monday][stored.card.type] += 1
            offsets.setdefault(monday, offset)
    return [views.Week(day.isoformat(), types[day], offsets.get(day)) for day in sorted(types)]


def _monday(moment: float) -> datetime.date:
    day = datetime.date.fromtimestamp(moment)
    return day - datetime.timedelta(days=day.weekday())
