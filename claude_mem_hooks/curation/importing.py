"""Adding imported records to the cards. No existing file is changed."""

import contextlib
import functools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import msgspec

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.records import Batch, Record, Skipped
from claude_mem_hooks.cards.store import MAX_CARD_BYTES, Store, file_name, limit_passed
from claude_mem_hooks.cards.writer import Author, Plan, Write
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.editing import new_writer
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import fingerprint
from claude_mem_hooks.workspace import Workspace

_TARGET = re.compile(
    r"(?<=\[\[)(?P<card>[^\[\]|#\n]{1,300})(?=[^\[\]\n]{0,300}\]\])"
    r"|(?<=\]\()[^\s()\[\]:#]{1,600}\.(?:md|markdown)(?=[)# ])"
)


def without_targets(text: str) -> str:
    return _TARGET.sub("", text)


def _last_part(card_id: str) -> str:
    return card_id.rpartition("/")[2]


class Renames:
    def __init__(self, ids: Mapping[str, str]) -> None:
        """`ids` maps each card's id in the source to its id here."""
        self._ids = ids
        namesakes = defaultdict(list)
        for old in ids:
            namesakes[_last_part(old)].append(old)
        self._by_last_part = {part: olds[0] for part, olds in namesakes.items() if len(olds) == 1}

    def id(self, old: str) -> str:
        return self._ids.get(old, old)

    def relinked(self, text: str, holder: str) -> str:
        """`holder` is the former id of the card that has this text."""
        return _TARGET.sub(lambda link: self._target(link, holder), text)

    def leads_alike(self, text: str, holder: str, other: str) -> bool:
        """Whether the other text's links are this one's, from before or after the renaming."""
        pairs = zip(_TARGET.finditer(text), _TARGET.finditer(other), strict=False)
        return all(theirs[0] in (ours[0], self._target(ours, holder)) for ours, theirs in pairs)

    def _target(self, link: re.Match[str], holder: str) -> str:
        return self._card(link[0]) if link["card"] else self._file(link[0], holder)

    def _card(self, target: str) -> str:
        name = target.strip().removesuffix(".md")
        new = self._ids.get(name) or self._ids.get(self._by_last_part.get(name, ""))
        return target if new is None or name in (new, _last_part(new)) else new

    def _file(self, target: str, holder: str) -> str:
        prefix = PERSONAL_PREFIX * holder.startswith(PERSONAL_PREFIX)
        stem = unquote(target).rpartition(".")[0]
        old = posixpath.normpath(posixpath.join(_folder(holder), stem))
        new, here = self._ids.get(prefix + old), self.id(holder)
        if new is None or new.startswith(PERSONAL_PREFIX) != here.startswith(PERSONAL_PREFIX):
            return target
        path = posixpath.relpath(f"/{new.removeprefix(PERSONAL_PREFIX)}.md", f"/{_folder(here)}")
        unchanged = path == posixpath.normpath(unquote(target)) or (new, here) == (old, holder)
        return target if unchanged else path.replace(" ", "%20")


def _folder(card_id: str) -> str:
    return posixpath.dirname(card_id.removeprefix(PERSONAL_PREFIX))


_LONGEST_PART, _LONGEST_NAME = 255, 800  # bytes
_NEWLINE = re.compile(r"\r\n?")


@dataclass(eq=False)
class Candidate:
    record: Record
    original: Card
    card: Card  # redacted, as is the text
    text: str
    shelf: Store
    name: str
    problem: str  # what is wrong with its front matter

    @property
    def id(self) -> str:
        return self.shelf.id_of(self.name)

    @functools.cached_property
    def gists(self) -> list[str]:
        """The card that it was exported from may still hold its secret."""
        return [gist(card) for card in dict.fromkeys([self.card, self.original])]


def gist(card: Card) -> str:
    """Equal for cards that say the same, however they have been tagged, archived or relinked."""
    return files.digest(f"{card.scope}\0{fingerprint(without_targets(card.text))}")


