"""A linear classifier of clauses, a second opinion to the rules of `wishes.py`.

`benchmarks/fit_wishes.py` fits its weights, `text/words/wish_weights.txt`.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import fsum
from typing import NamedTuple

from claude_mem_hooks.text.tokens import word_list
from claude_mem_hooks.transcripts.wish_words import Clause, words_of

THRESHOLD = 1.0  # log odds against "no wish"
_SURE = 4.0  # log odds of one kind of wish against the other
_STEM = 6  # characters of a word that count
_NEIGHBOURS = 2  # clauses on either side


class Opinion(NamedTuple):
    clause: Clause
    is_private: bool  # if not, it is a retraction
    is_sure: bool  # of which of the two it is


def opinion_of(candidates: list[tuple[Clause, set[str]]]) -> Opinion | None:
    """The clause that is likeliest to hold a wish, if any is likely."""
    scores = [_log_odds(features) for _, features in candidates]
    best = max(scores, key=max, default=(0, 0))
    if max(best) <= THRESHOLD:
        return None
    private, retract = map(max, zip(*scores, strict=True))
    clause, _ = candidates[scores.index(best)]
    return Opinion(clause, private > retract, abs(private - retract) > _SURE)


def clause_features(plain: str, clauses: list[Clause], *, is_sensitive: bool) -> list[set[str]]:
    size = sum(clause.letters.count("x") for clause in clauses).bit_length()
    shared = {"bias", f"size {min(size, 6)}", f"sensitive {is_sensitive:d}"}
    return [
        {
            *shared,
            *_of_words(plain, clause),
            *_of_letters(clause.letters, size),
            *_of_place(clauses, place),
        }
        for place, clause in enumerate(clauses)
    ]


def _of_words(plain: str, clause: Clause) -> Iterator[str]:
    words = words_of(plain[clause.start : clause.end])
    stems = ['"' if word[0] == "\0" else word[:_STEM] for word in words]
    yield from (f"word {stem}" for stem in stems)
    yield from (f"word {first} {second}" for first, second in pairwise(["^", *stems, "$"]))
    if plain.startswith(":", clause.end):
        yield "colon"


def _of_letters(letters: str, message_size: int) -> Iterator[str]:
    shape = f"^{re.sub('xxx+', 'xx', letters)}$"
    for length in (1, 2, 3):
        yield from (f"run {shape[at : at + length]}" for at in range(len(shape) - length + 1))
    others, listed = letters.count("x"), letters.replace("x", "")
    yield f"others {min(others, 6)}"
    for at, letter in enumerate(listed):
        yield from (f"pair {letter}{later}" for later in listed[at + 1 : at + 5])
        yield f"clause {letter}{min(others.bit_length(), 3)}"
        yield f"message {letter}{min(message_size // 2, 3)}"


def _of_place(clauses: list[Clause], place: int) -> Iterator[str]:
    before = clauses[max(0, place - _NEIGHBOURS) : place]
    after = clauses[place + 1 : place + 1 + _NEIGHBOURS]
    yield f"place {bool(before):d}{bool(after):d}"
    yield from (f"near {letter}" for other in before + after for letter in set(other.letters))


def _log_odds(features: set[str]) -> tuple[float, float]:
    """That a clause asks for privacy, and that it takes something back."""
    weights = _weights()
    known = [weights[feature] for feature in features if feature in weights]
    return fsum(pair[0] for pair in known), fsum(pair[1] for pair in known)


@cache
def _weights() -> dict[str, tuple[float, float]]:
    rows = (line.split("\t") for line in word_list("wish_weights.txt"))
    return {feature: (float(private), float(retract)) for feature, private, retract in rows}
