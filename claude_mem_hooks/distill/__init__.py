"""Turning a session's turns into cards."""

from typing import Literal

import msgspec

FactType = Literal["decision", "constraint", "gotcha", "fact", "preference", "goal", "todo"]


class Claim(msgspec.Struct, kw_only=True):
    """A fact as a model gives it."""

    type: FactType
    title: str
    text: str
    turn: int  # the position of the turn that supports it
    quote: str  # words of that turn, letter for letter
    cues: list[str] = []
    files: list[str] = []
    when: list[str] = []
    relation: Literal["new", "repeats", "replaces", "closes"] = "new"
    card: str = ""  # the id of the existing card that `relation` speaks of


class Fact(Claim, kw_only=True):
    """What only we may say of it."""

    personal: bool = False  # about the user wherever they work, not about this repo
    told: bool = False  # in the user's own words
    is_proven: bool = True  # its names and numbers come from the conversation


class Summary(msgspec.Struct, kw_only=True):
    turn: int  # the position of any turn of the session that it sums up
    title: str
    goal: str = ""
    outcome: str = ""
    decisions: list[str] = []
    next_steps: list[str] = []


class Reply(msgspec.Struct):
    summaries: list[Summary] = []
    facts: list[Claim] = []


class Notes(msgspec.Struct):
    summaries: list[Summary]
    facts: list[Fact]
