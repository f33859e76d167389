"""What became of each card that was considered for a prompt, for `cmh why`."""

from functools import lru_cache

from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.select import Selection
from claude_mem_hooks.text import tokens
from claude_mem_hooks.text.terms import term_id, weighted_terms
from claude_mem_hooks.views import Recollection, Verdict

_MOST_WORDS, _READ_CHARACTERS = 6, 2000
_LEAST_SHARE = 0.5  # of a word's weight; less is one character of a Chinese word


def verdicts(chosen: Selection, recollection: Recollection) -> list[Verdict]:
    tiers = {card.id: ("given", "full") for card in recollection.cards}
    tiers |= {card.id: ("named", "named") for card in recollection.named}
    wanted = [(hit, "past recall_max_tokens") for hit in chosen.full + chosen.named]
    return [
        Verdict(hit.stored.id, round(hit.score, 3), *tiers.get(hit.stored.id, (reason, "")))
        for hit, reason in wanted + chosen.held_back
    ]


def add_words(index: Index, prompt: str, found: list[Verdict]) -> None:
    """They are worked out when asked for, so that what erases a prompt leaves none of them."""
    words = dict.fromkeys(tokens.spellings(prompt[:_READ_CHARACTERS]))
    for verdict in found:
        held = b"".join(index.passages[row].terms for row in index.rows_of.get(verdict.card, ()))
        shared = {word: weight for word in words if (weight := _shared_weight(word, held))}
        verdict.words = sorted(shared, key=lambda word: -shared[word])[:_MOST_WORDS]


def _shared_weight(word: str, held: bytes) -> float:
    terms = _terms_of(word)
    shared = sum(weight for term, weight in terms.items() if term in held)
    return shared if shared > _LEAST_SHARE * min(sum(terms.values()), 1) else 0


@lru_cache(maxsize=1000)
def _terms_of(word: str) -> dict[bytes, float]:
    return {term_id(term): weight for term, weight in weighted_terms(word)}
