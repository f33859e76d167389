"""What the page may ask for and do. Each operation takes a `Memory` and a `Question`."""

import os
import secrets
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict, replace

from claude_mem_hooks import files, views
from claude_mem_hooks.errors import CmhError, SideEffectsError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import count_tokens, legible
from claude_mem_hooks.text.tokens import fold
from claude_mem_hooks.viewer import render

PAGE, _PROMPTS_PAGE = 50, 25
_KEPT_PROMPTS = 1000
_EMBEDDING_SECONDS = 2
Answer = dict[str, object]


class Question(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    project: str = ""  # a key from `projects`; empty for where the command was typed
    filter: views.Filter = views.Filter()
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    text: str = ""  # a search, a prompt or a card's file
    id: str = ""  # of a card, or of a change to undo
    version: str = ""  # of the card's file as the user saw it
    action: str = ""
    confirmed: bool = False  # the user has read what else the action changes
    type: str = ""  # of a new card
    personal: bool = False


class Api:
    def __init__(self, here: Memory) -> None:
        self._here = here
        self._undos: dict[str, Callable[[], None]] = {}
        self.operations: dict[str, Callable[[Memory, Question], object]] = {
            "projects": self._projects,
            "overview": lambda memory, asked: memory.overview(),
            "cards": _cards,
            "waiting": lambda memory, asked: _abridged(memory.page(None, "", asked.offset, PAGE)),
            "weeks": lambda memory, asked: memory.weeks(asked.filter),
            "graph": _graph,
            "card": _card,
            "change": self._change,
            "undo": self._undo,
            "brief": _brief,
            "preview": _preview,
            "prompts": _prompts,
            "spending": lambda memory, _: {"stats": memory.stats(), "days": memory.spending(30)},
        }

    def answer(self, operation: str, body: bytes) -> object:
        try:
            asked = msgspec.json.decode(body, type=Question)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise CmhError(str(error)) from None
        # The page names a project by a key, so it can reach no other folder.
        for root in self._here.roots():
            if asked.project in ("", files.digest(root)):
                return self.operations[operation](self._here.at(root), asked)
        raise CmhError("that project is not one of yours, or its folder is gone")

    def _projects(self, memory: Memory, asked: Question) -> list[Answer]:
        """The first is where the command was typed. An empty name stands for no project."""
        roots = self._here.roots()
        names = list(map(os.path.basename, roots))
        return [
            {"key": files.digest(root), "name": legible(name if names.count(name) == 1 else root)}
            for root, name in zip(roots, names, strict=True)
        ]

    def _change(self, memory: Memory, asked: Question) -> Answer:
        """The answer has either `undo`, or `confirm` with what the user should read first."""
        if asked.action != "create" and memory.details(asked.id).file.version != asked.version:
            raise CmhError(f"{asked.id} has changed on disk meanwhile, so nothing was written")
        if asked.action == "forget" and not asked.confirmed:
            going = memory.forget(asked.id, dry_run=True)
            titles = memory.titles([*going.cards, *going.edited, *going.revived])
            return {"confirm": {"going": going, "titles": list(titles.items())}}
        try:
            with memory.undoable(ask_first=not asked.confirmed) as undo:
                result = _act(memory, asked)
        except SideEffectsError as error:
            return {"confirm": {"effects": error.effects}}
        self._undos[key := secrets.token_hex(8)] = partial(memory.revert, undo)
        return {"undo": key, "result": result}

    def _undo(self, memory: Memory, asked: Question) -> None:
        if asked.id not in self._undos:
            raise CmhError("that can no longer be undone")
        self._undos[asked.id]()
        del self._undos[asked.id]


def _act(memory: Memory, asked: Question) -> object:
    id, action = asked.id, asked.action
    match action:
        case "create":
            card_type: Any = asked.type  # Memory checks it
            return memory.remember(asked.text, type=card_type, personal=asked.personal)
        case "save":
            memory.rewrite(id, views.CardFile(asked.text, asked.version))
            return {"redacted": memory.read(id).text.splitlines() != asked.text.splitlines()}
        case "share":
            memory.share(_as_draft(memory, id).id)
        case "keep":
            if _as_draft(memory, id).shelf == "private":  # a personal card is private as it is
                memory.keep_private(id)
        case "drop":
            return memory.drop(id)
        case "forget":
            return memory.forget(id)
        case "pin":
            memory.update(id, {"pinned": True})
            brief = memory.brief()
            return {"left_out": all(card.id != id for card in brief.cards + brief.named)}
        case "unpin":
            memory.update(id, {"pinned": False})
        case "archive" | "restore":
            memory.update(id, {"status": "archived" if action == "archive" else "active"})
        case "mute" | "unmute":
            memory.mute(id, muted=action == "mute")
        case _:
            raise CmhError(f"unknown action `{action}`")
    return None


def _as_draft(memory: Memory, id: str) -> views.CardInfo:
    card = memory.card(id)
    return memory.approve(id, as_draft=True) if card.status == "pending" else card


def _wait_for_vectors(memory: Memory, asked: Question) -> tuple[int, int] | None:
    """Wait a little before a search. If some are still missing: how many are done, of how many."""
    missing, total = memory.embed(_EMBEDDING_SECONDS) if asked.text.strip() else (0, 0)
    return (total - missing, total) if missing else None


def _cards(memory: Memory, asked: Question) -> Answer:
    progress = _wait_for_vectors(memory, asked)
    page = memory.page(asked.filter, asked.text, asked.offset, PAGE)
    return {**_abridged(page), "embedding": progress}


def _abridged(page: views.Page) -> Answer:
    for row in page.rows:
        body = row.card.text.removeprefix(f"# {row.card.title}")
        row.card = replace(row.card, text=render.opening(body))
    return {**asdict(page), "page": PAGE}


def _graph(memory: Memory, asked: Question) -> Answer:
    progress = _wait_for_vectors(memory, asked)
    graph = memory.graph(asked.filter, asked.text, asked.id)
    points = render.arrange(len(graph.nodes), [edge[:2] for edge in graph.edges])
    return {**asdict(graph), "points": points, "embedding": progress}


def _card(memory: Memory, asked: Question) -> Answer:
    details = memory.details(asked.id)
    replaces = details.replaces if details.is_waiting else []
    passages = memory.source(asked.id) if details.is_waiting else []
    # A card has the time of the turn that it came from, so that turn is always shown.
    passages.sort(key=lambda passage: passage.date[:19] != details.card.date[:19])
    return {
        **asdict(details),
        "body": render.tree(details.body, details.links),
        "replaces": [(old, render.tree(old.text, {})) for old in replaces],
        "passages": sorted(passages[:2], key=lambda passage: passage.date),
    }


def _brief(memory: Memory, asked: Question) -> Answer:
    found = memory.brief()
    cards = found.cards + found.named
    return {"text": found.text, "tokens": count_tokens(found.text), "cards": cards}


def _preview(memory: Memory, asked: Question) -> Answer:
    progress = _wait_for_vectors(memory, asked)
    found = memory.preview(asked.text)
    return {
        "text": found.text,
        "tokens": count_tokens(found.text),
        "verdicts": found.verdicts,
        "titles": list(memory.titles(verdict.card for verdict in found.verdicts).items()),
        "embedding": progress,
    }


def _prompts(memory: Memory, asked: Question) -> Answer:
    """Those with all the words, in their own text or in the title of a card they were given."""
    words = fold(asked.text).casefold().split()
    prompts = memory.why(count=_KEPT_PROMPTS).prompts
    titles = memory.titles(verdict.card for each in prompts for verdict in each.verdicts)

    def has_all_words(each: views.Explanation) -> bool:
        injected = (titles.get(verdict.card, "") for verdict in each.verdicts if verdict.tier)
        text = fold("\n".join([each.prompt, *injected])).casefold()
        return all(word in text for word in words)

    found = list(filter(has_all_words, prompts)) if words else prompts
    offset = min(asked.offset, max(len(found) - 1, 0))
    return {
        "rows": found[offset : offset + _PROMPTS_PAGE],
        "total": len(found),
        "offset": offset,
        "page": _PROMPTS_PAGE,
        "titles": list(titles.items()),
    }
