"""Session summaries: where work stopped, and the answers to questions about the past."""

import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import islice, takewhile

from claude_mem_hooks import dates
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search import rank
from claude_mem_hooks.search.query import Query
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.text import tokens

_HANDOFF_DAYS = 14
_LONGEST_QUESTION = 300
_MOST_FOUND, _MOST_OF_A_PERIOD = 8, 3
_LEAST_NEARNESS, _SHARE_OF_BEST = 0.2, 0.6
_NO_BRANCH = ("", "HEAD", ".invalid")  # as a detached HEAD, no Git or reftable is recorded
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
class Question:
    subject: str  # the prompt without the words that point to the past
    period: tuple[float, float] | None


def asked_about(prompt: str, *, is_first_turn: bool) -> Question | None:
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
    return Question(_POINTERS.sub(" ", folded), when and _period(when)) if is_asked else None


def _period(when: re.Match[str]) -> tuple[float, float]:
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


def answering(
    retriever: Retriever, question: Question, query: Query, embed: Embed | None
) -> tuple[list[Hit], list[Hit]]:
    """The summaries to give and to name: on its subject, else of its period, else the last."""
    start, end = question.period or (-math.inf, math.inf)
    index, words = retriever.index, len(tokens.topic_words(query.question))
    found: list[Hit] = []
    if query.has_topic:
        ranking = Ranking(index, query, index.summary_rows & index.recallable(retriever.now), embed)
        hits = (h for h in ranking if start <= h.stored.date < end and retriever.holds(h.stored))
        found = _on_subject(list(islice(hits, _MOST_FOUND)))
    # A stray word may be no subject at all, as in "what did we accomplish yesterday?".
    if not found and words < 2 and question.period:
        dated = (stored for stored in _own(retriever) if start <= stored.date < end)
        found = [rank.whole(index, stored) for stored in islice(dated, _MOST_FOUND)]
    if found:
        count = min(_MOST_OF_A_PERIOD if question.period else 1, retriever.settings.recall_count)
        return found[:count], found[count:]
    last = handoff(retriever, days=math.inf) if words < 2 else []
    return ([], last) if words or question.period else (last, [])


def _on_subject(hits: list[Hit]) -> list[Hit]:
    nearness = [max(h.evidence.keywords, (h.evidence.meaning or 0) / 2) for h in hits if h.evidence]
    least = max(_LEAST_NEARNESS, _SHARE_OF_BEST * max(nearness, default=0))
    return [hit for hit, near in zip(hits, nearness, strict=True) if near >= least]


def handoff(retriever: Retriever, days: float = _HANDOFF_DAYS) -> list[Hit]:
    """This user's last session on this branch. Where a branch is unknown, any counts."""
    recent = takewhile(lambda s: s.date > retriever.now - days * dates.DAY, _own(retriever))
    here = (s for s in recent if s.card.branch in _NO_BRANCH or retriever.is_on(s.card.branch))
    return [rank.whole(retriever.index, stored) for stored in islice(here, 1)]


def _own(retriever: Retriever) -> Iterator[StoredCard]:
    """Newest first. A summary in the repo may be a teammate's."""
    newest = sorted(retriever.index.catalog.summaries(), key=lambda s: (-s.date, -s.modified))
    return (stored for stored in newest if retriever.holds(stored) and retriever.is_own(stored))
