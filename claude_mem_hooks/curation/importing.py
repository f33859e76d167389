"""Adding imported records to the cards. No existing file is changed.

Each record is checked and redacted, which makes it a `Candidate`. `_Matcher` finds those that are
here already and names the others. These are then written, with their links renamed to match.
"""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import dates, files, views
from claude_mem_hooks.cards import MAX_CARD_BYTES, Card, front_matter
from claude_mem_hooks.cards.records import LINK_TARGET, Batch, Links, Record
from claude_mem_hooks.cards.store import Store, file_name, limit_passed
from claude_mem_hooks.cards.writer import Author, Plan, Write
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import fingerprint
from claude_mem_hooks.workspace import Workspace

Track = Callable[[Sequence[Any], str], Iterable[Any]]  # shows progress through a step's items
_LONGEST_STEM, _LONGEST_PART, _LONGEST_NAME = 240, 255, 800  # bytes


@dataclass(eq=False)
class Candidate:
    record: Record
    original: Card
    card: Card  # redacted, as is `text`
    text: str
    problem: str  # what is wrong with its front matter
    store: Store
    wanted_name: str
    name: str = ""  # the free name that it gets
    known_as: str = ""  # the id of the card that has it already
    revises: str = ""  # the id of the unedited card that an earlier import made of it
    replaces: list[str] = field(default_factory=list)  # other cards that it supersedes

    @property
    def id(self) -> str:
        return self.known_as or self.store.id_of(self.name)

    @property
    def former_id(self) -> str:
        """What links in its source call it."""
        if self.record.former_name:
            return self.record.former_name.rpartition(".")[0]
        return PERSONAL_PREFIX * self.record.shelf.startswith("personal") + self.record.name[:-3]

    @functools.cached_property
    def content_hashes(self) -> list[str]:
        """Also unredacted, since the card that it was exported from may still hold its secret."""
        return [_content_hash(card) for card in dict.fromkeys([self.card, self.original])]


def export(workspace: Workspace, *, personal: bool) -> Batch:
    if not workspace.checkout and not personal:
        raise CmhError("this folder is in no project; --personal exports your personal cards")
    batch, stores = Batch("cards"), workspace.stores
    for kind, store in stores.items():
        if kind == "main":
            batch.add_cards(store, store.scan().keys() - stores["project"].scan(), "project")
        elif personal or not store.is_personal:
            batch.add_cards(store, store.scan(), kind)
    return batch


def import_auto_memory(workspace: Workspace, path: Path, session: str, at: str) -> None:
    """A note that a session wrote. Like any card of an agent, it becomes a draft or pending."""
    note, batch = Batch("a note"), Batch("a note")
    note.add_note(path.parent, path.name, automatic=True)
    fields = {"source": session, "created": dates.iso(dates.time_of(at))}
    for record in note.records:
        with batch.skipping(record.label):
            batch.records.append(replace(record, text=editing.with_fields(record.text, fields)))
    run(workspace, batch, author="agent")


def run(
    workspace: Workspace,
    batch: Batch,
    *,
    personal: bool = False,
    dry_run: bool = False,
    author: Author = "user",
    track: Track | None = None,
) -> views.ImportReport:
    """`personal` makes personal cards of all records."""
    needs_project = not personal and any(not r.shelf.startswith("personal") for r in batch.records)
    if needs_project and not workspace.checkout:
        raise CmhError("this folder is in no project; run `cmh init`, or add --personal")
    if not dry_run:
        workspace.register()
    candidates = _candidates(workspace, batch, track, personal=personal)
    with contextlib.nullcontext() if dry_run else workspace.lock():
        history, matcher = _History(workspace), _Matcher(workspace, candidates)
        new, written = matcher.match(history), []
        if matcher.cards or author != "user":
            new = _judged_by_writer(workspace, new, author)
        for candidate in track(new, "Writing") if track else new:
            with batch.skipping(candidate.record.label):
                write = _file_of(workspace, candidate, matcher, batch.remarks)
                if not dry_run:
                    workspace.apply(Plan([write]))
                written.append(candidate)
        if not dry_run:
            history.save(matcher.known(), written)
    # A record's name or a parser's message can hold a secret too.
    redact = workspace.redact
    return views.ImportReport(
        source=batch.kind,
        dry_run=dry_run,
        imported=list(map(_describe, written)),
        known=len(matcher.known()),
        skipped=[views.Skipped(redact(s.record), redact(s.reason)) for s in batch.skipped],
        remarks=list(map(redact, batch.remarks)),
    )


