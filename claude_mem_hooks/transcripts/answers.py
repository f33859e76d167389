"""Tells what a session concluded from what was said along the way."""

from collections.abc import Sequence

from claude_mem_hooks.text.passages import count_tokens
from claude_mem_hooks.transcripts.turn import Turn

_LONGEST_NARRATION = 100  # tokens


def passing(turns: Sequence[Turn]) -> set[str]:
    """The ids of narration ("Now the tests."), and of plans and todo lists that were revised.

    An answer is the last thing that the model said or did before the user spoke again. A longer
    message in mid-turn counts as one too: a diagnosis often comes before its edits.
    """
    ids: set[str] = set()
    later: set[tuple[str, str]] = set()
    goes_on = False
    for turn in reversed(turns):
        if turn.kind == "assistant" and goes_on and count_tokens(turn.text) < _LONGEST_NARRATION:
            ids.add(turn.id)
        if turn.kind in ("plan", "todos"):
            name = turn.kind, turn.text.partition("\n")[0] if turn.kind == "plan" else ""
            ids.update([turn.id] if name in later else [])
            later.add(name)
        if turn.kind != "todos":  # ticking off the last item may follow the answer
            goes_on = turn.kind != "user" or turn.correction
    return ids


def essential(turns: Sequence[Turn]) -> list[Turn]:
    """One session's turns without those that are `passing` or were rewound."""
    kept = [turn for turn in turns if not turn.rewound]
    left_out = passing(kept)
    return [turn for turn in kept if turn.id not in left_out]
