"""What prompts are given and why, and what distilling costs."""

from claude_mem_hooks import views
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text.passages import count_tokens
from claude_mem_hooks.viewer.question import Question

_PATIENCE_SECONDS, _RECENT_PROMPTS, _DAYS = 2, 10, 30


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
        "threshold": memory.why(count=0).threshold,
        "verdicts": recollection.verdicts,
        "titles": _titles(memory, recollection.verdicts),
        "evidence": {card.id: card.evidence for card in recollection.cards},
        "embedding": progress,
    }


def prompts(memory: Memory, asked: Question) -> dict[str, object]:
    why = memory.why(count=_RECENT_PROMPTS)
    verdicts = [verdict for prompt in why.prompts for verdict in prompt.verdicts]
    return {"threshold": why.threshold, "prompts": why.prompts, "titles": _titles(memory, verdicts)}


def _titles(memory: Memory, verdicts: list[views.Verdict]) -> dict[str, str]:
    return memory.titles(verdict.card for verdict in verdicts)


def spent(memory: Memory, asked: Question) -> dict[str, object]:
    return {"stats": memory.stats(), "days": memory.spending(_DAYS)}