def _describe(candidate: Candidate) -> views.Imported:
    redacted = candidate.text != candidate.record.text
    imported = views.Imported(candidate.id, candidate.store.kind, "new", redacted)
    if candidate.revises or candidate.replaces:
        imported.outcome = "revised"
    elif candidate.name != candidate.wanted_name:
        imported.outcome = "renamed"
    return imported


def _candidates(
    workspace: Workspace, batch: Batch, track: Track | None, *, personal: bool
) -> list[Candidate]:
    patterns, check_folder = workspace.settings.redact_patterns, functools.cache(_check_folder)
    candidates = []
    for record in track(batch.records, "Redacting") if track else batch.records:
        with batch.skipping(record.label):
            shelf = record.shelf
            if personal:
                shelf = "personal-pending" if shelf.endswith("pending") else "personal"
            candidate = _candidate(workspace, record, workspace.stores[shelf], patterns)
            check_folder(candidate.store, os.path.dirname(candidate.wanted_name))
            candidates.append(candidate)
    return candidates


def _candidate(
    workspace: Workspace, record: Record, store: Store, patterns: Sequence[str]
) -> Candidate:
    _check_text(record.text, record.encoding)
    name, stem = record.name, record.name.removesuffix(".md")
    card, problem = _parse(record.text)
    original = card
    text, clean_stem = redact_together([record.text, stem], patterns, deliberate=True)
    if text != record.text:
        text = editing.redacted(workspace, record.text)
        card = _parse(text)[0]
    if clean_stem != stem:
        stem = MARKER.sub("redacted", clean_stem).removesuffix(".md")
        name = stem if stem.endswith("/") else f"{stem}.md"
    if name.endswith("/"):
        name = file_name(card, name[:-1], text)
    _check_name(name)
    return Candidate(record, original, card, text, problem, store, name)


def _parse(text: str) -> tuple[Card, str]:
    """The card, and the first thing that is wrong with its front matter."""
    card, problems = front_matter.parse(re.sub(r"\r\n?", "\n", text))
    problem = f"line {problems[0].line}: {problems[0].text}" if problems else ""
    if card is None or card.body == front_matter.WITHHELD:
        raise CmhError(problem or "has no text")
    return card, problem


def _check_text(text: str, encoding: str) -> None:
    if len(text.encode(encoding)) > MAX_CARD_BYTES:
        raise CmhError("is larger than 1 MB")
    if "\0" in text:
        raise CmhError("is not text")


def _check_name(name: str) -> None:
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or re.match(r"[A-Za-z]:[/\\]", name):
        raise CmhError("its name leads out of the folder of cards")
    if len(name.encode()) > _LONGEST_NAME or any(len(p.encode()) > _LONGEST_PART for p in parts):
        raise CmhError("its name is too long")
    hidden = any(part[:1] in ("", ".") for part in name.split("/"))
    odd = re.search(r"[\0-\x1f\x7f]", name) or name.startswith(PERSONAL_PREFIX)
    if hidden or odd or not name.lower().endswith(".md") or parts[-1].lower() == "readme.md":
        raise CmhError("its name is not that of a card")


def _check_folder(store: Store, folder: str) -> None:
    path = store.root if store.in_repo else store.root.resolve()
    for part in "", *Path(folder).parts:
        path /= part
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            raise CmhError(f"{path} is a link or a file, where a folder is needed")


def _content_hash(card: Card) -> str:
    """Equal for cards that say the same, however they have been tagged, archived or relinked."""
    return files.digest(f"{card.scope}\0{fingerprint(LINK_TARGET.sub('', card.text))}")


def _exact_hash(card: Card) -> str:
    """Changes with any edit of the text. The import history stores it."""
    return files.digest(f"{card.scope}\0{LINK_TARGET.sub('', card.text)}")


class _Entry(NamedTuple):
    id: str
    card: str
    text: str  # of the redacted record


