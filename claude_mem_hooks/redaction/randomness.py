"""Whether a person wrote a string, or a program drew it."""

import re

_WORDS = re.compile(r"_*[A-Za-z]+(?:[-_/'][A-Za-z]+)*")
_WORD = re.compile(r"[A-Z][a-z]{2,}|[a-z]{3,}")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouyz]", re.IGNORECASE)
_CASE_CHANGE = re.compile(r"[a-z][A-Z]")
_NUMBER = re.compile(r"\d+")
_LONG_RUN = re.compile(r"[A-Za-z0-9+]{16,}")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{32,}={0,2}")
_HEXADECIMAL = re.compile(r"[0-9A-Fa-f]+")
_SERIAL = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{16,}", re.IGNORECASE)
_SHORTEST_KEY = 12
_MOST, _NEARLY_ALL = 0.65, 0.85


def is_wordlike(value: str) -> bool:
    """Words or an identifier: no digits, no symbols, nothing random."""
    return bool(_WORDS.fullmatch(value)) and not _is_jumbled(value)


def looks_random(value: str) -> bool:
    """Whether it has a long stretch that no person would have written as a name."""
    return _is_base64(value) or any(map(_is_random_run, _LONG_RUN.findall(value)))


def looks_issued(value: str) -> bool:
    """Random even if short, or a UUID or a long number: a secret where its name says so."""
    run = value.replace(":", "")
    is_short_key = len(run) >= _SHORTEST_KEY and run.isalnum() and _is_random_run(run)
    return is_short_key or looks_random(value) or bool(_SERIAL.fullmatch(value))


def is_random_but_no_hash(run: str) -> bool:
    """Stricter than `looks_random`, for where no name says that it is a secret."""
    is_random = len(_NUMBER.findall(run)) > 3 or _readable_letters(run) < _MOST * len(run)
    return is_random and not _HEXADECIMAL.fullmatch(run)


def _is_random_run(run: str) -> bool:
    has_many_digits = len(_NUMBER.findall(run)) > 1 or sum(map(str.isdigit, run)) > 5
    return not run.isdigit() and (has_many_digits or _is_jumbled(run))


def _is_jumbled(text: str) -> bool:
    """A short name may be all abbreviations, so there only a restless case counts."""
    readable, letters = _readable_letters(text), sum(map(str.isalpha, text))
    if len(_CASE_CHANGE.findall(text)) >= max(2, len(text) / 5):
        return readable < _NEARLY_ALL * letters
    return len(text) >= _SHORTEST_KEY and text.isalnum() and readable < _MOST * letters


def _readable_letters(run: str) -> int:
    """How much of it can be read aloud: nearly all of `getUserByEmail`."""
    words = _WORD.findall(run.lower() if run.isupper() else run)
    return sum(len(word) for word in words if not _UNPRONOUNCEABLE.search(word))


def _is_base64(value: str) -> bool:
    """Its slashes can cut it into short stretches; a path has fewer capitals."""
    return bool(_BASE64.fullmatch(value)) and 0.25 < sum(map(str.isupper, value)) / len(value) < 0.8
