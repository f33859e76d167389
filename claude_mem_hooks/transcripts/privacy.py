"""Takes out of a session what its user asked not to be kept, and the echoes of it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, groupby

from msgspec.structs import replace

from claude_mem_hooks.text import split_sentences, tokens
from claude_mem_hooks.text.tokens import segmenter
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.wishes import Wish, is_wish_word, names_a_concept, wish_of

__all__ = ["Wish", "filter_turns", "is_wish", "wish_of"]

_MARKER = "[redacted:private]"
_WORK = frozenset({"command", "edit"})
_PRIVATE_BLOCK = re.compile(r"(?<!\w)<private ?>(.*?)(?:</private ?>|\Z)", re.I | re.S | re.A)
# The parts of `umbrella_export` and `UmbrellaExport` are words too. Markers are passed over.
_WORD = re.compile(
    rf"\[redacted:[a-z-]+\]|</?(?i:private) ?>|[A-Za-z]+n['’]t\b|[{tokens.HAN}]+|\d+(?:[.,]\d+)*"
    rf"|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{tokens.HAN}]+"
)
_LONGEST_CHINESE_WORD = 6


@dataclass
class _Exchange:
    """A message of the user's, and all that follows it up to the next."""

    turns: list[Turn]
    is_hidden: bool = False
    said: str = field(init=False)

    def __post_init__(self) -> None:
        self.said = self.turns[0].text if self.turns[0].kind == "user" else ""

    def drop_words(self) -> None:
        """An answer may retell anything in other words, so only the work stays."""
        self.turns = [turn for turn in self.turns if turn.kind in _WORK]
        self.is_hidden = True

    def drop_echoes(self, words: set[str]) -> None:
        self.turns = [t for t in self.turns if t.kind == "user" or not words & _keys(t.text)]


def filter_turns(turns: Sequence[Turn]) -> list[Turn]:
    """A whole session's turns, before redaction, as the user wants them kept. Ids do not change."""
    exchanges = _exchanges(turns)
    secrets = _Secrets()
    standing: list[_Exchange] = []
    is_announced = False
    for exchange in exchanges:
        wish = wish_of(exchange.said) or (Wish("private") if is_announced else None)
        is_announced = bool(wish and wish.reach == "next")
        if wish and wish.kind == "private":
            for private in (standing[-1:] if wish.reach == "previous" else []) + [exchange]:
                secrets.learn(private.said)
                private.drop_words()
        elif wish:
            _take_back(wish, exchange, standing)
        for block in _PRIVATE_BLOCK.findall(exchange.said):
            secrets.learn(block)
        if not wish or wish.rest or wish.kind == "private":
            standing.append(exchange)
    secrets.spare_project_words(exchanges)
    return [kept for exchange in exchanges for kept in secrets.removed_from(exchange.turns)]


def is_wish(message: str) -> bool:
    """Whether it asks that anything be kept out of memory."""
    return bool(wish_of(message) or _PRIVATE_BLOCK.search(message))


def _exchanges(turns: Sequence[Turn]) -> list[_Exchange]:
    groups: list[list[Turn]] = []
    for turn in turns:
        if turn.kind == "user" or not groups:
            groups.append([])
        groups[-1].append(turn)
    return [_Exchange(group) for group in groups]


def _take_back(wish: Wish, exchange: _Exchange, standing: list[_Exchange]) -> None:
    gone = _keys(exchange.said)
    if wish.kind == "forget":
        _forget(set(tokens.words(wish.subject)), standing)
    elif wish.reach == "previous" and standing:
        previous = standing.pop()
        gone |= _keys(previous.said)
        previous.drop_words()
        previous.turns = [turn for turn in previous.turns if not _retells(turn, previous.said)]
    request, *answers = exchange.turns
    # What comes before the first piece of work is the answer to the wish.
    work = next((n for n, turn in enumerate(answers) if turn.kind in _WORK), len(answers))
    exchange.turns = answers[work:]
    if wish.rest:
        exchange.turns.insert(0, replace(request, text=wish.rest))
        exchange.said = wish.rest
    else:
        exchange.drop_words()
    exchange.drop_echoes({word for word in gone - _keys(wish.rest) if not _is_everyday(word)})


