"""The classes of English and Chinese wording that tell what a sentence does."""

import re
import tomllib
from enum import Flag, auto
from functools import cache
from importlib.resources import files

from claude_mem_hooks.recall.tokens import fold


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
    ANAPHOR = auto()  # leans on the sentence before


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
_CLAUSE_EN = r"(?:^|(?<=[,;:—] ))(?:(?:and|but|so|then|now|also|just|maybe|please|pls) ){0,3}"
_CLAUSE_ZH = r"(?:^|(?<=[,;: ]))"
# Code and quotations are not the speaker's own wording.
_QUOTED = re.compile(r'`[^`]*`|\[redacted:[\w-]+\]|"[^"]*"|“[^“”]*”|「[^「」]*」')


def marks_of(text: str) -> Mark:
    plain = _QUOTED.sub("§", fold(text)).lower().strip()
    marks = Mark.QUESTION if plain.endswith("?") else NONE
    for mark, pattern in _patterns().items():
        if pattern.search(plain):
            marks |= mark
    # "Once that is done" reports nothing done.
    return marks & ~Mark.FINISHED if Mark.CONDITION in marks else marks


@cache
def _patterns() -> dict[Mark, re.Pattern[str]]:
    source = files("claude_mem_hooks.distill.local").joinpath("wording.toml")
    wording = tomllib.loads(source.read_text(encoding="utf-8"))
    return {Mark[name.upper()]: _compile(**languages) for name, languages in wording.items()}


def _compile(en: str, zh: str) -> re.Pattern[str]:
    english, chinese = en.replace("<clause>", _CLAUSE_EN), zh.replace("<clause>", _CLAUSE_ZH)
    # ASCII boundaries, so that an English word next to a Chinese one is still a word.
    return re.compile(rf"\b(?:{english})\b|{chinese}".replace("\n", ""), re.ASCII)
