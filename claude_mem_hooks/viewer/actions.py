"""Changing cards. An action first says what else it will change, and can be undone."""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from claude_mem_hooks import views
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer.question import Question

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
            with memory.recording(None if asked.confirmed else _ask_first) as change:
                result = _ACTIONS[asked.action](memory, asked)
        except _UnconfirmedError as error:
            return {"confirm": error.consequences}
        self._undoing[key := secrets.token_hex(8)] = partial(memory.revert, change)
        return {"undo": key, "result": result}

    def undo(self, memory: Memory, asked: Question) -> None:
        if asked.id not in self._undoing:
            raise CmhError("that can no longer be undone")
        self._undoing[asked.id]()
        del self._undoing[asked.id]


def _ask_first(effects: list[views.Effect]) -> None:
    raise _UnconfirmedError(effects=effects)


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
