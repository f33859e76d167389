"""The one line in which trouble and new drafts reach the user, at a session's start."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import Catalog
from claude_mem_hooks.db import Property, projects
from claude_mem_hooks.distill import consent
from claude_mem_hooks.search import embedding
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.workspace import Workspace

_CHOOSE = (
    "cards are made without a model, so few facts are kept. `cmh config set distiller auto` "
    "turns one on; the account that a session used pays for it"
)


Hint = tuple[Property, str, str]  # where having told it is recorded, and the text


@dataclass(frozen=True)
class Notices:
    line: str
    posted: list[str]  # by background work
    hints: list[Hint]
    new_drafts: list[str]


def collect(workspace: Workspace, catalog: Catalog) -> Notices:
    posted = projects.notices(workspace.db, workspace.project.id)
    hints = [hint for hint in _hints(workspace) if not workspace.db.get(*hint[:2])]
    new = workspace.usage.in_review("new")
    texts = [*workspace.load_settings().problems[:1], *posted, *_stoppages(workspace)]
    cards = filter(None, map(catalog.get, new))
    if count := sum(stored.store.is_draft and stored.card.type != "session" for stored in cards):
        texts.append(f"{plural(count, 'new draft')}; `cmh share` goes through them")
    texts += [text for _, _, text in hints]
    line = ". ".join(shorten(printable(text), 220) for text in texts)
    return Notices(line and f"Memory: {line}", posted, hints, new)


def mark_shown(workspace: Workspace, shown: Notices) -> None:
    if not (shown.line or shown.new_drafts):
        return
    with workspace.db.transaction():
        projects.dismiss_notices(workspace.db, workspace.project.id, shown.posted)
        for name, subject, _ in shown.hints:
            workspace.db.put(name, True, subject)
        for card_id in shown.new_drafts:
            workspace.usage.update(card_id, review="")


def _stoppages(workspace: Workspace) -> Iterator[str]:
    """What keeps a part of memory off, told at every start while it lasts."""
    project, checkout = workspace.project, workspace.checkout
    if checkout and projects.is_forgotten(project, checkout):
        yield (
            "sessions here are not logged, as the state was lost or this is a copy; "
            "`cmh init` turns logging on, and `cmh uninstall` ends this notice"
        )
    elif project.capture and project.paused:
        yield "logging is paused; `cmh resume` restarts it"
    elif project.capture and (blocker := consent.distilling_blocker(workspace)):
        yield f"sessions wait to be distilled: {blocker}"
    if workspace.settings.semantic and not embedding.has_runtime():
        yield embedding.NO_RUNTIME
    elif workspace.settings.semantic and not embedding.is_installed(files.models_folder()):
        yield "recall is by keywords only, until `cmh index` fetches the embedding model"


def _hints(workspace: Workspace) -> Iterator[Hint]:
    """Each is told once, because the user may want it so."""
    checkout = workspace.checkout
    if workspace.project.capture and not workspace.settings.distiller:
        yield "told_auto_distiller", "", _CHOOSE
    if checkout and (parent := checkout.superproject()):
        text = f"this submodule has a memory of its own, so it gets no cards of {parent.root}"
        yield "told_submodule", ascii(checkout.root), text
    home = str(Path.home().resolve())
    if not checkout and any(p.capture and p.root == home for p in projects.every(workspace.db)):
        text = (
            "your home repository covers only the folders that it tracks; `cmh init` adds this one"
        )
        yield "told_home_repository", "", text
