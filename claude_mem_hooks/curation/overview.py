"""What the viewer shows: cards by page and by week, one card in full, and a graph."""

import datetime
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from claude_mem_hooks import views
from claude_mem_hooks.cards import TYPES, writer
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.curation import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.search.staleness import Staleness
from claude_mem_hooks.text import legible

_MOST_CHOICES, _MOST_MATCHES, _MOST_VERSIONS, _WEEKS = 200, 200, 20, 26
MOST_CARDS, MOST_THINGS = 60, 40  # in a graph; a thing is a cited entity or file
_MOST_CENTRES, _MOST_AROUND, _MOST_CARD_EDGES = 10, 30, 300


def overview(browser: Browser, index: Index) -> views.Overview:
    every, now = sorted(index.catalog, key=lambda stored: stored.date, reverse=True), time.time()
    sources = dict.fromkeys(stored.card.source for stored in every if stored.card.source)
    topics = {s.card.source: s.card.headline for s in every if s.card.type == "session"}
    problems = (
        legible(f"{store.shown_root}/{name}:{problem.line}: {problem.text}")
        for store, name, problem in index.problems()
    )
    return views.Overview(
        recalled=sum(index.catalog.status(stored, now) == "active" for stored in every),
        waiting=len(browser.waiting()),
        types=list(TYPES),
        tags=_commonest(tag for stored in every for tag in stored.tags),
        buckets=_commonest(stored.bucket for stored in every if stored.bucket),
        sources=[(source, topics.get(source, "")) for source in islice(sources, _MOST_CHOICES)],
        problems=sorted(problems)[:_MOST_CHOICES],
    )


def _commonest(names: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common(_MOST_CHOICES)]


def best_matches(retriever: Retriever, cards: list[StoredCard], text: str) -> list[StoredCard]:
    ids = {stored.id for stored in cards}
    filtered_out = len(retriever.index.catalog) - len(ids)
    hits = retriever.search(text, _MOST_MATCHES + filtered_out, everything=True)
    return [hit.stored for hit in hits if hit.stored.id in ids][:_MOST_MATCHES]


def page(browser: Browser, found: list[StoredCard], offset: int, limit: int) -> views.Page:
    """An offset past the end gives the last card."""
    offset = min(offset, max(len(found) - 1, 0))
    shown = found[offset : offset + limit]
    sessions = {stored.card.source for stored in shown if _is_summary(stored)}
    of_sessions = (s for s in browser.catalog if s.card.source in sessions and not _is_summary(s))
    made = defaultdict(list)
    for stored in sorted(of_sessions, key=lambda stored: (stored.date, stored.id)):
        made[stored.card.source].append(stored)
    rows = [
        views.Row(
            browser.describe(stored),
            browser.describe_all(browser.replaced_by(stored)),
            browser.describe_all(browser.catalog.successors(stored)),
            browser.describe_all(made[stored.card.source] if _is_summary(stored) else []),
        )
        for stored in shown
    ]
    return views.Page(rows, len(found), offset)


def _is_summary(stored: StoredCard) -> bool:
    return stored.card.type == "session" and bool(stored.card.source)


def details(browser: Browser, id: str) -> views.Details:
    if not (stored := browser.catalog.get(id)):
        raise CmhError(f"{id} was moved or deleted")
    links = set(stored.card.links)
    others = sorted(browser.catalog, key=lambda other: other.date) if links else []
    return views.Details(
        card=browser.describe(stored),
        file=views.CardFile(writer.text_of(stored), stored.digest),
        path=stored.shown_path,
        body=stored.card.body,
        cues=list(stored.card.cues),
        links={name: other.id for other in others for name in other.link_names & links},
        replaces=browser.describe_all(browser.replaced_by(stored)),
        versions=browser.describe_all(_versions(browser.catalog, stored)),
        neighbours=browser.neighbours(stored),
        remarks=Staleness(browser.workspace).remarks(stored),
        is_waiting=stored in browser.waiting(),
    )


def _versions(catalog: Catalog, stored: StoredCard) -> list[StoredCard]:
    """What it replaced, the card itself, and what replaced it, in that order."""
    earlier, later = _follow(stored, catalog.predecessors), _follow(stored, catalog.successors)
    return list(dict.fromkeys([*reversed(earlier), *later]))


def _follow(
    start: StoredCard, step: Callable[[StoredCard], Iterable[StoredCard]]
) -> list[StoredCard]:
    """Breadth first, and the nearest in time first."""
    found = [start]
    for stored in found:
        if len(found) < _MOST_VERSIONS:
            others = (other for other in step(stored) if other not in found)
            found += sorted(others, key=lambda other: abs(other.date - start.date))
    return found[:_MOST_VERSIONS]


