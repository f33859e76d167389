"""Forgotten cards, as salted hashes of their words: enough to know one again, not to read it."""

import hashlib

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.workspace import Workspace

_KNOWN_SHARE = 0.8


class Tombstones:
    def __init__(self, workspace: Workspace) -> None:
        self._db, self._project = workspace.db, workspace.project.id
        self._salt = self._db.get("salt")
        sql = "SELECT hashes FROM tombstones WHERE project IN (?, '')"
        self._forgotten = [set(row.split()) for row in self._db.column(sql, self._project)]

    def add(self, stored: StoredCard) -> None:
        if stored.card.type != "session":
            hashes = " ".join(sorted(map(self._hash, Statement.of(stored.card.text[:2000]).topic)))
            project = "" if stored.store.is_personal else self._project
            self._db.run("INSERT INTO tombstones VALUES (?, ?, 0)", project, hashes)

    def cover(self, statement: Statement) -> bool:
        """A statement with another number is the correction of a forgotten card, not its return."""
        words = set(map(self._hash, statement.topic))
        values = {self._hash(word) for word in statement.topic if word[0].isdigit()}
        return any(
            values <= forgotten
            and len(words & forgotten) >= max(_KNOWN_SHARE * len(words), len(forgotten) / 3, 1)
            for forgotten in self._forgotten
        )

    def _hash(self, word: str) -> str:
        return hashlib.blake2b(word.encode(), key=self._salt, digest_size=4).hexdigest()
