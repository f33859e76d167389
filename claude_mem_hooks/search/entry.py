"""A card's file, analysed for searching. Its passages are the rows of the index."""

from collections import Counter

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.catalog import folders_of
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import split_passages
from claude_mem_hooks.text.tokens import term_counts, term_id

_HEADING_REPEATS = 2
# Every passage repeats the card's heading and labels, so they must stay small beside it.
_MOST_LABEL_CHARACTERS = 1500


class Passage(msgspec.Struct, array_like=True, frozen=True, gc=False):
    start: int
    end: int
    terms: bytes  # eight bytes each
    counts: bytes  # one byte each


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    digest: str
    card: Card | None  # None when it is withheld
    problems: list[front_matter.Problem]
    passages: list[Passage]


def unreadable(reason: str) -> Entry:
    return Entry("", None, [front_matter.Problem(1, reason)], [])


def analyse(name: str, data: bytes) -> Entry:
    try:
        card, problems = front_matter.parse(files.decode(data))
    except CmhError as error:
        return unreadable(str(error))
    if card is None:
        return Entry(files.digest(data), None, problems, [])
    labels = term_counts(label_text(card, name))
    for _ in range(_HEADING_REPEATS - 1):
        labels += term_counts(card.title)
    found = [
        _passage(start, end, term_counts(card.body[start:end]), labels)
        for start, end in split_passages(card.body)
    ]
    return Entry(files.digest(data), card, problems, found)


def label_text(card: Card, name: str) -> str:
    labels = [card.title, *card.files, *card.entities, *card.cues, *card.tags, *folders_of(name)]
    if not card.title and not card.created:  # a bare note often has its subject in its name
        labels.append(name.rpartition("/")[2].removesuffix(".md"))
    return "\n".join(labels)[:_MOST_LABEL_CHARACTERS]


def _passage(start: int, end: int, counts: Counter[str], labels: Counter[str]) -> Passage:
    counts.update(labels)
    capped = bytes(min(count, 255) for count in counts.values())
    return Passage(start, end, b"".join(map(term_id, counts)), capped)


def meaning_text(card: Card, passage: Passage) -> str:
    """What is embedded for a passage."""
    lines = [card.title, card.body[passage.start : passage.end].strip(), *card.cues]
    return "\n".join(filter(None, lines))