def weeks(found: list[StoredCard]) -> list[views.Week]:
    """The weeks up to the newest of these cards, which come newest first."""
    if not found:
        return []
    last = _monday(min(found[0].date, time.time()))
    mondays = (last - datetime.timedelta(weeks=back) for back in reversed(range(_WEEKS)))
    by_monday = {day: views.Week(day.isoformat(), Counter(), offset=None) for day in mondays}
    for offset, stored in enumerate(found):
        if week := by_monday.get(_monday(stored.date)):
            week.types[stored.card.type] += 1
            week.offset = offset if week.offset is None else week.offset
    return list(by_monday.values())


def _monday(moment: float) -> datetime.date:
    day = datetime.date.fromtimestamp(moment)
    return day - datetime.timedelta(days=day.weekday())


def graph_of(browser: Browser, found: list[StoredCard]) -> views.Graph:
    """The latest replacements come first, then the cards that cite or link to something."""
    passing, catalog = set(found), browser.catalog
    newer = (s for s in found if (s.card.supersedes or s.card.key) and catalog.predecessors(s))
    chains = (old for new in islice(newer, _MOST_CENTRES) for old in _versions(catalog, new))
    ordered = [*(stored for stored in chains if stored in passing), *sorted(found, key=_is_alone)]
    return _graph(browser, list(dict.fromkeys(ordered))[:MOST_CARDS], len(found))


def graph_around(browser: Browser, found: list[StoredCard]) -> views.Graph:
    """The first of these cards, with their versions, links and the cards most like them."""
    centres = found[:_MOST_CENTRES]
    versions = (version for stored in centres for version in _versions(browser.catalog, stored))
    linked = (other for _, other in browser.linked(centres))
    near = list(dict.fromkeys([*centres, *versions, *linked, *_citing_alike(browser, centres)]))
    return _graph(browser, near[:_MOST_AROUND], len(near))


def _is_alone(stored: StoredCard) -> bool:
    return not (stored.card.entities or stored.card.files or "[[" in stored.card.body)


def _citing_alike(browser: Browser, centres: list[StoredCard]) -> list[StoredCard]:
    """The cards that cite the same things. A rare thing counts for more."""
    wanted = {key for stored in centres for key in _cited(browser, stored)}
    shared = {s: keys for s in browser.catalog if (keys := wanted & _cited(browser, s).keys())}
    counts = Counter(key for keys in shared.values() for key in keys)
    return sorted(shared, key=lambda s: (-sum(1 / counts[key] for key in shared[s]), s.id))


def _cited(browser: Browser, stored: StoredCard) -> dict[str, views.Node]:
    """By one of their spellings, so that aliases are one node."""
    nodes = [views.Node("entity", name, name) for name in stored.card.entities]
    nodes += [views.Node("file", path, path.split("/")[-1]) for path in stored.card.files]
    return {min(browser.spellings(node.id), default=""): node for node in nodes}


def _graph(browser: Browser, cards: list[StoredCard], total: int) -> views.Graph:
    cited = [_cited(browser, stored) for stored in cards]
    things = {key: node for each in reversed(cited) for key, node in each.items()}
    counts = Counter(key for each in cited for key in each)
    # A thing that only one card cites joins nothing, so it is drawn only for the first card.
    drawn = (key for key, count in counts.most_common() if count > 1 or key in cited[0])
    places = {key: place for place, key in enumerate(islice(drawn, MOST_THINGS), len(cards))}
    nodes = [views.Node(stored.card.type, stored.id, stored.card.headline) for stored in cards]
    edges = [(n, places[k], "cites") for n, keys in enumerate(cited) for k in keys if k in places]
    edges += islice(_card_edges(browser.catalog, cards), _MOST_CARD_EDGES)
    return views.Graph(nodes + [things[key] for key in places], edges, len(cards), total)


def _card_edges(catalog: Catalog, cards: list[StoredCard]) -> Iterator[tuple[int, int, str]]:
    places = {stored: place for place, stored in enumerate(cards)}
    for stored, place in places.items():
        if newer := next((s for s in catalog.successors(stored) if s in places), None):
            yield places[newer], place, "supersedes"
    named = {name: places[stored] for stored in cards for name in stored.link_names}
    for stored, place in places.items():
        linked = {named[link] for link in stored.card.links if link in named} - {place}
        yield from ((place, other, "links") for other in sorted(linked))
