"""Passages and remedies as facts: their type, title, cues and the rest."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.commands import Remedy
from claude_mem_hooks.distill.local.markers import Mark, marks_of
from claude_mem_hooks.distill.local.passages import Passage, marks_in, weight
from claude_mem_hooks.distill.local.sentences import Exchange, count_values
from claude_mem_hooks.distill.notes import Fact, FactType, Relation
from claude_mem_hooks.recall.tokens import HAN_RUN, identifiers, keywords, topic_words
from claude_mem_hooks.transcripts.turn import Turn

_TITLE_WIDTH = 60
_HEDGED = 0.5
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]{1,5}")


def fact_from(passage: Passage, cues: list[str], edited: list[str], length: int) -> Fact:
    text = prose.shorten(passage.text, length)
    first = passage.sentences[0]
    kind = _type_of(passage)
    hedged = Mark.HEDGE in passage.marks and not passage.marks & (Mark.OPEN | Mark.RULE)
    return Fact(
        type=kind,
        title=_title_of(passage),
        text=text,
        turn=first.turn,
        quote=first.quote,
        cues=[cue for cue in cues if cue not in text],
        tags=keywords(text, 3),
        files=_files(text, edited),
        entities=identifiers(text)[:6],
        importance=4 if passage.score >= 4.5 else 3,
        confidence=_HEDGED if hedged else 0.9 if passage.by_user else 0.8,
        personal=kind == "preference",
        relation=_relation_of(passage),
    )


def fact_from_remedy(remedy: Remedy, turns: Sequence[Turn], cues: list[str], length: int) -> Fact:
    error = prose.shorten(remedy.error, 100)
    said = f" ({error})" if error else ""
    # The command that works comes first, where shortening cannot reach it.
    if any(HAN_RUN.search(cue) for cue in cues):
        title, text = "{} 失败的解法", f"用 `{remedy.worked}`，否则会失败{said}。"
    else:
        title, text = "When {} fails", f"Run `{remedy.worked}`; the plain command failed{said}."
    return Fact(
        type="gotcha",
        title=title.format(prose.shorten(remedy.failed, 30)),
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
    if marks_in(passage.sentences) & (Mark.CHOICE | Mark.REVERSAL):
        return "decision"
    return "gotcha" if Mark.TROUBLE in marks else "fact"


def _is_personal(marks: Mark) -> bool:
    if Mark.RELAYED in marks or not marks & (Mark.PREFERENCE | Mark.RULE | Mark.REMEMBER):
        return False
    if Mark.EVERYWHERE in marks:
        return Mark.TEAM not in marks
    local = Mark.HERE | Mark.TEAM | Mark.FOR_NOW
    return bool(marks & (Mark.PREFERENCE | Mark.REPLY_STYLE)) and not marks & local


def _relation_of(passage: Passage) -> Relation:
    marks = passage.marks
    if not passage.by_user:
        return "new"
    if Mark.DOUBT in marks:
        return "doubts"
    if Mark.REVERSAL in marks:
        return "replaces"
    return "closes" if Mark.FINISHED in marks and Mark.RULE not in marks else "new"


def _title_of(passage: Passage) -> str:
    """The clause that says most, out of the sentence that weighs most."""
    standing = [s for s in passage.sentences if len(s.topic) >= 2 and not s.has(Mark.ANAPHOR)]
    sentence = max(standing or passage.sentences, key=lambda each: weight([each]))
    clauses = prose.split_clauses(sentence.text)
    start = next((i for i, clause in enumerate(clauses) if _can_lead(clause)), 0)
    title = clauses[start]
    for clause in clauses[start + 1 :]:
        if prose.width(title) >= _TITLE_WIDTH / 2:
            break
        title += clause
    return headline(title)


def _can_lead(clause: str) -> bool:
    return len(topic_words(clause)) + count_values(clause) >= 2 and (
        Mark.REMEMBER not in marks_of(clause)
    )


def headline(text: str) -> str:
    text = prose.bare(text.replace("`", "")) or text
    return prose.shorten(text, max(1, _TITLE_WIDTH * len(text) // prose.width(text)))


def edited_in(exchanges: Sequence[Exchange], turns: Sequence[Turn]) -> list[str]:
    actions = (turns[index] for exchange in exchanges for index in exchange.actions)
    return list(dict.fromkeys(turn.text for turn in actions if turn.kind == "edit"))


def _files(text: str, edited: list[str]) -> list[str]:
    """The files that it names, or else the few that were changed because of it."""
    named = [path for path in edited if PurePosixPath(path).name in text]
    paths = [name for name in identifiers(text) if "/" in name and _FILE_NAME.fullmatch(name)]
    written = [path for path in paths if f"/{path}" not in text]  # not a URL or an absolute path
    return list(dict.fromkeys(named + written))[:5] or (edited if len(edited) <= 3 else [])
