"""The one writer: `Writer.decide` says what a new card does to a store, `apply` changes files."""

import codecs
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.cards import LABELS, MAX_CARD_BYTES, Card, front_matter
from claude_mem_hooks.cards.catalog import PENDING_BELOW, Catalog, StoredCard
from claude_mem_hooks.cards.store import Store, StoreKind, file_name
from claude_mem_hooks.db.purge import Tombstones
from claude_mem_hooks.db.usage import UsageTable
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text.similarity import Relation, compare, disagree, statement

Author = Literal["user", "distiller", "agent"]
AGENT = "mcp"  # the `source` of an agent's cards


class Write(msgspec.Struct, omit_defaults=True):
    store: StoreKind = msgspec.field(name="shelf")
    name: str
    text: str
    encoding: str = "utf_8"
    expected: str = ""  # the digest of the file that it replaces; empty for a new file
    modified: float = 0  # the file's time; 0 for now
    generated: bool = True  # a new card of ours, and not an edit, a move or an import
    told: str = ""  # the digest of the card's text, if this user stated it

    @property
    def data(self) -> bytes:
        return self.text.encode(self.encoding)

    @classmethod
    def copy(cls, store: StoreKind, name: str, data: bytes, modified: float) -> "Write":
        """Latin-1 decodes any bytes, and encodes them back unchanged."""
        return cls(store, name, data.decode("latin_1"), "latin_1", "", modified, generated=False)


class Removal(msgspec.Struct, omit_defaults=True):
    store: StoreKind = msgspec.field(name="shelf")
    name: str
    expected: str = ""  # the file's digest; empty for whatever it holds


class Plan(msgspec.Struct):
    """Queued jobs hold these as JSON, so fields may only be added."""

    writes: list[Write] = []
    removals: list[Removal] = []
    repeats: list[str] = []


@dataclass
class Decision:
    action: Literal["write", "hold", "strengthen", "skip"]  # `hold` writes it as pending
    equal: StoredCard | None = None  # strengthened, or moved to the new card's place
    replaced: list[StoredCard] = field(default_factory=list)
    similar: list[StoredCard] = field(default_factory=list)
    id: str = ""  # of the card that says it, once it is planned


