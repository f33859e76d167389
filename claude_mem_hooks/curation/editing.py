"""Changing cards on a user's command, and taking a change back."""

import contextlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import files, views
from claude_mem_hooks.cards import LABELS, MAX_CARD_BYTES, TYPES, Card, front_matter, writer
from claude_mem_hooks.cards.catalog import PENDING_BELOW, Catalog, StoredCard, speaks_for_user
from claude_mem_hooks.cards.store import Store, StoreKind
from claude_mem_hooks.cards.writer import Author, Plan, Removal, Write, Writer
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import Browser, check_choice
from claude_mem_hooks.db import purge
from claude_mem_hooks.db.purge import Tombstones
from claude_mem_hooks.db.usage import UNUSED, Usage
from claude_mem_hooks.errors import CmhError, SideEffectsError
from claude_mem_hooks.project import may_track
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.rank import nearest_cards
from claude_mem_hooks.text import tokens
from claude_mem_hooks.workspace import Workspace

_BUCKET_NAME = re.compile(r"\w[\w .-]{0,60}")
_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[A-Za-z0-9]+|\S")
_SEEN = "seen"  # replaces the digest in `Usage.written`, so that no distiller may replace the card
_README = """\
# Project memory

Every other Markdown file here is a card: one decision, rule or lesson that claude-mem-hooks gives
to Claude Code when a prompt needs it. Add, edit and delete cards by hand; commit them like code.
Your own drafts, made from your sessions, are in `drafts/`. Git ignores them until `cmh share`.
"""


@dataclass
class Undo:
    """What one action in the viewer replaced. It is held in memory, and never stored."""

    ask_first: bool  # the user has not yet agreed to effects on other cards
    files: dict[tuple[Store, str], Write | None] = field(default_factory=dict)  # None: no file
    digests: dict[tuple[Store, str], str] = field(default_factory=dict)  # after the action
    usage: dict[str, Usage] = field(default_factory=dict)
    rows: list[purge.Reversal] = field(default_factory=list)


