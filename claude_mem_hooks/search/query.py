"""What a prompt asks, apart from what was pasted into it."""

import re
from dataclasses import dataclass
from functools import cached_property

from claude_mem_hooks.text import count_tokens, cut_to_tokens, tokens
from claude_mem_hooks.text.tokens import concept, exact_names, weighted_terms

# The question stands at either end of a long prompt; errors may be anywhere in this much of it.
_SCANNED = 60_000
_EDGE_LINES = 6
_QUESTION_TOKENS = 200
_ERROR_LINES, _LINE_LENGTH, _SHORT_PASTE = 4, 240, 3000
_ERROR_WEIGHT, _CONTEXT_WEIGHT = 0.7, 0.35
_ERROR_WORDS = (
    *("error", "exception", "fail", "fatal", "panic", "denied", "refused", "cannot", "unable"),
    *("not found", "invalid", "timed out", "err!", "错误", "异常", "失败", "錯誤", "異常", "失敗"),
)
_PASTED_LINE = re.compile(
    r"""\s{2} | \t | \s?[\[{}<>$+|=#*-]{1,3}[^\w\s] | [\[{}$] | ``` | \s*at\s\S+[.(] | File\s"
    | .{0,12}\d\d:\d\d:\d\d | \s?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|FAIL|FAILED|PASS)\b
    | [\w.$/@-]+(?:\[\w+\])?:(?:[\s\d]|$) | Traceback | Caused\sby | .*[{};]$""",
    re.VERBOSE,
)
_STACK_FRAME = re.compile(r"^[ \t]+(?:at |File |from |# |❯ |/).*\n?", re.MULTILINE)
_PLAIN_WORD = re.compile(r"[^\W\d]+(?:[./-][^\W\d]+)*")
# Spelled like code, and named in passing all the time: GitHub, MySQL, macOS, Node.js, and/or.
_PRODUCT_NAME = re.compile(
    r"[A-Z][a-z]+[A-Z][A-Za-z]{0,5}|[a-z]{1,3}[A-Z]{2,}|i[A-Z][a-z]+|[A-Z][a-z]+\.js"
    r"|[A-Za-z]+/[A-Za-z]+"
)
_LONGEST_WORD = 30
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]  # by term
    names: set[str]  # the terms that are identifiers or paths, or the prompt's only word
    question: str
    errors: list[str]
    context: str

    @property
    def text(self) -> str:
        """What is embedded."""
        return "\n".join(filter(None, [self.question, *(self.errors or [self.context])]))

    @cached_property
    def phrases(self) -> set[str]:
        """Runs of three words from the error lines, which a card may quote."""
        lines = [*_error_lines(self.question), *self.errors, *self.context.split("\n")]
        stop = tokens.stop_words()
        return {
            f" {' '.join(run)} "
            for words in map(plain_words, lines)
            for run in zip(words, words[1:], words[2:], strict=False)
            if sum(word in stop for word in run) < 2
        }

    @cached_property
    def has_topic(self) -> bool:
        """False for chatter. A common word counts if it is a software term, as "tests" is."""
        if self.names or self.errors or self.context:
            return True
        common = tokens.common_words()
        return any(w not in common or concept(w) != w for w in tokens.words(self.question))

    @cached_property
    def length(self) -> float:
        """About how many telling words it has."""
        return sum(self.weights.values())


def plain_words(text: str) -> list[str]:
    """Without digits, since those differ each time an error is printed."""
    return _PLAIN_WORD.findall(text.lower())


def parse_output(output: str) -> Query:
    """A query for what a failed command printed."""
    return _compose("", ends(output, _SCANNED // 3))


def parse_plain(text: str) -> Query:
    """A query for a short text in which every word counts alike."""
    return Query(dict(weighted_terms(text)), set(), text, [], "")


def ends(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-length // 2 :]}"


def parse(prompt: str) -> Query:
    return _compose(*_divide(ends(prompt, _SCANNED).strip().replace("\r\n", "\n")))


def _compose(asked: str, pasted: str) -> Query:
    errors = _error_lines(pasted)
    question, reported = _both_ends(asked), "\n".join(errors)
    # In a short paste every line was chosen by the user; in a long log it is noise.
    chosen = len(pasted) <= _SHORT_PASTE or not (asked or errors)
    context = _both_ends(_STACK_FRAME.sub("", pasted[:_SHORT_PASTE])) if chosen else ""
    weights: dict[str, float] = {}
    for text, share in (question, 1.0), (reported, _ERROR_WEIGHT), (context, _CONTEXT_WEIGHT):
        for term, weight in weighted_terms(text):
            weights[term] = max(weights.get(term, 0), weight * share)
    return Query(weights, _names(question, reported), question, errors, context)


def _names(question: str, reported: str) -> set[str]:
    if len(question) < _LONGEST_WORD and not reported and (word := tokens.lone_word(question)):
        return {word}
    identifiers = tokens.identifiers(f"{question}\n{reported}")
    exact = (found for found in identifiers if not _PRODUCT_NAME.fullmatch(found))
    return {name for found in exact for name in exact_names(found)}


def _divide(prompt: str) -> tuple[str, str]:
    """The person's words at the start and the end, and whatever was pasted between them."""
    lines = prompt.split("\n")
    if len(lines) == 1:
        return prompt, ""
    head = _typed_lines(lines)
    tail = _typed_lines(lines[head:][::-1])
    end = len(lines) - tail
    return "\n".join(filter(None, lines[:head] + lines[end:])), "\n".join(lines[head:end])


def _typed_lines(lines: list[str]) -> int:
    edge = lines[:_EDGE_LINES]
    pasted = (n for n, line in enumerate(edge) if _PASTED_LINE.match(line[:_LINE_LENGTH]))
    return next(pasted, len(edge))


def _error_lines(pasted: str) -> list[str]:
    """Distinct lines that report an error, the first and the last of them."""
    raw = pasted.encode(errors="replace")
    lower = raw.lower()
    starts = set()
    for word in map(str.encode, _ERROR_WORDS):
        for place in lower.find(word), lower.rfind(word):
            if place >= 0:
                starts.add(lower.rfind(b"\n", 0, place) + 1)
    distinct: dict[str, str] = {}
    for start in sorted(starts):
        line = raw[start : start + _LINE_LENGTH].partition(b"\n")[0].decode(errors="ignore").strip()
        distinct.setdefault(_DIGITS.sub("", line), line)
    lines = list(distinct.values())
    half = _ERROR_LINES // 2
    return lines if len(lines) <= _ERROR_LINES else lines[:half] + lines[-half:]


def _both_ends(text: str) -> str:
    if len(text) < 4 * _QUESTION_TOKENS and count_tokens(text) <= _QUESTION_TOKENS:
        return text
    half = _QUESTION_TOKENS // 2
    return f"{cut_to_tokens(text, half)}\n{cut_to_tokens(text[: -4 * half : -1], half)[::-1]}"
