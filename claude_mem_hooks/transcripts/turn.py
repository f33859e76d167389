"""The unit in which a conversation is read, logged and distilled."""

from typing import Literal

import msgspec

Kind = Literal["user", "assistant", "command", "edit"]


class Turn(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Something said or done. The session log stores these, so fields may only be added."""

    id: str  # the same in every copy of a transcript, so a fork repeats nothing
    kind: Kind
    text: str  # the words, the command line, or the path of the changed file
    at: str = ""  # ISO 8601
    cwd: str = ""
    branch: str = ""
    failed: bool = False
    error: str = ""  # the telling lines of a failed command's output
    correction: bool = False  # the user's reason for rejecting a tool call
    rewound: bool = False  # the user took it back