class Editor(Browser):
    """Hold the project's lock and the index's. What a change replaces is saved in `undo`."""

    def __init__(self, workspace: Workspace, index: Index, undo: Undo | None = None) -> None:
        super().__init__(workspace, index.catalog)
        self.index, self.undo = index, undo

    def may_change(self, stored: StoredCard) -> bool:
        return may_change(self.workspace, stored)

    def find_own(self, name: str) -> StoredCard:
        if self.may_change(stored := self.find(name)):
            return stored
        raise CmhError(f"{stored.id} is the project's, not this user's; `mute` hides it from them")

    def remember(
        self, text: str, fields: Card, author: Author, *, personal: bool, bucket: str = ""
    ) -> views.Remembered:
        """`fields` holds the front matter that the author set."""
        workspace = self.workspace
        check_choice("type", fields.type, TYPES)
        if bucket and not _BUCKET_NAME.fullmatch(bucket):
            raise CmhError(f"`{bucket}` cannot be a bucket's name: use letters, digits and dashes")
        personal = personal or bool(bucket) or not workspace.checkout or workspace.home.is_app_user
        named = [self.find(name) for name in fields.supersedes]
        if not personal and any(old.store.is_personal for old in named):
            raise CmhError("a project's card cannot supersede a personal one; make it personal too")
        card = _new_card(text, replace(fields, supersedes=tuple(old.id for old in named)))
        card = _redacted_card(self.settings, card, deliberate=author == "user")
        planner = new_writer(workspace, self.index)
        bucket = bucket and self.settings.names_of(bucket)[0]
        decision = planner.add(card, author, personal=personal, bucket=bucket)
        if decision.action == "skip":
            raise CmhError("a newer card on this subject exists, so nothing was written")
        self._commit(planner.plan)
        return views.Remembered(
            self.describe(self.find(decision.id)),
            known=decision.equal is not None,
            supersedes=[old.id for old in decision.replaced],
            redacted=len(MARKER.findall(card.text)) > len(MARKER.findall(text)),
            similar=[self.describe(old) for old in decision.similar[:3]],
        )

    def update(self, name: str, fields: Mapping[str, object]) -> views.CardInfo:
        stored = self.find_own(name)
        return self._save(stored, with_fields(writer.text_of(stored), fields))

    def rewrite(self, name: str, file: views.CardFile) -> views.CardInfo:
        stored = self.find_own(name)
        old = writer.text_of(stored)
        new = patched(old, file.text, partial(redacted, self.workspace))
        if problems := front_matter.problems_of(new):
            raise CmhError(f"line {problems[0].line}: {problems[0].text}")
        front_matter.check_choices(old, new)
        return self._save(stored, new, file.version)

    def _save(self, stored: StoredCard, text: str, digest: str = "") -> views.CardInfo:
        write = writer.edit(stored, text, digest)
        if not stored.card.created:
            write.modified = stored.modified  # the file's time is the card's date
        was_theirs = speaks_for_user(stored, self.workspace.usage.of(stored.id))
        if (was_theirs or not stored.card.told) and (card := front_matter.parse(text)[0]):
            write.told = writer.told_digest(card)
        self._commit(Plan([write]))
        return self.describe(self.find(stored.id))

    def approve(self, name: str, *, as_draft: bool) -> views.CardInfo:
        stored = self.find_own(name)
        if not stored.store.is_pending:
            raise CmhError(f"{stored.id} is not pending")
        fields: dict[str, object] = {}
        if stored.card.confidence < PENDING_BELOW:
            fields["confidence"] = 1
        if any(old.card.is_protected for old in self.replaced_by(stored)):
            fields["told"] = True  # only the user's word supersedes such a card
        kind = "private" if as_draft else self.workspace.automatic_cards_go_to
        self._move([stored], "personal" if stored.store.is_personal else kind, fields)
        return self.describe(self.find(stored.id))

    def share(self, names: Sequence[str]) -> None:
        """A worktree may also take the main checkout's uncommitted cards, for its pull request."""
        cards = list(dict.fromkeys(map(self.find, names)))
        for stored in cards:
            is_loose = stored.store.kind == "main" and not may_track(
                stored.path.parent, stored.path
            )
            if not stored.store.is_draft and not is_loose:
                raise CmhError(f"{stored.id} is not one of this project's drafts")
        self._move(cards, "project", {})

    def _move(self, cards: list[StoredCard], to: StoreKind, fields: Mapping[str, object]) -> None:
        plan = Plan(removals=list(map(writer.removal, cards)))
        for stored in cards:
            card, changed = stored.card, dict(fields)
            if self.workspace.stores[to].in_repo:
                names = writer.unname_drafts(card, self.catalog, plan)
                if tuple(names) != card.supersedes:
                    changed["supersedes"] = names
            write = writer.edit(stored, with_fields(writer.text_of(stored), changed))
            told = writer.told_digest(replace(card, told=card.told or "told" in fields))
            moved = replace(write, store=to, expected="", modified=stored.modified, told=told)
            plan.writes.append(moved)
        self._commit(plan)
        for stored in cards:
            self._set_usage(stored.id, review="", written=_SEEN)

    def draft_ids(self, names: Sequence[str]) -> list[str]:
        cards = list(map(self.find, names))
        for stored in cards:
            if not (stored.store.is_draft or stored.store.is_pending):
                raise CmhError(f"{stored.id} is not a draft; `cmh forget` deletes any card")
        return [stored.id for stored in cards]

    def keep_private(self, names: Sequence[str]) -> None:
        for card_id in self.draft_ids(names):
            self._set_usage(card_id, review="kept")

    def mute(self, name: str, *, muted: bool) -> views.CardInfo:
        stored = self.find(name)
        review = self.workspace.usage.of(stored.id).review
        self._set_usage(stored.id, muted=muted, review="" if review == "retracted" else review)
        return self.describe(stored)

    def _set_usage(self, card_id: str, **values: object) -> None:
        if self.undo:
            self.undo.usage.setdefault(card_id, self.workspace.usage.of(card_id))
        self.workspace.usage.update(card_id, **values)

    def _commit(self, plan: Plan) -> None:
        self.check_effects(plan)
        self.apply(plan, self.workspace.stores)
        self.index.refresh()

    def check_effects(self, plan: Plan) -> None:
        """Stop an unconfirmed action that would change which other cards are recalled."""
        if not (self.undo and self.undo.ask_first):
            return
        if effects := _side_effects(self.catalog, plan, self.workspace.stores):
            raise SideEffectsError(effects)

    def apply(self, plan: Plan, stores: Mapping[StoreKind, Store]) -> None:
        if undo := self.undo:
            steps: list[Write | Removal] = [*plan.writes, *plan.removals]
            for step in steps:
                place = stores[step.store], step.name
                undo.files.setdefault(place, _backup(*place))
                undo.digests[place] = _digest(step)
            for card_id in *plan.repeats, *(store.id_of(name) for store, name in undo.files):
                undo.usage.setdefault(card_id, self.workspace.usage.of(card_id))
        self.workspace.apply(plan, stores)


