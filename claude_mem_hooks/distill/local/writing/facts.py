"""A passage or a remedy as a fact."""

import re
from itertools import takewhile
from pathlib import PurePosixPath

from claude_mem_hooks.distill.local.choosing.passages import Passage, weight
from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.filler import without_errand
from claude_mem_hooks.distill.local.language.markers import Mark
from claude_mem_hooks.distill.local.language.titles import headline
from claude_mem_hooks.distill.local.remedies import Remedy
from claude_mem_hooks.distill.local.writing import kinds
from claude_mem_hooks.distill.local.writing.cues import cues_for
from claude_mem_hooks.distill.notes import Fact
from claude_mem_hooks.text.tokens import HAN_RUN, identifiers, keywords

_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]{1,5}")


def fact_from(passage: Passage, asked: list[str], length: int) -> Fact:
    text, kind = prose.shorten(passage.text, length), kinds.type_of(passage)
    return Fact(
        type=kind,
        title=_title(passage),
        text=text,
        turn=passage.sentences[0].turn,
        quote=passage.sentences[0].quote,
        cues=[] if kind == "preference" else cues_for(passage, asked),
        tags=keywords(text, 3),
        files=_files(text, passage.exchange.edited),
        entities=list(dict.fromkeys(identifiers(text)[:6] + passage.rejected[:3])),
        importance=kinds.importance_of(passage),
        confidence=kinds.confidence_in(passage),
        personal=kind == "preference",
        relation=kinds.relation_of(passage),
    )


def _title(passage: Passage) -> str:
    """From the sentence that weighs most, in the first speaker's words."""
    if passage.question:
        return headline(passage.question)
    own = passage.own_sentences
    status = [s for s in own if len(s.topic) >= 2 and not s.has(Mark.ANAPHOR)]
    return headline(without_errand(max(status or own, key=lambda s: weight([s])).text))


def _files(text: str, edited: list[str]) -> list[str]:
    """The files that it names, or else the few that were changed because of it."""
    named = [path for path in edited if PurePosixPath(path).name in text]
    paths = [name for name in identifiers(text) if "/" in name and _FILE_NAME.fullmatch(name)]
    written = [path for path in paths if f"/{path}" not in text]  # not a URL or an absolute path
    return list(dict.fromkeys(named + written))[:5] or (edited if len(edited) <= 3 else [])


def fact_from_remedy(remedy: Remedy, asked: list[str], length: int) -> Fact:
    program = " ".join(takewhile(lambda word: word[0] != "-", remedy.failed.split()[:3]))
    error = f" ({prose.shorten(remedy.error, 80)})" if remedy.error else ""
    # The command that works comes first, where shortening cannot reach it.
    if any(map(HAN_RUN.search, asked)):
        title, text = f"运行 {program}", f"用 `{remedy.worked}`，否则失败{error}。"
    else:
        title, text = f"Running {program}", f"Use `{remedy.worked}`, or it fails{error}."
    return Fact(
        type="gotcha",
        title=title,
        text=prose.shorten(text, length),
        turn=remedy.turn,
        quote=remedy.quote,
        cues=[*asked, remedy.failed],
        tags=keywords(remedy.failed, 3),
        entities=identifiers(remedy.worked)[:6],
        confidence=0.8,
    )
