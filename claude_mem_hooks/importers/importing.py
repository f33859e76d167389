"""Adding a batch of records to the cards. No existing file is changed."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.cards import front_matter
from claude_mem_hooks.cards.store import MAX_CARD_BYTES
from claude_mem_hooks.cards.writer import Author, Plan, Write
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.editing import new_writer
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers.arrival import Admission, Arrival
from claude_mem_hooks.importers.ledger import Ledger
from claude_mem_hooks.importers.matching import Existing, Matching
from claude_mem_hooks.importers.record import Batch, Skipped
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # shows progress through a step's items


class Imported(msgspec.Struct):
    id: str
    shelf: str
    # `renamed`: a different card has its name. `revised`: it supersedes an older card.
    outcome: Literal["new", "renamed", "revised"]
    redacted: bool


class Report(msgspec.Struct):
    source: str
    dry_run: bool
    imported: list[Imported]
    known: int
    skipped: list[Skipped]
    remarks: list[str]


def run(
    workspace: Workspace,
    batch: Batch,
    *,
    personal: bool = False,
    dry_run: bool = False,
    author: Author = "user",
    track: Track = lambda items, step: items,
) -> Report:
    """`personal` makes personal cards of all records."""
    needs_project = not personal and any(not r.shelf.startswith("personal") for r in batch.records)
    if needs_project and not workspace.checkout:
        raise CmhError("this folder is in no project; run `cmh init`, or add --personal")
    if not dry_run:
        workspace.register()
    admission, arrivals = Admission(workspace, personal=personal), []
    for record in track(batch.records, "Redacting"):
        with batch.skipping(record.label):
            arrivals.append(admission.admit(record))
    with contextlib.nullcontext() if dry_run else workspace.lock():
        importer = _Importer(workspace, batch, arrivals, author)
        imported = importer.write(track, dry_run=dry_run)
    # A record's name or a parser's complaint can hold a secret too.
    skipped = [Skipped(*map(workspace.redact, (s.record, s.reason))) for s in batch.skipped]
    remarks = list(map(workspace.redact, batch.remarks))
    return Report(batch.kind, dry_run, imported, len(importer.matching.known), skipped, remarks)


def take_from_session(workspace: Workspace, batch: Batch, session: str, at: str) -> None:
    """Notes that an agent wrote count as its own cards do: drafts, or pending."""
    fields = {"source": session, "created": dates.iso(dates.time_of(at))}
    records, batch.records = batch.records, []
    for record in records:
        with batch.skipping(record.label):
            shelf = "private" if record.shelf == "project" else record.shelf
            text = editing.with_fields(record.text, fields)
            batch.records.append(msgspec.structs.replace(record, shelf=shelf, text=text))
    run(workspace, batch, author="agent")


class _Importer:
    def __init__(
        self, workspace: Workspace, batch: Batch, arrivals: list[Arrival], author: Author
    ) -> None:
        self._workspace, self._batch = workspace, batch
        self._ledger, store = Ledger(workspace), Existing(workspace.stores.values())
        self.matching = Matching(store, arrivals, self._ledger.look_up(arrivals, store.ids))
        store.check_room(self.matching.names)
        self._renames = self.matching.renames()
        # Their successors are here already, and name other cards as those that they replace.
        self._unclaimed = {
            self._renames.id(old) for known in self.matching.known for old in known.card.supersedes
        } - store.superseded
        self._replaced: dict[Arrival, list[str]] = {}
        if store.cards or author != "user":
            self._consult_writer(author)

    def _consult_writer(self, author: Author) -> None:
        """What each note does to the cards there are. An export is a copy, and is taken whole."""
        notes = [a for a in self.matching.names if a.record.origin and a.card.type != "session"]
        if not notes:
            return
        stores = self._workspace.stores
        index = Index(stores.values())
        index.refresh()
        writer = new_writer(self._workspace, index)
        for note in notes:
            decision = writer.decide(
                msgspec.structs.replace(note.card, supersedes=()), author, note.shelf
            )
            if author != "user" and decision.action in ("skip", "strengthen"):
                del self.matching.names[note]
            elif decision.action == "hold":
                note.shelf = stores["personal-pending" if note.shelf.is_personal else "pending"]
            written = note.card.created or note.record.modified
            self._replaced[note] = [
                old.id
                for old in decision.replaced
                if note.card.status == "active"
                and int(old.date) <= written
                and not (old.store.is_draft and note.shelf.in_repo)
            ]

    def write(self, track: Track, *, dry_run: bool) -> list[Imported]:
        names, written = self.matching.names, {}
        for arrival in track(list(names), "Writing"):
            with self._batch.skipping(arrival.record.label):
                write = self._file_of(arrival)
                if not dry_run:
                    self._workspace.apply(Plan([write]))
                written[arrival] = self.matching.id_of(arrival)
        if not dry_run:
            self._ledger.save(self.matching.known | written, written)
        return list(map(self._describe, written))

    def _file_of(self, arrival: Arrival) -> Write:
        record = arrival.record
        text = self._renames.relinked(record.text, record.former_id)
        for name, value in self._changed_fields(arrival).items():
            try:
                text = front_matter.with_field(text, name, value)
            except CmhError:
                self._batch.remarks.append(f"{record.label}: `{name}` could not be set to {value}.")
        if arrival.problem:
            self._batch.remarks.append(f"{record.label} is kept as it is; {arrival.problem}")
        text = arrival.text if text == record.text else editing.redacted(self._workspace, text)
        encoding = record.encoding if text == record.text else "utf_8"
        if len(text.encode(encoding)) > MAX_CARD_BYTES:
            raise CmhError("is larger than 1 MB")
        name, modified = self.matching.names[arrival], record.modified
        return Write(arrival.shelf.kind, name, text, encoding, modified=modified, generated=False)

    def _changed_fields(self, arrival: Arrival) -> dict[str, object]:
        fields: dict[str, object] = {}
        supersedes = list(map(self._renames.id, arrival.original.supersedes))
        supersedes += filter(None, [self.matching.revised.get(arrival)])
        supersedes += (old for old in self._replaced.get(arrival, ()) if old not in supersedes)
        if tuple(supersedes) != arrival.original.supersedes:
            fields["supersedes"] = supersedes
        if self.matching.id_of(arrival) in self._unclaimed:
            fields["status"] = "archived"
        return fields

    def _describe(self, arrival: Arrival) -> Imported:
        renamed = self.matching.names[arrival] != arrival.name
        revised = arrival in self.matching.revised or self._replaced.get(arrival)
        return Imported(
            self.matching.id_of(arrival),
            arrival.shelf.kind,
            "revised" if revised else "renamed" if renamed else "new",
            arrival.text != arrival.record.text,
        )