class _History:
    """What earlier imports made of each record, as digests: a forgotten card leaves no word."""

    def __init__(self, workspace: Workspace) -> None:
        self._file = workspace.home.state / "projects" / workspace.project.id / "imports.json"
        try:
            self._entries = msgspec.json.decode(self._file.read_bytes(), type=dict[str, _Entry])
        except (FileNotFoundError, msgspec.DecodeError):
            self._entries = {}

    def of(self, candidate: Candidate) -> _Entry | None:
        return self._entries.get(self._key(candidate))

    def save(self, known: list[Candidate], written: list[Candidate]) -> None:
        reused = {files.digest(candidate.id) for candidate in written}
        entries = {key: entry for key, entry in self._entries.items() if entry.id not in reused}
        entries |= {
            self._key(c): _Entry(files.digest(c.id), _exact_hash(c.card), files.digest(c.text))
            for c in known + written
            if c.record.origin
        }
        if entries != self._entries:
            files.write_atomically(self._file, msgspec.json.encode(entries))

    def _key(self, candidate: Candidate) -> str:
        return files.digest(f"{candidate.store.is_personal} {candidate.record.origin}")


class _Matcher:
    """Sets `known_as`, `revises` and `name` on the candidates.

    A card matches at most one of them, because a value can change and change back. The cards are
    read without an index, which would take longer to build than the import itself.
    """

    def __init__(self, workspace: Workspace, candidates: list[Candidate]) -> None:
        self._candidates = candidates
        self._files = {store: store.scan() for store in workspace.stores.values()}
        self._ids: set[str] = set()  # also of files that cannot be read
        self.cards: dict[str, Card] = {}
        for store, names in self._files.items():
            for name in sorted(names):
                if (card_id := store.id_of(name)) not in self._ids:
                    self._ids.add(card_id)
                    with contextlib.suppress(CmhError, OSError):
                        self.cards[card_id] = _parse(files.decode(store.read(name)))[0]
        self._unmatched = {card_id: _content_hash(card) for card_id, card in self.cards.items()}
        self._superseded = {old for card in self.cards.values() for old in card.supersedes}
        self.links = Links({})

    def known(self) -> list[Candidate]:
        return [candidate for candidate in self._candidates if candidate.known_as]

    def _new(self) -> list[Candidate]:
        return [candidate for candidate in self._candidates if not candidate.known_as]

    def match(self, history: _History) -> list[Candidate]:
        """Returns the candidates that are not here yet."""
        self._match_by_history(history)
        unsure = self._new()
        if self._unmatched:
            self._match_by_name()
            self._match_by_content()
        self._name_the_new()
        # The content hash leaves link targets out, since they depend on the names.
        if differing := [c for c in unsure if c.known_as and not self._has_same_links(c)]:
            for candidate in differing:
                candidate.known_as = ""
            self._name_the_new()
        self._check_room()
        return self._new()

    def _match_by_history(self, history: _History) -> None:
        ids = {files.digest(card_id): card_id for card_id in self._ids}
        for candidate in self._candidates:
            entry = history.of(candidate)
            if not entry or not (card_id := ids.get(entry.id)):
                continue
            if entry.text == files.digest(candidate.text):
                candidate.known_as = card_id
                self._unmatched.pop(card_id, None)
            elif (card := self.cards.get(card_id)) and _exact_hash(card) == entry.card:
                candidate.revises = card_id

    def _match_by_name(self) -> None:
        for candidate in self._new():
            names = _other_name(candidate.wanted_name, candidate.text), candidate.wanted_name
            for card_id in map(candidate.store.id_of, names):
                if self._try_match(candidate, card_id):
                    break

    def _match_by_content(self) -> None:
        """Cards that were moved or renamed, or that came from another source."""
        alike = defaultdict(list)
        for card_id, content in reversed(self._unmatched.items()):
            is_personal = card_id.startswith(PERSONAL_PREFIX)
            alike[is_personal, content, _version(self.cards[card_id])].append(card_id)
        for candidate in self._new():
            for content in candidate.content_hashes:
                found = alike[candidate.store.is_personal, content, _version(candidate.card)]
                if found and self._try_match(candidate, found[-1]):
                    found.pop()
                    break

    def _try_match(self, candidate: Candidate, card_id: str) -> bool:
        if candidate.revises and (card_id == candidate.revises or card_id in self._superseded):
            return False  # an earlier version of it
        if self._unmatched.get(card_id) not in candidate.content_hashes:
            return False
        candidate.known_as = card_id
        del self._unmatched[card_id]
        return True

    def _name_the_new(self) -> None:
        taken = set(self._ids)
        for candidate in self._new():
            name, store, salt = candidate.wanted_name, candidate.store, ""
            while store.id_of(name) in taken or os.path.lexists(f"{store.root}/{name}"):
                other = _other_name(candidate.wanted_name, candidate.text + salt)
                name, salt = other, f"{len(taken)}{name}"
            taken.add(store.id_of(name))
            candidate.name = name
        self.links = Links({c.former_id: c.id for c in reversed(self._candidates)})

    def _has_same_links(self, candidate: Candidate) -> bool:
        here = self.cards[candidate.known_as].text
        texts = candidate.card.text, candidate.original.text
        return any(self.links.are_same(text, candidate.former_id, here) for text in texts)

    def _check_room(self) -> None:
        """No command can read a store that is past its limits, not even `forget`."""
        for store, signatures in self._files.items():
            sizes = [size for _, size, _, _ in signatures.values() if size <= MAX_CARD_BYTES]
            added = (c for c in self._new() if c.store == store)
            sizes += [len(c.text.encode(c.record.encoding)) for c in added]
            if limit := limit_passed(len(sizes), sum(sizes)):
                raise CmhError(f"{store.root} would hold more than {limit}; nothing was imported")

    @functools.cached_property
    def to_archive(self) -> set[str]:
        """Renamed cards whose successor is here already, and so cannot name them."""
        named = (old for candidate in self.known() for old in candidate.card.supersedes)
        return set(map(self.links.new_id, named)) - self._superseded


