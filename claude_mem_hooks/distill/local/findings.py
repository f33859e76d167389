"""What the model found out or settled: a cause with its fix, or the approach of a plan."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.prose import PARAGRAPH, Block
from claude_mem_hooks.distill.notes import Fact, FactType
from claude_mem_hooks.text import sentences, tokens
from claude_mem_hooks.transcripts.turn import Turn

_WIDEST_CAUSE, _WIDEST_FIX = 330, 170
_FEWEST_WORDS, _MOST_FILES, _MOST_SENTENCES, _MOST_BLOCKS = 4, 3, 8, 60


def _label(english: str, chinese: str) -> re.Pattern[str]:
    """A name as a heading, before a colon, or as the subject of a sentence."""
    return re.compile(
        rf"(?:^|(?<=[.!] )|(?<=[。！\n]))(?:(?:[a-z]+ ){{0,3}}?(?:{english})"
        r"(?: analysis| \d| \(.*?\))?"
        r"(?:$| ?[:—] ?|\. | (?:here )?(?:is|was)(?: that| to| simple:| clear\.|:)? )"
        rf"|[^\s，。]{{0,4}}?(?:{chinese})(?:分析|找到了|很[简簡][单單]|方向|（.*?）)?"
        r"(?:$|[:：。！]|是|在[于於]?[:：]?))\s*",
        re.IGNORECASE,
    )


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


_CAUSE = _label("root causes?|cause|culprit", "根本原因|根因|原因")
# These also open remarks on the model's own slips, so they need a user who reported trouble.
_PROBLEM = _label(
    r"problem|issue|bug|reason|what i found|found it|there it is"
    r"|why (?:\w+ ){1,3}(?:happens?|fails?|failed)",
    "[问問][题題](?:出|所)?|找到了|[对對]上了|確認了|确认了",
)
_FIX = _label(
    "fix|solution|workaround", "修法|修[复復正](?:方式)?|解法|解[决決](?:方案|方法|[办辦]法)"
)
_CHANGES = _words(r"(?:proposed |the )?(?:fix|solution|approach|changes?|plan|improvements)|修")
_APPROACH = _words("approach|solution|方案|做法")
CONTEXT = _words("context|background|背景")
_FAULT = _words(
    r"n't|\b(?:not|no|never|nothing|only|but|without|instead|missing|caus\w+|because|so|requires?"
    r"|fail\w*|block\w*|leak\w*|bypass\w*|wrong|stale|silently|undefined|unlimited|every|too"
    r"|overwhelm\w*|bottleneck|ignor\w+|while)\b|which|→|就|导致|所以|因为|[不没只却但]|绕过|跳过"
    r"|无法|也在|还没"
)
_BECAUSE = _words(r"\b(?:because|caus\w+)\b|, so |因为|所以|导致")
_MENDS = _words(
    r"(?:^|(?<=[:—] ))(?:switch|replac|mov|chang|add|remov|us|pass|wrap|set|run|keep|mak|reduc"
    r"|increas|reorder|register|stream|call|skip|return|clos|clear|drop|ensur|handl|re-\w+)"
    r"(?:e|ed)?\b|\b(?:now|no longer|instead of \w+ing|needs? to|should)\b"
    r"|现在|改|换[成到]|挪到|移[到除]|加[了上入]|去掉|直接|排除|切换"
)
_CHANGED = _words(
    r"\b(?:now|no longer|switched|replaced|moved|changed|added|removed|the fix)\b"
    r"|现在|改[成为用走]|换[成到]|[挪移]到|移除|加[了上入]|去掉"
)
_REPORT = _words(
    r"\b(?:pass(?:es|ed)?|green|clean|commit\w*|pushed|done|try)\b|通过|成功|提交|完成|试试|结束"
)
_REVIEW = _words(r"\breview\b|审查")
_TROUBLE = _words(
    r"\b(?:fix|bug|error|fail|crash|broke|wrong|slow|hang|leak|panic|flak|stuck|miss|404|500|why"
    r"|issue|blank|empty|twice|takes|timeout|timing out|oom|drop|lost|red\b|not\b|no\b)|n't"
    r"|[错坏慢崩挂卡丢没不差乱]|超时|重复|空白|少了|问题|失败|异常|为什么|怎么|修"
)
_NOT_MENDED = _words(
    r"\bstill\b|\bsame (?:error|problem|issue)|(?:n't|not) (?:work|help|fix)|\brevert\b"
    r"|还是(?!要|用|先)|仍然|依然|依旧|没有?(?:用|解决|效|改善)|又出现"
)
_GUESS = _words(r"\b(?:might|maybe|perhaps|probably|likely|suspect|guess)\b|可能|也许|或许|怀疑")
_INTENT = _words(r"\b(?:fix|i'd|i'll|i could|let me|needs? to|options?)\b|让我|我来|需要|可以")
_POINTS_BACK = _words(
    r"(?:it|this|that|the same|these|those|they|both|in practice|so|but|however|fix)\b|[这那它但]"
)


class _Finding(NamedTuple):
    position: int
    cause: list[str]
    fix: list[str]
    symptom: str = ""


def facts_in(turns: Sequence[Turn]) -> Iterator[Fact]:
    """At most one fact for each prompt or plan: the last diagnosis, as the first is often wrong."""
    facts: dict[str, Fact] = {}
    starts = [n for n, turn in enumerate(turns) if n == 0 or turn.kind in ("user", "plan")]
    ends = [*starts[1:], len(turns), len(turns)]
    done, is_trouble = 0, False
    for start, end, next_end in zip(starts, ends, ends[1:], strict=False):
        is_trouble |= turns[start].kind == "user" and _has(_TROUBLE, turns[start].text)
        # A fix is made at once, or after the user's next word.
        stop = end if _edited(turns[start:end]) else next_end
        edited = _edited(turns[start:stop])
        if start < done or any(map(_rejects, turns[stop : stop + 1])):
            continue
        if turns[start].kind == "plan" and (fact := _from_plan(turns[start].text, start, edited)):
            facts[turns[start].text.partition("\n")[0]] = fact  # a revised plan keeps its title
        elif edited and (stop == end or turns[end].kind == "user"):
            findings = _from_answers(turns, range(start, end), stop, is_trouble=is_trouble)
            if fact := next(filter(None, (_gotcha(f, edited) for f in findings)), None):
                facts[fact.title], done = fact, stop
        is_trouble = is_trouble and stop != end
    return iter(facts.values())


def _has(words: re.Pattern[str], text: str) -> bool:
    return bool(words.search(tokens.simplified(re.sub("`[^`]*`", "x", text))))


def _rejects(turn: Turn) -> bool:
    return turn.kind == "user" and _has(_NOT_MENDED, turn.text[:200])


def _edited(turns: Sequence[Turn]) -> list[str]:
    return list(dict.fromkeys(turn.text for turn in turns if turn.kind == "edit"))


def _from_plan(text: str, position: int, edited: list[str]) -> Fact | None:
    plan = prose.blocks_of(text)
    title, body = prose.plan_title(plan), plan[1:]
    symptom, is_a_fix = re.subn(r"(?i)^(?:bug )?fix\b:? ?| fix$|修[正复復]", "", title)
    changes = _mending(prose.statements_in(prose.section(body, _CHANGES)))
    causes = chain(_labelled(body, _CAUSE), _labelled(body, _PROBLEM))
    for cause in islice(causes, _MOST_SENTENCES):
        fix = _labelled_fix(cause, body) or (changes if is_a_fix or _shared(cause, changes) else [])
        if fact := _gotcha(_Finding(position, cause, fix, symptom if is_a_fix else ""), edited):
            return fact
    return _approach(plan, position, edited) if edited else None


def _from_answers(
    turns: Sequence[Turn], own: range, stop: int, *, is_trouble: bool
) -> Iterator[_Finding]:
    """Surest first. The cause is in the prompt's `own` turns, and the work ends before `stop`."""
    said = [n for n in reversed(range(own.start, stop)) if turns[n].kind == "assistant"]
    answers = {n: prose.blocks_of(turns[n].text) for n in said}
    mine = [n for n in said if n in own]
    labels = (_CAUSE, _PROBLEM) if is_trouble else (_CAUSE,)
    causes = [(n, c) for label in labels for n in mine for c in _labelled(answers[n], label)]
    if is_trouble:
        causes += [(n, _before_the_fix(answers[n])) for n in mine]
    is_small = len(_edited(turns[own.start : stop])) <= _MOST_FILES
    has_searched = own.stop < stop and any(turns[n].kind == "command" for n in own)
    if is_small and (is_trouble or has_searched):
        causes += [(n, _plain_diagnosis(answers[n])) for n in mine[:3]]
    elif is_small:
        plain = ((n, _plain_diagnosis(answers[n])) for n in mine[:3])
        causes += [(n, cause) for n, cause in plain if _has(_BECAUSE, " ".join(cause))]
    for position, cause in islice(((n, c) for n, c in causes if c), _MOST_SENTENCES):
        fix = _labelled_fix(cause, answers[position]) or _told_fix(cause, answers[said[0]])
        if not fix and is_small and position in said[:4]:
            edit = next(n for n in range(own.start, stop) if turns[n].kind == "edit")
            reports = (answers[n] for n in reversed(said) if n >= max(position, edit))
            fix = next(filter(None, (_terse_fix(cause, report) for report in reports)), [])
        yield _Finding(position, cause, fix)


