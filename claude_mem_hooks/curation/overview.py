"""What the viewer shows: cards by page and by week, one card in full, and a graph."""

import datetime
import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from claude_mem_hooks import views
from claude_mem_hooks.cards import TYPES, writer
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import staleness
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
        remarks=staleness.Staleness(workspace).remarks(stored),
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


MOST_CARDS, MOST_THINGS = 60, 40
_MOST_CENTRES, _MOST_AROUND, _MOST_CARD_EDGES = 10, 30, 300
Edge = tuple[int, int, str]


class Grapher:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._catalog = catalog
        # Aliases and other spellings of a name are one node.
        self._key = functools.cache(lambda name: min(map(str.casefold, settings.names_of(name))))

    def of(self, found: Sequence[StoredCard]) -> views.Graph:
        """The latest replacements come first, then the cards that cite something."""
        passing, catalog = set(found), self._catalog
        heirs = (s for s in found if (s.card.supersedes or s.card.key) and catalog.predecessors(s))
        chains = (old for heir in islice(heirs, _MOST_CENTRES) for old in versions(catalog, heir))
        ordered = [*filter(passing.__contains__, chains), *sorted(found, key=_stands_alone)]
        return self._graph(list(dict.fromkeys(ordered))[:MOST_CARDS], len(found))

    def around(self, found: Sequence[StoredCard]) -> views.Graph:
        """The first of these cards, with their versions, links and the cards most like them."""
        centres = found[:_MOST_CENTRES]
        history = (version for stored in centres for version in versions(self._catalog, stored))
        near = list(
            dict.fromkeys([*centres, *history, *self._linked(centres), *self._like(centres)])
        )
        return self._graph(near[:_MOST_AROUND], len(near))

    def _linked(self, centres: Sequence[StoredCard]) -> Iterator[StoredCard]:
        links = {link for stored in centres for link in stored.card.links}
        names = {name for stored in centres for name in stored.link_names}
        for other in self._catalog:
            is_target = links and not links.isdisjoint(other.link_names)
            if is_target or not names.isdisjoint(other.card.links):
                yield other

    def _like(self, centres: Sequence[StoredCard]) -> list[StoredCard]:
        """Those that cite the same things; a rare thing counts for more."""
        wanted = {key for stored in centres for key in self._cited(stored)}
        shared = {s: keys for s in self._catalog if (keys := wanted.intersection(self._cited(s)))}
        counts = Counter(key for keys in shared.values() for key in keys)
        return sorted(shared, key=lambda s: (-sum(1 / counts[k] for k in shared[s]), s.id))

    def _cited(self, stored: StoredCard) -> dict[str, tuple[str, str]]:
        cited = {self._key(name): ("entity", name) for name in stored.card.entities}
        return cited | {self._key(name): ("file", name) for name in stored.card.files}

    def _graph(self, cards: list[StoredCard], total: int) -> views.Graph:
        cited = list(map(self._cited, cards))
        things = {key: thing for each in reversed(cited) for key, thing in each.items()}
        counts = Counter(key for each in cited for key in each)
        # What a single card cites joins nothing, so it is drawn only for the first.
        telling = (key for key, count in counts.most_common() if count > 1 or key in cited[0])
        places = {key: place for place, key in enumerate(islice(telling, MOST_THINGS), len(cards))}
        nodes = [views.Node(stored.card.type, stored.id, stored.card.headline) for stored in cards]
        for kind, name in map(things.__getitem__, places):
            nodes.append(views.Node(kind, name, name.split("/")[-1] if kind == "file" else name))
        edges = [
            (n, places[k], "cites") for n, each in enumerate(cited) for k in each if k in places
        ]
        edges += islice(self._between(cards), _MOST_CARD_EDGES)
        return views.Graph(nodes, edges, len(cards), total)

    def _between(self, cards: list[StoredCard]) -> Iterator[Edge]:
        places = {stored: place for place, stored in enumerate(cards)}
        for stored, place in places.items():
            heir = next(filter(places.__contains__, self._catalog.successors(stored)), None)
            if heir:
                yield places[heir], place, "supersedes"
        named = {name: places[stored] for stored in cards for name in stored.link_names}
        for stored, place in places.items():
            linked = {named[link] for link in stored.card.links if link in named} - {place}
            yield from ((place, other, "links") for other in sorted(linked))


def _stands_alone(stored: StoredCard) -> bool:
    return not (stored.card.entities or stored.card.files or "[[" in stored.card.body)
