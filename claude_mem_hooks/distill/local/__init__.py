"""The `local` distiller. It picks passages out of a session, and is silent unless it is sure.

`statements` reads what the user said. This file reads what Claude found out or settled: a cause
with its fix, or the approach of a plan.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, dropwhile, islice, takewhile
from pathlib import PurePosixPath

from claude_mem_hooks.distill import Fact, FactType
from claude_mem_hooks.distill.local import prose, statements
from claude_mem_hooks.distill.local.prose import PARAGRAPH, Block
from claude_mem_hooks.text import split_sentences, tokens
from claude_mem_hooks.transcripts import Turn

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


_words = partial(re.compile, flags=re.IGNORECASE | re.ASCII)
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
_FIXES = _words(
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
_ASIDE = _words(r"\breview\b|\bto (?:the )?imports\b|审查")
_TROUBLE = _words(
    r"\b(?:fix|bug|error|fail|crash|broke|wrong|slow|hang|leak|panic|flak|stuck|miss|404|500|why"
    r"|issue|blank|empty|twice|still|takes|timeout|timing out|oom|drop|lost|red\b|not\b|no\b)|n't"
    r"|[错坏慢崩挂卡丢没不差乱]|超时|重复|空白|少了|问题|失败|异常|为什么|怎么|修|还是"
)
_NOT_FIXED = _words(
    r"\bstill\b|\bsame (?:error|problem|issue)|(?:n't|not) (?:work|help|fix)|\brevert\b"
    r"|还是(?!要|用|先)|仍然|依然|依旧|没有?(?:用|解决|效|改善)|又出现"
)
_GUESS = _words(r"\b(?:might|maybe|perhaps|probably|likely|suspect|guess)\b|可能|也许|或许|怀疑")
_INTENT = _words(r"\b(?:fix|i'd|i'll|i could|let me|needs? to|options?)\b|让我|我来|需要|可以")
# What leaves no lesson: a linter's complaint, a matter of pixels, a feature that was yet to be
# built, the model's own slip or report, and words that lean on the rest of the message.
_NO_LESSON = _words(
    r"lint(?:s|er|ed|ing)?\b|\dpx.*\dpx|\bflexbox|^currently,? there(?:'s| is) no\b"
    r"|^we should\b|\bmy\b|我的|我刚|^done\b|\b(?:see|as) (?:above|below)|\boption [a-d1-4]\b"
    r"|\b(?:tests?|steps?|goto) \d\b"
)
_POINTS_BACK = _words(
    r"^(?:it|this|that|the same|these|those|they|both|in practice|so|but|however|fix)\b|^[这那它但]"
)


def extract(turns: Sequence[Turn]) -> list[Fact]:
    """One session's facts, in the order in which they came up."""
    facts = [*statements.facts_in(turns), *_findings(turns)]
    return sorted(facts, key=lambda fact: fact.turn)


def _findings(turns: Sequence[Turn]) -> Iterator[Fact]:
    """At most one fact for each prompt or plan: the last diagnosis, as the first is often wrong."""
    facts: dict[str, Fact] = {}
    starts = [n for n, turn in enumerate(turns) if n == 0 or turn.kind in ("user", "plan")]
    ends = [*starts[1:], len(turns), len(turns)]
    done, is_trouble = 0, False
    for start, end, next_end in zip(starts, ends, ends[1:], strict=False):
        is_trouble |= turns[start].kind == "user" and _has(_TROUBLE, turns[start].text)
        # A fix is made at once, or after the user's next word.
        stop = end if _edited(turns[start:end]) else next_end
        own, edited = range(start, end), _edited(turns[start:stop])
        is_fixed = edited and (stop == end or turns[end].kind == "user")
        verdict = "".join(turn.text[:200] for turn in turns[stop : stop + 1] if turn.kind == "user")
        if start < done or _has(_NOT_FIXED, verdict):
            continue
        if turns[start].kind == "plan" and (fact := _from_plan(turns[start].text, start, edited)):
            facts[turns[start].text.partition("\n")[0]] = fact  # a revised plan keeps its title
        elif is_fixed and (fact := _from_answers(turns, own, stop, is_trouble=is_trouble)):
            facts[fact.title], done = fact, stop
        is_trouble = is_trouble and stop != end
    return iter(facts.values())