def _labelled(blocks: list[Block], label: re.Pattern[str]) -> Iterator[list[str]]:
    """The sentences that follow each such label, up to the next fix."""
    for place, block in enumerate(blocks[:_MOST_BLOCKS]):
        found = label.search(block.text)
        if not found or _has(_GUESS, found[0]):
            continue
        rest = Block(block.rank, block.text[found.end() :])
        following = prose.under(blocks, place)
        if block.rank == PARAGRAPH and prose.width(rest.text) < _WIDEST_FIX:
            following = list(takewhile(lambda b: b.rank >= PARAGRAPH, blocks[place + 1 :]))
        said = islice(prose.statements_in([rest, *following]), _MOST_SENTENCES)
        own = takewhile(lambda sentence: label is _FIX or not _FIX.match(sentence), said)
        if unlabelled := [prose.closed(label.sub("", s, count=1) or s) for s in own]:
            yield unlabelled


def _before_the_fix(answer: list[Block]) -> list[str]:
    """An explanation needs no label if it is the only thing before "The fix is"."""
    said = list(prose.statements_in(answer))
    fixes = [place for place, sentence in enumerate(said) if _FIX.match(sentence)]
    return said[: fixes[0]] if len(fixes) == 1 and fixes[0] <= 4 else []


def _plain_diagnosis(answer: list[Block]) -> list[str]:
    """Nor does it if it is all that a short answer says."""
    is_short = len(answer) == 1 and prose.width(answer[0].text) <= _WIDEST_CAUSE
    if not is_short or _has(_GUESS, answer[0].text) or _has(_INTENT, answer[0].text):
        return []
    return list(takewhile(lambda s: not _has(_CHANGED, s), prose.statements_in(answer)))


