"""What a shared card must not give away in passing, in its cues or in a session's summary."""

from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.text.similarity import Statement, compare


class Discretion:
    def __init__(self, tombstones: Tombstones) -> None:
        self._tombstones = tombstones
        self._private: list[Statement] = []
        self._withheld: list[Statement] = []
        self._outdated: list[Statement] = []

    def keep_private(self, text: str) -> None:
        self._private.append(Statement.of(text))

    def withhold(self, text: str) -> None:
        """A fact that is pending, or gets no card."""
        self._withheld.append(Statement.of(text))

    def outdate(self, text: str) -> None:
        """A fact that was overturned. Its subject may still be spoken of."""
        self._outdated.append(Statement.of(text))

    def may_cue(self, text: str) -> bool:
        statement = Statement.of(text)
        return not statement.retells(self._private) and not self._tombstones.cover(statement)

    def may_tell(self, text: str) -> bool:
        statement = Statement.of(text)
        is_stale = any(
            compare(statement, old) in ("same", "adds") or old.words <= statement.words
            for old in self._outdated
        )
        return (
            bool(text)
            and self.may_cue(text)
            and not (is_stale or statement.retells(self._withheld))
        )
