"""What `Memory` returns. These are also the rows of `--json`; `cmh show` flattens `Shown`."""

from collections.abc import Iterator
from typing import Literal

import msgspec

Status = Literal["active", "fading", "pending", "archived", "superseded", "expired"]


class CardInfo(msgspec.Struct, kw_only=True):
    id: str
    path: str
    title: str
    text: str
    type: str
    status: Status
    shelf: str  # project, main, private (a draft), pending, personal or personal-pending
    bucket: str
    date: str  # ISO 8601
    tags: list[str]
    files: list[str]
    entities: list[str]
    importance: int
    confidence: float
    pinned: bool
    muted: bool
    source: str
    recalls: int
    score: float | None = None
    evidence: dict[str, float | None] | None = None


class CardFile(msgspec.Struct):
    text: str
    version: str


class Verdict(msgspec.Struct):
    card: str
    score: float
    outcome: str  # "given", "named", or why it was held back
    tier: str = ""  # "full" or "named"; empty when it was held back
    words: list[str] = []  # those of the prompt that the card shares, best first

    def __post_init__(self) -> None:
        if self.outcome == "given":  # as it was stored before there were tiers
            self.tier = "full"


class Recollection(msgspec.Struct):
    text: str = ""  # ready to put before a model; empty when nothing is relevant
    cards: list[CardInfo] = []  # given in full
    verdicts: list[Verdict] = []
    named: list[CardInfo] = []  # given as a line with title and path


class Remembered(msgspec.Struct):
    card: CardInfo
    known: bool = False  # an existing card said it already, and was strengthened
    supersedes: list[str] = []
    redacted: bool = False
    similar: list[CardInfo] = []  # they stay, and may say the same or disagree


class Neighbour(msgspec.Struct):
    relation: str
    id: str
    title: str


class Shown(msgspec.Struct):
    card: CardInfo
    neighbours: list[Neighbour]
    remarks: list[str]  # how the code that it cites has changed


class Passage(msgspec.Struct):
    """A turn from the session logs."""

    session: str
    date: str
    speaker: str
    text: str
    score: float


class Stats(msgspec.Struct, kw_only=True):
    cards: int
    by_status: dict[str, int]
    by_type: dict[str, int]
    by_shelf: dict[str, int]
    recalls: int
    sessions: int
    queued_jobs: int
    failed_jobs: int
    distiller: str
    tokens_today: int
    daily_token_limit: int
    input_tokens_30_days: int
    output_tokens_30_days: int


class Explanation(msgspec.Struct):
    """A recent prompt, and the verdict on each card that was considered for it."""

    session: str
    at: str
    prompt: str
    verdicts: list[Verdict]


class SessionOutcome(msgspec.Struct):
    session: str
    at: str
    outcome: str


class Why(msgspec.Struct):
    threshold: float
    prompts: list[Explanation]
    sessions: list[SessionOutcome]


class Filter(msgspec.Struct, kw_only=True, frozen=True):
    """Which cards to list. An empty field matches every card."""

    tag: str = ""
    type: str = ""
    since: str = ""  # a date, or a span such as `30d`
    bucket: str = ""
    entity: str = ""
    source: str = ""
    status: str = ""  # empty for those that are recalled, `all`, or one status
    only: str = ""  # pinned, muted, project, shared, drafts or personal


class Forgotten(msgspec.Struct):
    cards: list[str] = []
    files: list[str] = []
    turns: int = 0  # of the session logs, erased in whole or in part
    edited: list[str] = []  # cards and summaries that named or retold the forgotten ones
    for_review: list[str] = []  # shared cards, which only the user's command deletes
    in_git: list[str] = []  # cards that Git still holds
    revived: list[str] = []  # cards that the forgotten ones had superseded
    still_logged: list[str] = []  # the cards' sessions, whose logs are otherwise kept


FindingKind = Literal[
    "broken",
    "secret",
    "contradiction",
    "duplicate",
    "similar",
    "stale",
    "expired",
    "unused",
    "pending",
    "retracted",
]


class Finding(msgspec.Struct):
    kind: FindingKind
    cards: list[str]
    text: str
    diff: str  # empty when only the user can decide
    blocking: bool  # it fails `cmh review --check`
    applied: bool = False


class Imported(msgspec.Struct):
    id: str
    shelf: str
    # `renamed`: a different card has its name. `revised`: it supersedes an older card.
    outcome: Literal["new", "renamed", "revised"]
    redacted: bool


class Skipped(msgspec.Struct):
    record: str
    reason: str


class ImportReport(msgspec.Struct):
    source: str
    dry_run: bool
    imported: list[Imported]
    known: int  # how many were here already
    skipped: list[Skipped]
    remarks: list[str]


Level = Literal["ok", "note", "problem"]
Diagnosis = Iterator[tuple[Level, str]]  # what one check of `cmh doctor` finds


class Check(msgspec.Struct):
    subject: str
    level: Level
    text: str


class Effect(msgspec.Struct):
    """Another card that an action would take out of recall, or put back."""

    id: str
    title: str
    recalled: bool


class Row(msgspec.Struct):
    card: CardInfo
    replaces: list[CardInfo]
    replaced_by: list[CardInfo]
    made: list[CardInfo]  # of a summary: its session's cards


class Page(msgspec.Struct):
    rows: list[Row]
    total: int
    offset: int


class Details(msgspec.Struct, kw_only=True):
    card: CardInfo
    file: CardFile
    path: str  # from the repo's root, where that finds it
    body: str
    cues: list[str]
    links: dict[str, str]  # the id that each `[[link]]` means
    replaces: list[CardInfo]  # or would, once approved
    versions: list[CardInfo]  # oldest first, with this card
    neighbours: list[Neighbour]
    remarks: list[str]
    is_waiting: bool  # pending, or a draft that is neither shared nor kept private


class Overview(msgspec.Struct, kw_only=True):
    recalled: int
    waiting: int
    types: list[str]
    tags: list[str]
    buckets: list[str]
    sources: list[tuple[str, str]]  # each session, with its summary's title
    problems: list[str]  # files that cannot be read in full


class Week(msgspec.Struct):
    day: str  # its Monday
    types: dict[str, int]
    offset: int | None  # of its newest card in the list


class Day(msgspec.Struct):
    day: str
    input: int
    output: int


class Node(msgspec.Struct):
    kind: str  # a card's type, `entity` or `file`
    id: str
    label: str


class Graph(msgspec.Struct):
    nodes: list[Node]
    edges: list[tuple[int, int, str]]  # two places in `nodes`, and their relation
    shown: int
    total: int


class Block(msgspec.Struct):
    """A card or a note, as a part of the text that a model is given."""

    tag: str
    attributes: dict[str, str]
    text: str
    excerpts: list[str] = []  # ever shorter; one is used when the text is too long
    remarks: str = ""  # never cut
    card_id: str = ""
