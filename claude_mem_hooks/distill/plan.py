"""The changes that a job makes. A plan is saved first, and applying it twice does no harm."""

import msgspec

from claude_mem_hooks import files, git
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import StoreKind
from claude_mem_hooks.db import notices, sessions
from claude_mem_hooks.text import plural
from claude_mem_hooks.workspace import Workspace


class Write(msgspec.Struct):
    shelf: StoreKind
    name: str
    text: str


class Removal(msgspec.Struct):
    shelf: StoreKind
    name: str


class Outcome(msgspec.Struct):
    cards: int
    branch: str = ""
    handoff: str = ""


class Plan(msgspec.Struct):
    writes: list[Write] = []
    removals: list[Removal] = []
    repeats: list[str] = []
    doubts: list[str] = []
    clashes: int = 0
    outcomes: dict[str, Outcome] = {}  # by session
    stands_in: bool = False


def is_replaceable(workspace: Workspace, stored: StoredCard) -> bool:
    """Uncommitted, and still byte for byte what we wrote."""
    return _is_ours(workspace, Removal(stored.store.kind, stored.name))


def _is_ours(workspace: Workspace, removal: Removal) -> bool:
    shelf, checkout = workspace.stores[removal.shelf], workspace.require_checkout()
    path = shelf.root / removal.name
    written = workspace.usage.of(shelf.id_of(removal.name)).written
    if not path.is_file() or files.digest(path.read_bytes()) != written:
        return False
    return not (shelf.in_repo and checkout.git_dir and git.may_track(checkout.root, path))


def change_files(workspace: Workspace, plan: Plan) -> None:
    for write in plan.writes:
        shelf = workspace.stores[write.shelf]
        if not (shelf.root / write.name).exists():
            shelf.write(write.name, write.text)
    for removal in plan.removals:
        if _is_ours(workspace, removal):
            (workspace.stores[removal.shelf].root / removal.name).unlink()


def clear_leftovers(workspace: Workspace, plan: Plan) -> None:
    """The temporary files of a run that was killed while it wrote."""
    for write in plan.writes:
        folder = (workspace.stores[write.shelf].root / write.name).parent
        if not folder.is_symlink():
            for leftover in folder.glob(f"{files.TEMPORARY_PREFIX}*"):
                leftover.unlink(missing_ok=True)


def change_state(workspace: Workspace, plan: Plan) -> None:
    """Counts go up here, so call it in the transaction that ends the job."""
    db, marks, project = workspace.db, workspace.usage, workspace.project.id
    for write in plan.writes:
        marks.wrote(workspace.stores[write.shelf].id_of(write.name), files.digest(write.text))
    for card in plan.repeats:
        marks.repeated(card)
    for card in plan.doubts:
        marks.doubted(card)
    for session, outcome in plan.outcomes.items():
        if outcome.cards:
            sessions.update(db, project, session, outcome=f"wrote {plural(outcome.cards, 'card')}")
        else:
            sessions.note_no_card(db, project, session, "nothing new that will last")
        if outcome.handoff:
            sessions.update(db, project, session, branch=outcome.branch, handoff=outcome.handoff)
    if plan.clashes:
        text = "a session contradicts a hand-written or pinned card; see `cmh review`"
        notices.post(db, project, "clash", text)