@dataclass
class Writer:
    """Plans new cards one after another. Each is judged against the earlier ones too."""

    stores: Mapping[StoreKind, Store]
    catalog: Catalog
    nearest: Callable[[str], list[StoredCard]]
    tombstones: Tombstones
    automatic: StoreKind  # where the cards of distillers and agents go
    tags: Callable[[Card], tuple[str, ...]]  # for a card that has none
    plan: Plan = field(default_factory=Plan)
    planned: dict[StoredCard, Write] = field(default_factory=dict)

    def decide(
        self, card: Card, author: Author, place: Store, *, bucket: str = "", repeats: str = ""
    ) -> Decision:
        """`repeats` is the card that a model takes this one to repeat."""
        relations = {old: relate(card, old.card) for old in self._peers(card, place, bucket)}
        named = list(filter(None, map(self.catalog.get, card.supersedes)))
        equal = next((old for old in relations if relations[old] == "equal"), None)
        equal = equal or self._judged_repeat(card, repeats)
        if equal and not _gains_trust(equal, card, author, place):
            if _adds_nothing(card, equal, author):
                return Decision("strengthen", equal)
            named, equal = [*named, equal], None
        claimed = [*named, *self._targets_of([*named, equal])]
        outdated = (old for old, how in relations.items() if _is_outdated(old, how, card))
        replaced = [old for old in dict.fromkeys([*claimed, *outdated]) if old is not equal]
        similar = [
            old
            for old, how in relations.items()
            if how in ("conflicts", "similar") and old not in replaced and old is not equal
        ]
        card = replace(card, confidence=1) if equal else card  # said twice, so no longer a guess
        action = "write" if author == "user" else self._permitted(card, author, replaced)
        if equal and action != "write":
            return Decision("strengthen", equal)
        return Decision(
            action, equal, [old for old in replaced if not old.store.is_pending], similar
        )

    def add(
        self, card: Card, author: Author, *, personal: bool, bucket: str = "", repeats: str = ""
    ) -> Decision:
        """Decide on a card, and put the result into the plan."""
        place = self.stores["personal" if personal else self._kind_for(author)]
        folder = bucket or (
            "profile" if personal and card.type == "preference" else f"{card.type}s"
        )
        decision = self.decide(card, author, place, bucket=bucket, repeats=repeats)
        if decision.action == "strengthen" and decision.equal:
            decision.id = decision.equal.id
            is_echo = author == "distiller" and decision.equal.card.source == card.source
            if not is_echo and not decision.equal.store.is_pending:
                self.plan.repeats.append(decision.id)
        elif decision.action != "skip":
            if decision.action == "hold":
                place = self.stores["personal-pending" if personal else "pending"]
            decision.id = self._write(card, decision, place, folder)
        return decision

    def _kind_for(self, author: Author) -> StoreKind:
        return "project" if author == "user" else self.automatic

    def _peers(self, card: Card, place: Store, bucket: str) -> list[StoredCard]:
        """The cards that this one may repeat or replace; those that are not pending come first."""
        is_searchable = statement(card.text).words  # "Do it" has stop words alone
        near = self.nearest(card.text) if is_searchable else self.catalog
        found = [*self.catalog.on_subject(card.key, card.scope), *near]
        now, gone = time.time(), {old for new in self.planned for old in new.card.supersedes}
        current = (
            old
            for old in dict.fromkeys(found)
            if self.catalog.status(old, now) in ("active", "pending") and old.id not in gone
        )
        peers = (old for old in [*current, *self.planned] if _is_peer(old, card, place, bucket))
        return sorted(peers, key=lambda old: old.store.is_pending)

    def _judged_repeat(self, card: Card, card_id: str) -> StoredCard | None:
        old = self.catalog.get(card_id)
        is_plausible = old and not disagree(statement(card.body), statement(old.card.body))
        return old if is_plausible else None

    def _targets_of(self, cards: Iterable[StoredCard | None]) -> list[StoredCard]:
        """The active cards that these pending cards or drafts would supersede."""
        unshared = (c for c in cards if c and (c.store.is_pending or c.store.is_draft))
        named = (self.catalog.get(old) for new in unshared for old in new.card.supersedes)
        return [old for old in named if old and self.catalog.status(old, time.time()) == "active"]

    def _permitted(
        self, card: Card, author: Author, replaced: list[StoredCard]
    ) -> Literal["write", "hold", "skip"]:
        """What becomes of a card that no person has seen."""
        tombstones = self.tombstones.matching(card.text, card.source)
        if any(card.created < int(tombstone.at) for tombstone in tombstones):
            return "skip"
        if any(old.card.created > card.created for old in replaced):
            return "skip"  # a card from an old session does not replace a newer one
        if card.told:
            may_be_older = any(int(old.date) > card.created for old in replaced)
            return "hold" if may_be_older or card.confidence < PENDING_BELOW else "write"
        needs_approval = (
            card.confidence < PENDING_BELOW
            or any(map(_is_the_users, replaced))
            or any(not tombstone.is_subject for tombstone in tombstones)
            # It would open every session, and an agent may have read it anywhere.
            or (author == "agent" and card.type == "preference")
            or (author == "agent" and any(old.store.is_pending for old in replaced))
        )
        return "hold" if needs_approval else "write"

    def _write(self, card: Card, decision: Decision, place: Store, folder: str) -> str:
        card = _successor(card, decision.replaced)
        card = replace(card, tags=card.tags or self.tags(card))
        if not place.is_pending:
            card = self._without_planned(card, decision)
        if place.in_repo:
            card = replace(card, supersedes=tuple(unname_drafts(card, self.catalog, self.plan)))
        name = file_name(card, folder)
        if (moved := decision.equal) and moved.digest:  # a planned card has none
            name, card = moved.name, replace(card, confidence=max(card.confidence, PENDING_BELOW))
            self.plan.removals.append(removal(moved))
        write = Write(place.kind, name, front_matter.render(card), told=told_digest(card))
        self.plan.writes.append(write)
        self.planned[StoredCard(place.id_of(name), card, place, name, "", card.created)] = write
        return place.id_of(name)

    def _without_planned(self, card: Card, decision: Decision) -> Card:
        """A card that is replaced before it was written is never written."""
        names = list(card.supersedes)
        for old in [*decision.replaced, decision.equal]:
            if old and old in self.planned:
                self.plan.writes.remove(self.planned.pop(old))
                names = [name for name in [*names, *old.card.supersedes] if name != old.id]
        return replace(card, supersedes=tuple(dict.fromkeys(names)))


