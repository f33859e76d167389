"""Holding a distiller's facts to the conversation that they claim to come from."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from claude_mem_hooks.distill.notes import Fact
from claude_mem_hooks.recall import tokens
from claude_mem_hooks.transcripts.turn import Turn

LEAST_IMPORTANCE = 3
PENDING_BELOW = 0.6
_UNPROVEN_CONFIDENCE = 0.5
_SHORTEST_QUOTE = 3
_NUMBER = re.compile(r"\d{3,}")


def supported(facts: Sequence[Fact], turns: Sequence[Turn], known: str = "") -> Iterator[Fact]:
    """`known` is further text that the distiller was shown, and may have taken values from."""
    said = [_letters(f"{turn.text} {turn.error}") for turn in turns]
    everything = " ".join([*said, _letters(known)])
    for fact in facts:
        position = _position(fact, said)
        if position is None or (fact.importance < LEAST_IMPORTANCE and fact.relation == "new"):
            continue
        if not fact.text.strip():
            continue
        by_user = turns[position].kind == "user"
        if not by_user and (fact.personal or fact.type == "preference"):
            continue
        values = [*_NUMBER.findall(fact.text), *filter(_is_code, tokens.identifiers(fact.text))]
        proven = all(_letters(value) in everything for value in values)
        yield replace(
            fact,
            turn=position,
            type="fact" if fact.type == "constraint" and not by_user else fact.type,
            importance=min(max(fact.importance, 1), 5),
            confidence=max(min(fact.confidence, 1 if proven else _UNPROVEN_CONFIDENCE), 0),
            files=[path for path in fact.files if _letters(path) in everything],
            entities=[name for name in fact.entities if _letters(name) in everything],
        )


def _position(fact: Fact, said: list[str]) -> int | None:
    """Models miscount, so the quote decides where it and the number disagree."""
    quote = _letters(fact.quote)
    if len(quote) < _SHORTEST_QUOTE:
        return None
    holders = [position for position, text in enumerate(said) if quote in text]
    return min(holders, key=lambda position: abs(position - fact.turn), default=None)


def _is_code(identifier: str) -> bool:
    """Not `read/write` or `out-of-date`, which a model may well coin."""
    return "_" in identifier or "." in identifier


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", tokens.fold(text).lower())
