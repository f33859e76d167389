"""Takes out of a session what its user asked not to be kept, and whatever repeats it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, filterfalse, groupby

from msgspec.structs import replace

from claude_mem_hooks.text import split_sentences, tokens
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.wishes import Wish, is_wish_word, wish_of

_MARKER = "[redacted:private]"
_WORK = frozenset({"command", "edit"})
_PRIVATE_BLOCK = re.compile(r"(?<!\w)<private ?>(.*?)(?:</private ?>|\Z)", re.I | re.S | re.A)
# The parts of `umbrella_export` and `UmbrellaExport` are words too. Markers match, to be skipped.
_WORD = re.compile(
    rf"\[redacted:[a-z-]+\]|</?(?i:private) ?>|[A-Za-z]+n['’]t\b|[{tokens.HAN}]+|\d+(?:[.,]\d+)*"
    rf"|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{tokens.HAN}]+"
)
_LONGEST_CHINESE_WORD = 6


class _Exchange:
    """A message of the user's, and all that follows it up to the next."""

    def __init__(self, first: Turn) -> None:
        self.turns = [first]
        self.prompt = first.text if first.kind == "user" else ""
        self.is_hidden = False

    def hide(self) -> None:
        """An answer may repeat anything in other words, so only commands and edits stay."""
        self.turns = [turn for turn in self.turns if turn.kind in _WORK]
        self.is_hidden = True


def filter_turns(turns: Sequence[Turn]) -> list[Turn]:
    """A whole session's turns, before redaction, as the user wants them kept. Ids do not change."""
    exchanges = _exchanges(turns)
    secrets = _PrivateWords()
    earlier: list[_Exchange] = []  # those that a later wish can be about
    is_announced = False  # as by "my next message is off the record"
    for exchange in exchanges:
        wish = wish_of(exchange.prompt) or (Wish("private") if is_announced else None)
        is_announced = bool(wish and wish.reach == "next")
        if wish and wish.kind == "private":
            for private in (earlier[-1:] if wish.reach == "previous" else []) + [exchange]:
                secrets.add(private.prompt)
                private.hide()
        elif wish:
            _take_back(wish, exchange, earlier)
        for block in _PRIVATE_BLOCK.findall(exchange.prompt):
            secrets.add(block)
        if not wish or wish.rest or wish.kind == "private":
            earlier.append(exchange)
    secrets.discard_project_words(exchanges)
    return list(secrets.removed_from(turn for exchange in exchanges for turn in exchange.turns))


def is_wish(message: str) -> bool:
    """Whether it asks that anything be kept out of memory."""
    return bool(wish_of(message) or _PRIVATE_BLOCK.search(message))


def _exchanges(turns: Sequence[Turn]) -> list[_Exchange]:
    exchanges: list[_Exchange] = []
    for turn in turns:
        if turn.kind == "user" or not exchanges:
            exchanges.append(_Exchange(turn))
        else:
            exchanges[-1].turns.append(turn)
    return exchanges


def _take_back(wish: Wish, exchange: _Exchange, earlier: list[_Exchange]) -> None:
    """Removes what is retracted or to be forgotten, the wish itself, and the reply to it."""
    gone = _stems(exchange.prompt)
    if wish.kind == "forget":
        _forget(wish.subject, earlier)
    elif wish.reach == "previous" and earlier:
        previous = earlier.pop()
        gone |= _stems(previous.prompt)
        previous.hide()
        # As in `echo "releases are on Thursdays" >> NOTES.md`.
        repeats = _test_for(previous.prompt)
        previous.turns = [t for t in previous.turns if t.kind == "edit" or not repeats(t.text)]
    gone = {word for word in gone - _stems(wish.rest) if not _is_everyday(word)}
    request, *answers = exchange.turns
    from_first_work = dropwhile(lambda turn: turn.kind not in _WORK, answers)
    exchange.turns = [turn for turn in from_first_work if not gone & _stems(turn.text)]
    if wish.rest:
        exchange.turns.insert(0, replace(request, text=wish.rest))
        exchange.prompt = wish.rest
    else:
        exchange.hide()


def _forget(subject: str, exchanges: list[_Exchange]) -> None:
    """What was said of the subject earlier in the session must not become a card later."""
    is_on_subject = _test_for(subject)
    for exchange in exchanges:
        if is_on_subject(exchange.prompt):
            requests = [turn for turn in exchange.turns if turn.kind == "user"]
            exchange.hide()
            exchange.turns = [turn for turn in exchange.turns if not is_on_subject(turn.text)]
            exchange.prompt = "".join(filterfalse(is_on_subject, split_sentences(exchange.prompt)))
            if requests and (rest := exchange.prompt.strip()):
                exchange.turns.insert(0, replace(requests[0], text=rest))


def _test_for(subject: str) -> Callable[[str], bool]:
    """A test of whether a text has most of the subject's words."""
    words = set(tokens.words(subject))
    return lambda text: len(words & set(tokens.words(text))) > len(words) / 2


class _PrivateWords:
    """The distinctive words of private text, which are removed from the whole session."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._words: set[str] = set()

    def add(self, text: str) -> None:
        for word in _words(text):
            if not _is_everyday(stem := _stem(word)) and not is_wish_word(word.lower()):
                (self._names if word[0].isupper() or word[0].isdigit() else self._words).add(stem)

    def discard_project_words(self, exchanges: list[_Exchange]) -> None:
        """Those that the user says openly, or that were in use before anything private was said.

        A name is discarded only if a command or an edit used it before.
        """
        if not (self._names or self._words):
            return
        is_after_secret = False
        for exchange in exchanges:
            is_after_secret |= exchange.is_hidden or bool(_PRIVATE_BLOCK.search(exchange.prompt))
            for turn in exchange.turns:
                if not is_after_secret or turn.kind == "user":
                    used = _stems(_PRIVATE_BLOCK.sub(" ", turn.text))
                    self._words -= used
                    self._names -= used if turn.kind in _WORK else set()
        self._words |= self._names

    def removed_from(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        """An edit whose path has a private word is dropped whole."""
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
            return _MARKER if _stem(word) in self._words else word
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
        elif len(word) > 2 and word[0] not in "[<" and not _is_stop_word(word):
            yield word


def _is_stop_word(word: str) -> bool:
    return re.sub("['’]", "", word.lower()) in tokens.stop_words()


def _chinese_words(run: str) -> Iterator[str]:
    """A name that the dictionary lacks comes as single characters, which are paired again."""
    previous, stop = "", tokens.stop_words()
    for word in tokens.segmenter().cut(run):
        is_lone = len(word) == 1 and word not in stop and not _is_everyday(word)
        if is_lone and previous:
            yield previous + word
        elif len(word) > 1 and word not in stop:
            yield word[:_LONGEST_CHINESE_WORD]
        previous = word if is_lone else ""


def _stem(word: str) -> str:
    return tokens.stem(word.lower().replace(",", ""))


def _stems(text: str) -> set[str]:
    return set(map(_stem, _words(text)))


def _is_everyday(stem: str) -> bool:
    """Whether the word belongs to any talk about software."""
    return stem in tokens.common_words() or tokens.names_a_concept(stem)
