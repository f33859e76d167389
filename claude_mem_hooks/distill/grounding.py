"""Holding a distiller's notes to the conversation that they claim to come from."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from claude_mem_hooks.distill.notes import Fact, Notes
from claude_mem_hooks.text import pastes, tokens
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts.turn import Turn

LEAST_IMPORTANCE = 3
_UNPROVEN_CONFIDENCE = 0.5
_SHORTEST_QUOTE = 3
_FEWEST_WORDS, _LEAST_SHARE = 3, 0.7  # of a loose quote, or of the fact's own text
_NUMBER = re.compile(r"\d{3,}")


class Grounding:
    """`known` is further text that the distiller was shown, and may have taken values from."""

    def __init__(self, turns: Sequence[Turn], known: str = "") -> None:
        self._turns = turns
        self._said = [_letters(f"{turn.text} {turn.error}") for turn in turns]
        self._everything = " ".join([*self._said, _letters(known)])

    def is_invented(self, notes: Notes) -> bool:
        """Whether it has facts, and none of them comes from the conversation."""
        return bool(notes.facts) and all(self._position(fact) is None for fact in notes.facts)

    def checked(self, notes: Notes) -> Notes:
        """What a fact may not say, a summary may not either."""
        verdicts = [(fact, self._checked(fact)) for fact in notes.facts]
        refused = [Statement(fact.text) for fact, kept in verdicts if not kept]

        def allowed(lines: Iterable[str]) -> list[str]:
            proven = filter(self._is_proven, lines)
            return [line for line in proven if not Statement(line).retells(refused)]

        summaries = [
            replace(
                summary,
                title="".join(allowed([summary.title])),
                goal="".join(allowed([summary.goal])),
                outcome="".join(allowed([summary.outcome])),
                decisions=allowed(summary.decisions),
                next_steps=allowed(summary.next_steps),
            )
            for summary in notes.summaries
        ]
        return Notes(summaries, [kept for _, kept in verdicts if kept])

    def _checked(self, fact: Fact) -> Fact | None:
        position = self._position(fact)
        is_trivial = fact.importance < LEAST_IMPORTANCE and fact.relation == "new"
        if position is None or is_trivial or fact.relation == "doubts":
            return None
        is_own = _is_users_own(fact, self._turns[position])
        if not is_own and (fact.personal or fact.type == "preference"):
            return None
        proven = self._is_proven(fact.text)
        return replace(
            fact,
            turn=position,
            told=is_own,
            type="fact" if fact.type == "constraint" and not is_own else fact.type,
            importance=min(max(fact.importance, 1), 5),
            confidence=max(min(fact.confidence, 1 if proven else _UNPROVEN_CONFIDENCE), 0),
            files=list(filter(self._was_said, fact.files)),
            entities=list(filter(self._was_said, fact.entities)),
        )

    def _is_proven(self, text: str) -> bool:
        values = [*_NUMBER.findall(text), *filter(_is_code, tokens.identifiers(text))]
        return all(map(self._was_said, values))

    def _was_said(self, value: str) -> bool:
        return _letters(value) in self._everything

    def _position(self, fact: Fact) -> int | None:
        """Models miscount, so the words decide where they and the number disagree."""
        if not fact.text.strip():
            return None
        holders = [n for n, said in enumerate(self._said) if _quotes(fact, said)]
        if not holders:  # small models paraphrase
            claims = _claims(fact)
            holders = [n for n, words in enumerate(self._words) if _bears_out(words, claims)]
        return min(holders, key=lambda position: abs(position - fact.turn), default=None)

    @cached_property
    def _words(self) -> list[set[str]]:
        return [set(tokens.words(f"{turn.text} {turn.error}")) for turn in self._turns]


def _is_users_own(fact: Fact, turn: Turn) -> bool:
    """Said by the user, as opposed to pasted by them."""
    if turn.kind != "user":
        return False
    own = pastes.removed(turn.text)
    return _quotes(fact, _letters(own)) or _bears_out(set(tokens.words(own)), _claims(fact))


def _quotes(fact: Fact, letters: str) -> bool:
    quote = _letters(fact.quote)
    return len(quote) >= _SHORTEST_QUOTE and quote in letters


def _claims(fact: Fact) -> list[set[str]]:
    claims = (set(tokens.words(text)) for text in (fact.quote, fact.text))
    return [claim for claim in claims if len(claim) >= _FEWEST_WORDS]


def _bears_out(words: set[str], claims: list[set[str]]) -> bool:
    return any(len(claim & words) >= _LEAST_SHARE * len(claim) for claim in claims)


def _is_code(identifier: str) -> bool:
    """Not `read/write` or `out-of-date`, which a model may well coin."""
    return "_" in identifier or "." in identifier


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", tokens.fold(text).lower())
