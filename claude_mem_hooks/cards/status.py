"""Whether a note still holds, by the status that its author gave it, as in an ADR."""

import re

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


def is_retired(status: str) -> bool:
    return bool(_NOT_IN_FORCE.match(_DECORATION.sub("", status[:300])))


def is_proposed(status: str) -> bool:
    return bool(_UNDECIDED.match(_DECORATION.sub("", status[:300])))


def stated_in(body: str) -> str:
    """The status in a note's opening lines; empty if it has none."""
    head = body[:_HEAD_CHARACTERS]
    if table := _TABLE.search(head):
        for name, value in zip(table[1].split("|"), table[2].split("|"), strict=False):
            if re.fullmatch(rf"[*_ ]*{_LABEL}[*_ ]*", name, re.IGNORECASE):
                return value.strip()
    return found[1] if (found := _STATED.search(head)) else ""
