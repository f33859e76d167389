"""Forgotten cards, as salted hashes of their words: enough to recognise one, not to read it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.db import Database
from claude_mem_hooks.text import split_sentences
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.text.tokens import concept
from claude_mem_hooks.transcripts import Turn

# To match, a text must have this share of the shorter text's words, and this of the tombstone's.
Shares = tuple[float, float]
_FOR_A_CARD, _FOR_A_SENTENCE = (0.6, 0.5), (0.7, 0.6)
_SHARE_IN_ITS_SESSION = 0.6
_ONE_EXCHANGE_SECONDS = 60
_NO_NUMBER = "-"  # among the hashes of a text that had no number


@dataclass(frozen=True)
class Tombstone:
    project: str  # empty for a personal card
    hashes: frozenset[str]
    at: float  # when it was forgotten
    session: str = ""  # that the card came from
    is_subject: bool = False  # of "forget what I told you about…", which covers only the past
    said_at: float = 0  # the time of the card's own turn; not stored


@dataclass
class Tombstones:
    salt: bytes
    items: list[Tombstone] = field(default_factory=list)

    @classmethod
    def load(cls, db: Database, project: str) -> "Tombstones":
        rows = db.rows("SELECT * FROM tombstones WHERE project IN (?, '')", project)
        items = [Tombstone(owner, frozenset(text.split()), *rest) for owner, text, *rest in rows]
        return cls(db.get("salt"), items)

    def hashes(self, text: str) -> frozenset[str]:
        said = Statement(text)
        hashes = frozenset(_hash(concept(word), self.salt) for word in said.topic)
        return hashes if said.numbers else hashes | {_NO_NUMBER}

    def since(self, moment: float) -> "Tombstones":
        return Tombstones(self.salt, [t for t in self.items if int(t.at) > moment])

    def matching(self, text: str, session: str, shares: Shares = _FOR_A_CARD) -> list[Tombstone]:
        if not self.items:
            return []
        said = Statement(text)
        # Format 2 hashed the words themselves, and not their concepts.
        words = [{_hash(w, self.salt), _hash(concept(w), self.salt)} for w in said.topic]
        numbers = {_hash(number, self.salt) for number in said.numbers}
        return [t for t in self.items if _matches(words, numbers, t, session, shares)]

    def removed_from(self, text: str, session: str) -> str:
        """The text without the sentences that say what was forgotten."""
        pieces = split_sentences(text) if self.items else [text]
        return "".join(s for s in pieces if not self.matching(s, session, _FOR_A_SENTENCE))

    def removed_from_turn(self, turn: Turn, session: str) -> Turn:
        if turn.kind == "edit" or not self.items:  # an edit's text is only a path
            return turn
        # The looser match for a card's own session applies only near the card's own turn.
        moment = dates.time_of(turn.at)
        items = [
            t if abs(t.said_at - moment) <= _ONE_EXCHANGE_SECONDS else replace(t, session="")
            for t in self.items
        ]
        clean = Tombstones(self.salt, items).removed_from
        text, error = clean(turn.text, session), clean(turn.error, session)
        return msgspec.structs.replace(turn, text=text, error=error)


def _matches(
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
