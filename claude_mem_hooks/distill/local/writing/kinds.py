"""What kind of fact a passage is, how sure, and how it stands to what was known before."""

from claude_mem_hooks.distill.local.choosing.passages import Passage
from claude_mem_hooks.distill.local.language.markers import (
    ABOUT_WORK,
    DIRECTIVE,
    REASONED,
    TASTE,
    Mark,
)
from claude_mem_hooks.distill.local.reading.sentences import marks_in
from claude_mem_hooks.distill.notes import FactType, Relation

_HEDGED = 0.5  # low enough to be held back for review


def type_of(passage: Passage) -> FactType:
    if passage.is_agreed:
        return "decision"
    if passage.by_user and _is_personal(passage):
        return "preference"
    if passage.has(Mark.OPEN) and not passage.has(Mark.REMEMBER | Mark.FINISHED | Mark.DIAGNOSIS):
        return "todo"
    return _type_of_statement(passage) if passage.by_user else _type_of_finding(passage)


def _is_personal(passage: Passage) -> bool:
    if passage.has(Mark.RELAYED | Mark.TEAM):
        return False
    if passage.has(Mark.EVERYWHERE):
        return passage.has(DIRECTIVE)
    return passage.has(TASTE) and not passage.has(ABOUT_WORK | Mark.FOR_NOW)


def _type_of_statement(passage: Passage) -> FactType:
    if passage.has(Mark.GOAL):
        return "goal"
    binds = passage.has(Mark.RULE | Mark.PREFERENCE) and not passage.has(Mark.RELAYED | Mark.DOUBT)
    if binds or Mark.TOLD | Mark.CONVENTION in passage.marks:
        return "constraint"
    if passage.has(Mark.FINISHED):
        return "fact"
    if marks_in(passage.sentences) & (Mark.CHOICE | Mark.REVERSAL):
        return "decision"
    return "gotcha" if passage.has(Mark.TROUBLE) and not passage.has(Mark.TOLD) else "fact"


def _type_of_finding(passage: Passage) -> FactType:
    if passage.has(Mark.CHOICE) and not passage.has(Mark.DIAGNOSIS):
        return "decision"
    return "gotcha" if passage.has(REASONED | Mark.TROUBLE) else "fact"


def importance_of(passage: Passage) -> int:
    if relation_of(passage) == "closes" and not passage.has(Mark.TOLD):
        return 2  # enough to close a todo, not for a card of its own
    return 4 if passage.score >= 4.5 else 3


def confidence_in(passage: Passage) -> float:
    is_guess = passage.has(Mark.HEDGE) and not passage.has(Mark.OPEN | Mark.RULE)
    if is_guess or passage.has(Mark.DOUBT):
        return _HEDGED
    return 0.9 if passage.by_user else 0.8


def relation_of(passage: Passage) -> Relation:
    if not passage.by_user:
        return "new"
    if passage.has(Mark.DOUBT):
        return "doubts"
    is_new_choice = passage.has(Mark.CHANGE) and passage.has(Mark.CHOICE | Mark.TEAM)
    if is_new_choice or passage.has(Mark.REVERSAL):
        return "replaces"
    return "closes" if passage.has(Mark.FINISHED) and not passage.has(Mark.RULE) else "new"
