"""The unit in which a conversation is read, logged and distilled."""

from typing import Literal

import msgspec

Kind = Literal["user", "assistant", "command", "edit", "plan", "subagent", "todos"]


class Turn(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Something said or done. The session log stores these, so fields may only be added."""

    id: str  # the same in every copy of a transcript, so a fork repeats nothing
    kind: Kind
    text: str  # the words, the command line, the changed file's path, or a line per open todo
    at: str = ""  # ISO 8601
    cwd: str = ""
    branch: str = ""
    failed: bool = False
    error: str = ""  # the telling lines of a failed command's output
    correction: bool = False  # the user's reason for rejecting a tool call
    rewound: bool = False  # the user took it back
    unattended: bool = False  # from `claude -p` or the SDK, where a script may speak as the user