def revert(workspace: Workspace, undo: Undo) -> None:
    for (store, name), digest in undo.digests.items():
        if _digest(_backup(store, name)) != digest:
            raise CmhError(f"{store.id_of(name)} has changed since, so nothing was undone")
    # Writes come first, so that stopping halfway loses nothing.
    for (store, name), old in sorted(undo.files.items(), key=lambda item: item[1] is None):
        digest = undo.digests[store, name]
        if old:
            workspace.apply(Plan([replace(old, expected=digest)]), {store.kind: store})
        elif digest:
            workspace.apply(Plan([], [Removal(store.kind, name, digest)]), {store.kind: store})
    with workspace.db.transaction():
        purge.restore(workspace.db, undo.rows)
        for card_id, usage in undo.usage.items():
            workspace.usage.erase(card_id)
            if usage != UNUSED:
                workspace.usage.update(card_id, **asdict(usage))


def _backup(store: Store, name: str) -> Write | None:
    """The write that would put a file back as it is now."""
    with contextlib.suppress(FileNotFoundError, CmhError):
        return Write.copy(store.kind, name, store.read(name), (store.root / name).stat().st_mtime)
    return None


def _digest(step: Write | Removal | None) -> str:
    return files.digest(step.data) if isinstance(step, Write) else ""


def _side_effects(
    catalog: Catalog, plan: Plan, stores: Mapping[StoreKind, Store]
) -> list[views.Effect]:
    """Try a plan on the catalog: which other cards would leave recall, or come back?"""
    now = time.time()
    planned: dict[str, StoredCard | None] = {
        stores[removal.store].id_of(removal.name): None for removal in plan.removals
    }
    for write in plan.writes:
        store, card = stores[write.store], front_matter.parse(write.text)[0]
        id = store.id_of(write.name)
        planned[id] = StoredCard(id, card, store, write.name, "", now) if card else None
    present = {id: catalog.get(id) for id in planned}
    others = [stored for stored in catalog.update(planned) if stored.id not in planned]
    recalled = {stored: catalog.status(stored, now) == "active" for stored in others}
    catalog.update(present)
    return [
        views.Effect(stored.id, stored.card.headline, recalled[stored])
        for stored in sorted(others, key=lambda stored: stored.id)
        if recalled[stored] != (catalog.status(stored, now) == "active")
    ]


def create_memory_folder(root: Path) -> None:
    """Only for `init`: untracked files that another checkout also adds would block `git pull`."""
    folder = root / files.MEMORY_FOLDER
    Store("project", folder).prepare()
    if not folder.is_dir():  # a README that the team deleted stays away
        files.write_atomically(folder / "README.md", _README)
    if not (folder / ".gitignore").exists():
        files.write_atomically(folder / ".gitignore", f"{files.TEMPORARY_PREFIX}*\n")


def may_change(workspace: Workspace, stored: StoredCard) -> bool:
    """An application's users all share the project's cards, so none of them may change those."""
    return stored.store.is_personal or not workspace.home.is_app_user


def is_replaceable(workspace: Workspace, store: Store, name: str) -> bool:
    """Whether a file is uncommitted, and still byte for byte what we wrote."""
    path, written = store.root / name, workspace.usage.of(store.id_of(name)).written
    if not path.is_file() or files.digest(path.read_bytes()) != written:
        return False
    checkout = workspace.checkout
    return not (store.in_repo and checkout and checkout.git_dir and may_track(path.parent, path))


def new_writer(workspace: Workspace, index: Index) -> Writer:
    return Writer(
        workspace.stores,
        index.catalog,
        partial(nearest_cards, index),
        Tombstones.load(workspace.db, workspace.project.id),
        workspace.automatic_cards_go_to,
        partial(_automatic_tags, workspace.settings),
    )


