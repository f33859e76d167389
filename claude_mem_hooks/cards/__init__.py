"""A card: what a Markdown file says, whatever its form on disk."""

import re
from typing import Literal, get_args

import msgspec

from claude_mem_hooks.text import shorten

CardType = Literal[
    "decision", "constraint", "gotcha", "fact", "preference", "goal", "todo", "session"
]
TYPES: tuple[CardType, ...] = get_args(CardType)
LABELS = ("tags", "cues", "files", "entities", "when")
MAX_CARD_BYTES = 1 << 20
SHORT_LIVED_TTL = 30  # of summaries, and of todos that the user did not write
_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,300})[^\[\]\n]{0,300}\]\]")

# The status that an ADR or a similar note gives itself in its text.
_HEAD_CHARACTERS = 2000
_LABEL = r"(?:(?:adr |decision )?status|state|[状狀][态態])"
_NOT_IN_FORCE = re.compile(
    r"archived|super[sc]eded|replaced|deprecated|obsolete|rejected|declined|withdrawn|abandoned"
    r"|cancell?ed|retired|reverted|revoked|not accepted"
    r"|(?:已经?|已經)?(?:被?(?:否[决決]|拒[绝絕]|[驳駁]回|[废廢][弃棄止除]|[弃棄]用|撤[销銷回]|取消)"
    r"|作[废廢]|放[弃棄]|[归歸][档檔]|[过過][时時]|失效|(?:[被由].{0,60})?(?:取代|替代)|[不未][采採][纳納用])",
    re.IGNORECASE,
)
_UNDECIDED = re.compile(
    r"proposed|draft|under review|已?提[议議案]|草[案稿]|待[定审審]", re.IGNORECASE
)
# `Status: x`, `* **Status:** x`, `| Status | x |`, or `x` below a heading `Status`.
_STATED = re.compile(
    rf"^(?:[-*>_ ]{{0,6}}{_LABEL}[*_ ]{{0,3}}[:：]|\|[*_ ]{{0,9}}{_LABEL}[*_:： ]{{0,40}}\|"
    rf"|(?:#{{2,4}}|\*\*)[\d. ]{{0,6}}{_LABEL}[*:： ]{{0,4}}(?=\n|(?<=[:： ]))"
    rf"|{_LABEL}\n[-=]{{3,}}\n)\s*(.+)",
    re.IGNORECASE | re.MULTILINE,
)
_TABLE = re.compile(r"^(\|.+)\n\|[-:| ]+\n(\|.+)(?!\n\||.)", re.MULTILINE)  # of a single row
_DECORATION = re.compile(r"^(?:~~.*?~~|\d{4}-\d\d-\d\d|[\W_])*")


class Card(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    title: str = ""  # empty when the file has no heading
    body: str = ""
    type: CardType = "fact"
    key: str = ""
    scope: str = ""
    tags: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    when: tuple[str, ...] = ()  # command prefixes and file globs
    importance: int = 3
    confidence: float = 1.0
    status: Literal["active", "archived"] = "active"
    ttl: int = 0  # days; 0 means no end
    created: float = 0  # seconds since 1970; 0 when the file does not say
    source: str = ""
    branch: str = ""
    commit: str = ""
    supersedes: tuple[str, ...] = ()
    pinned: bool = False
    told: bool = False  # the user stated it

    @property
    def text(self) -> str:
        return f"# {self.title}\n\n{self.body}".strip() if self.title else self.body

    @property
    def headline(self) -> str:
        return self.title or shorten(self.body[:400], 60)

    @property
    def is_protected(self) -> bool:
        """Hand-written or pinned: only the user's own word supersedes it."""
        return self.pinned or not self.source

    @property
    def is_proposed(self) -> bool:
        return bool(_UNDECIDED.match(_DECORATION.sub("", stated_status(self.body)[:300])))

    @property
    def links(self) -> list[str]:
        targets = (target.strip().removesuffix(".md") for target in _LINK.findall(self.body))
        return list(dict.fromkeys(targets))


def is_retired(status: str) -> bool:
    return bool(_NOT_IN_FORCE.match(_DECORATION.sub("", status[:300])))


def stated_status(body: str) -> str:
    """The status in a note's opening lines; empty if it has none."""
    head = body[:_HEAD_CHARACTERS]
    if table := _TABLE.search(head):
        for name, value in zip(table[1].split("|"), table[2].split("|"), strict=False):
            if re.fullmatch(rf"[*_ ]*{_LABEL}[*_ ]*", name, re.IGNORECASE):
                return value.strip()
    return found[1] if (found := _STATED.search(head)) else ""