def _has(words: re.Pattern[str], text: str) -> bool:
    return bool(words.search(tokens.simplified(re.sub("`[^`]*`", "x", text))))


def _edited(turns: Sequence[Turn]) -> list[str]:
    return list(dict.fromkeys(turn.text for turn in turns if turn.kind == "edit"))


def _from_plan(text: str, position: int, edited: list[str]) -> Fact | None:
    plan = prose.blocks_of(text)
    title, body = prose.plan_title(plan), plan[1:]
    symptom, is_a_fix = re.subn(r"(?i)^(?:bug )?fix\b:? ?| fix$|修[正复復]", "", title)
    changes = _from_first_change(prose.statements_in(prose.section(body, _CHANGES)))
    causes = chain(_labelled(body, _CAUSE), _labelled(body, _PROBLEM))
    for cause in islice(causes, _MOST_SENTENCES):
        is_for_it = is_a_fix or prose.shared(cause, changes)
        fix = _labelled_fix(cause, body) or (changes if is_for_it else [])
        if fact := _gotcha(cause, fix, position, edited, symptom if is_a_fix else ""):
            return fact
    return _approach(plan, position, edited) if edited else None


def _from_answers(turns: Sequence[Turn], own: range, stop: int, *, is_trouble: bool) -> Fact | None:
    """Tries the surest cause first. Causes lie in the `own` turns; the work ends before `stop`."""
    said = [n for n in reversed(range(own.start, stop)) if turns[n].kind == "assistant"]
    answers = {n: prose.blocks_of(turns[n].text) for n in said}
    mine = [n for n in said if n in own]
    causes = [(n, cause) for n in mine for cause in _labelled(answers[n], _CAUSE)]
    edited = _edited(turns[own.start : stop])
    is_small = len(edited) <= _MOST_FILES
    if is_trouble:
        causes += [(n, cause) for n in mine for cause in _labelled(answers[n], _PROBLEM)]
        causes += [(n, _before_the_fix(answers[n])) for n in mine]
    has_searched = own.stop < stop and any(turns[n].kind == "command" for n in own)
    has_failed = any(turn.failed for turn in turns[max(0, own.start - 3) : own.start])
    if is_small and (is_trouble or has_searched or has_failed):
        causes += [(n, _plain_diagnosis(answers[n])) for n in mine[:3]]
    for position, cause in islice(((n, c) for n, c in causes if c), _MOST_SENTENCES):
        fix = _labelled_fix(cause, answers[position]) or _reported_fix(cause, answers[said[0]])
        if not fix and is_small and position in said[:4]:
            edit = next(n for n in range(own.start, stop) if turns[n].kind == "edit")
            reports = (answers[n] for n in reversed(said) if n >= max(position, edit))
            fix = next(filter(None, (_terse_fix(cause, report) for report in reports)), [])
        if fact := _gotcha(cause, fix, position, edited):
            return fact
    return None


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
    """An explanation needs no label if it is all that a short answer says."""
    if len(answer) != 1 or prose.width(answer[0].text) > _WIDEST_CAUSE:
        return []
    said = takewhile(lambda s: not _has(_CHANGED, s), prose.statements_in(answer))
    is_sure = not _has(_GUESS, answer[0].text)
    return list(takewhile(lambda s: not _has(_INTENT, s), said)) if is_sure else []


def _labelled_fix(cause: list[str], blocks: list[Block]) -> list[str]:
    """Of the fixes that follow a cause in its message, the one for that cause."""
    later = list(dropwhile(lambda block: cause[0][1:20].rstrip(".。") not in block.text, blocks))
    fixes = [_from_first_change(fix[:3]) or fix for fix in _labelled(later, _FIX)]
    is_alone = len(fixes) == 1 and len(blocks) <= _MOST_SENTENCES
    return next((fix for fix in fixes if is_alone or prose.shared(cause, fix) > 2), [])


