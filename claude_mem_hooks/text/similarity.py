"""Whether two statements are equal, similar or in conflict.

Shared words only make two statements similar. Anything stronger is read from their words in
order, signs and operators included. In doubt they are similar, so that both are kept.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import dropwhile
from typing import Literal

from claude_mem_hooks.text import split_sentences, tokens
from claude_mem_hooks.text.tokens import concept

# `replaces`: the new one negates the old or changes its value, and the old says nothing more.
# `conflicts`: they cannot both hold, but the old one may say more.
Relation = Literal["equal", "replaces", "conflicts", "similar", "unrelated"]
LONGEST_COMPARED = 1500
SIMILAR = 0.5  # the share of their words that two statements have in common


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(tokens.stem, words.split()))


_SYMBOL = re.compile(rf"(?<![\w-])-[A-Za-z]\b|\d+|[^\W\d{tokens.HAN}]+|[^\s`]")
_LATIN = rf"[^\W{tokens.HAN}]"
_WORD = re.compile(rf"[{tokens.HAN}]+|[+-]?{_LATIN}+(?:[-+./:']{_LATIN}+)*[+#%]*|[<>=!≤≥≠]+|[-+~:]")
_NUMBER = re.compile(r"[+-]?v?\d")
_DIGIT = re.compile(r"\d")
_WEEKDAY = re.compile("(?:周|星期|礼拜)[一二三四五六日天]")
_CONTRACTION = re.compile(r"\b(?:can'?t|cannot|won't|dont)\b|n't\b", re.I)
_REASON = re.compile(
    r"(?:因为|由于).*?所以|(?:\b(?:because|since|so that|otherwise)\b|因为|以免|否则|, so\b).*",
    re.I,
)
# These announce a statement, and say nothing of its subject.
_PREAMBLE = re.compile(
    r"^(?:\W*(?:(?:remember(?: this)?|note|no|actually|(?:i|we) changed (?:my|our) minds?"
    r"|不对|注意)\s*[:,]|(?:remember|(?:i|we)(?:'ve| have)? decided)(?: that)?\b"
    r"|from now on|going forward|记住|我们?决定|以后|今后))+[\s:,]*",
    re.I,
)
_SAYS_CHANGED = re.compile(
    r"(?<=\w )(?<!from )now\b"
    r"|\b(?:chang|switch|mov|migrat|rais|lower|bump|increas|reduc|upgrad)ed\b"
    r"|^(?:change|switch)\b|\binstead\b|改(?:[成为用到])|[换迁调][成到]|现在(?=[是为用])",
    re.I,
)
# What a statement turns down: "instead of npm", "from Jenkins to", "不再用 npm".
_TURNED_DOWN = re.compile(
    r"(?:\b(?:instead of|rather than)\b|, not\b|而不是|而非|,\s*不再?[用是])[^,]*"
    r"|\bfrom\b(?! now)[^,]*?(?=\bto\b)|[从由][^,]*?(?=[改换迁调])",
    re.I,
)
_OPPOSITES = {
    "disabled": "not enabled",
    "disable": "not enable",
    "forbidden": "not allowed",
    "off": "not on",
    "禁用": "不 启用",
    "关闭": "不 开启",
}
_BECOMES = re.compile(r"(?:改[成为]|(?<!不)是|\b(?:has |was )?changed to)(?=\s*\d)")
_NEGATIONS = _stems("not no never avoid stop 不 别 没 没有 勿 禁止 严禁 避免")
_NOT_A_NEGATION = frozenset("不同 不过 不仅 不断 不管 不然 不错 不足 不到 不少 不只".split())
_CONDITIONS = _stems("if when whenever unless while until 如果 若 当")
_FILLERS = _stems(
    "the we i you our please do does did must should shall need may can will always ever now "
    "longer anymore 我 我们 请 必须 要 需要 应该 应 能 可 可以 得 会 许 准 允许 "
    "再 了 的 都 一律 总是 以后 现在"
)
# Two claims may differ in these and still begin alike. 使用 is 用, and 关闭 is 不开启.
_FILLER_CHARACTERS = filter(tokens.is_chinese, "".join([*_FILLERS, *_NEGATIONS, "使用启开关闭"]))
_BEFORE_AN_OPENING = frozenset([*_FILLERS, *_NEGATIONS, *_FILLER_CHARACTERS]) - {"是"}
_COPULAS = _stems("is are be equals = : 是 为 等于")
# A number after one of these is a setting, of which a subject has only one.
_SETTERS = _COPULAS | _stems(
    "set default limit limited cap capped pinned most least max maximum minimum size timeout ttl "
    "设为 设置 默认 最多 最少 至少 上限 下限 大小 超时 次数 端口号 版本"
)
_BEFORE_A_VALUE = _stems("to at of on port version about only 在 成 端口")
# With one of these, so is a quantity: "logs are kept for 30 days".
_DURATIONS = _stems("expire keep kept retain last retry timeout time 保留 过期 重试 有效期 超时")
_UNITS = _stems(
    "ms s sec second min minute h hour day week month year time kb mb gb tb percent "
    "毫秒 秒 秒钟 分钟 小时 天 周 个 月 年 次 条 兆"
)
# Whatever is said to be one of these is its value, also in lower case: "the log level is debug".
_ATTRIBUTES = _stems(
    "default name format level mode region provider manager language encoding timezone prefix"
)
_LIGHT_WORDS = _stems(
    "use run go get have live store keep set count time change switch move migrate raise lower "
    "bump increase reduce upgrade 用 使用 改 改成 改为 改用 换 换成 迁 调 次 次数"
)


def fingerprint(text: str) -> str:
    """The text with case, spacing and closing punctuation folded. A flag such as -V keeps case."""
    symbols = _SYMBOL.findall(tokens.fold(text).rstrip(" \t\n.。!;,"))
    return " ".join(symbol if symbol[0] == "-" else symbol.casefold() for symbol in symbols)


class Statement:
    """A text to compare. All is worked out on demand, as most comparisons end early."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(tokens.words(self.text[:LONGEST_COMPARED]))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.text)

    @cached_property
    def topic(self) -> frozenset[str]:
        return self.words - tokens.common_words() or self.words

    @cached_property
    def concepts(self) -> frozenset[str]:
        """Its words in either language, without numbers."""
        return _concepts(self.words)

    @cached_property
    def numbers(self) -> frozenset[str]:
        has_digit = _DIGIT.search(tokens.fold(self.text))
        return frozenset(filter(_NUMBER.match, self.words if has_digit else ()))

    @cached_property
    def is_chinese(self) -> bool:
        return any(map(tokens.is_chinese, self.words))

    @cached_property
    def _sentences(self) -> list[str]:
        text = tokens.fold(self.text) if len(self.text) <= LONGEST_COMPARED else ""
        return [part for sentence in split_sentences(text) for part in sentence.split(";")]

    @cached_property
    def claims(self) -> "list[_Claim]":
        return [claim for claim in map(_Claim, self._sentences) if claim.core]

    @cached_property
    def openings(self) -> set[str]:
        return {_opening(sentence) for sentence in self._sentences if sentence.strip()}

    @cached_property
    def speaks_of_change(self) -> bool:
        return any(_SAYS_CHANGED.search(s) or _TURNED_DOWN.search(s) for s in self._sentences)

    def retells(self, others: Iterable["Statement"]) -> bool:
        """A loose test: with one of the others, it shares half of the shorter one's words."""
        for other in others:
            shared = len(self.words & other.words)
            if shared and shared >= SIMILAR * min(len(self.words), len(other.words)):
                return True
        return False


