"""Forgotten cards, as salted hashes of their words: enough to know one again, not to read it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from claude_mem_hooks.db import Database
from claude_mem_hooks.text import split_sentences
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.text.tokens import concept

# What makes a card, or a sentence, the forgotten one: the share of the shorter text's words that
# they have in common, and the share of the forgotten one's.
_CARD, _SENTENCE = (0.6, 0.5), (0.7, 0.6)
_SHARE_IN_ITS_SESSION = 0.6
Shares = tuple[float, float]
_ONE_EXCHANGE_SECONDS = 60
_NO_NUMBER = "-"


@dataclass(frozen=True)
class Tombstone:
    project: str  # empty for a personal card
    hashes: frozenset[str]
    at: float
    session: str  # that the card came from
    is_subject: bool  # of "forget what I told you about…", which covers only what came before
    said_at: float = 0  # when the card's turn was said; not stored


class Tombstones:
    def __init__(self, db: Database, items: Iterable[Tombstone] = ()) -> None:
        self._db, self._salt, self.items = db, db.get("salt"), list(items)

    @classmethod
    def load(cls, db: Database, project: str) -> "Tombstones":
        rows = db.rows("SELECT * FROM tombstones WHERE project IN (?, '')", project)
        return cls(
            db, (Tombstone(p, frozenset(hashes.split()), *rest) for p, hashes, *rest in rows)
        )

    def add(
        self,
        text: str,
        project: str,
        at: float,
        session: str = "",
        *,
        said_at: float = 0,
        is_subject: bool = False,
    ) -> None:
        said = Statement(text)
        hashes = {_hash(concept(word), self._salt) for word in said.topic}
        marked = frozenset(hashes if said.numbers else hashes | {_NO_NUMBER})
        self.items.append(Tombstone(project, marked, at, session, is_subject, said_at))

    def save(self) -> None:
        rows = ((t.project, " ".join(t.hashes), t.at, t.session, t.is_subject) for t in self.items)
        self._db.run_many("INSERT INTO tombstones VALUES (?, ?, ?, ?, ?)", rows)

    def since(self, moment: float) -> "Tombstones":
        return Tombstones(self._db, (t for t in self.items if int(t.at) > moment))

    def for_turn(self, moment: float) -> "Tombstones":
        """Far from the card's own turn, its session is judged as strictly as any other."""
        items = (
            t if abs(t.said_at - moment) <= _ONE_EXCHANGE_SECONDS else replace(t, session="")
            for t in self.items
        )
        return Tombstones(self._db, items)

    def matching(self, text: str, session: str, shares: Shares = _CARD) -> list[Tombstone]:
        if not self.items:
            return []
        said = Statement(text)
        # Format 2 hashed the words themselves, and not their concepts.
        words = [{_hash(w, self._salt), _hash(concept(w), self._salt)} for w in said.topic]
        numbers = {_hash(number, self._salt) for number in said.numbers}
        return [t for t in self.items if _resembles(words, numbers, t, session, shares)]

    def removed_from(self, text: str, session: str) -> str:
        """The text without the sentences that say what was forgotten."""
        pieces = split_sentences(text) if self.items else [text]
        return "".join(s for s in pieces if not self.matching(s, session, _SENTENCE))


def _resembles(
    words: list[set[str]], numbers: set[str], tombstone: Tombstone, session: str, shares: Shares
) -> bool:
    forgotten = tombstone.hashes - {_NO_NUMBER}
    shared = sum(not word.isdisjoint(forgotten) for word in words)
    if not shared or shared < min(2, len(forgotten)):
        return False
    if tombstone.is_subject:
        return shared > len(forgotten) * 2 / 3
    if numbers and numbers.isdisjoint(forgotten) and _NO_NUMBER not in tombstone.hashes:
        return False  # another number corrects a forgotten card, and does not bring it back
    shorter = min(len(words), len(forgotten))
    if session and session == tombstone.session:
        # The rest of that session is on the same subject, and shares a few words with any card.
        return shared >= max(_SHARE_IN_ITS_SESSION * shorter, min(len(forgotten) / 2, 4))
    of_shorter, of_forgotten = shares[0] * shorter, shares[1] * len(forgotten)
    return shared >= max(of_shorter, min(of_forgotten, 6), min(len(words) / 3, 3))


@lru_cache(maxsize=20_000)
def _hash(word: str, salt: bytes) -> str:
    return hashlib.blake2b(word.encode(), key=salt, digest_size=4).hexdigest()
