"""The one line in which trouble and new drafts reach the user, at a session's start."""

import contextlib
from collections.abc import Callable, Iterator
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


def line(workspace: Workspace, catalog: Catalog) -> tuple[str, Callable[[], None]]:
    """The line, and what to call once the user has it."""
    db, project, loaded = workspace.db, workspace.project, workspace.load_settings()
    posted = projects.notices(db, project.id)
    troubles = [*loaded.problems[:1], *posted, *_stoppages(workspace)]
    untold = {key: text for key, text in _told_once(workspace) if not db.get(*key)}

    new = workspace.usage.in_review("new")
    drafts = [
        s for s in map(catalog.get, new) if s and s.store.is_draft and s.card.type != "session"
    ]
    if drafts:
        troubles.append(f"{plural(len(drafts), 'new draft')}; `cmh share` goes through them")

    def delivered() -> None:
        with db.transaction() if new else contextlib.nullcontext():
            for card_id in new:
                workspace.usage.update(card_id, review="")
        if posted:
            projects.dismiss_notices(db, project.id, posted)
        for key in untold:
            db.put(key[0], True, key[1])

    parts = [shorten(printable(text), 220) for text in [*troubles, *untold.values()]]
    return f"Memory: {'. '.join(parts)}" if parts else "", delivered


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
    elif project.capture and (obstacle := consent.distilling_blocker(workspace)):
        yield f"sessions wait to be distilled: {obstacle}"
    if workspace.settings.semantic and not embedding.has_runtime():
        yield embedding.NO_RUNTIME
    elif workspace.settings.semantic and not embedding.is_installed(files.models_folder()):
        yield "recall is by keywords only, until `cmh index` fetches the embedding model"


def _told_once(workspace: Workspace) -> Iterator[tuple[tuple[Property, str], str]]:
    """What may be as the user wants it. Each is a key for having told it, and the text."""
    checkout = workspace.checkout
    if workspace.project.capture and not workspace.settings.distiller:
        yield ("told_auto_distiller", ""), _CHOOSE
    if checkout and (parent := checkout.superproject()):
        text = f"this submodule has a memory of its own, so it gets no cards of {parent.root}"
        yield ("told_submodule", ascii(checkout.root)), text
    home = str(Path.home().resolve())
    if not checkout and any(p.capture and p.root == home for p in projects.every(workspace.db)):
        text = (
            "your home repository covers only the folders that it tracks; `cmh init` adds this one"
        )
        yield ("told_home_repository", ""), text
