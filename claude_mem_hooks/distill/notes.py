"""What a distiller makes of a conversation, before it is merged into cards."""

from typing import Literal

import msgspec

FactType = Literal["decision", "constraint", "gotcha", "fact", "preference", "goal", "todo"]
Relation = Literal["new", "repeats", "replaces", "doubts", "closes"]


class Fact(msgspec.Struct, kw_only=True):
    type: FactType
    title: str
    text: str
    turn: int  # the position of the turn that supports it
    quote: str  # words of that turn, letter for letter
    key: str = ""
    when: list[str] = []
    cues: list[str] = []
    tags: list[str] = []
    files: list[str] = []
    entities: list[str] = []
    importance: int = 3
    confidence: float = 1.0
    personal: bool = False  # about the user wherever they work, not about this repo
    relation: Relation = "new"
    card: str = ""  # the id of the existing card that `relation` speaks of
    told: bool = False  # set by the grounding check


class Summary(msgspec.Struct, kw_only=True):
    turn: int  # the position of any turn of the session that it sums up
    title: str
    goal: str = ""
    outcome: str = ""
    decisions: list[str] = []
    next_steps: list[str] = []


class Notes(msgspec.Struct):
    summaries: list[Summary]
    facts: list[Fact]