statement = lru_cache(maxsize=1000)(Statement)


def compare(new: Statement, old: Statement) -> Relation:
    if new.words == old.words and new.fingerprint == old.fingerprint:
        return "equal"
    if new.concepts.isdisjoint(old.concepts) and new.words.isdisjoint(old.words):
        return "unrelated"
    verdicts = [{_judge(claim, earlier) for claim in new.claims} for earlier in old.claims]
    disputed = [found for found in verdicts if found - {"similar"} and "equal" not in found]
    if disputed:
        all_dealt_with = all(found & {"equal", "replaces"} for found in verdicts)
        return "replaces" if all_dealt_with else "conflicts"
    return "similar" if closeness(new, old) >= SIMILAR else "unrelated"


def closeness(one: Statement, other: Statement) -> float:
    """The share of their words that they have in common, in either language."""
    ours, theirs = one.concepts or one.words, other.concepts or other.words
    shared = len(ours & theirs)
    if shared and one.is_chinese != other.is_chinese:
        comparable = min(len(_comparable(one, other)), len(_comparable(other, one)))
        return 2 * shared / (comparable + min(len(ours), len(theirs)))
    least = SIMILAR if len(ours ^ theirs) <= 2 else 0  # short ones that differ in one word
    return max(shared / len(ours | theirs), least) if shared else 0


