"""Step 1: a session as exchanges of sentences, each with its marks and its odds of lasting."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.learned import Encode, aside_judge, weigh
from claude_mem_hooks.distill.local.reading.splitting import split
from claude_mem_hooks.distill.local.reading.statements import mark_plain_statements
from claude_mem_hooks.transcripts.turn import Turn


def read(turns: Sequence[Turn], encode: Encode | None = None) -> list[Exchange]:
    exchanges = split(turns, aside_judge(encode) if encode else None)
    weigh(turns, exchanges)
    mark_plain_statements(turns, exchanges)
    return exchanges
