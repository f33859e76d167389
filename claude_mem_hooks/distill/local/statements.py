"""What the user stated: things to remember, standing rules and clear decisions."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from claude_mem_hooks.distill import Fact, FactType
from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.text import pastes, split_sentences, tokens
from claude_mem_hooks.transcripts import Turn

_LONGEST_TYPED = 1500  # in a longer message, rules are part of a pasted brief
_WIDEST_RULE, _WIDEST_REPLY, _WIDEST_OKAY = 350, 200, 50
_FEWEST_WORDS, _MOST_SENTENCES, _TURNS_AHEAD = 2, 5, 200


def _words(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{english})(?![\w-])|{chinese}", re.IGNORECASE | re.ASCII)


_FILLER = re.compile(
    r"(?:(?:ok(?:ay)?|oh|ah|no+|nope|yes|yeah|yep|well|so|and|but|also|actually|wait|hmm+|btw|fyi"
    r"|please|thanks|great|good|cool|nice|fine|right|hey|by the way|one more thing)\b[\s,.!:—-]*"
    r"|(?:好的?|行|对了?|哦|嗯|啊|另外|还有|不对|不行啦?|等[等下]|顺便)[\s,，。！:：]+|但是|还有"
    r"|(?:take|leave|drop|scrap|undo) (?:it|that)(?: out)?, |哦?那个啊，|啊|[-*•] |\d+[.)、] )*",
    re.IGNORECASE,
)
_REMEMBER = re.compile(
    r"(?:(?:can|could|will) you (?:please )?|i (?:want|need) you to |just |always )?"
    r"(?:(?:remember|memori[sz]e)(?! (?:when|how|what|me|to)\b)(?: (?:this|these|that"
    r"|the following))?(?: for (?:later|next time|the future))?|(?:do not|don'?t"
    r"|never) forget(?: that|:)|(?:keep|bear) in mind(?: that)?|(?:make|take) a note(?: that"
    r"| of this)?|note (?:this|down)|note for (?:later|the future|next time)"
    r"|for (?:future reference|the record|next time)|heads up for later|(?:save"
    r"|add) (?:this )?(?:to|in) (?:your )?memory(?: that)?)(?:\b|(?<=:))[\s:,.—-]*|(?:请|麻烦|帮我"
    r"|你要?|给我)*(?:记住|记一下|记下来?|记着|牢记|记一笔|备忘|(?:别忘了"
    r"|记得)(?=[:,：，]))(?:这[个点条些几]+)?[了啊哈]?[\s:,：，。]*",
    re.IGNORECASE,
)
_REMEMBER_THAT = re.compile(
    r"[,;—-]\s*(?:so |please )*(?:remember (?:that|this|it)|keep that in mind)\W*$"
    r"|[,，](?:请|你|帮我)*(?:记住|记一下|记下来)[了啊哈]?\W*$",
    re.IGNORECASE,
)
_FROM_NOW_ON = _words(
    r"from now on|going forward|in (?:the )?future|from here on|(?:^|(?<=please ))always"
    r"|i always (?:want|prefer|use|like)",
    r"^(?:你|请)?(?:以后|今后|往后)|从今|从现在[起开]|一律|永远|始终",
)
_RULE = _words(
    r"(?:^|(?<=we )|(?<=you )|(?<=must )|(?<=should )|(?<=: ))(?:always|never)(?! mind| have)"
    r"|(?<=, )never(?! [io]n )|never (?:be|gets?|go|goes)|must(?! have\b)|(?:not|n't) allowed"
    r"|forbidden|nobody|no one|(?:our|the|house|team) (?:rule|convention|policy)(?: here)?(?: is"
    r"|:)|(?:every|each) time you|whenever you|remember to .*(?:before|after|when\w*|every)",
    r"必须|禁止|严禁|不许|不准(?!确)|不允许|绝对?不|千万[别不]|一定要|统一[用走]|规定|约定"
    r"|每次.{2,20}都要|都[得要]",
)
_DECISION = _words(
    r"(?:we|i)(?:'ve| have)? (?:decided|agreed|chose|settled on|picked|standardi[sz]ed)|decision:?"
    r"|(?:let'?s|we'?ll|we will|we'?re|we are) (?:go(?:ing)? with|stick(?:ing)? (?:with|to))"
    r"|(?:^|(?<=, ))(?:go|stick) with|we(?:'ve| have|'re| are)? (?:switch|mov|migrat)(?:ed"
    r"|ing) (?:to|from)|changed my mind|(?:is|are) now .*(?:instead of|, not|no longer)",
    r"决定(?![了是的])|(?:^|[,，]|这么|就)定了|敲定|拍板|^(?:那|我们)?就用|我们(?:改用|选|采用"
    r"|换成)|改主意|[改换][成为用].*(?:不再|不用|不是)",
)
# These last only when the user says why, or that the whole project works so.
_ORDER = _words(
    r"(?:^|(?<=, ))(?:do not|don'?t|avoid|stop|use)|(?:let'?s|we'?ll|we will) use"
    r"|(?:should|can) ?(?:not|n?'t)|only|ha(?:s|ve) to|stays?|go(?:es)? (?:through|out|by)|at most"
    r"|until|till"
    r"|no more than",
    r"(?<![分区特识类级])别|不要|不能|不该|不可以|只[能认吃收支有]|得[用走先]|最多|不给|不让|没法"
    r"|不行|得按|(?:^|[,，都要得版])走|要求",
)
_REASON = _words(
    r"because|since|otherwise|or else|so that|(?<=, )so|until|till|got burn\w+|last (?:time|year)",
    r"因为|否则|不然|免得|以免|所以|才能|上次",
)
_PROJECT = _words(
    r"(?:in )?this (?:repo|project|codebase|team)|(?<!out )here(?=[,.]|$)|our|we (?!should|need"
    r"|can)\w+|prod(?:uction)?|staging|ci",
    r"我们|咱们|这个? ?(?:项目|专案|仓库|repo)|线上|生产|团队|公司|客户",
)
_HABIT = _words(
    r"^we (?:only |don'?t |do not )?(?:use|deploy|run|keep|store|support|target|release|ship|pin)"
    r"|^our [\w -]{2,30} (?:is|are|has|have|runs?|uses?|lives?)|^this is an? \S+ (?:repo|project)"
    r"|^this (?:repo|project|codebase) (?:uses|is|has|runs)",
    r"^(?:我们|咱们|这个(?:项目|专案|仓库))[^，。]{0,12}(?:都是|只?用|部署在|跑在)",
)
_TEMPORARY = _words(
    r"for now|this time|right now|today|tonight|tomorrow|yet|at the moment|just this|used to|seems?"
    r"|this (?:pr|task|commit)|be (?:changed|modified|touched)|still|looks|^(?:if|when|after)|maybe"
    r"|i (?:think|guess|wonder|feel|mean)|perhaps|not sure|what if|if you|kidding|currently|lunch"
    r"|dinner|coffee|weekend|errors?|warning|fails?|failing|broken|crash\w*",
    r"暂时|这次|[今明昨][天晚]|先[别不]|目前|现在(?![起开])|可能|也许|好像|感觉|觉得|应该是|玩笑|帮我|发现"
    r"|^因为|如果|问题|[吃喝][饭个点]?(?![A-Za-z ])",
)
_QUESTION = _words(
    "^(?:why|how|what|which|is|are|does|can|could)", r"[?？吗呢]\W*$|是不是|为什么|怎么"
)
_POINTS_BACK = _words(
    r"^(?:it|that|those|these|they|them|this(?! (?:repo|project|codebase|is an?)))"
    r"|(?:do|use|take|with|keep|leave|commit|change|touch|need|like) (?:it|that|this|them|those"
    r"|these)(?! (?:repo|project))|(?:option|approach|plan|issue|fix) #?(?:\d|[a-d])|the (?:first"
    r"|second|other) one",
    r"^[它那]|^这(?!个? ?(?:项目|专案|仓库|repo))|这样|那样|方案 ?[\dA-D一二三]",
)
_CHOICE = re.compile(
    r"(?:(?i:option|approach|plan|with)|方案|选项|[选用]) ?([A-D1-4])(?![\w.+#-]\w|[\w+#])", re.A
)
_TASTE = _words(
    r"(?:answer|reply|respond|talk|speak|write) (?:to me|me|in \w+)|your (?:answers|replies"
    r"|responses)|(?:answers|replies|responses)|call me|i (?:always )?(?:prefer|like|want)|(?:all"
    r"|every|any) (?:my )?projects?",
    r"回[答复覆]|跟我[说讲]|叫我|我(?:喜欢|习惯|偏好)|(?:所有|哪个|任何)(?:项目|专案)",
)
_CARRIES_ON = _words("it|they|that|we|the", "它|那|这")
_MOVES_ON = _words("now|next|anyway|go ahead|fix|can you|could you", "帮我|现在|接下来")
_TO_CLAUDE = _words("^(?:do|don't|use|only)|your?|output|answer", "^[别不只请]|你|回答|输出")
_STATES = _words(
    r"is|are|has|have|\w+ \w{2,}s(?= \w)|go|run|use|live|we \w+",
    "[是在用有为叫走放存会要过得了不没都]",
)
_PERSONS = _words(r"i|my|me|you|your|he|she", "我(?!们)|[你他她](?!们)|[了啦]\\W*$")
# A complaint or a wish is out of date once it has been dealt with.
_COMPLAINT = _words(
    r"too|should|needs?|please|wrong|missing|ugly|bit|shows?|typo|(?:is|are|does|do)(?:n't"
    r"| not)",
    "太|有点|不对|不好|难看|显示|应该|把|没反应|错",
)
_INQUIRES = _words(r"let me|i'll (?:check|look)", r"\n|^[^.。]*[?？]|让我|我[来先]")
_OVERTURNS = _words("scrap|revert|go back|changed my mind|after all|instead", "作废|改回|算了|不行")
_TASK = _words(
    "^(?:now|then|next|go|fix|add|run|write|make|show|check|update|commit|push|rename|translate"
    "|bump|can|could)",
    "^(?:帮我|现在|然后|接下来)",
)
_PATH = re.compile(r"\w[\w/-]*/[\w-]+\.\w+")
_ACTIVITIES = {
    "git commit": _words(
        r"(?:before|when) (?:you |every |each )?commit\w*|commit messages?",
        "提交前|提交信息|commit ?(?:前|讯息|信息)",
    ),
    "git push": _words(
        r"(?:before|when) (?:you |every |each )?push\w*|force.push\w*", "推送前|push ?前|强推"
    ),
}


class Sentence(NamedTuple):
    text: str  # as typed, without an opening filler
    plain: str  # simplified, with quotations blanked
    ends_line: bool

    @property
    def is_question(self) -> bool:
        return bool(_QUESTION.search(self.plain))

    @property
    def is_order(self) -> bool:
        return bool(_TASK.match(self.plain))


def facts_in(turns: Sequence[Turn]) -> Iterator[Fact]:
    answer = ""
    for position, turn in enumerate(turns):
        if turn.kind == "user":
            told = _told(turn, answer, turns[position + 1 : position + _TURNS_AHEAD])
            yield from (_fact(text, kind, turn, position) for text, kind in told)
        elif turn.kind == "assistant":
            answer = turn.text


def _told(turn: Turn, answer: str, later: Sequence[Turn]) -> list[tuple[str, FactType]]:
    """What lasts of one prompt. `answer` came before it, and the `later` turns after it."""
    said = list(sentences_of(turn.text))
    asked = list(filter(tokens.chunks, _to_remember(said, answer)))
    if asked or len(turn.text) > _LONGEST_TYPED:
        return [(text, "fact") for text in asked]
    said = [s for s in said if "[redacted" not in s.text or _explains_itself(s.text)]
    prompts = [other.text for other in later if other.kind == "user"]
    is_doubted = any(_OVERTURNS.search(_plain(prompt[:300])) for prompt in prompts[:2])
    work = list(takewhile(lambda other: other.kind != "user", later))
    told: list[tuple[str, FactType]] = []
    taken = -1
    for place, sentence in enumerate(said):
        text = _with_choice(sentence.text, answer)
        passage = [text, *_reason_after(said, place)]
        kind = _kind(_plain(prose.joined(passage)), _plain(text)) if place > taken else None
        if kind and not (kind == "decision" and is_doubted):
            taken = place + len(passage) - 1
            told.append((prose.joined(map(prose.closed, passage)), kind))
    reply = prose.joined(other.text for other in work if other.kind == "assistant")
    if not 0 < prose.width(reply) <= _WIDEST_REPLY or _INQUIRES.search(_plain(reply)):
        return told
    if not (told or is_doubted) and (text := _accepted_statement(said, answer, work, reply)):
        told = [(text, "fact")]
    # A reply that restates a fact is added to it. A rule keeps the user's words alone.
    if len(told) == 1 and told[0][1] != "constraint" and _restates(reply, told[0][0]):
        return [(prose.joined([told[0][0], reply]), told[0][1])]
    return told


def _restates(reply: str, text: str) -> bool:
    is_exact = prose.shared([text], [reply]) or tokens.identifiers(reply)
    return bool(is_exact) and not _QUESTION.search(reply)


def _accepted_statement(said: list[Sentence], answer: str, work: list[Turn], reply: str) -> str:
    """If Claude accepts a statement in one line without checking it, the code did not show it."""
    text = prose.joined(prose.closed(s.text) for s in said if _is_a_statement(s))
    is_short = len(said) <= _MOST_SENTENCES and prose.width(text) <= _WIDEST_RULE
    if not is_short or _COMPLAINT.search(_plain(text)):
        return ""
    # A first message is a task, however it is put.
    is_argued = answer and (_explains_itself(text) or len(tokens.topic_words(text)) > 5)
    if any(turn.kind == "edit" for turn in work):
        return text if is_argued else ""
    is_exact = is_argued and (_restates(reply, text) or re.search(r"\d|\w[A-Z_]", text))
    is_bare = len(said) == len(work) == 1 and prose.width(reply) <= _WIDEST_OKAY
    return text if (is_exact or is_bare) and tokens.names_a_concept(text) else ""


def _is_a_statement(sentence: Sentence) -> bool:
    text, doubts = sentence.plain, (_QUESTION, _TASK, _TEMPORARY, _POINTS_BACK, _PERSONS)
    is_whole = _STATES.search(text) and len(tokens.topic_words(text)) >= _FEWEST_WORDS
    return bool(is_whole) and not any(words.search(text) for words in doubts)


def _plain(text: str) -> str:
    return tokens.simplified(text).replace("’", "'")


def sentences_of(message: str) -> Iterator[Sentence]:
    """Those that the user typed, without what they pasted."""
    typed, start = pastes.blanked(message), 0
    for piece in split_sentences(typed):
        plain = _plain(piece)
        filler = _FILLER.match(plain, len(plain) - len(plain.lstrip()))
        skipped = filler.end() if filler else 0
        text = message[start + skipped : start + len(piece)].strip()
        start += len(piece)
        if plain[skipped:].strip(pastes.BLANK + " \n"):
            yield Sentence(text, plain[skipped:].strip(), piece.endswith("\n"))


def _to_remember(said: list[Sentence], answer: str) -> Iterator[str]:
    for place, sentence in enumerate(said):
        if closing := _REMEMBER_THAT.search(sentence.plain):
            yield sentence.text[: closing.start()]
        elif opening := _request(sentence):
            later = list(takewhile(lambda s: not _REMEMBER.match(s.plain), said[place + 1 :]))
            if first := sentence.text[opening.end() :].rstrip("?？吗"):
                more = [] if sentence.ends_line else _rest_of_line(later)
                yield prose.joined(map(prose.closed, [first, *more]))
            elif later and (sentence.plain.endswith((":", "：")) or not (place or answer)):
                yield from _lines(later)
            elif place:  # "We deploy on Fridays. Remember that."
                yield prose.joined(s.text for s in said[max(0, place - 2) : place])
            elif told := prose.opening(prose.statements_in(prose.blocks_of(answer)), _WIDEST_RULE):
                yield prose.joined(told)


def asks_to_remember(message: str) -> bool:
    return any(_REMEMBER_THAT.search(s.plain) or _request(s) for s in sentences_of(message))


def orders_in(message: str) -> list[str]:
    """The sentences that tell Claude how to behave."""
    signs = _FROM_NOW_ON.search, _RULE.match, _TO_CLAUDE.search
    return [s.text for s in sentences_of(message) if any(has(s.plain) for has in signs)]


def _request(sentence: Sentence) -> re.Match[str] | None:
    """The opening "Remember", unless it only recalls: "Remember the bug we fixed?"."""
    is_polite = re.match(r"(?i)(?:can|could|will) you|请|帮我|麻烦", sentence.plain)
    is_question = sentence.plain.endswith(("?", "？", "吗"))
    return None if is_question and not is_polite else _REMEMBER.match(sentence.plain)


def _rest_of_line(later: list[Sentence]) -> Iterator[str]:
    for sentence in later:
        if _MOVES_ON.match(sentence.plain) or sentence.is_question:
            return
        yield sentence.text
        if sentence.ends_line:
            return


def _lines(said: list[Sentence]) -> list[str]:
    told = (s for s in said if not s.is_question)
    return "".join(s.text + ("\n" if s.ends_line else " ") for s in told).strip().splitlines()


def _with_choice(text: str, answer: str) -> str:
    """ "Go with A" says what A is, if the answer before it named its options."""
    if not (choice := _CHOICE.search(_plain(text))):
        return text
    label = re.compile(
        rf"(?:(?i:option|approach|plan)|方案|[选選][项項])? ?\(?{choice[1]}\b[\s:：.)、—–-]+(.+)"
    )
    for block in prose.blocks_of(answer):
        for line in block.text.splitlines():
            if option := label.match(line):
                lead = re.sub(r"(?i)(?:option|approach|plan|方案) ?$", "", text[: choice.start(1)])
                return f"{lead}“{prose.title_of(option[1])}”{text[choice.end() :]}"
    return text


def _reason_after(said: list[Sentence], place: int) -> list[str]:
    """The next sentence on the line, if it explains this one."""
    if said[place].ends_line or place + 1 == len(said):
        return []
    following = said[place + 1].plain
    explains = _REASON.search(following) or _CARRIES_ON.match(following)
    return [said[place + 1].text] if explains and not _QUESTION.search(following) else []


def _kind(passage: str, sentence: str) -> FactType | None:
    """None unless the sentence lasts, and can be understood without the conversation."""
    own = pastes.blanked(sentence)
    claim = _REASON.split(own)[0] or own
    is_whole = len(tokens.topic_words(passage)) >= _FEWEST_WORDS or _FROM_NOW_ON.search(own)
    if not is_whole or prose.width(passage) > _WIDEST_RULE or _CHOICE.search(own):
        return None
    is_rule = _FROM_NOW_ON.search(own) or _RULE.match(own)
    is_open = _QUESTION.search(own) or own.endswith((":", "："))
    if is_open or _POINTS_BACK.search(claim) or (_TEMPORARY.search(claim) and not is_rule):
        return None
    if _DECISION.search(own) or is_rule or _RULE.search(own):
        return "decision" if _DECISION.search(own) else "constraint"
    is_argued = _REASON.search(passage) or _PROJECT.search(passage) or _explains_itself(own)
    if _ORDER.search(own) and is_argued:
        return "decision" if re.match(r"(?i)(?:let'?s |we'?ll )?use", own) else "constraint"
    return "fact" if _HABIT.search(own) else None


def _explains_itself(sentence: str) -> bool:
    """In "no push, it costs money", the reason is a further clause with no word to mark it."""
    sizes = [len(tokens.topic_words(clause)) for clause in re.split(r"[,，;；。]|\. ", sentence)]
    return sum(map(bool, sizes)) > 1 and sum(sizes) > 3 and not _TASK.match(sentence)


def _fact(text: str, kind: FactType, turn: Turn, position: int) -> Fact:
    plain = _plain(text)
    is_standing = _FROM_NOW_ON.search(plain)
    if kind == "fact" and (is_standing or _RULE.search(plain) or _ORDER.match(plain)):
        kind = "constraint"
    elif kind == "fact" and _DECISION.search(plain):
        kind = "decision"
    is_taste = _TASTE.search(plain) and not _PROJECT.search(plain)
    if is_taste and (is_standing or re.search(r"(?i)\balways\b", turn.text)):
        kind = "preference"
    return Fact(
        type=kind,
        title=prose.title_of(prose.closed(text)),
        text=prose.closed(text),
        turn=position,
        quote=text if text.rstrip(".。").lower() in turn.text.lower() else turn.text[:200],
        when=[command for command, words in _ACTIVITIES.items() if words.search(plain)],
        files=list(filter(_PATH.fullmatch, tokens.identifiers(text))),
    )