def disagree(one: Statement, other: Statement) -> bool:
    """Whether they may give one subject two values, so that a reader of one needs the other."""
    # Every prompt asks this of a dozen pairs, so the slow comparison comes after a quick test.
    may_conflict = one.openings & other.openings or one.speaks_of_change or other.speaks_of_change
    if may_conflict and {compare(one, other), compare(other, one)} & {"replaces", "conflicts"}:
        return True
    if not (one.numbers and other.numbers) or closeness(one, other) < SIMILAR:
        return False
    ours, theirs = _comparable(one, other), _comparable(other, one)
    return (ours <= other.concepts or theirs <= one.concepts) and _values(one) != _values(other)


def says_all_of(one: Statement, other: Statement) -> bool:
    """Whether each claim of the other is made by this one too, modal verbs and reasons aside."""
    return bool(other.claims) and all(
        any(claim.repeats(wanted) for claim in one.claims) for wanted in other.claims
    )


def _comparable(said: Statement, other: Statement) -> frozenset[str]:
    """Against English, only the Chinese words that the glossary knows."""
    return frozenset(w for w in said.concepts if other.is_chinese or not tokens.is_chinese(w))


def _values(said: Statement) -> set[str]:
    return {word for claim in said.claims for word in claim.core if not word[0].isalpha()}


def _concepts(words: Iterable[str]) -> frozenset[str]:
    return frozenset(concept(w) for w in words if w not in _LIGHT_WORDS and not _NUMBER.match(w))


class _Claim:
    """One sentence without its reason: its words in order, and whether it is denied."""

    def __init__(self, sentence: str) -> None:
        text = _main_clause(sentence)
        self.turned_down = _concepts(tokens.words(" ".join(_TURNED_DOWN.findall(text))))
        self.says_changed = bool(_SAYS_CHANGED.search(sentence))
        kept = _TURNED_DOWN.sub(" ", _BECOMES.sub(" is ", text))
        self.spellings: list[str] = []
        self.core: list[str] = []
        self.denied = self.conditional = False
        for spelling in _spellings(kept):
            self._add(spelling)
        self.affirmed = _concepts(tokens.words(kept)) - _concepts(_NEGATIONS | _FILLERS)
        self.subject = self.affirmed | self.turned_down | {*self.core}
        self.numbers = frozenset(filter(_NUMBER.match, self.core))
        self.names = _concepts(tokens.words(" ".join(filter(_is_name, self.spellings[1:]))))

    def _add(self, spelling: str) -> None:
        word = tokens.stem(spelling.lower())
        self.conditional |= word in _CONDITIONS
        if word in _NEGATIONS and not self.conditional:
            self.denied = not self.denied
        elif word not in _FILLERS:
            self.core.append("is" if word in ("are", "be", "是") else word)
            self.spellings.append(spelling)

    @property
    def letters(self) -> str:
        """Without spaces, since jieba may cut the same characters in two ways."""
        return "".join(self.core).replace("使用", "用")

    def repeats(self, other: "_Claim") -> bool:
        """It may have a label in front, as the items of a list do."""
        is_labelled = self.letters.endswith(f":{other.letters}")
        return (is_labelled or self.letters == other.letters) and self.denied == other.denied


def _main_clause(sentence: str) -> str:
    return _REASON.sub("", _PREAMBLE.sub("", sentence.strip().removeprefix("- ")))


def _opening(sentence: str) -> str:
    """How its claim begins. Chinese is read by character, which spares cutting it into words."""
    spellings = _spellings(_main_clause(sentence).replace("总是", ""), by_character=True)
    stems = (tokens.stem(word.lower()) for word in spellings)
    first = next((stem for stem in stems if stem not in _BEFORE_AN_OPENING), "")
    return "is" if first in _COPULAS else first[:2]


