"""One card: looking at it and changing it."""

from collections.abc import Callable

from claude_mem_hooks import views
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer import prose
from claude_mem_hooks.viewer.question import Question

_ACTIONS: dict[str, Callable[[Memory, str], object]] = {
    "approve": lambda memory, id: memory.approve(id),
    "share": lambda memory, id: memory.share(id),
    "forget": lambda memory, id: memory.forget(id),
    "pin": lambda memory, id: memory.update(id, {"pinned": True}),
    "unpin": lambda memory, id: memory.update(id, {"pinned": False}),
    "archive": lambda memory, id: memory.update(id, {"status": "archived"}),
    "restore": lambda memory, id: memory.update(id, {"status": "active"}),
    "mute": lambda memory, id: memory.mute(id),
    "unmute": lambda memory, id: memory.mute(id, muted=False),
}


def show(memory: Memory, asked: Question) -> dict[str, object]:
    # The file first: were it to change meanwhile, an action would be refused, not taken unseen.
    file, shown = memory.read(asked.id), memory.show(asked.id)
    with memory.browser() as browser:
        stored = browser.find(shown.card.id)
        links = set(stored.card.links)
        others = browser.select(views.Filter(status="all")) if links else []
    claimed = stored.card.supersedes if stored.store.is_pending else ()
    replaced = filter(None, map(memory.index().catalog.get, claimed))
    targets = {name: other.id for other in reversed(others) for name in other.link_names & links}
    return {
        "card": shown.card,
        "path": stored.shown_path,
        "cues": stored.card.cues,
        "body": prose.tree(stored.card.body, targets),
        "neighbours": shown.neighbours,
        "remarks": shown.remarks,
        "replaces": [other.card.headline for other in replaced],
        "file": file,
    }


def save(memory: Memory, asked: Question) -> dict[str, object]:
    # A browser's text box knows only \n.
    newline = "\r\n" if "\r\n" in _file_as_seen(memory, asked).text else "\n"
    text = asked.text.replace("\r\n", "\n").replace("\n", newline)
    memory.rewrite(asked.id, views.CardFile(text, asked.version))
    return {"redacted": memory.workspace.redact(text) != text}


def change(memory: Memory, asked: Question) -> object:
    if asked.action not in _ACTIONS:
        raise CmhError(f"unknown action `{asked.action}`")
    _file_as_seen(memory, asked)
    return _ACTIONS[asked.action](memory, asked.id)


def _file_as_seen(memory: Memory, asked: Question) -> views.CardFile:
    file = memory.read(asked.id)
    if file.version != asked.version:
        raise CmhError(f"{asked.id} has changed on disk meanwhile, so nothing was written")
    return file
