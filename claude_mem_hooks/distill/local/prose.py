"""The model's Markdown as sections of plain sentences, and sentences as titles."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt

from claude_mem_hooks.text import split_sentences, tokens

PARAGRAPH, ITEM = 7, 8  # ranks, after those of the six headings
_WIDEST_TITLE, _NARROWEST_TITLE = 118, 45
_LONGEST_SNIPPET = 90
_MARKDOWN = MarkdownIt("commonmark").enable("table")
_DECORATION = re.compile(
    r"\*\*|[☀-➿\U0001f300-\U0001faff️♡] ?|^\[[ x]\] "
    # Line numbers are out of date with the next edit.
    r"| ?[(（](?:[~`]?[\w/.]*:|(?:around |at )?~?[Ll](?:ines? ~?)?)\d[-–\d, ]*`?[)）]"
    r"|(?<=\.[a-z]{2})[a-z]{0,3}?\b(?P<line>:\d[-–\d]*)|,? (?:on|at|in) ~?lines? \d[-–\d]*"
    r"|^[Ll]ines? \d[-–/\d]*: |, ~?lines? \d[-–\d]*"
)
_NUMBERING = re.compile(
    r"^(?:(?:(?:step|part|change|fix|bug|issue|problem|phase|root cause|根因) ?(?:\d+[a-z]?"
    r"|[A-D])\b"
    r"|\d+[a-z]?[.:](?!\d)|severity: \w+|(?:primary|secondary):|`[\w/.-]+\.\w+`(?: \(.*?\))?(?= —"
    r"|$))[\s.:：—–-]*)+",
    re.IGNORECASE,
)
# What the model is about to do, asks or feels says nothing of the project.
_CHATTER = re.compile(
    r"\blet me\b|^(?:let's|now (?:let|i)\b|i(?:'ll| will| need| can see| see| found| have)"
    r"|here(?:'s| is)"
    r"|you're right|want me|shall i|files?\b[^.]{0,12}:|single file|sorry|done\b.{0,3}$)"
    r"|^(?:two|three).part|\bfound the (?:root )?(?:cause|issue|problem)\W*$|找到.{0,20}了[！。]$"
    r"|^(?:让我|我来|我先|先看|接下来|档案[:：]|文件[:：])|[?？～~]$",
    re.IGNORECASE,
)
_DANGLES = re.compile(
    r"\b(?:two|three|four|following|below)\b.{0,30}:$|\b(?:to|that|is|with|by|in|\w+ing):$|(?:所以"
    r"|导致|出现|如下)：$"
)
_CLAUSE_END = re.compile(
    r"[;；，]|, (?=but|so|and|which|caus|mak|leav|mean|\w+ing )| [—–→] |—|: |："
)
_PLAN_LABEL = re.compile(r"(?i)^(?:implementation )?(?:plan|计划|計[畫劃]) ?[:：] ?| plan$")


class Block(NamedTuple):
    rank: int
    text: str


def blocks_of(markdown: str) -> list[Block]:
    """Headings, paragraphs, list items and table rows. All but the shortest code is left out."""
    blocks: list[Block] = []
    parsed = _MARKDOWN.parse(markdown)
    for before, token in pairwise(parsed):
        code = token.content.strip()
        if before.type == "heading_open":
            blocks.append(Block(int(before.tag[1]), _plain(token.content)))
        elif before.type == "paragraph_open":
            blocks.append(Block(ITEM if before.level else PARAGRAPH, _plain(token.content)))
        elif before.type == "td_open":
            blocks[-1] = Block(ITEM, ": ".join(filter(None, [blocks[-1].text, _plain(code)])))
        elif token.type == "tr_open":
            blocks.append(Block(ITEM, ""))
        elif token.type == "fence" and blocks and blocks[-1].text.endswith((":", "：")):
            is_short = len(code) <= _LONGEST_SNIPPET and "\n" not in code and "`" not in code
            if is_short:
                blocks[-1] = Block(blocks[-1].rank, f"{blocks[-1].text} `{code}`")
    return [block for block in blocks if block.text]


def _plain(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        return found[0].removesuffix(found["line"]) if found["line"] else ""

    lines = re.sub(r"(?<![.。:：!?*])\n(?!\*\*)", " ", text)  # a line that was only wrapped
    return _DECORATION.sub(kept, _DECORATION.sub(kept, lines)).strip()


def under(blocks: Sequence[Block], place: int) -> list[Block]:
    """What a heading covers, or the list that follows a paragraph."""
    return list(takewhile(lambda block: block.rank > blocks[place].rank, blocks[place + 1 :]))


def section(blocks: Sequence[Block], name: re.Pattern[str]) -> list[Block]:
    """What the first heading of that name covers."""
    found = (
        n for n, block in enumerate(blocks) if block.rank < PARAGRAPH and name.match(block.text)
    )
    return next((under(blocks, place) for place in found), [])


def plan_title(blocks: Sequence[Block]) -> str:
    return _PLAN_LABEL.sub("", blocks[0].text) if blocks and blocks[0].rank < PARAGRAPH else ""


def statements_in(blocks: Iterable[Block]) -> Iterator[str]:
    """The sentences that say something without the code that came with them."""
    for block in blocks:
        for piece in split_sentences(_NUMBERING.sub("", block.text, count=1)):
            plain = tokens.simplified(piece.strip())
            words = tokens.words(re.sub("`[^`]*`", "code", plain))
            is_lead_in = plain.endswith((":", "：")) and (len(words) < 6 or _DANGLES.search(plain))
            if len(words) > 2 and not is_lead_in and not _CHATTER.search(plain):
                yield closed(piece)


def closed(sentence: str) -> str:
    text = sentence.strip().lstrip("。！!？?:： ").rstrip(":：,，;；")
    if text[:1].islower() and re.match(r"[a-z']+\b(?![.(_/-])", text):  # but not a name from code
        text = text[0].upper() + text[1:]
    if text.endswith((".", "。", "!", "！", '."')):
        return text
    return text + ("。" if tokens.HAN_RUN.search(text) else ".")


def width(text: str) -> int:
    """A Chinese character says about as much as two letters."""
    return len(text) + sum(map(len, tokens.HAN_RUN.findall(text)))


def shared(one: list[str], other: list[str]) -> int:
    """How many topic words the openings of two passages have in common."""
    words = (set(tokens.topic_words(" ".join(said[:3]))) for said in (one, other))
    return sum(width(word) > 2 for word in next(words) & next(words))


def opening(said: Iterable[str], widest: int) -> list[str]:
    """As many whole sentences as fit, and at least one."""
    kept: list[str] = []
    for sentence in said:
        if kept and width(joined([*kept, sentence])) > widest:
            break
        kept.append(sentence)
    return kept


def joined(said: Iterable[str]) -> str:
    return re.sub(r"(?<=[。！]) ", "", " ".join(said))


def title_of(text: str) -> str:
    """The first sentence, or as many of its clauses as fit."""
    sentence = "".join(split_sentences(text.strip())[:1]).strip().rstrip(".。!！") or text
    if width(sentence) <= _WIDEST_TITLE:
        return sentence
    sentence = re.sub(r" \([^()`]*\)|（[^（）]*）", "", sentence).replace("`", "")
    if width(sentence) <= _WIDEST_TITLE:
        return sentence
    cuts = (sentence[: end.start()] for end in _CLAUSE_END.finditer(sentence[:200]))
    whole = [cut for cut in cuts if width(cut) >= _NARROWEST_TITLE and _is_balanced(cut)]
    if fitting := [cut for cut in whole if width(cut) <= _WIDEST_TITLE]:
        return fitting[-1]
    cut = sentence[: _WIDEST_TITLE * len(sentence) // width(sentence)]
    return (cut.rpartition(" ")[0] or cut) + "…"


def _is_balanced(text: str) -> bool:
    opened, shut = (sum(map(text.count, marks)) for marks in ("(（「", ")）」"))
    return opened == shut and text.count('"') % 2 == 0