def _automatic_tags(settings: Settings, card: Card) -> tuple[str, ...]:
    words = tokens.keywords(MARKER.sub(" ", card.text), 3) if settings.auto_tag else []
    return _without_aliases(settings, words)


def _without_aliases(settings: Settings, tags: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(settings.names_of(tag)[0] for tag in tags))


def _new_card(text: str, fields: Card) -> Card:
    """The card as it will be read back from its file."""
    data = text.encode(errors="replace")
    if len(data) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    if not text.strip():
        raise CmhError("there is nothing to remember: the text is empty")
    file = front_matter.render(replace(fields, body=data.decode(), created=time.time() // 1))
    card, problems = front_matter.parse(_LINE_END.sub("\n", file))
    if card is None or problems:
        raise CmhError(problems[0].text)
    return card


def _redacted_card(settings: Settings, card: Card, *, deliberate: bool) -> Card:
    labels = [label for name in LABELS for label in getattr(card, name)]
    title, body, key, *labels = redact_together(
        [card.title, card.body, card.key, *labels], settings.redact_patterns, deliberate=deliberate
    )
    rest = iter(labels)
    lists = {name: tuple(next(rest) for _ in getattr(card, name)) for name in LABELS}
    lists["tags"] = _without_aliases(settings, lists["tags"])
    return replace(card, title=title, body=body, key=key, **lists)


def with_fields(text: str, fields: Mapping[str, object]) -> str:
    for name, value in fields.items():
        text = front_matter.with_field(text, name, value)
    return text


def redacted(workspace: Workspace, text: str) -> str:
    """A whole file. Where a marker's brackets would break the YAML, it gets angle brackets."""
    clean = workspace.redact(text, deliberate=True)
    if len(front_matter.problems_of(clean)) <= len(front_matter.problems_of(text)):
        return clean
    front = front_matter.front_matter_of(clean)
    return MARKER.sub(r"<\1>", front) + clean[len(front) :]


def patched(old: str, new: str, redact: Callable[[str], str]) -> str:
    """An edited file, with new secrets redacted. Old secrets and line ends stay as they were."""
    old_lines, ends = _LINE_END.split(old), _LINE_END.findall(old) or ["\n"]
    lines = list(_without_new_secrets(old_lines, _LINE_END.split(new), redact))
    new_ends = [
        ends[max(min(place, end - 1, len(ends) - 1), 0)]  # of the old line in the same place
        for _, start, end, first, last in SequenceMatcher(None, old_lines, lines).get_opcodes()
        for place in range(start, start + last - first)
    ]
    return "".join(line + end for line, end in zip(lines, [*new_ends[:-1], ""], strict=True))


def _without_new_secrets(
    old: list[str], new: list[str], redact: Callable[[str], str]
) -> Iterator[str]:
    # Whole texts are redacted, because a line may be a secret only after the line above it.
    clean_old, clean_new = (redact("\n".join(lines)).split("\n") for lines in (old, new))
    unedited, old_secrets = set(old), _redacted_words(old, clean_old)
    # Old lines with a secret are aligned in redacted form, which keeps them apart from new ones.
    forms = {line: redact(line) for line in unedited.difference(clean_old)}
    for ours, theirs in _aligned([forms.get(line, line) for line in new], clean_new):
        typed, clean = new[ours], clean_new[theirs]
        is_old = unedited.issuperset(typed) or _redacted_words(typed, clean) <= old_secrets
        yield from typed if is_old else clean


def _redacted_words(lines: list[str], clean: list[str]) -> Counter[str]:
    before, after = (_WORD.findall(MARKER.sub(" ", "\n".join(each))) for each in (lines, clean))
    return Counter(before) - Counter(after)


def _aligned(one: list[str], other: list[str]) -> Iterator[tuple[slice, slice]]:
    """Corresponding runs of lines. Runs of equal length are paired line by line."""
    for _, start, end, first, last in SequenceMatcher(None, one, other).get_opcodes():
        if end - start == last - first:
            for ours, theirs in zip(range(start, end), range(first, last), strict=True):
                yield slice(ours, ours + 1), slice(theirs, theirs + 1)
        else:
            yield slice(start, end), slice(first, last)
