"""A bounded graph of cards and of the entities and files that they cite."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from claude_mem_hooks import views
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.curation.overview import versions
from claude_mem_hooks.settings import Settings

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