def _version(card: Card) -> float:
    """Where cards supersede each other, the same words on another day are another card."""
    return card.created if card.key or card.supersedes else 0


def _other_name(name: str, text: str) -> str:
    """The same in every clone and on every run."""
    folder, slash, file = name.rpartition("/")
    stem = file[:-3].encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{folder}{slash}{stem}-{files.digest(text)[:6]}.md"


def _judged_by_writer(
    workspace: Workspace, new: list[Candidate], author: Author
) -> list[Candidate]:
    """A note may supersede cards, and an agent's may be held or left out. Copies are not judged."""
    notes = [c for c in new if c.record.origin and c.card.type != "session"]
    if not notes:
        return new
    index, left_out = Index(workspace.stores.values()), set()
    index.refresh()
    writer = editing.new_writer(workspace, index)
    for note in notes:
        decision = writer.decide(replace(note.card, supersedes=()), author, note.store)
        if author != "user" and decision.action in ("skip", "strengthen"):
            left_out.add(note)
        elif decision.action == "hold":
            note.store = writer.stores["personal-pending" if note.store.is_personal else "pending"]
        note.replaces = [
            old.id
            for old in decision.replaced
            if note.card.status == "active"
            and int(old.date) <= (note.card.created or note.record.modified)
            and not (old.store.is_draft and note.store.in_repo)
        ]
    return [candidate for candidate in new if candidate not in left_out]


def _file_of(
    workspace: Workspace, candidate: Candidate, matcher: _Matcher, remarks: list[str]
) -> Write:
    record, fields = candidate.record, dict[str, object]()
    supersedes = list(map(matcher.links.new_id, candidate.original.supersedes))
    for old in candidate.revises, *candidate.replaces:
        if old and old not in supersedes:
            supersedes.append(old)
    if tuple(supersedes) != candidate.original.supersedes:
        fields["supersedes"] = supersedes
    if candidate.id in matcher.to_archive:
        fields["status"] = "archived"
    text = matcher.links.renamed(record.text, candidate.former_id)
    for name, value in fields.items():
        try:
            text = front_matter.with_field(text, name, value)
        except CmhError:
            remarks.append(f"{record.label}: `{name}` could not be set to {value}.")
    if candidate.problem:
        remarks.append(f"{record.label} is kept as it is; {candidate.problem}")
    text = candidate.text if text == record.text else editing.redacted(workspace, text)
    encoding = record.encoding if text == record.text else "utf_8"
    _check_text(text, encoding)
    kind, name = candidate.store.kind, candidate.name
    return Write(kind, name, text, encoding, modified=record.modified, generated=False)
