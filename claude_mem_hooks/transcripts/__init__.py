"""A Claude Code session as turns, and the user's own words in a prompt."""

import re
from collections.abc import Sequence
from typing import Literal

import msgspec

from claude_mem_hooks.text import count_tokens

Kind = Literal["user", "assistant", "command", "edit", "plan", "subagent", "todos"]

_LONGEST_NARRATION = 100  # tokens
# What the client, a hook or another agent writes in the user's name.
_MACHINE_MADE = re.compile(
    r"""
      <(?: task-notification | teammate-message | agent-message | cross-session-message
         | command-(?:name|message|args) | local-command-[a-z]+ | bash-(?:input|stdout|stderr)
         | (?:bash|agent|background-task)-notification | [a-z-]+-hook | scheduled-task | tick
         | channel(?=\ source=) | system-reminder | ide_[a-z_]+ )[\s>]
    | \[Request\ interrupted\ by\ user | \[SYSTEM\ NOTIFICATION | \[Image:\ [^\]\n]*\]\Z
    | Caveat:\ The\ messages\ below\ were\ generated
    | This\ session\ is\ being\ continued\ from\ a\ previous\ conversation
    | Base\ directory\ for\ this\ skill:
    | Another\ Claude\ session\ sent\ a\ message
    | (?:Stop|SubagentStop)\ hook\ feedback:
    | Implement\ the\ following\ plan:\n(?s:.*)read\ the\ full\ transcript\ at
    | Warmup\Z
    """,
    re.VERBOSE,
)
_WRAPPER = re.compile(r"<(system-reminder|system[_-]instructions?|ide_[a-z_]{1,30})>")
_HANDED_OVER = "Implement the following plan:\n"
_AFTER_A_PLAN = "\nIf you need specific details from before exiting plan mode"


class Turn(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Something said or done. The session log stores these, so fields may only be added."""

    id: str  # the same in every copy of a transcript, so a fork repeats nothing
    kind: Kind
    text: str  # the words, the command line, the changed file's path, or a line per open todo
    at: str = ""  # ISO 8601
    cwd: str = ""
    branch: str = ""
    failed: bool = False
    error: str = ""  # an excerpt of a failed command's output
    correction: bool = False  # the user's reason for rejecting a tool call
    rewound: bool = False  # the user took it back
    unattended: bool = False  # from `claude -p` or the SDK, where a script may speak as the user


def is_custom_command(text: str) -> bool:
    """The client puts the message first for a custom command, and the name for its own."""
    return _without_wrappers(text).startswith("<command-message>")


def own_words(text: str) -> str:
    """The part of a prompt that a person typed; empty when there is none."""
    words = _without_wrappers(text)
    if words.startswith("<command-message>"):
        return words.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    return "" if _MACHINE_MADE.match(words) else words


def plan_of(text: str) -> str:
    """The plan that the client hands to a fresh session; empty for any other prompt."""
    words = _without_wrappers(text)
    if not words.startswith(_HANDED_OVER):
        return ""
    return words.removeprefix(_HANDED_OVER).rpartition(_AFTER_A_PLAN)[0].strip()


def _without_wrappers(text: str) -> str:
    """Without the `<system-reminder>` and editor blocks that the client adds to a prompt."""
    kept, position = [], 0
    unclosed: set[str] = set()
    for opening in _WRAPPER.finditer(text):
        if opening.start() < position or opening[1] in unclosed:
            continue
        closing = f"</{opening[1]}>"
        # A selection quotes a file, which may itself hold the closing tag.
        find = text.rfind if opening[1] == "ide_selection" else text.find
        if (end := find(closing, opening.end())) >= 0:
            kept.append(text[position : opening.start()])
            position = end + len(closing)
        elif len(unclosed) < 8:
            unclosed.add(opening[1])
        else:
            break  # each further name would cost another search to the end
    return ("".join(kept) + text[position:]).strip()


def interim_ids(turns: Sequence[Turn]) -> set[str]:
    """The ids of narration ("Now the tests."), and of plans and todo lists that were revised.

    Narration is a short message after which the model went on. A long one is kept, since a
    diagnosis often comes before its edits.
    """
    ids: set[str] = set()
    later: set[tuple[str, str]] = set()
    goes_on = False
    for turn in reversed(turns):
        if turn.kind == "assistant" and goes_on and count_tokens(turn.text) < _LONGEST_NARRATION:
            ids.add(turn.id)
        if turn.kind in ("plan", "todos"):
            name = turn.kind, turn.text.partition("\n")[0] if turn.kind == "plan" else ""
            if name in later:
                ids.add(turn.id)
            later.add(name)
        if turn.kind != "todos":  # ticking off the last item may follow the answer
            goes_on = turn.kind != "user" or turn.correction
    return ids


def final_turns(turns: Sequence[Turn]) -> list[Turn]:
    """One session's turns without the interim and the rewound ones."""
    kept = [turn for turn in turns if not turn.rewound]
    left_out = interim_ids(kept)
    return [turn for turn in kept if turn.id not in left_out]