def content_hash(card: Card) -> str:
    """Changes with any edit of the text. The import history stores it."""
    return files.digest(f"{card.scope}\0{without_targets(card.text)}")


def parse(text: str) -> tuple[Card, str]:
    """The card, and the first thing that is wrong with its front matter."""
    card, problems = front_matter.parse(_NEWLINE.sub("\n", text))
    problem = f"line {problems[0].line}: {problems[0].text}" if problems else ""
    if card is None or card.body == front_matter.WITHHELD:
        raise CmhError(problem or "has no text")
    return card, problem


class Admission:
    def __init__(self, workspace: Workspace, *, personal: bool) -> None:
        self._workspace, self._personal = workspace, personal
        self._patterns = workspace.settings.redact_patterns
        self._check_folder = functools.cache(_check_folder)

    def admit(self, record: Record) -> Candidate:
        _check_record(record)
        original, problem = parse(record.text)
        text, stem = redact_together(
            [record.text, record.name.removesuffix(".md")], self._patterns, deliberate=True
        )
        card = original
        if text != record.text:
            card = parse(text := editing.redacted(self._workspace, record.text))[0]
        name, shelf = _name(record, stem, card, text), self._store(record)
        self._check_folder(shelf, os.path.dirname(name))
        return Candidate(record, original, card, text, shelf, name, problem)

    def _store(self, record: Record) -> Store:
        stores = self._workspace.stores
        if self._personal:
            return stores["personal-pending" if record.shelf.endswith("pending") else "personal"]
        return stores[record.shelf]


def _check_record(record: Record) -> None:
    if len(record.text.encode(record.encoding)) > MAX_CARD_BYTES:
        raise CmhError("is larger than 1 MB")
    if "\0" in record.text:
        raise CmhError("is not text")
    if not record.name.endswith("/") or not record.origin:
        _check_name(record.name)


def _name(record: Record, redacted_stem: str, card: Card, text: str) -> str:
    if record.name.endswith("/"):
        return file_name(card, record.name[:-1], text)
    if redacted_stem == record.name.removesuffix(".md"):
        return record.name
    return _check_name(MARKER.sub("redacted", redacted_stem).removesuffix(".md") + ".md")


def _check_name(name: str) -> str:
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or re.match(r"[A-Za-z]:[/\\]", name):
        raise CmhError("its name leads out of the folder of cards")
    if len(name.encode()) > _LONGEST_NAME or any(len(p.encode()) > _LONGEST_PART for p in parts):
        raise CmhError("its name is too long")
    hidden = any(part[:1] in ("", ".") for part in name.split("/"))
    odd = re.search(r"[\0-\x1f\x7f]", name) or name.startswith(PERSONAL_PREFIX)
    if hidden or odd or not name.lower().endswith(".md") or parts[-1].lower() == "readme.md":
        raise CmhError("its name is not that of a card")
    return name


def _check_folder(shelf: Store, folder: str) -> None:
    path = shelf.root if shelf.in_repo else shelf.root.resolve()
    for part in "", *Path(folder).parts:
        path /= part
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            raise CmhError(f"{path} is a link or a file, where a folder is needed")


class Earlier(NamedTuple):
    id: str
    content_hash: str
    said: str  # the digest of the record's text, redacted


