"""Turning a session's turns into cards.

`ingest` logs the turns and queues jobs. For each job, `worker` gets `Notes` from a model (`prompt`,
`llm`) or from `local`. `grounding` checks them, and `drafts` makes them cards.
"""

from typing import Annotated, Literal

import msgspec

FactType = Literal["decision", "constraint", "gotcha", "fact", "preference", "goal", "todo"]
# A model is not asked for these fields. The grounding check sets them.
_Checked = Annotated[bool, msgspec.Meta(extra_json_schema={"readOnly": True})]


class Fact(msgspec.Struct, kw_only=True):
    type: FactType  # a preference is about the user wherever they work, not about this repo
    title: str
    text: str
    turn: int  # the position of the turn that supports it
    quote: str  # words of that turn, letter for letter
    cues: list[str] = []
    files: list[str] = []
    when: list[str] = []
    relation: Literal["new", "repeats", "replaces", "closes"] = "new"
    card: str = ""  # the id of the existing card that `relation` speaks of
    told: _Checked = False  # in the user's own words
    is_proven: _Checked = True  # its names and numbers come from the conversation


class Summary(msgspec.Struct, kw_only=True):
    turn: int  # the position of any turn of the session that it sums up
    title: str
    goal: str = ""
    outcome: str = ""
    decisions: list[str] = []
    next_steps: list[str] = []


class Notes(msgspec.Struct):
    """What a distiller makes of a conversation. It is also the form of a model's reply."""

    summaries: list[Summary] = []
    facts: list[Fact] = []
