"""The classes of English and Chinese wording that tell what a sentence does."""

import re
import tomllib
from collections.abc import Callable
from enum import Flag, auto
from functools import cache, lru_cache
from importlib.resources import files

from claude_mem_hooks.text.tokens import fold


class Mark(Flag):
    RULE = auto()  # obligation, prohibition, or something that always holds
    REMEMBER = auto()  # a plea to keep it in mind
    PREFERENCE = auto()
    CHOICE = auto()
    REVERSAL = auto()  # a change of mind
    CHANGE = auto()  # a reversal or an everyday request, depending on what stands around it
    CAUSE = auto()
    DIAGNOSIS = auto()
    OPEN = auto()  # work left to do
    FINISHED = auto()
    GOAL = auto()
    DOUBT = auto()  # about something held before
    HEDGE = auto()  # about what is being said
    NEGATION = auto()
    CONTRAST = auto()
    LIMIT = auto()  # bounds and quantifiers
    TROUBLE = auto()
    TEAM = auto()  # we, and the people and systems that we answer to
    HISTORY = auto()
    FOR_NOW = auto()  # holds for this task only
    REPLY_STYLE = auto()  # how the user wants to be spoken to
    EVERYWHERE = auto()  # in every project
    HERE = auto()  # in this project
    QUESTION = auto()
    REQUEST = auto()
    NARRATION = auto()  # the assistant on what it is doing
    PROPOSAL = auto()
    ALTERNATIVES = auto()
    ASSENT = auto()
    ACKNOWLEDGEMENT = auto()
    REPORT = auto()  # the assistant on what it changed
    STATUS = auto()  # the state of tests and commits
    RETRACTION = auto()  # the last explanation was wrong
    UNSOLVED = auto()  # the last fix did not help
    RELAYED = auto()  # the words of a page or file
    ASIDE = auto()  # the speaker on themself
    DAILY_LIFE = auto()
    GENERAL = auto()  # about the world, not the project
    EARLIER = auto()  # pointing back in the conversation
    POINTING = auto()  # at text that follows
    CONDITION = auto()
    QUALIFIER = auto()  # opens a reason, exception or condition
    ANAPHOR = auto()  # leans on the sentence before
    STATING = auto()  # the verb of a statement in the present tense
    CONVENTION = auto()  # a bare order about how things are done
    ORDER = auto()  # any verb with its object, at the start
    HABIT = auto()
    STANDING = auto()  # holds beyond one task
    MENDING = auto()  # a request to change what is there
    CHAT = auto()  # opinions, and remarks on the day
    PASSING = auto()  # not the plain present: a wish, a forecast or an event
    TOLD = auto()  # has no wording: see reading/statements.py


NONE = Mark(0)
# What makes a user's sentence matter beyond the task at hand.
LASTING = (
    Mark.RULE
    | Mark.REMEMBER
    | Mark.PREFERENCE
    | Mark.CHOICE
    | Mark.REVERSAL
    | Mark.OPEN
    | Mark.GOAL
    | Mark.FINISHED
    | Mark.DOUBT
)
REASONED = Mark.CAUSE | Mark.DIAGNOSIS
TASTE = Mark.PREFERENCE | Mark.REPLY_STYLE
DIRECTIVE = Mark.RULE | Mark.REMEMBER | TASTE
ABOUT_WORK = Mark.TEAM | Mark.HERE
ERRAND = Mark.REQUEST | Mark.ORDER

_CLAUSE_EN = r"(?:^|(?<=[,;:—] ))(?:(?:and|but|so|then|now|also|just|maybe|please|pls) ){0,3}"
_CLAUSE_ZH = r"(?:^|(?<=[,;: ]))"
# Code and quotations are not the speaker's own wording.
_QUOTED = re.compile(r'`[^`]*`|\[redacted:[\w-]+\]|"[^"]*"|“[^“”]*”|「[^「」]*」')


@lru_cache(maxsize=4096)
def marks_of(text: str) -> Mark:
    plain = _QUOTED.sub("§", fold(text)).lower().strip()
    found = (bit for bit, search in _searches(plain.isascii()) if search(plain))
    marks = Mark(sum(found)) | (Mark.QUESTION if plain.endswith("?") else NONE)
    # "Once that is done" reports nothing done.
    return marks & ~Mark.FINISHED if Mark.CONDITION in marks else marks


def split_at(mark: Mark, text: str) -> tuple[str, str]:
    """What stands before the first wording of a class, and all from there on."""
    folded = fold(text)
    match = _patterns(only_english=False)[mark].search(folded.lower())
    return (folded[: match.start()], folded[match.start() :]) if match else (folded, "")


@cache
def _searches(only_english: bool) -> list[tuple[int, Callable[[str], object]]]:
    return [
        (mark.value, each.search) for mark, each in _patterns(only_english=only_english).items()
    ]


@cache
def _patterns(*, only_english: bool) -> dict[Mark, re.Pattern[str]]:
    source = files(__package__).joinpath("wording.toml")
    wording = tomllib.loads(source.read_text(encoding="utf-8"))
    return {
        Mark[name.upper()]: _compile(each["en"], "" if only_english else each["zh"])
        for name, each in wording.items()
    }


def _compile(en: str, zh: str) -> re.Pattern[str]:
    english, chinese = en.replace("<clause>", _CLAUSE_EN), zh.replace("<clause>", _CLAUSE_ZH)
    either = "|".join(filter(None, [rf"\b(?:{english})\b", chinese]))
    # ASCII boundaries, so that an English word next to a Chinese one is still a word.
    return re.compile(either.replace("\n", ""), re.ASCII)
