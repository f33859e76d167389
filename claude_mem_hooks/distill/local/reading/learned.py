"""What was learned from labelled sessions: which sentences last, and which clauses are asides.

`benchmarks/fit_distiller.py` writes the weights.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files

import msgspec

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import Mark
from claude_mem_hooks.distill.local.reading.asides import AsideOdds
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence
from claude_mem_hooks.text.tokens import identifiers
from claude_mem_hooks.transcripts.turn import Turn

Encode = Callable[[str], Iterable[float]]

SPEAKS = 2  # the value of the clue that every sentence has, which carries the bias
_MOST_CLAUSES = 400  # each takes about 5 ms; past that, wording alone decides


class Weights(msgspec.Struct):
    """In log-odds."""

    lasting: dict[str, float]  # by clue
    aside: list[float]  # by dimension of the embedding
    aside_bias: float


@cache
def _weights() -> Weights:
    data = files(__package__).joinpath("weights.json").read_bytes()
    return msgspec.json.decode(data, type=Weights)


def aside_judge(encode: Encode) -> AsideOdds:
    """For one session. Asides can be about anything, so no list of words finds them."""
    known: dict[str, float] = {}

    def aside_odds(clause: str) -> float:
        if clause not in known and len(known) < _MOST_CLAUSES:
            pairs = zip(encode(prose.bare(clause)), _weights().aside, strict=True)
            known[clause] = sum(x * weight for x, weight in pairs) + _weights().aside_bias
        return known.get(clause, -math.inf)

    return aside_odds


def weigh(turns: Sequence[Turn], exchanges: Sequence[Exchange]) -> None:
    weights = _weights().lasting
    for sentence, clues in clues_of(turns, exchanges):
        sentence.odds = sum(weights.get(name, 0) * value for name, value in clues.items())


def clues_of(
    turns: Sequence[Turn], exchanges: Sequence[Exchange]
) -> Iterator[tuple[Sentence, dict[str, float]]]:
    """A clue has a weight for each speaker."""
    guessed: frozenset[str] = frozenset()
    for exchange in exchanges:
        for speaker, sentences in ("user", exchange.said), ("assistant", exchange.replies):
            for sentence in sentences:
                clues = _wording(sentence) | _place(sentence, turns)
                clues |= {"opening": exchange.is_first, "acted": bool(exchange.actions)}
                clues |= {"first": sentence is sentences[0], "last": sentence is sentences[-1]}
                clues["guessed"] = len(sentence.topic & guessed) / max(len(sentence.topic), 1)
                if sentence.has(Mark.HEDGE):
                    guessed = sentence.topic
                yield sentence, {f"{speaker} {name}": value for name, value in clues.items()}


def _wording(sentence: Sentence) -> dict[str, float]:
    return {str(mark.name).lower(): 0.7 for mark in sentence.marks} | {
        "tied": bool(sentence.values or sentence.echoed),
        "speaks": SPEAKS,
        "values": min(sentence.values, 2) / 2,
        "identifier": bool(identifiers(sentence.text)),
        "width": min(prose.width(sentence.text), 80) / 60,
        "topic": min(len(sentence.topic), 8) / 4,
        "echoed": len(sentence.echoed) / max(len(sentence.topic), 1),
        "clauses": min(len(prose.split_clauses(sentence.text)), 3) / 2,
    }


def _place(sentence: Sentence, turns: Sequence[Turn]) -> dict[str, float]:
    def kind(step: int) -> str:
        return turns[sentence.turn + step].kind if 0 <= sentence.turn + step < len(turns) else "end"

    return {f"after {kind(-1)}": 1, f"before {kind(1)}": 1, f"two before {kind(2)}": 0.5}
