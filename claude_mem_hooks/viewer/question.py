"""What the page sends."""

from typing import Annotated

import msgspec

from claude_mem_hooks import views


class Question(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    project: str = ""  # a place's key; empty for where the command was typed
    filter: views.Filter = views.Filter()
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    text: str = ""  # a search, a prompt or a card's file
    id: str = ""  # of a card, or of a change to undo
    version: str = ""  # of the card's file as the user saw it
    action: str = ""
    confirmed: bool = False  # the user has read what else the action changes
    type: str = ""  # of a new card
    personal: bool = False