def _shared(cause: list[str], fix: list[str]) -> int:
    words = (set(tokens.topic_words(" ".join(said[:3]))) for said in (cause, fix))
    return sum(prose.width(word) > 2 for word in next(words) & next(words))


def _labelled_fix(cause: list[str], blocks: list[Block]) -> list[str]:
    """Of the fixes that follow a cause in its message, the one for that cause."""
    later = list(dropwhile(lambda block: cause[0][1:20].rstrip(".。") not in block.text, blocks))
    fixes = [_mending(fix[:3]) or fix for fix in _labelled(later, _FIX)]
    is_alone = len(fixes) == 1 and len(blocks) <= _MOST_SENTENCES
    return next((fix for fix in fixes if is_alone or _shared(cause, fix) > 2), [])


def _mending(said: Iterable[str]) -> list[str]:
    settled = (s for s in islice(said, _MOST_SENTENCES) if not _has(_GUESS, s))
    return list(dropwhile(lambda sentence: not _has(_MENDS, sentence), settled))


def _told_fix(cause: list[str], answer: list[Block]) -> list[str]:
    """The sentence of the last answer that says what is different now. It may tell of more."""
    said = (s for s in prose.statements_in(answer) if s != cause[0] and not _CAUSE.match(s))
    changes = (s for s in said if _has(_CHANGED, s) and _shared(cause, [s]) > 1)
    return [prose.closed(_FIX.sub("", change, count=1)) for change in islice(changes, 1)]


