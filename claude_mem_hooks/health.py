"""What is wrong in a project: one line at a session's start, and the checks of `cmh doctor`."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import Catalog
from claude_mem_hooks.cards.writer import Plan, Removal, Write
from claude_mem_hooks.db import Property, jobs, projects, sessions
from claude_mem_hooks.distill import consent
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import embedding
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.views import Diagnosis
from claude_mem_hooks.workspace import Workspace

_STUCK_SECONDS = 3600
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


def notices(workspace: Workspace, catalog: Catalog) -> Notices:
    posted = projects.notices(workspace.db, workspace.project.id)
    hints = [hint for hint in _hints(workspace) if not workspace.db.get(*hint[:2])]
    new = workspace.usage.in_review("new")
    texts = [*workspace.load_settings().problems[:1], *posted, *_stoppages(workspace)]
    cards = filter(None, map(catalog.get, new))
    if count := sum(stored.store.is_draft and stored.card.type != "session" for stored in cards):
        texts.append(f"{plural(count, 'new draft')}; review with `cmh share`")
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


def _why_not_logging(workspace: Workspace) -> str:
    """For a project that was set up. Empty if its sessions are logged and distilled."""
    project, checkout = workspace.project, workspace.checkout
    if checkout and projects.is_forgotten(project, checkout):
        return (
            "sessions here are not logged, as the state was lost or this is a copy; "
            "`cmh init` turns logging on, and `cmh uninstall` ends this notice"
        )
    if project.capture and project.paused:
        return "logging is paused; `cmh resume` restarts it"
    blocker = consent.distilling_blocker(workspace) if project.capture else ""
    return blocker and f"sessions wait to be distilled: {blocker}"


def _stoppages(workspace: Workspace) -> Iterator[str]:
    """What keeps a part of memory off, told at every start while it lasts."""
    if reason := _why_not_logging(workspace):
        yield reason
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


def checks(
    workspace: Workspace, index: Callable[[], Index], installed: float | None, *, call_model: bool
) -> dict[str, Diagnosis]:
    """By subject. None runs until it is read, so one that fails does not stop the others."""
    found = {
        "project": _project(workspace, installed),
        "settings": _settings(workspace),
        "cards": _cards(workspace, index),
        "meaning": _embedding(workspace),
        "distiller": _distiller(workspace),
        "queue": _queue(workspace),
    }
    return {**found, "model": _model_call(workspace)} if call_model else found


def _project(workspace: Workspace, installed: float | None) -> Diagnosis:
    from claude_mem_hooks.distill import commands

    if not workspace.checkout:
        yield "note", "this folder is in no project, so only personal cards are recalled"
    elif reason := _why_not_logging(workspace):
        yield "note" if workspace.project.paused else "problem", reason
    elif not workspace.project.capture:
        yield "note", "sessions here are not logged; `cmh init` turns that on"
    elif skipped := installed and commands.skipped_since(workspace, installed):
        advice = "start `claude` without --bare, trust the folder, and look at /hooks"
        yield "problem", f"no hook ran in the last session ({skipped.stem}); {advice}"
    else:
        yield "ok", f"sessions in {workspace.checkout.main} are logged and distilled"


def _settings(workspace: Workspace) -> Diagnosis:
    loaded = workspace.load_settings()
    yield from (("problem", problem) for problem in loaded.problems)
    yield from (("note", note) for note in loaded.ignored)
    if not loaded.problems:
        yield "ok", "valid"


def _cards(workspace: Workspace, load_index: Callable[[], Index]) -> Diagnosis:
    index = load_index()
    yield "ok", plural(len(index.catalog), "card")
    for store in workspace.stores.values():
        if store.in_repo and store.root.is_symlink():
            yield "problem", f"{store.root} is a link, and is not followed; make it a folder"
    for store, name, problem in index.problems():
        yield "problem", f"{store.root / name}: line {problem.line}: {problem.text}"


def _embedding(workspace: Workspace) -> Diagnosis:
    if not workspace.settings.semantic:
        yield "note", "`semantic` is off, so recall is by keywords only"
    elif problem := embedding.problem():
        yield "note", problem
    else:
        yield "ok", "the embedding model is installed"


def _distiller(workspace: Workspace) -> Diagnosis:
    from claude_mem_hooks.distill import llm

    distiller = workspace.settings.distiller
    if distiller is None:
        yield "note", "`local`, until `cmh config set distiller auto` turns a model on"
    elif distiller == "local":
        yield "ok", distiller
    else:
        try:
            route = llm.route(workspace)
        except llm.ModelError as error:
            yield "note", f"`{distiller}`, but `local` is used here instead: {error}"
        else:
            way = f"{route.models[0]} by `{route.distiller}`"
            yield "ok", f"{distiller}; from this shell it asks {way}, and {route.payer} pays"


def _model_call(workspace: Workspace) -> Diagnosis:
    from claude_mem_hooks.distill import llm

    if not workspace.settings.uses_model:
        raise CmhError("none is turned on, so none was called; `cmh config set distiller auto`")
    began = time.monotonic()
    tokens = llm.test_call(workspace)
    yield "ok", f"it answered in {time.monotonic() - began:.1f} s, for {tokens:,} tokens"


def _queue(workspace: Workspace) -> Diagnosis:
    db, project = workspace.db, workspace.project.id
    unfinished = jobs.of_project(db, project)
    yield "ok", f"{plural(len(unfinished), 'job')} unfinished"
    if stuck := sessions.overdue(db, project, time.time() - _STUCK_SECONDS):
        count = plural(len(stuck), "session")
        yield "problem", f"{count} ended and never logged; run `cmh process --pending`"
    advice = "`cmh process --pending` tries again; with `--this-key` it uses this shell's key"
    for state, error, failure in sorted({(j.state, j.error, j.failure) for j in unfinished}):
        if failure == "no account":
            yield "note", f"`local` made the cards for a session with {error}"
        elif error:
            yield "problem" if state == "failed" else "note", f"{state}: {error}. {advice}"


@contextlib.contextmanager
def scratch_card(workspace: Workspace) -> Iterator[str]:
    """A card that exists for a moment, where a session's would go. Yields a word only it has."""
    word = f"doctor_{os.urandom(6).hex()}"
    has_drafts = workspace.project.capture and not consent.distilling_blocker(workspace)
    text = f"# {word}\n\nThe scratch card {word} tests recall.\n"
    write = Write("private" if has_drafts else "personal", f"{word}.md", text)
    try:
        workspace.apply(Plan([write]))
        yield word
    finally:
        workspace.apply(Plan(removals=[Removal(write.store, write.name)]))


def fetch_model(tell: Callable[[str], None]) -> None:
    if not embedding.has_runtime():
        tell(f"For now, {embedding.NO_RUNTIME}.")
    elif embedding.problem():
        from claude_mem_hooks.search.embedding.install import install_model

        tell("Fetching the embedding model (220 MB), and converting it for this machine.")
        files.private_folder(files.cache_folder())
        try:
            install_model(files.models_folder())
        except CmhError as error:
            tell(f"{error}\nRecall works by keywords until `cmh index` can fetch the model.")