def relate(new: Card, old: Card) -> Relation:
    """As `compare`, but two titles that name different subjects keep their cards apart."""
    ours, theirs = statement(new.body or new.title), statement(old.body or old.title)
    relation = compare(ours, theirs)
    if relation in ("similar", "unrelated") or not (new.title and old.title):
        return relation
    one, other = statement(new.title), statement(old.title)
    apart = one.topic - ours.words - other.words and other.topic - theirs.words - one.words
    return "similar" if apart and not (new.source and old.source) else relation


def _is_peer(old: StoredCard, card: Card, place: Store, bucket: str) -> bool:
    if old.store.is_personal != place.is_personal or old.card.type == "session":
        return False
    if card.key and old.card.key:
        return (old.card.key, old.card.scope) == (card.key, card.scope)
    in_bucket = not bucket or old.bucket.casefold() in ("", bucket.casefold())
    return in_bucket and old.card.scope in (card.scope, "" if card.source else card.scope)


def _is_outdated(old: StoredCard, relation: Relation, card: Card) -> bool:
    on_subject = relation == "replaces" or (bool(card.key) and card.key == old.card.key)
    return on_subject and old.card.scope == card.scope and not old.store.is_pending


def _gains_trust(old: StoredCard, card: Card, author: Author, place: Store) -> bool:
    """Whether saying it again may bring a pending card into recall, or a draft into the repo."""
    if old.store.is_pending:
        is_confirmed = author == "distiller" and old.card.source != card.source
        return author == "user" or card.told or is_confirmed
    return author == "user" and old.store.is_draft and place.in_repo


def _adds_nothing(card: Card, old: StoredCard, author: Author) -> bool:
    """Whether the old card never expires, and has every field that the user set on the new one."""
    if author != "user":
        return set(card.supersedes) <= {old.id, *old.card.supersedes}
    lists = (*LABELS, "supersedes")
    return (
        not old.ttl
        and all(set(getattr(card, name)) <= set(getattr(old.card, name)) for name in lists)
        and all(
            getattr(card, name) in (getattr(Card(), name), getattr(old.card, name))
            for name in ("type", "key", "importance", "pinned", "ttl")
        )
    )


def _is_the_users(old: StoredCard) -> bool:
    is_rule = old.card.type in ("constraint", "preference") and old.card.source != AGENT
    return old.card.is_protected or is_rule or (old.card.told and old.card.type != "todo")


def _successor(card: Card, replaced: list[StoredCard]) -> Card:
    """The card with the key, `when` and pin of those it replaces, and an equal card's labels."""
    for old in (stored.card for stored in replaced):
        pinned = card.pinned or (old.pinned and card.told)
        card = replace(card, key=card.key or old.key, when=card.when or old.when, pinned=pinned)
        if not card.source and relate(card, old) == "equal":
            labels = {n: tuple(dict.fromkeys(getattr(old, n) + getattr(card, n))) for n in LABELS}
            kind = old.type if card.type == "fact" else card.type
            card = replace(card, title=card.title or old.title, type=kind, **labels)
    return replace(card, supersedes=tuple(old.id for old in replaced))


def unname_drafts(card: Card, catalog: Catalog, plan: Plan) -> list[str]:
    """`supersedes` for a card that goes into the repo, where no draft's name may appear.

    Each draft in the list gives way to the shared cards that it supersedes, and is archived.
    """
    names, waiting = [], list(card.supersedes)
    moving = {gone.name for gone in plan.removals}
    seen = {write.name for write in plan.writes if write.expected}
    for name in waiting:
        old = catalog.get(name)
        if not old or not old.store.is_draft or old.name in moving:
            names.append(name)
        elif old.name not in seen:
            seen.add(old.name)
            waiting += old.card.supersedes
            plan.writes.append(
                edit(old, front_matter.with_field(text_of(old), "status", "archived"))
            )
    return list(dict.fromkeys(names))


