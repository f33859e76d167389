"""Holding a distiller's notes to the conversation that they claim to come from."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from claude_mem_hooks.distill import local
from claude_mem_hooks.distill.notes import Fact, Notes
from claude_mem_hooks.text import pastes, tokens
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn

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
        if (position := self._position(fact)) is None:
            return None
        turn = self._turns[position]
        # A script speaks as the user, and its orders hold for its own run.
        is_scripted = turn.unattended and turn.kind == "user"
        is_own = _is_users_own(fact, turn) and (
            not is_scripted or local.asks_to_remember(turn.text)
        )
        if fact.personal and (is_scripted or not is_own):
            return None
        if is_scripted and not is_own and _rests_on(fact, " ".join(local.orders_in(turn.text))):
            return None
        return replace(
            fact,
            turn=position,
            told=is_own,
            type="fact" if fact.type == "constraint" and not is_own else fact.type,
            is_proven=self._is_proven(fact.text),
            files=list(filter(self._was_said, fact.files)),
        )

    def _is_proven(self, text: str) -> bool:
        """`Message.Parse` may have been said as `Message` and `Parse`."""
        names = filter(_is_code, tokens.identifiers(text))
        parts = (part for name in names for part in re.split(r"[./:]+", name))
        return all(map(self._was_said, [*_NUMBER.findall(text), *parts]))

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
    return turn.kind == "user" and _rests_on(fact, pastes.removed(turn.text))


def _rests_on(fact: Fact, text: str) -> bool:
    return _quotes(fact, _letters(text)) or _bears_out(set(tokens.words(text)), _claims(fact))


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
