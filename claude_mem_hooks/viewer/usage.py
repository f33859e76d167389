"""What sessions and prompts are given and why, and what distilling costs."""

from collections.abc import Iterable

from claude_mem_hooks import views
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text.passages import count_tokens
from claude_mem_hooks.text.tokens import fold
from claude_mem_hooks.viewer.question import Question

_PATIENCE_SECONDS, _DAYS = 2, 30
_KEPT_PROMPTS, _PAGE = 1000, 25


def embedding(memory: Memory) -> tuple[int, int] | None:
    """Wait a little for the vectors. If some still lack: how many are done, and of how many."""
    lacking, passages = memory.embed(_PATIENCE_SECONDS)
    return (passages - lacking, passages) if lacking else None


def preview(memory: Memory, asked: Question) -> dict[str, object]:
    progress = embedding(memory)
    recollection = memory.preview(asked.text)
    return {
        "text": recollection.text,
        "tokens": count_tokens(recollection.text),
        "verdicts": recollection.verdicts,
        "titles": list(_titles(memory, recollection.verdicts).items()),
        "embedding": progress,
    }


def brief(memory: Memory, asked: Question) -> dict[str, object]:
    given = memory.brief()
    cards = [*given.cards, *given.named]
    return {"text": given.text, "tokens": count_tokens(given.text), "cards": cards}


def prompts(memory: Memory, asked: Question) -> dict[str, object]:
    """Those with all the words, in their own text or in the title of a card they were given."""
    words = fold(asked.text).casefold().split()
    every = memory.why(count=_KEPT_PROMPTS).prompts
    titles = _titles(memory, (verdict for each in every for verdict in each.verdicts))
    found = [each for each in every if not words or _has_all(words, each, titles)]
    offset = min(asked.offset, max(len(found) - 1, 0))
    return {
        "rows": found[offset : offset + _PAGE],
        "total": len(found),
        "offset": offset,
        "page": _PAGE,
        "titles": list(titles.items()),
    }


def _has_all(words: list[str], explained: views.Explanation, titles: dict[str, str]) -> bool:
    given = (titles.get(verdict.card, "") for verdict in explained.verdicts if verdict.tier)
    text = fold("\n".join([explained.prompt, *given])).casefold()
    return all(word in text for word in words)


def _titles(memory: Memory, verdicts: Iterable[views.Verdict]) -> dict[str, str]:
    return memory.titles(verdict.card for verdict in verdicts)


def spent(memory: Memory, asked: Question) -> dict[str, object]:
    return {"stats": memory.stats(), "days": memory.spending(_DAYS)}
