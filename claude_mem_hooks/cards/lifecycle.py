"""How much a card counts for this user today. It orders relevant cards and never picks one."""

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.dates import DAY
from claude_mem_hooks.db.usage import Usage

FADING_BELOW = 0.25  # freshness
PENDING_BELOW = 0.6  # confidence


def freshness(stored: StoredCard, mark: Usage, now: float, half_life_days: float) -> float:
    """1 when new, just recalled or pinned; halved for each half-life without use."""
    if stored.card.pinned:
        return 1.0
    idle_days = max(now - max(stored.date, mark.used), 0) / DAY
    return float(0.5 ** (idle_days / (half_life_days * (1 + mark.repeats))))


def confidence(stored: StoredCard, mark: Usage) -> float:
    return float(1 - (1 - stored.card.confidence) / 2**mark.repeats)


def speaks_for_user(stored: StoredCard, usage: Usage) -> bool:
    """Anyone can commit `told: true`, so in a repo it counts only for the user who said it."""
    is_theirs = not stored.store.in_repo or usage.told == files.digest(stored.card.text)
    return stored.card.told and is_theirs


def weight(stored: StoredCard, mark: Usage, now: float, half_life_days: float) -> float:
    """From 0 to 1."""
    fresh = freshness(stored, mark, now, half_life_days)
    return confidence(stored, mark) * (stored.card.importance / 5 + fresh) / 2
