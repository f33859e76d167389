"""What a prompt asks: its weighted terms, its pasted errors, and the past that it refers to."""

import re
import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from claude_mem_hooks.text import both_ends, count_tokens, cut_to_tokens, pastes, tokens
from claude_mem_hooks.text.tokens import concept, exact_names, weighted_terms

# The question is at either end of a long prompt. Errors are looked for in this many characters.
_SCANNED = 60_000
_QUESTION_TOKENS = 200
_ERROR_LINES, _LINE_LENGTH, _SHORT_PASTE = 4, 240, 3000
_ERROR_WEIGHT, _CONTEXT_WEIGHT = 0.7, 0.35
_STACK_FRAME = re.compile(r"^[ \t]+(?:at |File |from |# |❯ |/).*\n?", re.MULTILINE)
_PLAIN_WORD = re.compile(r"[^\W\d]+(?:[./-][^\W\d]+)*")
# These look like identifiers but are everyday words: GitHub, MySQL, macOS, Node.js, and/or.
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
    def topic_words(self) -> list[str]:
        return tokens.topic_words(self.question)

    @cached_property
    def has_topic(self) -> bool:
        """False for chatter. A common word counts if it is a software term, as "tests" is."""
        if self.names or self.errors or self.context or self.topic_words:
            return True
        return any(concept(word) != word for word in tokens.words(self.question))

    @cached_property
    def length(self) -> float:
        """About how many meaningful words it has."""
        return sum(self.weights.values())


def plain_words(text: str) -> list[str]:
    """Without digits, since those differ each time an error is printed."""
    return _PLAIN_WORD.findall(text.lower())


def parse_output(output: str) -> Query:
    """A query for what a failed command printed."""
    return _compose("", both_ends(output, _SCANNED // 3))


def parse_plain(text: str) -> Query:
    """A query for a short text in which every word counts alike."""
    return Query(dict(weighted_terms(text)), set(), text, [], "")


def parse(prompt: str) -> Query:
    text = both_ends(prompt, _SCANNED).strip().replace("\r\n", "\n")
    return _compose(*pastes.split_output(text))


def _compose(asked: str, pasted: str) -> Query:
    errors = _error_lines(pasted)
    question, reported = _shortened(asked), "\n".join(errors)
    # In a short paste every line was chosen by the user; in a long log it is noise.
    chosen = len(pasted) <= _SHORT_PASTE or not (asked or errors)
    context = _shortened(_STACK_FRAME.sub("", pasted[:_SHORT_PASTE])) if chosen else ""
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


def _error_lines(pasted: str) -> list[str]:
    """A few that differ in more than their numbers, in the order in which they were printed."""
    lines = pasted.split("\n")
    distinct: dict[str, int] = {}
    for index in pastes.error_lines(lines):
        distinct.setdefault(_DIGITS.sub("", lines[index][:_LINE_LENGTH].strip()), index)
        if len(distinct) == _ERROR_LINES:
            break
    return [lines[index][:_LINE_LENGTH].strip() for index in sorted(distinct.values())]


def _shortened(text: str) -> str:
    """The first and the last hundred tokens, cut at sentence ends."""
    if len(text) < 4 * _QUESTION_TOKENS and count_tokens(text) <= _QUESTION_TOKENS:
        return text
    half = _QUESTION_TOKENS // 2
    return f"{cut_to_tokens(text, half)}\n{cut_to_tokens(text[: -4 * half : -1], half)[::-1]}"


# Questions about earlier sessions.

Period = tuple[float, float]

_LONGEST_QUESTION = 300
_NIGHT_HOURS = 5  # work that ends after midnight still belongs to the day before
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMERALS = "一二三四五六日"
# The first and the last day of a period, counted back from today.
_PERIODS = {
    "day before yesterday|前天": (2, 2),
    "yesterday|last night|昨[天晚日]": (1, 1),
    "today|this morning|今天|今早": (0, 0),
    "recently|lately|the other day|(?:last|past) few days|最近|前几天|这几天": (7, 0),
    "this week|[这本]个?(?:周|星期|礼拜)": (7, 0),
    "last week|上个?(?:周|星期|礼拜)": (14, 1),
    "(?:last|this) month|[上这本]个?月": (62, 0),
}
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})|上?(?:周|星期|礼拜)(?P<numeral>[{_NUMERALS}])"
_DAYS_AGO = r"(?P<days>\d{1,3}) ?(?:days? ago|天前)"
_TIME = re.compile("|".join([_WEEKDAY, _DAYS_AGO, *_PERIODS]))
_LAST_TIME = re.compile(
    r"\b(?:last time|(?:last|previous|earlier|prior) (?:session|conversation|chat)s?"
    r"|le(?:ft|ave) off|where (?:were|was) (?:we|i))\b|上一?[次回]|上一?个(?:会话|对话)"
)
_OUR_WORK = re.compile(
    r"\b(?:(?:did|had|were) (?:we|i|you)|what (?:have (?:we|i|you)|was i)"
    r"|(?:we|i|you) (?:did|were|worked on|fixed|solved))\b"
    r"|[做改聊写干修忙][了过的些]+(?:什么|啥|哪些)|[做改聊写干]到哪|怎么(?:解决|修|处理|搞定)\w?的"
)
_RETELL = re.compile(
    r"\b(?:what (?:happened|changed|was|got)|remind me|recap|summar(?:y|i[sz]e))\b|回顾|总结|还记得"
)
_GO_ON = re.compile(
    r"^(?:\W|ok(?:ay)?|let'?s|please|can we|好的?|请|我们|咱们)*"
    r"(?:(?:continue|resume|carry on|pick (?:it |this )?up|keep going)\b|继续|接着)"
)
_EARLIER = re.compile(r"\b(?:earlier|previously|before)\b|之前|以前")
_POINTERS = re.compile(
    "|".join(each.pattern for each in (_GO_ON, _TIME, _LAST_TIME, _RETELL, _EARLIER)), re.I
)


@dataclass(frozen=True)
class Past:
    subject: str  # the prompt without the words that point to the past
    period: Period | None


def parse_past(prompt: str, *, is_first_turn: bool) -> Past | None:
    """Later in a session, "continue" and "what did you change?" are about that session."""
    if len(prompt) > _LONGEST_QUESTION:
        return None
    folded = tokens.fold(prompt)
    text = folded.lower()
    when, is_ours, goes_on = (pattern.search(text) for pattern in (_TIME, _OUR_WORK, _GO_ON))
    is_asked = (
        _LAST_TIME.search(text)
        or (when and (is_ours or goes_on or _RETELL.search(text)))
        or (is_ours and _EARLIER.search(text))
        or (is_first_turn and (is_ours or goes_on))
    )
    return Past(_POINTERS.sub(" ", folded), when and _period(when)) if is_asked else None


def _period(when: re.Match[str]) -> Period:
    today = date.fromtimestamp(time.time())
    first, last = _days_back(when, today)
    start = datetime.combine(today - timedelta(first), datetime.min.time())
    end = start + timedelta(first - last + 1, hours=_NIGHT_HOURS)
    return start.timestamp(), end.timestamp()


def _days_back(when: re.Match[str], today: date) -> tuple[int, int]:
    if when["days"]:
        return int(when["days"]), int(when["days"])
    if when["weekday"] or when["numeral"]:
        name, numeral = when["weekday"], when["numeral"]
        weekday = _WEEKDAYS.index(name) if name else _NUMERALS.index(numeral)
        back = (today.weekday() - weekday - 1) % 7 + 1
        return back, back
    return next(days for words, days in _PERIODS.items() if re.fullmatch(words, when[0]))
