"""Recognises a user's wish that something is not kept, in English and Chinese."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from math import fsum
from typing import Literal, NamedTuple

from claude_mem_hooks.text import pastes, tokens
from claude_mem_hooks.text.tokens import HAN, word_list

# A word that is not listed is `x`: it speaks of the world, not of this conversation.
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+(?:(?:[-'./]|::)[^\W{HAN}]+)*|\0+")
_LONGEST_PHRASE = 6
_ACTING = frozenset("RKFEMmCGWwNO")


class Clause(NamedTuple):
    start: int
    end: int
    letters: str
    spans: list[tuple[int, int]]  # where each letter's words are


def read_clause(plain: str, start: int, end: int) -> Clause:
    found = list(_WORD.finditer(plain, start, end))
    words = [word[0].replace("'", "") for word in found]
    letters, spans, place = [], [], 0
    while place < len(words):
        letter, length = _longest_phrase(words[place : place + _LONGEST_PHRASE])
        if letter:
            letters.append(letter)
            spans.append((found[place].start(), found[place + length - 1].end()))
        place += length
    return Clause(start, end, "".join(letters), spans)


def words_of(clause: str) -> list[str]:
    return _WORD.findall(clause.replace("'", ""))


def may_act(clause: str) -> bool:
    """Whether it has a word for keeping, dropping or refusing. Most prompts are read no further."""
    if _openings().isdisjoint(words_of(clause)):
        return False
    return not _ACTING.isdisjoint(read_clause(clause, 0, len(clause)).letters)


def is_wish_word(word: str) -> bool:
    return _letters().get(tuple(_WORD.findall(word)), "x") != "x"


def _longest_phrase(words: list[str]) -> tuple[str, int]:
    for length in range(len(words), 0, -1):
        if (letter := _letters().get(tuple(words[:length]))) is not None:
            return letter, length
    is_adverb = len(words[0]) > 6 and words[0].endswith("ly")
    return _misspelt().get(_skeleton(words[0]), "" if is_adverb else "x"), 1


@cache
def _letters() -> dict[tuple[str, ...], str]:
    lines = reversed(word_list("wishes.txt"))
    return {phrase: line[0].strip("-") for line in lines for phrase in _expanded(line[2:])}


@cache
def _openings() -> frozenset[str]:
    return frozenset(phrase[0] for phrase, letter in _letters().items() if letter in _ACTING)


@cache
def _misspelt() -> dict[str, str]:
    words = (phrase[0] for phrase in _letters() if len(phrase) == 1 and len(phrase[0]) > 3)
    return {_skeleton(word): _letters()[word,] for word in words}


def _skeleton(word: str) -> str:
    """The same for "forget", "forgte", "forgett" and "forgetting"."""
    root = re.sub(r"(.)\1", r"\1", word.removesuffix("ing"))
    return root[:1] + "".join(sorted(root[1:]))


def _expanded(table: str) -> Iterator[tuple[str, ...]]:
    for phrase in table.split(","):
        for choice in product(*(word.split("/") for word in phrase.split())):
            yield tuple(_WORD.findall(" ".join(choice).replace("_", "")))


# `benchmarks/fit_wishes.py` fits its weights, `text/words/wish_weights.txt`.
THRESHOLD = 1.0  # log odds against "no wish"
_SURE = 4.0  # log odds of one kind of wish against the other
_STEM = 6  # characters of a word that count
_NEIGHBOURS = 2  # clauses on either side


class Opinion(NamedTuple):
    clause: Clause
    is_private: bool  # if not, it is a retraction
    is_sure: bool  # of which of the two it is


def opinion_of(candidates: list[tuple[Clause, set[str]]]) -> Opinion | None:
    """The clause that is likeliest to hold a wish, if any is likely."""
    scores = [_log_odds(features) for _, features in candidates]
    best = max(scores, key=max, default=(0, 0))
    if max(best) <= THRESHOLD:
        return None
    private, retract = map(max, zip(*scores, strict=True))
    clause, _ = candidates[scores.index(best)]
    return Opinion(clause, private > retract, abs(private - retract) > _SURE)


def clause_features(plain: str, clauses: list[Clause], *, is_sensitive: bool) -> list[set[str]]:
    size = sum(clause.letters.count("x") for clause in clauses).bit_length()
    shared = {"bias", f"size {min(size, 6)}", f"sensitive {is_sensitive:d}"}
    return [
        {
            *shared,
            *_of_words(plain, clause),
            *_of_letters(clause.letters, size),
            *_of_place(clauses, place),
        }
        for place, clause in enumerate(clauses)
    ]


def _of_words(plain: str, clause: Clause) -> Iterator[str]:
    words = words_of(plain[clause.start : clause.end])
    stems = ['"' if word[0] == "\0" else word[:_STEM] for word in words]
    yield from (f"word {stem}" for stem in stems)
    yield from (f"word {first} {second}" for first, second in pairwise(["^", *stems, "$"]))
    if plain.startswith(":", clause.end):
        yield "colon"


def _of_letters(letters: str, message_size: int) -> Iterator[str]:
    shape = f"^{re.sub('xxx+', 'xx', letters)}$"
    for length in (1, 2, 3):
        yield from (f"run {shape[at : at + length]}" for at in range(len(shape) - length + 1))
    others, listed = letters.count("x"), letters.replace("x", "")
    yield f"others {min(others, 6)}"
    for at, letter in enumerate(listed):
        yield from (f"pair {letter}{later}" for later in listed[at + 1 : at + 5])
        yield f"clause {letter}{min(others.bit_length(), 3)}"
        yield f"message {letter}{min(message_size // 2, 3)}"


def _of_place(clauses: list[Clause], place: int) -> Iterator[str]:
    before = clauses[max(0, place - _NEIGHBOURS) : place]
    after = clauses[place + 1 : place + 1 + _NEIGHBOURS]
    yield f"place {bool(before):d}{bool(after):d}"
    yield from (f"near {letter}" for other in before + after for letter in set(other.letters))


def _log_odds(features: set[str]) -> tuple[float, float]:
    """That a clause asks for privacy, and that it takes something back."""
    weights = _weights()
    known = [weights[feature] for feature in features if feature in weights]
    return fsum(pair[0] for pair in known), fsum(pair[1] for pair in known)


@cache
def _weights() -> dict[str, tuple[float, float]]:
    rows = (line.split("\t") for line in word_list("wish_weights.txt"))
    return {feature: (float(private), float(retract)) for feature, private, retract in rows}


# The rules are patterns over the letters in `text/words/wishes.txt`. A wish speaks only of the
# conversation: "don't log this" is `NKT`, while "don't log the request body" is `NKpx`.
# `wish_classifier.py` finds wishes that no rule knows, and corrects a rule's kind when it is sure.
class Wish(NamedTuple):
    kind: Literal["private", "retract", "forget"]
    subject: str = ""  # what to forget
    rest: str = ""  # the part of the message that still stands
    reach: Literal["here", "previous", "next"] = "here"  # another message that it is about


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.ASCII)


_START = r"(?:^|(?<=&))"
_OPENING = rf"{_START}(?:[w&L]|N(?=[wN]))*"
_ANY = r"[^x]{0,8}?"
_END = r"(?=[^x]*$|[^x&Iy]*[&Iy])"  # the object is complete: "this", not "this file"
_THIS = "[TtiPSA]"

_NOT_KEPT = _any_of(
    rf"N{_ANY}R{_END}",  # no need to remember
    rf"{_OPENING}I?NR",  # don't make a note of the name
    rf"N{_ANY}K{_ANY}{_THIS}{_END}",  # don't save this
    rf"(?:[TtPSA]|{_START}){_ANY}N{_ANY}K{_END}",  # this must not be stored
    rf"N[^FE]{{0,12}}?M{_END}",  # don't put my address in your notes
    rf"{_THIS}{_ANY}N{_ANY}m{_END}|N{_ANY}[TtiPSAV]{_ANY}m{_END}",  # this is not for the notes
    rf"[mM]{_ANY}N{_ANY}[VK]{_END}",  # the notes must not have it
    rf"Nm{_ANY}[TP]{_END}|^Nm$|NVL$",  # no card for this
    rf"{_THIS}{_ANY}O{_ANY}[MmKR]{_END}|K[^FE]{{0,8}}OM{_END}",  # keep this out of memory
    rf"O{_ANY}[MRK]{_ANY}{_THIS}{_END}|^(?:OM|MO)[^x]*$",  # skip saving this
    rf"O{_ANY}{_THIS}{_ANY}[MRK]{_END}",  # omit this from your records
)
_FORGOTTEN_LATER = _any_of(
    rf"(?:.L|L(?=.)){_ANY}(?<!N)F{_END}|[xS]&F[Tti]?$",  # answer, then forget it
    r"[xSM]&F[tT]?p$|^&?EL$|LE$",  # add it and forget the background
    rf"(?<![NI])F{_ANY}{_THIS}{_ANY}L|FL$|E{_ANY}[TPS]{_ANY}L[^x]*$",  # forget this afterwards
    rf"L{_ANY}E[^x]{{0,3}}[TPS][^x]*$|^[^x]*L[^x]*E$|L&E[Tti]?$",  # once done, erase this
    r"L[^x]{0,4}[FE][Tti]O?M",  # then wipe it from memory
    rf"(?<!N)F{_ANY}A{_END}|A{_ANY}(?<!N)F{_END}",  # forget what follows
)
_UNSAID = _any_of("FI[^xB]*S[^xBD]*$", rf"G{_ANY}N[^xB]*S[^xB]*$")  # forget I told you
_TAKEN_BACK = _any_of(
    rf"{_OPENING}[^xN]{{0,8}}?(?<!N)F{_END}|{_OPENING}NF[wN]*$",  # scratch that
    r"^[w&]*F(?:Bx|x{1,2}P)$",  # disregard the previous line
    rf"{_START}(?={_ANY}(?:[MKRS]|[Bt][tT]?[Pm]|B[tT]p|[BP][tTp]?E|E[BP]$))[^xN]{{0,8}}?E{_END}",
    rf"[WS]{_ANY}(?<!N)E{_END}",  # that was wrong, drop it
    rf"G{_ANY}N{_ANY}S|G[tiB]{_ANY}N",  # pretend I never said it
    rf"{_START}(?={_ANY}B)(?={_ANY}[SPR]){_ANY}W{_END}",  # what I said before is wrong
    r"BP[^x]*N[SV]$|[TtB]m[^x]*N$",  # take my last message as not written
    r"^w*(?:I?SW|IW|INS[tTi])$",  # I misspoke
)
_FORGET = _any_of(
    r"^[w&L]*I?(?:[FE]|N[RK])[^x]*(?:I[^x]*S|BS|[SR][^x]*D|M).*x",  # forget what I said about X
    r"^[w&L]*F[^x]*x?B[Pp].*x",  # forget our earlier chat on X
    r"^[w&L]*(?:F[^x]*[pPmK][^x]*D|E[^x]*[pt][KR][^x]*D|FD(?=x+[pP]$)).*x",  # the bit about X
    r"^[w&L]*I?[FE].*x.*M[^x]*$",  # remove X from your memory
    r"^[w&L]*F.*x.*I[^x]*S",  # forget the X that I gave you
    r"x[Tt]*[pP][^xN]*(?:F|G[^x]*N[^x]*S)[^x]*$",  # Chinese has the verb last
    r"(?:x.*M|M.*x)[^xN]*[FE][^x]*$|M[FE].*x",
    r"(?:D|[BI]S|[BI]I?R).*x[^xN]*(?:F|NR)[^x]*$",
)
_NOT_FORGET = _any_of("L.*F[^x]*$", "^[^xD]*F[^xD]*&(?![FE])")
_TOPIC = _any_of("(?:IS|B[SR]|^D|[pP]D).*x", "x.*IS")
_FORBIDS_DROPPING = re.compile("N[^x]?[FE]")
_HESITATION = re.compile("N*w|N+$")
_DROPPED = re.compile(
    rf"^[wNI]*(?:E[tTi]B?[pPm]?|[tTP]p?w?E|E+$){_END}"
)  # with regrets, a retraction

# These hold only where the clause's other words are not technical.
_PERHAPS_NOT_KEPT = _any_of(
    r"N.{0,8}?[RM]|G[^x]*N[^x]*K",
    r"^[^xNI]*F[^x]*L",
    r"N[^x]{0,3}?x{0,2}K[^x]*$",
    r"N[^x]{0,3}K(?:[TPSAy]|t.{0,3}$)",
    r"[TPA].{0,3}O.{0,3}[MRK]|[TPSA].{0,4}C[^x]*$",
)
_NOT_KEPT_IF_SENSITIVE = _any_of(
    _PERHAPS_NOT_KEPT.pattern,
    r"[NO].{0,4}[KRMm]|M.{0,4}[NO]",
    r"[TPA].*F|F[TPA]|[TPA][^x]*N[^x]*V[^x]*$",
)
_PERHAPS_TAKEN_BACK = _any_of(
    r"^(?=(?:[^x]*x){0,2}[^x]*$)(?=.*(?:B.?[tT]?[SPpmR]|M)).*[FE]",
    r"^[w&]*x{0,2}[^xNI]*F[tTiPp]?$",
)
_REGRETTED = _any_of("F", "E.*[PMmSB]|[PMmSB].*E", "O.*[Mm]|[Mm].*O")

# The patterns from here on are over the text itself.
_IDIOM = _any_of(
    r"\boff.?(?:the.)?record\b(?! (?:type|class|set|mode|flag|feature))|off.the.books",
    r"\bin (?:strict\w* )?confidence(?! (?:interval|score|level))|\b(?:eyes|ears) only\b",
    r"\bbetween (?:(?:you|u) (?:and|&) (?:me|i)|me and you|the two of us|ourselves)\b",
    r"(?:^|(?:is|'s|stays?|remains?|this|it|that|just|strictly) )between us\b",
    r"entre nous|under your hat|burn after|hear\w* (?:this|it) from me",
    r"\bkeep (?:\w+ ){1,6}(?:to yourself|confidential|under wraps)",
    r"\bkeep this (?:one |\w+ly |a )?(?:private|secret|quiet)$",
    r"^(?:(?:treat )?(?:this|what follows|the following)(?: \w+){0,2}(?:'s| is| as) )?private$",
    r"\b(?:stays?|remains?|keep \w+|dies|only|just) (?:in|within|to) this (?:chat|conversation)",
    r"\bstays in this session|(?:下次|以后).{0,8}你.{0,4}不要?记得|出了这[个次](?:对话|会话)",
    r"^(?:only |just )?(?:for |in )?this (?:one )?(?:session|message|turn) (?:only|alone)$",
    r"[只仅](?:限于?|在|用于|供)(?:这|本|当前)[一次个轮]*(?:会话|对话|聊天|任务)[里内中]?(?:使?用|有效|参考)?$",
    r"\b(?:don'?t|not) (?:keep|save|store|log|record) (?:the|my) .{1,30} (?:part|bit)$",
    r"\bthis (?:chat|conversation) (?:only|alone)$|\b(?:only|just) for this (?:chat|conversation)",
    r"\b(?:leaves?|outlives?|beyond|past|survives?) this (?:chat|conversation|room)",
    r"\b(?:this|it|that) (?:goes no further|stays here$|stays in this room)",
    r"\b(?:don'?t|not|never) tell (?:anyone|anybody|a soul)",
    r"[请要得需我]保密[哈啊哦喔呀]?$|悄悄话|保守秘密|保个密|你知我知|天知地知|烂在肚子|左耳进",
    r"(?:私下|私底下|悄悄|偷偷)地?(?:[跟和对同]你)?(?:说|讲|告诉|透露|问|聊)",
    r"(?:咱俩|我俩|我们俩|你我|咱们俩?)(?:之间|私下|知道)",
    r"(?:你|自己)(?:知道|听听|心里有数)就[好行]|[听看][过完]就[算好]|[过完].{0,12}就请?[忘扔丢]",
    r"(?:别|不要|勿|不能|不可)(?:外传|往外[说传]|[说传]出去|告诉(?:别|任何|其他)人)",
    r"[只仅](?:限于?|止于|留在|存在于?)(?:这|本|当前)[次个轮]?(?:对话|聊天)",
)
_STOP_REMEMBERING = _any_of(
    r"\b(?:stop remembering|no longer (?:need to )?remember|unlearn|un-?remember)\b",
    r"\bremember .+ any ?(?:more|longer)\b",
    r"^(?:please |you can )?forget (?:the fact )?that (?!.*\b(?:and|then|just|let|now)\b)"
    r"(?:\w+ ){1,4}(?:is|are|has|have|must|(?:use|run|need|live|require|prefer)s?|go(?:es)?)\b",
    r"(?<![别要会易能])忘掉|把.+忘[了记]吧|(?:别|不[要用必]|不需要)再记[着住得了]",
)
# "I don't remember" and "it doesn't save" tell what is, and ask for nothing.
_REPORT = _any_of(
    r"(?<!pretend )(?<!like )(?<!if )\b(?:i|we|they) (?:\w+ )?"
    r"(?:(?:do|ca|did|wo) ?n'?t|do not|cannot|never) "
    r"(?!want|like|need|think|mean|consent|wish|say)",
    r"\bi (?:\w+ )?forget|\b(?:did|do) you\b(?! mind)|^(?:\w+ )?why\b",
    r"^(?!.*\b(?:rather|if|prefer|important|sure|so|you)\b).*\b(?:does|did|is|it's|was|are|wo|ca)"
    r"(?:n'?t| not) (?!for|to)(?:\w+ )?(?:sav|stor|log|keep|rememb|persis|rec)",
    r"(?<![帮给替])我(?:也|都|还|真的?|已经|给)?(?:不记|没记|忘[了记])|不记得|记不|为什么|怎么",
    r"(?<![先就你请它])忘[了记]了?[说加改写]|你(?:是不是|又|都)?忘[了记](?!吧)",
    r"^(?!.*(?:确保|保证|希望)).*(?:没有?|不会|无法|未)(?:被|正确)?(?:保?存|储存|记)",
)
_DOUBT = _any_of(
    r"(?:not|n't)(?: \w+)? (?:sure|decided|agreed|final|settled|confirmed|certain|for you|a rule)",
    r"\b(?:guess|specul|unsure|unconfirmed|tentative|prematur|mixed|confus|typo\b|accident|kidding)",
    r"\b(?:joking|thinking|spoke|too (?:soon|much)|ahead of myself|meant (?:for|to)|didn't mean)\b",
    r"\b(?:(?:that|it) was|outdated|out of date|(?:other|another|different) (?:project|repo))\b",
    r"猜|不一定|不准确|未必|没把握|待定|再想|再确认|再看看|说得?太?[早快]|没有?定|不确定|没确[定认]|没想好",
    r"玩笑|主意|随口|不该|过时|另一个|别的(?:项目|专案)",
)
_SENSITIVE = _any_of(
    r"\b(?:secret|private|personal|sensitive|confiden|embarrass|restricted|nda\b|embargo|gossip)",
    r"[秘保机私]密|隐私|私[事人下]|敏感|内部|八卦",
)
# Next to these, "don't store it" and "memory" are about a program.
_PROGRAM = _any_of(
    r"\b(?:hash|token|error|exception|field|value|variable|response|payload|header|cache|buffer"
    r"|function|method|class|file|column|row|string|result|output|stream|parse|compute|load|disk"
    r"|return|render|import|cookie|object|query|image|array|byte|leak|fail|valid\w+|alloc\w*)"
    r"(?:e?s|e?d)?\b",
    r"字段|栏位|变量|变数|函数|函式|缓存|快取|日志|请求|响应|异常|文件|档案|结果|接口|数据库|资料库",
    r"参数|返回|图片|状态|系统|用户|使用者|校验",
)
_A_RULE = _any_of(
    r"\b(?:that|this|it) (?:as |into )?(?:an? )?(?:rule|fact|decision)", "[这那][条个]规"
)
_ONE_WORD = re.compile(r"\W*(?:ignore|undo|discard|撤销|忽略|无视)\W*")
_ASIDE = _any_of(r"\b(?:also|and|btw|by the way)\b", "另外|对了|还有|顺便")
_LAST_MESSAGE = _any_of(
    r"\b(?:last|previous|prior|earlier) (?:message|prompt|one)|\bi just (?:said|told|wrote|sent)",
    r"[上前]一?[条句则]|刚(?:才|刚)?(?:我?[说讲发提]|[那这的])",
)
_CLAUSE = re.compile(
    r"\0{300,}|(?:(?! (?:but|because) |(?<=scratch that) |(?<=forget that) (?:use|let))"
    r"(?!(?<=[\u3400-\u9fff]) [\u3400-\u9fff])"
    r"[^\n,.!?;:()\[\]。、…—–~【】*-]|(?<=[0-9a-z])[.-](?=[0-9a-z])|->|::|\.(?=memory)){1,300}"
)
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n。！？；]")
_SHORT = 12  # words, or Chinese characters, that are not about the conversation
_WIDE = str.maketrans("，！？；：（）’\t\u3000", ",!?;:()'  ")


def wish_of(text: str) -> Wish | None:
    """The wish in a prompt, if any. Quoted and pasted text has no say."""
    plain = _plain(text)
    return _Message(text, plain).wish() if _may_hold_a_wish(plain) else None


def features_of(text: str) -> list[set[str]]:
    """What the classifier is fitted on: the features of each clause that may ask for something."""
    return [features for _, features in _Message(text, _plain(text)).features()]


def _may_hold_a_wish(plain: str) -> bool:
    clauses = (found[0].strip(" \0") for found in _CLAUSE.finditer(plain))
    return any(may_act(clause) or _IDIOM.search(clause) for clause in clauses)


def _plain(text: str) -> str:
    """Lower case and simplified, with every character in its place."""
    typed = pastes.blanked(text).encode(errors="replace").lower().decode()
    return typed if typed.isascii() else tokens.simplified(typed.translate(_WIDE))


class _Message:
    def __init__(self, text: str, plain: str) -> None:
        self._text, self._plain = text, plain
        clauses = (read_clause(plain, *found.span()) for found in _CLAUSE.finditer(plain))
        self._clauses = [clause for clause in clauses if self._words(clause)]
        self._asking = list(filter(self._may_ask, self._clauses))
        self._size = sum(clause.letters.count("x") for clause in self._clauses)
        self._told = list(filter(self._tells_something, self._clauses))
        self._is_sensitive = bool(_SENSITIVE.search(plain.replace(pastes.BLANK, "")))
        hesitates = any(_HESITATION.match(first.letters) for first in self._clauses[:1])
        self._regrets = hesitates or any(map(self._is_doubt, self._clauses))

    def wish(self) -> Wish | None:
        ruled, opinion = self._by_rules(), opinion_of(self.features())
        if not opinion or (ruled and not opinion.is_sure):
            return ruled
        if opinion.is_private and self._told:
            return ruled if ruled and ruled.kind == "private" else Wish("private")
        if opinion.is_private:
            return ruled or self._private(opinion.clause, is_retraction=False)
        if ruled == Wish("private"):
            return Wish("retract", reach="previous")
        return ruled or self._retraction(opinion.clause)

    def features(self) -> list[tuple[Clause, set[str]]]:
        found = clause_features(self._plain, self._clauses, is_sensitive=self._is_sensitive)
        asking = {clause.start for clause in self._asking if not self._is_about_a_program(clause)}
        return [pair for pair in zip(self._clauses, found, strict=True) if pair[0].start in asking]

    def _by_rules(self) -> Wish | None:
        forgetting = next(filter(None, map(self._forgetting, self._asking)), None)
        private = list(filter(self._is_private, self._asking))
        if forgetting and not any(self._text[c.start : c.end] in forgetting.rest for c in private):
            return forgetting
        retraction = next(filter(self._is_retraction, self._asking), None)
        if private:
            return self._private(private[0], is_retraction=bool(retraction))
        return self._retraction(retraction) if retraction else None

    def _words(self, clause: Clause) -> str:
        return self._plain[clause.start : clause.end].strip(" \0") or "\0" * len(clause.letters)

    def _subject(self, clause: Clause) -> str:
        """From the first word that is not about the conversation to the last."""
        found = re.search("V*x(?:.*x)?V*", clause.letters)
        if not found:
            return ""
        return self._text[clause.spans[found.start()][0] : clause.spans[found.end() - 1][1]]

    def _may_ask(self, clause: Clause) -> bool:
        words = self._words(clause)
        if _IDIOM.search(words) or re.search("G.*N", clause.letters):
            return True
        return not (_REPORT.search(words) or _FORBIDS_DROPPING.search(clause.letters))

    def _tells_something(self, clause: Clause) -> bool:
        return "x" in clause.letters and not self._is_doubt(clause) and not self._is_secrecy(clause)

    def _is_secrecy(self, clause: Clause) -> bool:
        is_label = "C" in clause.letters and clause.letters.count("x") <= self._introduces(clause)
        return is_label or bool(_IDIOM.search(self._words(clause)))

    def _is_doubt(self, clause: Clause) -> bool:
        is_wrong = "W" in clause.letters and clause.letters.count("x") < 4
        return is_wrong or bool(_DOUBT.search(self._words(clause)))

    def _introduces(self, clause: Clause) -> bool:
        return self._plain.startswith(":", clause.end)

    def _waits(self, clause: Clause) -> bool:
        """As in "Once you have answered, forget it"."""
        place = bisect_left(self._clauses, clause)
        return place > 0 and bool(re.search("^L.|[xpS]L$", self._clauses[place - 1].letters))

    def _is_about_a_program(self, clause: Clause) -> bool:
        names_the_conversation = re.search("P(?![xK])|[AC]|I.*S", clause.letters)
        if names_the_conversation or re.search("your|remember|记[忆住]", self._words(clause)):
            return False
        if re.search("[TtRF]", clause.letters) or self._introduces(clause) or self._is_sensitive:
            return bool(_PROGRAM.search(_plain(self._subject(clause))))
        return bool(_PROGRAM.search(self._plain, max(0, clause.start - 80), clause.end))

    def _is_technical(self, clause: Clause) -> bool:
        subject = _plain(self._subject(clause))
        return bool(_PROGRAM.search(subject)) or names_a_concept(subject)

    def _is_private(self, clause: Clause) -> bool:
        if self._is_secrecy(clause) or _FORGOTTEN_LATER.search(clause.letters):
            return True
        if _UNSAID.search(clause.letters) and (not self._regrets or len(self._told) > 1):
            return self._introduces(clause) or any(c.end < clause.start for c in self._told[:1])
        if self._waits(clause) and _TAKEN_BACK.search(clause.letters):
            return True
        if _NOT_KEPT.search(clause.letters):
            return not self._is_about_a_program(clause)
        is_likely = self._introduces(clause) or self._is_sensitive
        rule = _NOT_KEPT_IF_SENSITIVE if is_likely else _PERHAPS_NOT_KEPT
        return bool(rule.search(clause.letters)) and not self._is_technical(clause)

    def _is_retraction(self, clause: Clause) -> bool:
        letters = clause.letters
        is_all = len(self._clauses) == 1 and _ONE_WORD.fullmatch(self._words(clause))
        if is_all or _TAKEN_BACK.search(letters):
            return True
        if _DROPPED.search(letters) and self._regrets and self._size <= 2 * _SHORT:
            return True
        is_regretted = self._regrets and len(self._told) < 4 and letters.count("x") < 3
        is_likely = is_regretted and (
            _REGRETTED.search(letters) or ("N" in letters and _A_RULE.search(self._words(clause)))
        )
        is_likely = is_likely or _PERHAPS_TAKEN_BACK.search(letters)
        return bool(is_likely) and not self._is_technical(clause)

    def _private(self, clause: Clause, *, is_retraction: bool) -> Wish:
        """With nothing to hide in the message itself, it is about another one."""
        told = [other for other in self._told if other != clause]
        is_bare = "x" not in clause.letters and "".join(other.letters for other in told) in "x"
        if "A" in clause.letters:
            return Wish("private", reach="next" if is_bare else "here")
        says_that = is_retraction or re.search("[ti]", clause.letters)
        if self._points_back(clause, told) or (is_bare and says_that):
            return Wish("retract", reach="previous")
        if not is_bare:
            return Wish("private")
        return Wish("private", reach="previous" if re.search("[TRK]", clause.letters) else "next")

    def _points_back(self, clause: Clause, told: list[Clause]) -> bool:
        before = [other for other in told if other.start < clause.start]
        if self._introduces(clause) or (len(before) > 1 and "B" not in before[-1].letters):
            return False
        if _LAST_MESSAGE.search(self._plain, max(0, clause.start - 20), clause.end):
            return True
        if not before and re.search("B|Tw", clause.letters):
            return True
        is_secret = any(map(self._is_secrecy, self._clauses))
        if is_secret or self._is_sensitive or self._size > _SHORT:
            return False
        return (self._regrets or "w" in clause.letters) and len(told) < 2

    def _retraction(self, clause: Clause) -> Wish:
        """In "Use Redis. No, scratch that", it is the same message that is taken back."""
        before, after = self._around(clause)
        if run_on := re.search(r"[FE][^x&Iy]*([&Iy]).*x", clause.letters):
            after = self._text[clause.spans[run_on.start(1)][0] :].strip()
        if _ASIDE.search(self._plain, len(before), clause.end):
            return Wish("retract", rest=f"{before} {after}".strip(), reach="previous")
        hesitates = "w" in read_clause(self._plain, len(before), clause.end).letters
        is_order = not re.search("[IySB]", read_clause(self._plain, 0, len(before)).letters)
        interrupts = hesitates or (after and is_order)
        is_reason = any(self._is_doubt(c) for c in self._clauses if c.start <= clause.start)
        if not (before and interrupts) or is_reason or re.search("[BM]", clause.letters):
            return Wish("retract", rest=after, reach="previous")
        kept = max((end.end() for end in _SENTENCE_END.finditer(before[:-1])), default=0)
        return Wish("retract", rest=before[:kept] + after)

    def _forgetting(self, clause: Clause) -> Wish | None:
        if "x" not in clause.letters:
            return self._forgetting_of_topic(clause)
        if not (_FORGET.search(clause.letters) or _STOP_REMEMBERING.search(self._words(clause))):
            return None
        subject = self._subject(clause)
        is_other = _NOT_FORGET.search(clause.letters) or self._is_doubt(clause)
        if is_other or len(subject) < 2 or self._is_about_a_program(clause):
            return None
        return Wish("forget", subject, " ".join(self._around(clause)).strip())

    def _forgetting_of_topic(self, clause: Clause) -> Wish | None:
        """The subject comes first in "What I said about Jenkins, forget it"."""
        if not (_TAKEN_BACK.search(clause.letters) or clause.letters.startswith("NR")):
            return None
        if self._regrets and not any("D" in other.letters for other in self._clauses):
            return None
        place = bisect_left(self._told, clause)
        for topic in self._told[max(0, place - 2) : place]:
            is_last = "D" not in topic.letters and _LAST_MESSAGE.search(self._words(topic))
            if not is_last and (_TOPIC.search(topic.letters) or re.search("D|^M", clause.letters)):
                rest = f"{self._around(topic)[0]} {self._around(clause)[1]}"
                return Wish("forget", self._subject(topic), rest.strip())
        return None

    def _around(self, clause: Clause) -> tuple[str, str]:
        """What stands before and after a wish, without the fillers and apologies next to it."""
        end = max((c.end + 1 for c in self._told if c.end <= clause.start), default=0)
        start = min((c.start for c in self._told if c.start >= clause.end), default=len(self._text))
        return self._text[:end].strip(), self._text[start:].strip()


def names_a_concept(text: str) -> bool:
    """Whether the text has a word of the glossary of software terms."""
    return any(term.startswith("@") for term, _ in tokens.weighted_terms(text))