class History:
    """It holds only digests, so a forgotten card leaves no words here."""

    def __init__(self, workspace: Workspace) -> None:
        self._file = workspace.home.state / "projects" / workspace.project.id / "imports.json"
        try:
            self._lines = msgspec.json.decode(self._file.read_bytes(), type=dict[str, Earlier])
        except (FileNotFoundError, msgspec.DecodeError):
            self._lines = {}

    def look_up(
        self, arrivals: Iterable[Candidate], ids: Iterable[str]
    ) -> dict[Candidate, Earlier]:
        """For the arrivals whose earlier card is still among `ids`."""
        present = {files.digest(card_id): card_id for card_id in ids}
        lines = ((arrival, self._lines.get(_origin(arrival))) for arrival in arrivals)
        return {
            arrival: line._replace(id=present[line.id])
            for arrival, line in lines
            if line and line.id in present
        }

    def save(self, ids: Mapping[Candidate, str], written: Collection[Candidate]) -> None:
        reused = {files.digest(ids[arrival]) for arrival in written}
        lines = {origin: line for origin, line in self._lines.items() if line.id not in reused}
        lines |= {
            _origin(a): Earlier(files.digest(card_id), content_hash(a.card), files.digest(a.text))
            for a, card_id in ids.items()
            if a.record.origin
        }
        if lines != self._lines:
            files.write_atomically(self._file, msgspec.json.encode(lines))


def _origin(arrival: Candidate) -> str:
    return files.digest(f"{arrival.shelf.is_personal} {arrival.record.origin}")


_LONGEST_STEM = 240  # bytes


class Existing:
    """The cards there are, read without an index: building one takes longer than the import."""

    def __init__(self, stores: Iterable[Store]) -> None:
        self.ids: set[str] = set()
        self.cards: dict[str, Card] = {}
        self._signatures = {shelf: shelf.scan() for shelf in stores}
        for shelf, names in self._signatures.items():
            for name in sorted(names):
                if (card_id := shelf.id_of(name)) not in self.ids:
                    self.ids.add(card_id)
                    with contextlib.suppress(CmhError, OSError):
                        self.cards[card_id] = parse(files.decode(shelf.read(name)))[0]
        self.gists = {card_id: gist(card) for card_id, card in self.cards.items()}
        self.superseded = {old for card in self.cards.values() for old in card.supersedes}

    def check_room(self, arrivals: Collection[Candidate]) -> None:
        """No command reads a shelf that is past its limits, not even `forget`."""
        for shelf, signatures in self._signatures.items():
            sizes = [size for _, size, _, _ in signatures.values() if size <= MAX_CARD_BYTES]
            sizes += [len(a.text.encode(a.record.encoding)) for a in arrivals if a.shelf == shelf]
            if limit := limit_passed(len(sizes), sum(sizes)):
                raise CmhError(f"{shelf.root} would hold more than {limit}; nothing was imported")