def _spellings(text: str, *, by_character: bool = False) -> Iterator[str]:
    for word in _WORD.findall(_CONTRACTION.sub(" not", text)):
        parts = [word]
        if tokens.is_chinese(word):
            parts = list(word) if by_character else tokens.segmenter().cut(word)
        for part in parts:
            is_denied = len(part) > 1 and part[0] == "不" and part not in _NOT_A_NEGATION
            yield from (
                (part[0], part[1:]) if is_denied else _OPPOSITES.get(part.lower(), part).split()
            )


def _judge(new: _Claim, old: _Claim) -> Relation:
    if new.subject.isdisjoint(old.subject):
        return "similar"
    if new.letters == old.letters:
        return "equal" if new.denied == old.denied else "replaces"
    if new.denied or old.denied:
        return "similar"
    if _sets_another_value(new, old):
        return "replaces"
    if new.turned_down & old.affirmed - new.affirmed:
        return _judge_subjects(new.affirmed - new.names, old.affirmed - new.turned_down, spare=1)
    if new.says_changed and new.numbers and old.numbers and new.numbers != old.numbers:
        is_plain = len(new.numbers) == len(old.numbers) == 1
        verdict = _judge_subjects(_without_units(new), _without_units(old), spare=0)
        return "conflicts" if verdict == "replaces" and not is_plain else verdict
    ours, theirs = new.names - old.affirmed, old.names - new.affirmed
    if new.says_changed and ours and theirs and (subject := new.affirmed - ours):
        return "replaces" if subject == old.affirmed - theirs else "similar"
    return "similar"


def _judge_subjects(new: frozenset[str], old: frozenset[str], *, spare: int) -> Relation:
    """For a claim that says that something has changed. `spare` words may be its new value."""
    if old <= new and len(new - old) <= spare:
        return "replaces"
    return "conflicts" if new and old and (new <= old or old <= new) else "similar"


def _without_units(claim: _Claim) -> frozenset[str]:
    return claim.affirmed - _concepts(_UNITS)


def _sets_another_value(new: _Claim, old: _Claim) -> bool:
    """Whether they differ in one place, where a subject is said to be something."""
    start = _common_length(new.core, old.core)
    end = _common_length(new.core[start:][::-1], old.core[start:][::-1])
    before, after = new.core[:start], new.core[len(new.core) - end :]
    values = [claim.spellings[start : len(claim.core) - end] for claim in (new, old)]
    if not before or not all(values) or before[0] in ("a", "an", "one"):
        return False
    if not _CONDITIONS.isdisjoint(before) or after[:1] in (["时"], ["时候"]):
        return False
    if all(map(_is_quantity, values)):
        setter = next(dropwhile(_BEFORE_A_VALUE.__contains__, reversed(before)), "")
        has_unit = not _UNITS.isdisjoint([*after[:1], *new.core[start + 1 : len(new.core) - end]])
        is_duration = has_unit and not _DURATIONS.isdisjoint(before)
        is_list = new.spellings[start - 1] == "are" and not has_unit  # "the open ports are 80"
        return (
            (setter in _SETTERS and not is_list)
            or is_duration
            or (before[0], before[-1]) == ("set", "to")
        )
    is_set = before[-1] in _COPULAS - {":"} or before[-2:] in (["set", "to"], ["default", "to"])
    is_attribute = not _ATTRIBUTES.isdisjoint([before[0], *before[-2:-1]])
    return is_set and not after and all(_is_named_value(v, is_attribute) for v in values)


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _is_quantity(words: list[str]) -> bool:
    return bool(_NUMBER.match(words[0])) and all(
        tokens.stem(w.lower()) in _UNITS for w in words[1:]
    )


def _is_named_value(words: list[str], is_attribute: bool) -> bool:
    is_plain_word = len(words) == 1 and words[0].isalpha() and not words[0].endswith(("ed", "ble"))
    return all(map(_is_name, words)) or (is_attribute and is_plain_word)


def _is_name(word: str) -> bool:
    is_latin_name = word != word.lower() or tokens.is_identifier(word)
    return word[0].isalpha() and (is_latin_name or bool(_WEEKDAY.fullmatch(word)))
