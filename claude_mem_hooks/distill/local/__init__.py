"""The `local` distiller: it picks sentences out of a session and writes none of its own.

1. `reading` splits the turns into exchanges of sentences. Each sentence is marked by its wording
   (a rule, a cause, a question) and given learned odds of lasting.
2. `choosing` makes passages of the sentences, and keeps those that are worth a card.
3. `writing` gives each passage a type, a title and the cues by which it is found again.

Beside these, `remedies` finds the commands that failed until they were run another way.
`language` is what they all know of English and Chinese text.
"""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.choosing import best_passages
from claude_mem_hooks.distill.local.reading import read
from claude_mem_hooks.distill.local.reading.learned import Encode
from claude_mem_hooks.distill.local.remedies import find_remedies
from claude_mem_hooks.distill.local.writing import notes_from
from claude_mem_hooks.distill.notes import Notes
from claude_mem_hooks.transcripts.turn import Turn


def extract(turns: Sequence[Turn], max_length: int = 300, encode: Encode | None = None) -> Notes:
    """A session's facts, best first, and its summary; neither if nothing in it will last."""
    exchanges = read(turns, encode)
    passages = best_passages(exchanges, max_length)
    return notes_from(exchanges, passages, find_remedies(turns), max_length)