def told_digest(card: Card) -> str:
    return files.digest(card.text) if card.told else ""


def text_of(stored: StoredCard) -> str:
    return files.decode_exactly(_unchanged(stored.store, stored.name, stored.digest))[0]


def edit(stored: StoredCard, text: str, digest: str = "") -> Write:
    """New text for a file, in its own encoding unless that cannot hold the text."""
    old = _unchanged(stored.store, stored.name, digest or stored.digest)
    encoding = files.decode_exactly(old)[1]
    if old.startswith(codecs.BOM_UTF16_BE):
        text, encoding = f"\ufeff{text}", "utf_16_be"
    elif text.encode(encoding, "replace").decode(encoding) != text:
        encoding = "utf_8"
    return Write(stored.store.kind, stored.name, text, encoding, files.digest(old), generated=False)


def removal(stored: StoredCard) -> Removal:
    return Removal(stored.store.kind, stored.name, stored.digest)


def apply(
    plan: Plan, stores: Mapping[StoreKind, Store], usage: UsageTable, *, resumed: bool = False
) -> None:
    """The only function that changes card files. Writes come first, so a crash loses nothing.

    If a file has changed since the plan was made, nothing is applied. A `resumed` plan may be
    half applied already, so there such a file is skipped.
    """
    if any(w.name.lower().endswith(".md") and len(w.data) > MAX_CARD_BYTES for w in plan.writes):
        raise CmhError("a card cannot be larger than 1 MB")
    steps: list[Write | Removal] = [*plan.writes, *plan.removals]
    due = [step for step in steps if _is_due(step, stores[step.store], resumed=resumed)]
    for step in due:
        path = stores[step.store].root / step.name
        if isinstance(step, Removal):
            path.unlink(missing_ok=True)
            continue
        stores[step.store].prepare(step.name)
        files.write_atomically(path, step.data)
        if step.modified:  # the date of a card that has no `created`
            os.utime(path, (step.modified, step.modified))
    for write in plan.writes:
        _record(write, stores[write.store], usage)
    kept = {stores[write.store].id_of(write.name) for write in plan.writes}
    for step in due:
        if (card_id := stores[step.store].id_of(step.name)) not in kept:
            usage.erase(card_id)  # an id holds words of its card
    for card_id in plan.repeats:
        usage.repeated(card_id)


def move_store(old: Store, new: Store, usage: UsageTable) -> None:
    """Every file, byte for byte. Where its name is taken, it gets another."""
    plan = Plan()
    for path in filter(Path.is_file, old.root.rglob("*")):
        name, data = str(path.relative_to(old.root)), path.read_bytes()
        if (new.root / name).exists() and (new.root / name).read_bytes() != data:
            name = f"{name.removesuffix(path.suffix)}-{files.digest(data)[:6]}{path.suffix}"
        if not (new.root / name).exists():  # or an interrupted move has copied it
            plan.writes.append(Write.copy(new.kind, name, data, path.stat().st_mtime))
    apply(plan, {new.kind: new}, usage)
    if old.root.exists():
        shutil.rmtree(old.root)


def _is_due(step: Write | Removal, store: Store, *, resumed: bool) -> bool:
    try:
        if step.expected:
            _unchanged(store, step.name, step.expected)
        elif isinstance(step, Write) and os.path.lexists(store.root / step.name):
            raise CmhError(f"{store.root / step.name} exists already")
    except (CmhError, FileNotFoundError):
        if resumed:
            return False
        raise
    return True


def _record(write: Write, store: Store, usage: UsageTable) -> None:
    card_id = store.id_of(write.name)
    if write.generated:
        usage.update(card_id, written=files.digest(write.text))
    if write.generated and store.is_draft and not write.expected:
        usage.update(card_id, review="new")
    if write.told:
        usage.update(card_id, told=write.told)


def _unchanged(store: Store, name: str, digest: str) -> bytes:
    data = store.read(name)
    if files.digest(data) != digest:
        raise CmhError(f"{store.id_of(name)} has changed on disk meanwhile, so nothing was written")
    return data