class Matching:
    """Each card here stands for one arrival at most: a value can change and change back."""

    def __init__(
        self, store: Existing, arrivals: Sequence[Candidate], earlier: Mapping[Candidate, Earlier]
    ) -> None:
        self._store, self._arrivals = store, arrivals
        self._free = dict(store.gists)
        self.known: dict[Candidate, str] = {}  # to the id of the card that is here
        self.revised: dict[Candidate, str] = {}  # to the id of its untouched earlier version
        self.names: dict[Candidate, str] = {}  # of those to be written
        self._by_history(earlier)
        trusted = set(self.known)
        self._by_name()
        self._by_gist()
        self._name_the_rest()
        self._tell_apart_by_links(trusted)

    def id_of(self, arrival: Candidate) -> str:
        return self.known.get(arrival) or arrival.shelf.id_of(self.names[arrival])

    def renames(self) -> Renames:
        return Renames({a.record.former_id: self.id_of(a) for a in reversed(self._arrivals)})

    def _unknown(self) -> list[Candidate]:
        return [arrival for arrival in self._arrivals if arrival not in self.known]

    def _claim(self, arrival: Candidate, card_id: str) -> bool:
        outdated = arrival in self.revised and (
            card_id in self._store.superseded or card_id == self.revised[arrival]
        )
        if outdated or self._free.get(card_id) not in arrival.gists:
            return False
        self.known[arrival] = card_id
        del self._free[card_id]
        return True

    def _by_history(self, earlier: Mapping[Candidate, Earlier]) -> None:
        for arrival, then in earlier.items():
            if then.said == files.digest(arrival.text):
                self.known[arrival] = then.id
                self._free.pop(then.id, None)
            elif (card := self._store.cards.get(then.id)) and content_hash(
                card
            ) == then.content_hash:
                self.revised[arrival] = then.id

    def _by_name(self) -> None:
        for arrival in self._unknown():
            other = arrival.shelf.id_of(_other_name(arrival.name, arrival.text))
            if not self._claim(arrival, other):
                self._claim(arrival, arrival.id)

    def _by_gist(self) -> None:
        """Cards that were moved or renamed, or that came from another source."""
        alike = defaultdict(list)
        for card_id, said in reversed(self._free.items()):
            alike[_kind(card_id, said, self._store.cards[card_id])].append(card_id)
        for arrival in self._unknown():
            for said in arrival.gists:
                found = alike.get(_kind(arrival.id, said, arrival.card))
                if found and self._claim(arrival, found[-1]):
                    found.pop()
                    break

    def _name_the_rest(self) -> None:
        self.names, taken = {}, set(self._store.ids)
        for arrival in self._unknown():
            name, shelf, salt = arrival.name, arrival.shelf, ""
            while shelf.id_of(name) in taken or os.path.lexists(f"{shelf.root}/{name}"):
                name, salt = _other_name(arrival.name, arrival.text + salt), f"{len(taken)}{name}"
            taken.add(shelf.id_of(name))
            self.names[arrival] = name

    def _tell_apart_by_links(self, trusted: set[Candidate]) -> None:
        renames, cards = self.renames(), self._store.cards
        differing = [
            arrival
            for arrival, card_id in self.known.items()
            if arrival not in trusted
            and not any(
                renames.leads_alike(card.text, arrival.record.former_id, cards[card_id].text)
                for card in (arrival.card, arrival.original)
            )
        ]
        for arrival in differing:
            del self.known[arrival]
        if differing:
            self._name_the_rest()


def _kind(card_id: str, said: str, card: Card) -> tuple[bool, str, float]:
    # Where a card takes another's place, the same words on another day are another card.
    when = card.created if card.key or card.supersedes else 0
    return card_id.startswith(PERSONAL_PREFIX), said, when


def _other_name(name: str, text: str) -> str:
    """The same in every clone and on every run."""
    folder, slash, file = name.rpartition("/")
    stem = file[:-3].encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{folder}{slash}{stem}-{files.digest(text)[:6]}.md"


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
        self, workspace: Workspace, batch: Batch, arrivals: list[Candidate], author: Author
    ) -> None:
        self._workspace, self._batch = workspace, batch
        self._ledger, store = History(workspace), Existing(workspace.stores.values())
        self.matching = Matching(store, arrivals, self._ledger.look_up(arrivals, store.ids))
        store.check_room(self.matching.names)
        self._renames = self.matching.renames()
        # Their successors are here already, and name other cards as those that they replace.
        self._unclaimed = {
            self._renames.id(old) for known in self.matching.known for old in known.card.supersedes
        } - store.superseded
        self._replaced: dict[Candidate, list[str]] = {}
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

    def _file_of(self, arrival: Candidate) -> Write:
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

    def _changed_fields(self, arrival: Candidate) -> dict[str, object]:
        fields: dict[str, object] = {}
        supersedes = list(map(self._renames.id, arrival.original.supersedes))
        supersedes += filter(None, [self.matching.revised.get(arrival)])
        supersedes += (old for old in self._replaced.get(arrival, ()) if old not in supersedes)
        if tuple(supersedes) != arrival.original.supersedes:
            fields["supersedes"] = supersedes
        if self.matching.id_of(arrival) in self._unclaimed:
            fields["status"] = "archived"
        return fields

    def _describe(self, arrival: Candidate) -> Imported:
        renamed = self.matching.names[arrival] != arrival.name
        revised = arrival in self.matching.revised or self._replaced.get(arrival)
        return Imported(
            self.matching.id_of(arrival),
            arrival.shelf.kind,
            "revised" if revised else "renamed" if renamed else "new",
            arrival.text != arrival.record.text,
        )