def _retells(turn: Turn, said: str) -> bool:
    """As `echo "releases are on Thursdays" >> NOTES.md` does."""
    words = set(tokens.words(said))
    return turn.kind == "command" and len(words & set(tokens.words(turn.text))) > len(words) / 2


def _forget(subject: set[str], exchanges: list[_Exchange]) -> None:
    """What was said of the subject earlier in the session must not become a card later."""

    def is_on_subject(text: str) -> bool:
        return len(subject & set(tokens.words(text))) > len(subject) / 2

    for exchange in exchanges:
        if is_on_subject(exchange.said):
            request = exchange.turns[:1]
            exchange.drop_words()
            exchange.turns = [turn for turn in exchange.turns if not is_on_subject(turn.text)]
            exchange.said = "".join(filterfalse(is_on_subject, split_sentences(exchange.said)))
            if exchange.said.strip() and request and request[0].kind == "user":
                exchange.turns.insert(0, replace(request[0], text=exchange.said.strip()))


class _Secrets:
    """The distinctive words of private text."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._words: set[str] = set()

    def learn(self, text: str) -> None:
        for word in _words(text):
            if not _is_everyday(key := _key(word)) and not is_wish_word(word.lower()):
                (self._names if word[0].isupper() or word[0].isdigit() else self._words).add(key)

    def spare_project_words(self, exchanges: list[_Exchange]) -> None:
        """A word is the project's if the user says it openly, or work used it before the secret."""
        if not (self._names or self._words):
            return
        is_told = False
        for exchange in exchanges:
            is_told = is_told or exchange.is_hidden or bool(_PRIVATE_BLOCK.search(exchange.said))
            for turn in exchange.turns:
                if not is_told or turn.kind == "user":
                    used = _keys(_PRIVATE_BLOCK.sub(" ", turn.text))
                    self._words -= used
                    self._names -= used if turn.kind in _WORK else set()
        self._words |= self._names

    def removed_from(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        for turn in turns:
            if not self._words:
                yield turn
            elif (text := self._scrub(turn.text)) == turn.text or turn.kind != "edit":
                error, branch = self._scrub(turn.error), self._scrub(turn.branch)
                yield replace(turn, text=text, error=error, branch=branch)

    def _scrub(self, text: str) -> str:
        return _WORD.sub(lambda word: self._scrub_word(word[0]), text)

    def _scrub_word(self, word: str) -> str:
        if not tokens.is_chinese(word):
            return _MARKER if _key(word) in self._words else word
        plain, hidden = tokens.simplified(word), set[int]()
        for start in range(len(word)):
            for end in range(start + 2, min(start + _LONGEST_CHINESE_WORD, len(word)) + 1):
                if plain[start:end] in self._words:
                    hidden.update(range(start, end))
        runs = groupby(enumerate(word), key=lambda item: item[0] in hidden)
        return "".join(_MARKER if hide else "".join(c for _, c in run) for hide, run in runs)


def _words(text: str) -> Iterator[str]:
    for word in _WORD.findall(text):
        if tokens.is_chinese(word):
            yield from _chinese_words(tokens.simplified(word))
        elif (
            len(word) > 2
            and word[0] not in "[<"
            and re.sub("['’]", "", word.lower()) not in tokens.stop_words()
        ):
            yield word


def _chinese_words(run: str) -> Iterator[str]:
    """A name that the dictionary lacks comes as single characters, which are paired again."""
    previous, stop = "", tokens.stop_words()
    for word in segmenter().cut(run):
        is_lone = len(word) == 1 and word not in stop and not _is_everyday(word)
        if is_lone and previous:
            yield previous + word
        elif len(word) > 1 and word not in stop:
            yield word[:_LONGEST_CHINESE_WORD]
        previous = word if is_lone else ""


def _key(word: str) -> str:
    return tokens.stem(word.lower().replace(",", ""))


def _keys(text: str) -> set[str]:
    return set(map(_key, _words(text)))


def _is_everyday(key: str) -> bool:
    """Whether the word belongs to any talk about software."""
    return key in tokens.common_words() or names_a_concept(key)