def _from_first_change(said: Iterable[str]) -> list[str]:
    settled = (s for s in islice(said, _MOST_SENTENCES) if not _has(_GUESS, s))
    return list(dropwhile(lambda sentence: not _has(_FIXES, sentence), settled))


def _reported_fix(cause: list[str], answer: list[Block]) -> list[str]:
    """The first sentence of the last answer that reports a change to do with the cause."""
    said = (s for s in prose.statements_in(answer) if s != cause[0] and not _CAUSE.match(s))
    changes = (s for s in said if _has(_CHANGED, s) and prose.shared(cause, [s]) > 1)
    return [prose.closed(_FIX.sub("", change, count=1)) for change in islice(changes, 1)]


def _terse_fix(cause: list[str], answer: list[Block]) -> list[str]:
    """After one small change, an answer of a line or two is taken to describe the fix."""
    said = [sentence for sentence in prose.statements_in(answer) if sentence not in cause]
    if len(answer) != 1 or prose.width(prose.joined(said)) > _WIDEST_FIX:
        return []
    return [s for s in said[:1] if _has(_CHANGED, s) or not _has(_REPORT, s)]


def _gotcha(
    cause: list[str], fix: list[str], position: int, edited: list[str], symptom: str = ""
) -> Fact | None:
    fix = prose.opening((s for s in fix if not (_CAUSE.match(s) or _has(_ASIDE, s))), _WIDEST_FIX)
    said = (prose.closed(_CAUSE.sub("", s, count=1) or s) for s in cause)
    cause = prose.opening(takewhile(lambda s: s not in fix, said), _WIDEST_CAUSE)
    faults = [s for s in cause if _has(_FAULT, s) and len(tokens.topic_words(s)) >= _FEWEST_WORDS]
    # "The job deletes the key, then refills it" traces a path, with no word for a fault.
    paths = (s for s in cause if re.search("[,，]| and ", s) and len(tokens.topic_words(s)) > 6)
    faults = faults or list(paths)
    is_lesson = fix and faults and not any(_has(_NO_LESSON, s) for s in [*cause, *fix])
    if not is_lesson or _has(_GUESS, faults[0]) or _has(_POINTS_BACK, cause[0]):
        return None
    titles = [prose.title_of(s) for s in [*faults, cause[0]] if not _has(_POINTS_BACK, s)]
    title = min(titles, key=lambda title: title.endswith("…"))
    is_in_title = cause[0].rstrip(".。").replace("`", "") == title.replace("`", "")
    why = prose.joined(cause[is_in_title:] or cause)
    symptom_label, fix_label = (
        ("症状：", "修法：") if tokens.HAN_RUN.search(why) else ("Symptom: ", "Fix: ")
    )
    parts = [why, symptom and f"{symptom_label}{symptom}.", fix_label + prose.joined(fix)]
    return _fact("gotcha", title, "\n\n".join(filter(None, parts)), position, edited)


def _approach(plan: list[Block], position: int, edited: list[str]) -> Fact | None:
    """A plan that says what was wrong in the code, and which way was chosen."""
    context = list(prose.statements_in(prose.section(plan, CONTEXT)))
    fault = next((place for place, s in enumerate(context) if _has(_FAULT, s)), None)
    chosen = prose.opening(prose.statements_in(prose.section(plan, _APPROACH)), _WIDEST_FIX)
    if fault is None or not chosen or not (title := prose.plan_title(plan)):
        return None
    why = prose.joined(context[max(0, fault - _has(_POINTS_BACK, context[fault])) : fault + 1])
    if "`" not in why:
        return None
    return _fact("decision", title, f"{why}\n\n{prose.joined(chosen)}", position, edited)


def _fact(kind: FactType, title: str, text: str, position: int, edited: list[str]) -> Fact:
    """Its files are the changed ones that it names, or else the few that were changed."""
    named = [path for path in edited if PurePosixPath(path).name in f"{title} {text}"]
    files = named[:_MOST_FILES] or (edited if len(edited) <= _MOST_FILES else [])
    quote = "".join(split_sentences(text)[:1])
    return Fact(type=kind, title=title, text=text, turn=position, quote=quote, files=files)
