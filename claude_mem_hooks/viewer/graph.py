"""A bounded graph of cards and of the entities and files that they cite."""

import functools
from collections import Counter
from collections.abc import Iterator

import msgspec

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer import layout, listing
from claude_mem_hooks.viewer.question import Question

MOST_CARDS, MOST_THINGS, _MOST_CARD_EDGES = 60, 40, 300


class Node(msgspec.Struct):
    kind: str  # a card's type, `entity` or `file`
    id: str
    label: str


Edge = tuple[int, int, str]  # two places in the list of nodes, and how the first bears on the other


def graph(memory: Memory, asked: Question) -> dict[str, object]:
    """The first cards that match, those that cite something before those that do not."""
    found = listing.matching(memory, asked)
    cards = sorted(found, key=_stands_alone)[:MOST_CARDS]
    things, edges = _things(memory, cards)
    edges += list(_between(memory, cards))[:_MOST_CARD_EDGES]
    nodes = [Node(stored.card.type, stored.id, stored.card.headline) for stored in cards] + things
    return {
        "nodes": nodes,
        "edges": edges,
        "points": layout.arrange(len(nodes), [edge[:2] for edge in edges]),
        "shown": len(cards),
        "total": len(found),
    }


def _stands_alone(stored: StoredCard) -> bool:
    card = stored.card
    return not (card.entities or card.files or card.supersedes or "[[" in card.body)


def _things(memory: Memory, cards: list[StoredCard]) -> tuple[list[Node], list[Edge]]:
    """The most cited ones. Aliases and other spellings of a name are one node."""
    settings = memory.workspace.settings
    key_of = functools.cache(lambda name: min(map(str.casefold, settings.names_of(name))))
    nodes: dict[str, Node] = {}
    cited: dict[tuple[int, str], None] = {}
    for place, stored in enumerate(cards):
        for kind, names in ("entity", stored.card.entities), ("file", stored.card.files):
            for name in names:
                label = name.rpartition("/")[2] if kind == "file" else name
                nodes.setdefault(key_of(name), Node(kind, name, label))
                cited[place, key_of(name)] = None
    commonest = Counter(key for _, key in cited).most_common(MOST_THINGS)
    places = {key: place for place, (key, _) in enumerate(commonest, len(cards))}
    edges = [(place, places[key], "cites") for place, key in cited if key in places]
    return [nodes[key] for key in places], edges


def _between(memory: Memory, cards: list[StoredCard]) -> Iterator[Edge]:
    places = {stored.id: place for place, stored in enumerate(cards)}
    named = {name: places[stored.id] for stored in cards for name in stored.link_names}
    index = memory.index()
    with index.lock:
        successors = [index.catalog.successor(stored) for stored in cards]
    for place, (stored, successor) in enumerate(zip(cards, successors, strict=True)):
        if successor and successor.id in places:
            yield places[successor.id], place, "supersedes"
        linked = {named[link] for link in stored.card.links if link in named} - {place}
        yield from ((place, other, "links") for other in sorted(linked))
