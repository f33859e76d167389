"""Lists of cards, a page at a time, and the counts around them."""

import datetime
import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from claude_mem_hooks import views
from claude_mem_hooks.cards.card import TYPES
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer import prose, usage
from claude_mem_hooks.viewer.question import Question

PAGE = 50
_MOST_CHOICES, _MOST_MATCHES, _WEEKS = 200, 200, 26


def cards(memory: Memory, asked: Question) -> dict[str, object]:
    progress = usage.embedding(memory) if asked.text.strip() else None
    found = matching(memory, asked)
    offset = min(asked.offset, max(len(found) - 1, 0))
    with memory.browser() as browser:
        rows = [row(browser, stored) for stored in found[offset : offset + PAGE]]
    return {
        "cards": rows,
        "total": len(found),
        "offset": offset,
        "page": PAGE,
        "embedding": progress,
    }


def matching(memory: Memory, asked: Question) -> list[StoredCard]:
    """Newest first, or for a search the best first."""
    with memory.browser() as browser:
        found = browser.select(asked.filter)
    if not asked.text.strip():
        return found
    passing = {stored.id for stored in found}
    with memory.retriever() as retriever:
        filtered_out = len(retriever.index.catalog) - len(passing)
        hits = retriever.search(asked.text, _MOST_MATCHES + filtered_out, everything=True)
    return [hit.stored for hit in hits if hit.stored.id in passing][:_MOST_MATCHES]


def row(browser: Browser, stored: StoredCard) -> views.CardInfo:
    """With just the opening of its text."""
    return replace(browser.describe(stored), text=prose.opening(stored.card.body))


def facets(memory: Memory, asked: Question) -> dict[str, object]:
    """What the filters offer."""
    index, now = memory.index(), time.time()
    with index.lock:
        every = sorted(index.catalog, key=lambda stored: stored.date, reverse=True)
        standings = Counter(index.catalog.status(stored, now) for stored in every)
    sources = dict.fromkeys(stored.card.source for stored in every if stored.card.source)
    topics = {f.card.source: f.card.headline for f in every if f.card.type == "session"}
    return {
        "recalled": standings["active"],
        "pending": standings["pending"],
        "types": TYPES,
        "tags": _commonest(tag for stored in every for tag in stored.tags),
        "buckets": _commonest(stored.bucket for stored in every if stored.bucket),
        "sources": [(source, topics.get(source, "")) for source in list(sources)[:_MOST_CHOICES]],
    }


def _commonest(names: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common(_MOST_CHOICES)]


def weeks(memory: Memory, asked: Question) -> list[dict[str, object]]:
    """Cards by type in the weeks up to the newest card, and where each week starts in the list."""
    with memory.browser() as browser:
        found = browser.select(asked.filter)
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
    return [{"day": day, "types": types[day], "offset": offsets.get(day)} for day in sorted(types)]


def _monday(moment: float) -> datetime.date:
    day = datetime.date.fromtimestamp(moment)
    return day - datetime.timedelta(days=day.weekday())