def _terse_fix(cause: list[str], answer: list[Block]) -> list[str]:
    """After one small change, an answer of a line or two can only be about that."""
    said = [sentence for sentence in prose.statements_in(answer) if sentence not in cause]
    if len(answer) != 1 or prose.width(prose.joined(said)) > _WIDEST_FIX:
        return []
    return [s for s in said[:1] if _has(_CHANGED, s) or not _has(_REPORT, s)]


def _gotcha(finding: _Finding, edited: list[str]) -> Fact | None:
    mending = (s for s in finding.fix if not _CAUSE.match(s) and not _has(_REVIEW, s))
    fix = prose.opening(mending, _WIDEST_FIX)
    cause = prose.opening(takewhile(lambda s: s not in fix, finding.cause), _WIDEST_CAUSE)
    faults = [s for s in cause if _has(_FAULT, s) and len(tokens.topic_words(s)) >= _FEWEST_WORDS]
    faults = faults or [s for s in cause if _traces_a_path(s)]
    if not (fix and faults) or _has(_GUESS, faults[0]) or _points_back(cause[0]):
        return None
    titles = [prose.title_of(s) for s in [*faults, cause[0]] if not _points_back(s)]
    title = min(titles, key=lambda title: title.endswith("…"))
    is_in_title = len(cause) > 1 and cause[0].rstrip(".。").replace("`", "") == title.replace(
        "`", ""
    )
    why = prose.joined(cause[is_in_title:])
    symptom, mended = ("症状：", "修法：") if tokens.HAN_RUN.search(why) else ("Symptom: ", "Fix: ")
    parts = [why, finding.symptom and f"{symptom}{finding.symptom}.", mended + prose.joined(fix)]
    return _fact("gotcha", title, "\n\n".join(filter(None, parts)), finding.position, edited)


def _traces_a_path(sentence: str) -> bool:
    """As "the job deletes the key, then refills it" does, with no word for a fault."""
    return bool(re.search("[,，]| and ", sentence)) and len(tokens.topic_words(sentence)) > 6


def _points_back(sentence: str) -> bool:
    return bool(_POINTS_BACK.match(tokens.simplified(sentence)))


def _approach(plan: list[Block], position: int, edited: list[str]) -> Fact | None:
    """A plan that says what was wrong in the code, and which way was chosen."""
    context = list(prose.statements_in(prose.section(plan, CONTEXT)))
    fault = next((place for place, s in enumerate(context) if _has(_FAULT, s)), None)
    chosen = prose.opening(prose.statements_in(prose.section(plan, _APPROACH)), _WIDEST_FIX)
    if fault is None or not chosen or not (title := prose.plan_title(plan)):
        return None
    why = prose.joined(context[max(0, fault - _points_back(context[fault])) : fault + 1])
    if "`" not in why:
        return None
    return _fact("decision", title, f"{why}\n\n{prose.joined(chosen)}", position, edited)


def _fact(kind: FactType, title: str, text: str, position: int, edited: list[str]) -> Fact:
    """Its files are the changed ones that it names, or else the few that were changed."""
    named = [path for path in edited if PurePosixPath(path).name in f"{title} {text}"]
    files = named[:_MOST_FILES] or (edited if len(edited) <= _MOST_FILES else [])
    quote = "".join(sentences.split(text)[:1])
    return Fact(type=kind, title=title, text=text, turn=position, quote=quote, files=files)
