"""What an action does to other cards, and taking an action back."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from claude_mem_hooks import files, views
from claude_mem_hooks.cards import front_matter
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.store import Store, StoreKind
from claude_mem_hooks.cards.writer import Plan, Removal, Write
from claude_mem_hooks.db import journal
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Workspace

_ANY_BYTES = "latin_1"  # the encoding in which every file is text, and comes back as it was


@dataclass
class Change:
    """The files and rows that an action replaced. It is never stored."""

    before: dict[tuple[Store, str], Write | None] = field(default_factory=dict)
    after: dict[tuple[Store, str], str] = field(default_factory=dict)  # digests; "" for no file
    rows: list[journal.RowChange] = field(default_factory=list)

    def note(self, plan: Plan, stores: Mapping[StoreKind, Store]) -> None:
        """Call it before the plan is applied."""
        steps: list[Write | Removal] = [*plan.writes, *plan.removals]
        for step in steps:
            place = stores[step.shelf], step.name
            self.before.setdefault(place, _copy(*place))
            self.after[place] = _digest(step)

    def revert(self, workspace: Workspace) -> None:
        for (store, name), digest in self.after.items():
            if _digest(_copy(store, name)) != digest:
                raise CmhError(f"{store.id_of(name)} has changed since, so nothing was undone")
        for store, plan in self._plans():
            workspace.apply(plan, {store.kind: store})
        journal.revert(workspace.db, self.rows)

    def _plans(self) -> Iterator[tuple[Store, Plan]]:
        """Writes first, so that stopping halfway loses nothing."""
        for (store, name), write in self.before.items():
            if write:
                write.expected = self.after[store, name]
                yield store, Plan([write])
        for (store, name), write in self.before.items():
            if not write and (digest := self.after[store, name]):
                yield store, Plan([], [Removal(store.kind, name, digest)])


def _digest(step: Write | Removal | None) -> str:
    return files.digest(step.text.encode(step.encoding)) if isinstance(step, Write) else ""


def _copy(store: Store, name: str) -> Write | None:
    """The write that would bring a file back."""
    with contextlib.suppress(FileNotFoundError, CmhError):
        text, modified = store.read(name).decode(_ANY_BYTES), (store.root / name).stat().st_mtime
        return Write(store.kind, name, text, _ANY_BYTES, modified=modified, generated=False)
    return None


def side_effects(
    catalog: Catalog, plan: Plan, stores: Mapping[StoreKind, Store]
) -> list[views.Effect]:
    """The cards outside the plan that it would take out of recall, or put back."""
    planned: dict[str, StoredCard | None] = {
        stores[removal.shelf].id_of(removal.name): None for removal in plan.removals
    }
    for write in plan.writes:
        store, card = stores[write.shelf], front_matter.parse(write.text)[0]
        id = store.id_of(write.name)
        planned[id] = StoredCard(id, card, store, write.name, "", time.time()) if card else None
    present, now = {id: catalog.get(id) for id in planned}, time.time()
    others = [stored for stored in catalog.update(planned) if stored.id not in planned]
    recalled = {stored: catalog.status(stored, now) == "active" for stored in others}
    catalog.update(present)
    return [
        views.Effect(stored.id, stored.card.headline, will_be)
        for stored, will_be in sorted(recalled.items(), key=lambda item: item[0].id)
        if will_be != (catalog.status(stored, now) == "active")
    ]
