"""Passages and remedies as facts: their type, title, cues and the rest."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.commands import Remedy
from claude_mem_hooks.distill.local.markers import LASTING, Mark
from claude_mem_hooks.distill.local.passages import Passage, marks_in
from claude_mem_hooks.distill.local.sentences import Exchange
from claude_mem_hooks.distill.local.titles import title_of
from claude_mem_hooks.distill.notes import Fact, FactType, Relation
from claude_mem_hooks.recall.tokens import HAN_RUN, identifiers, keywords
from claude_mem_hooks.transcripts.turn import Turn

_HEDGED = 0.5
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]{1,5}")


def fact_from(passage: Passage, cues: list[str], edited: list[str], length: int) -> Fact:
    text = prose.shorten(passage.text, length)
    first = passage.sentences[0]
    kind = _type_of(passage)
    return Fact(
        type=kind,
        title=title_of(passage),
        text=text,
        turn=first.turn,
        quote=first.quote,
        cues=[] if kind == "preference" else cues,
        tags=keywords(text, 3),
        files=_files(text, edited),
        entities=list(dict.fromkeys(identifiers(text)[:6] + passage.rejected[:3])),
        importance=_importance_of(passage),
        confidence=_confidence_in(passage),
        personal=kind == "preference",
        relation=_relation_of(passage),
    )


def fact_from_remedy(remedy: Remedy, turns: Sequence[Turn], cues: list[str], length: int) -> Fact:
    error = prose.shorten(remedy.error, 80)
    said = f" ({error})" if error else ""
    # The command that works comes first, where shortening cannot reach it.
    if any(HAN_RUN.search(cue) for cue in cues):
        title, text = "运行 {}", f"用 `{remedy.worked}`，否则失败{said}。"
    else:
        title, text = "Running {}", f"Use `{remedy.worked}`, or it fails{said}."
    return Fact(
        type="gotcha",
        title=title.format(
            " ".join(takewhile(lambda word: word[0] != "-", remedy.failed.split()[:3]))
        ),
        text=prose.shorten(text, length),
        turn=remedy.turn,
        quote=turns[remedy.turn].text,
        cues=[cue for cue in (*cues, remedy.failed) if cue],
        tags=keywords(remedy.failed, 3),
        entities=identifiers(remedy.worked)[:6],
        confidence=0.8,
    )


def _type_of(passage: Passage) -> FactType:
    marks = passage.marks
    if passage.adopted or passage.question:
        return "decision"
    if passage.by_user and _is_personal(marks):
        return "preference"
    if Mark.OPEN in marks and not marks & (Mark.REMEMBER | Mark.FINISHED | Mark.DIAGNOSIS):
        return "todo"
    if not passage.by_user:
        if Mark.CHOICE in marks and Mark.DIAGNOSIS not in marks:
            return "decision"
        return "gotcha" if marks & (Mark.CAUSE | Mark.DIAGNOSIS | Mark.TROUBLE) else "fact"
    if Mark.GOAL in marks:
        return "goal"
    if marks & (Mark.RULE | Mark.PREFERENCE) and not marks & (Mark.RELAYED | Mark.DOUBT):
        return "constraint"
    if Mark.TOLD | Mark.CONVENTION in marks:
        return "constraint"
    if Mark.FINISHED in marks:
        return "fact"
    if marks_in(passage.sentences) & (Mark.CHOICE | Mark.REVERSAL):
        return "decision"
    return "gotcha" if Mark.TROUBLE in marks and not passage.is_told else "fact"


def _is_personal(marks: Mark) -> bool:
    if Mark.RELAYED in marks or not marks & (LASTING | Mark.REPLY_STYLE):
        return False
    if Mark.EVERYWHERE in marks and marks & (Mark.RULE | Mark.PREFERENCE | Mark.REMEMBER):
        return Mark.TEAM not in marks
    local = Mark.HERE | Mark.TEAM | Mark.FOR_NOW
    return bool(marks & (Mark.PREFERENCE | Mark.REPLY_STYLE)) and not marks & local


def _importance_of(passage: Passage) -> int:
    if _relation_of(passage) == "closes" and not passage.is_told:
        return 2  # enough to close a todo, not for a card of its own
    return 4 if passage.score >= 4.5 else 3


def _confidence_in(passage: Passage) -> float:
    marks = passage.marks
    if Mark.DOUBT in marks or (Mark.HEDGE in marks and not marks & (Mark.OPEN | Mark.RULE)):
        return _HEDGED
    return 0.9 if passage.by_user else 0.8


def _relation_of(passage: Passage) -> Relation:
    marks = passage.marks
    if not passage.by_user:
        return "new"
    if Mark.DOUBT in marks:
        return "doubts"
    if Mark.REVERSAL in marks or (Mark.CHANGE in marks and marks & (Mark.CHOICE | Mark.TEAM)):
        return "replaces"
    return "closes" if Mark.FINISHED in marks and Mark.RULE not in marks else "new"


def edited_in(exchanges: Sequence[Exchange], turns: Sequence[Turn]) -> list[str]:
    actions = (turns[index] for exchange in exchanges for index in exchange.actions)
    return list(dict.fromkeys(turn.text for turn in actions if turn.kind == "edit"))


def _files(text: str, edited: list[str]) -> list[str]:
    """The files that it names, or else the few that were changed because of it."""
    named = [path for path in edited if PurePosixPath(path).name in text]
    paths = [name for name in identifiers(text) if "/" in name and _FILE_NAME.fullmatch(name)]
    written = [path for path in paths if f"/{path}" not in text]  # not a URL or an absolute path
    return list(dict.fromkeys(named + written))[:5] or (edited if len(edited) <= 3 else [])
