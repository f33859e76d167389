"""Text as words: Chinese in either script, English and identifiers."""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files

import opencc

from claude_mem_hooks.text.chinese import segmenter

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"
HAN_RUN = re.compile(f"[{HAN}]+")
_LETTERS = rf"[^\W_{HAN}]+"
# A run of Chinese, or a word with whatever joins it to others: `src/db.py`, `max_age`, `don't`.
CHUNK = re.compile(rf"[{HAN}]+|{_LETTERS}(?:(?:[-_./']{{1,2}}|::){_LETTERS})*")
LONGEST_CHUNK = 200
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
_CODE_SHAPE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}|_|::|[A-Za-z]{2}[./][A-Za-z]|\w-\w+-\w")

_to_simplified = opencc.OpenCC("t2s")
try:
    import Stemmer

    _stemmer = Stemmer.Stemmer("english", 0)
except ModuleNotFoundError:  # it has no wheel here; this is the same algorithm in Python
    import snowballstemmer

    _stemmer = snowballstemmer.stemmer("english")
_stemmer_lock = threading.Lock()  # a stemmer has state


def fold(text: str) -> str:
    """Full-width forms as plain ones and traditional Chinese as simplified; case is kept."""
    if text.isascii():
        return text
    return simplified(unicodedata.normalize("NFKC", text).replace("’", "'"))


def simplified(text: str) -> str:
    """Character for character, so a place in the result is the same place in the text."""
    return HAN_RUN.sub(lambda run: str(_to_simplified.convert(run[0])), text)


def chunks(text: str) -> list[str]:
    return CHUNK.findall(fold(text))


def is_chinese(chunk: str) -> bool:
    return HAN_RUN.match(chunk) is not None


def words(text: str) -> list[str]:
    """Stems and Chinese words in order, without stop words."""
    return [word for word, _ in _words_and_spellings(text)]


def topic_words(text: str) -> list[str]:
    """The words that say what a text is about."""
    common = common_words()
    return [word for word in words(text) if word not in common]


def spellings(text: str) -> list[str]:
    """Its words and identifiers as they are written."""
    return [w for c in chunks(text) for w in (segmenter().cut(c) if is_chinese(c) else [c])]


def lone_word(text: str) -> str:
    """The word, if the text is one topic word and nothing else."""
    pieces = [segmenter().cut(c) if is_chinese(c) else parts(c) for c in chunks(text)]
    return "".join(topic_words(text)) if sum(map(len, pieces)) == 1 else ""


def identifiers(text: str) -> list[str]:
    """Names and paths from code, as written."""
    return list(dict.fromkeys(chunk for chunk in chunks(text) if is_identifier(chunk)))


def is_identifier(chunk: str) -> bool:
    return 3 < len(chunk) <= LONGEST_CHUNK and _CODE_SHAPE.search(chunk) is not None


def keywords(text: str, count: int) -> list[str]:
    """The most frequent topic words, readable enough for tags."""
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for word, spelling in _words_and_spellings(text):
        shortest = 2 if is_chinese(word) else 3
        if len(spelling) >= shortest and word[0].isalpha() and word not in common_words():
            counts[word] += 1
            spellings.setdefault(word, spelling)
    return [spellings[word] for word, _ in counts.most_common(count)]


def _words_and_spellings(text: str) -> Iterator[tuple[str, str]]:
    stop = stop_words()
    for chunk in chunks(text):
        if is_chinese(chunk):
            yield from ((word, word) for word in segmenter().cut(chunk) if word not in stop)
        else:
            yield from ((stem(part), part) for part in parts(chunk) if part not in stop)


def parts(chunk: str) -> list[str]:
    """`getHTTPServer` as get, http, server."""
    return [part.lower() for part in _PART.findall(chunk[:LONGEST_CHUNK].replace("'", ""))]


@lru_cache(maxsize=5000)
def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))


def word_list(name: str) -> list[str]:
    """The lines of a file in `words/`."""
    text = files("claude_mem_hooks.text").joinpath("words", name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@cache
def stop_words() -> frozenset[str]:
    return frozenset(" ".join(word_list("stop.txt")).split())


@cache
def workflow_words() -> frozenset[str]:
    return frozenset(map(stem, " ".join(word_list("workflow.txt")).split()))


@cache
def common_words() -> frozenset[str]:
    """Words that turn up in requests on any subject."""
    return frozenset(map(stem, " ".join(word_list("common.txt")).split()))
