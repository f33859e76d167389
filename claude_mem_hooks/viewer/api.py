"""What the page may ask for and do."""

import os
import secrets
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, cast

import msgspec
from msgspec.structs import asdict, replace

from claude_mem_hooks import files, views
from claude_mem_hooks.errors import CmhError, SideEffectsError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import count_tokens, legible
from claude_mem_hooks.text.tokens import fold
from claude_mem_hooks.viewer import render


class Question(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    project: str = ""  # a place's key; empty for where the command was typed
    filter: views.Filter = views.Filter()
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    text: str = ""  # a search, a prompt or a card's file
    id: str = ""  # of a card, or of a change to undo
    version: str = ""  # of the card's file as the user saw it
    action: str = ""
    confirmed: bool = False  # the user has read what else the action changes
    type: str = ""  # of a new card
    personal: bool = False


class Place(msgspec.Struct):
    key: str
    name: str  # empty for personal cards alone


def listed(here: Memory) -> list[Place]:
    """The first is where the command was typed."""
    roots = here.roots()
    names = list(map(os.path.basename, roots))
    return [
        Place(files.digest(root), legible(name if names.count(name) == 1 else root))
        for root, name in zip(roots, names, strict=True)
    ]


def opened(here: Memory, key: str) -> Memory:
    for root in here.roots():
        if key in ("", files.digest(root)):
            return here.at(root)
    raise CmhError("that project is not one of yours, or its folder is gone")


_PATIENCE_SECONDS, _DAYS = 2, 30
_KEPT_PROMPTS, _PROMPTS_PAGE = 1000, 25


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
        "rows": found[offset : offset + _PROMPTS_PAGE],
        "total": len(found),
        "offset": offset,
        "page": _PROMPTS_PAGE,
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


PAGE = 50


def card_list(memory: Memory, asked: Question) -> dict[str, object]:
    progress = embedding(memory) if asked.text.strip() else None
    page = memory.page(asked.filter, asked.text, asked.offset, PAGE)
    return {**_shortened(page), "embedding": progress}


def waiting(memory: Memory, asked: Question) -> dict[str, object]:
    return _shortened(memory.page(None, "", asked.offset, PAGE))


def _shortened(page: views.Page) -> dict[str, object]:
    """With just the opening of each card's text."""
    for row in page.rows:
        body = row.card.text.removeprefix(f"# {row.card.title}")
        row.card = replace(row.card, text=render.opening(body))
    return {**asdict(page), "page": PAGE}


def graph(memory: Memory, asked: Question) -> dict[str, object]:
    progress = embedding(memory) if asked.text.strip() else None
    found = memory.graph(asked.filter, asked.text, asked.id)
    points = render.arrange(len(found.nodes), [edge[:2] for edge in found.edges])
    return {**asdict(found), "points": points, "embedding": progress}


def card_details(memory: Memory, asked: Question) -> dict[str, object]:
    details = memory.details(asked.id)
    replaces = details.replaces if details.is_waiting else []
    return {
        **asdict(details),
        "body": render.tree(details.body, details.links),
        "replaces": [(old, render.tree(old.text, {})) for old in replaces],
        "passages": _passages(memory, details.card) if details.is_waiting else [],
    }


def _passages(memory: Memory, card: views.CardInfo) -> list[views.Passage]:
    """In the order of the session. A card bears the time of the turn that it came from."""
    best = sorted(memory.source(card.id), key=lambda each: each.date[:19] != card.date[:19])
    return sorted(best[:2], key=lambda each: each.date)


Answer = dict[str, object]


class _UnconfirmedError(Exception):
    def __init__(self, **consequences: object) -> None:
        self.consequences = consequences


class Actions:
    def __init__(self) -> None:
        self._undoing: dict[str, Callable[[], None]] = {}

    def take(self, memory: Memory, asked: Question) -> Answer:
        """The answer has either `undo`, or `confirm` with what the user should read first."""
        if asked.action not in _ACTIONS:
            raise CmhError(f"unknown action `{asked.action}`")
        if asked.action != "create" and memory.details(asked.id).file.version != asked.version:
            raise CmhError(f"{asked.id} has changed on disk meanwhile, so nothing was written")
        try:
            with memory.undoable(ask_first=not asked.confirmed) as change:
                result = _ACTIONS[asked.action](memory, asked)
        except SideEffectsError as error:
            return {"confirm": {"effects": error.effects}}
        except _UnconfirmedError as error:
            return {"confirm": error.consequences}
        self._undoing[key := secrets.token_hex(8)] = partial(memory.revert, change)
        return {"undo": key, "result": result}

    def undo(self, memory: Memory, asked: Question) -> None:
        if asked.id not in self._undoing:
            raise CmhError("that can no longer be undone")
        self._undoing[asked.id]()
        del self._undoing[asked.id]


def _create(memory: Memory, asked: Question) -> views.Remembered:
    return memory.remember(asked.text, type=cast(Any, asked.type), personal=asked.personal)


def _save(memory: Memory, asked: Question) -> Answer:
    memory.rewrite(asked.id, views.CardFile(asked.text, asked.version))
    return {"redacted": memory.read(asked.id).text.splitlines() != asked.text.splitlines()}


def _pin(memory: Memory, asked: Question) -> Answer:
    memory.update(asked.id, {"pinned": True})
    brief = memory.brief()
    return {"left_out": asked.id not in (card.id for card in [*brief.cards, *brief.named])}


def _as_draft(memory: Memory, id: str) -> views.CardInfo:
    card = memory.card(id)
    return memory.approve(id, as_draft=True) if card.status == "pending" else card


def _keep(memory: Memory, asked: Question) -> None:
    if _as_draft(memory, asked.id).shelf == "private":  # a personal card is private as it is
        memory.keep_private(asked.id)


def _forget(memory: Memory, asked: Question) -> views.Forgotten:
    def ask_first(going: views.Forgotten) -> bool:
        titles = memory.titles([*going.cards, *going.edited, *going.revived])
        raise _UnconfirmedError(going=going, titles=list(titles.items()))

    return memory.forget(asked.id, confirm=None if asked.confirmed else ask_first)


_ACTIONS: dict[str, Callable[[Memory, Question], object]] = {
    "create": _create,
    "save": _save,
    "share": lambda memory, asked: memory.share(_as_draft(memory, asked.id).id),
    "keep": _keep,
    "drop": lambda memory, asked: memory.drop(asked.id),
    "forget": _forget,
    "pin": _pin,
    "unpin": lambda memory, asked: memory.update(asked.id, {"pinned": False}),
    "archive": lambda memory, asked: memory.update(asked.id, {"status": "archived"}),
    "restore": lambda memory, asked: memory.update(asked.id, {"status": "active"}),
    "mute": lambda memory, asked: memory.mute(asked.id),
    "unmute": lambda memory, asked: memory.mute(asked.id, muted=False),
}
