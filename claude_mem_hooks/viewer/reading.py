"""Lists of cards, their graph, and one card."""

from msgspec.structs import asdict, replace

from claude_mem_hooks import views
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer import layout, prose, usage
from claude_mem_hooks.viewer.question import Question

PAGE = 50


def cards(memory: Memory, asked: Question) -> dict[str, object]:
    progress = usage.embedding(memory) if asked.text.strip() else None
    page = memory.page(asked.filter, asked.text, asked.offset, PAGE)
    return {**_shortened(page), "embedding": progress}


def waiting(memory: Memory, asked: Question) -> dict[str, object]:
    return _shortened(memory.page(None, "", asked.offset, PAGE))


def _shortened(page: views.Page) -> dict[str, object]:
    """With just the opening of each card's text."""
    for row in page.rows:
        body = row.card.text.removeprefix(f"# {row.card.title}")
        row.card = replace(row.card, text=prose.opening(body))
    return {**asdict(page), "page": PAGE}


def graph(memory: Memory, asked: Question) -> dict[str, object]:
    progress = usage.embedding(memory) if asked.text.strip() else None
    found = memory.graph(asked.filter, asked.text, asked.id)
    points = layout.arrange(len(found.nodes), [edge[:2] for edge in found.edges])
    return {**asdict(found), "points": points, "embedding": progress}


def card(memory: Memory, asked: Question) -> dict[str, object]:
    details = memory.details(asked.id)
    replaces = details.replaces if details.is_waiting else []
    return {
        **asdict(details),
        "body": prose.tree(details.body, details.links),
        "replaces": [(old, prose.tree(old.text, {})) for old in replaces],
        "passages": _passages(memory, details.card) if details.is_waiting else [],
    }


def _passages(memory: Memory, card: views.CardInfo) -> list[views.Passage]:
    """In the order of the session. A card bears the time of the turn that it came from."""
    best = sorted(memory.source(card.id), key=lambda each: each.date[:19] != card.date[:19])
    return sorted(best[:2], key=lambda each: each.date)
