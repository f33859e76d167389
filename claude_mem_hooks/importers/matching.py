"""Which arrivals are here already, and what the others will be called."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from claude_mem_hooks import files
from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.store import MAX_CARD_BYTES, Store, limit_passed
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers.arrival import Arrival, content_hash, gist, parse
from claude_mem_hooks.importers.ledger import Earlier
from claude_mem_hooks.importers.links import Renames

_LONGEST_STEM = 240  # bytes


class Existing:
    """The cards there are, read without an index: building one takes longer than the import."""

    def __init__(self, stores: Iterable[Store]) -> None:
        self.ids: set[str] = set()
        self.cards: dict[str, Card] = {}
        self._signatures = {shelf: shelf.scan() for shelf in stores}
        for shelf, names in self._signatures.items():
            for name in sorted(names):
                if (card_id := shelf.id_of(name)) not in self.ids:
                    self.ids.add(card_id)
                    with contextlib.suppress(CmhError, OSError):
                        self.cards[card_id] = parse(files.decode(shelf.read(name)))[0]
        self.gists = {card_id: gist(card) for card_id, card in self.cards.items()}
        self.superseded = {old for card in self.cards.values() for old in card.supersedes}

    def check_room(self, arrivals: Collection[Arrival]) -> None:
        """No command reads a shelf that is past its limits, not even `forget`."""
        for shelf, signatures in self._signatures.items():
            sizes = [size for _, size, _, _ in signatures.values() if size <= MAX_CARD_BYTES]
            sizes += [len(a.text.encode(a.record.encoding)) for a in arrivals if a.shelf == shelf]
            if limit := limit_passed(len(sizes), sum(sizes)):
                raise CmhError(f"{shelf.root} would hold more than {limit}; nothing was imported")


class Matching:
    """Each card here stands for one arrival at most: a value can change and change back."""

    def __init__(
        self, store: Existing, arrivals: Sequence[Arrival], earlier: Mapping[Arrival, Earlier]
    ) -> None:
        self._store, self._arrivals = store, arrivals
        self._free = dict(store.gists)
        self.known: dict[Arrival, str] = {}  # to the id of the card that is here
        self.revised: dict[Arrival, str] = {}  # to the id of its untouched earlier version
        self.names: dict[Arrival, str] = {}  # of those to be written
        self._by_history(earlier)
        trusted = set(self.known)
        self._by_name()
        self._by_gist()
        self._name_the_rest()
        self._tell_apart_by_links(trusted)

    def id_of(self, arrival: Arrival) -> str:
        return self.known.get(arrival) or arrival.shelf.id_of(self.names[arrival])

    def renames(self) -> Renames:
        return Renames({a.record.former_id: self.id_of(a) for a in reversed(self._arrivals)})

    def _unknown(self) -> list[Arrival]:
        return [arrival for arrival in self._arrivals if arrival not in self.known]

    def _claim(self, arrival: Arrival, card_id: str) -> bool:
        outdated = arrival in self.revised and (
            card_id in self._store.superseded or card_id == self.revised[arrival]
        )
        if outdated or self._free.get(card_id) not in arrival.gists:
            return False
        self.known[arrival] = card_id
        del self._free[card_id]
        return True

    def _by_history(self, earlier: Mapping[Arrival, Earlier]) -> None:
        for arrival, then in earlier.items():
            if then.said == files.digest(arrival.text):
                self.known[arrival] = then.id
                self._free.pop(then.id, None)
            elif (card := self._store.cards.get(then.id)) and content_hash(
                card
            ) == then.content_hash:
                self.revised[arrival] = then.id

    def _by_name(self) -> None:
        for arrival in self._unknown():
            other = arrival.shelf.id_of(_other_name(arrival.name, arrival.text))
            if not self._claim(arrival, other):
                self._claim(arrival, arrival.id)

    def _by_gist(self) -> None:
        """Cards that were moved or renamed, or that came from another source."""
        alike = defaultdict(list)
        for card_id, said in reversed(self._free.items()):
            alike[_kind(card_id, said, self._store.cards[card_id])].append(card_id)
        for arrival in self._unknown():
            for said in arrival.gists:
                found = alike.get(_kind(arrival.id, said, arrival.card))
                if found and self._claim(arrival, found[-1]):
                    found.pop()
                    break

    def _name_the_rest(self) -> None:
        self.names, taken = {}, set(self._store.ids)
        for arrival in self._unknown():
            name, shelf, salt = arrival.name, arrival.shelf, ""
            while shelf.id_of(name) in taken or os.path.lexists(f"{shelf.root}/{name}"):
                name, salt = _other_name(arrival.name, arrival.text + salt), f"{len(taken)}{name}"
            taken.add(shelf.id_of(name))
            self.names[arrival] = name

    def _tell_apart_by_links(self, trusted: set[Arrival]) -> None:
        renames, cards = self.renames(), self._store.cards
        differing = [
            arrival
            for arrival, card_id in self.known.items()
            if arrival not in trusted
            and not any(
                renames.leads_alike(card.text, arrival.record.former_id, cards[card_id].text)
                for card in (arrival.card, arrival.original)
            )
        ]
        for arrival in differing:
            del self.known[arrival]
        if differing:
            self._name_the_rest()


def _kind(card_id: str, said: str, card: Card) -> tuple[bool, str, float]:
    # Where a card takes another's place, the same words on another day are another card.
    when = card.created if card.key or card.supersedes else 0
    return card_id.startswith(PERSONAL_PREFIX), said, when


def _other_name(name: str, text: str) -> str:
    """The same in every clone and on every run."""
    folder, slash, file = name.rpartition("/")
    stem = file[:-3].encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{folder}{slash}{stem}-{files.digest(text)[:6]}.md"
