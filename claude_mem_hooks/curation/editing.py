"""Adding, changing, approving and sharing cards. Only what is named changes."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import files, views
from claude_mem_hooks.cards import LABELS, TYPES, Card, front_matter, writer
from claude_mem_hooks.cards.catalog import PENDING_BELOW, Catalog, StoredCard, speaks_for_user
from claude_mem_hooks.cards.store import MAX_CARD_BYTES, Store, StoreKind
from claude_mem_hooks.cards.writer import Author, Plan, Writer
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import Browser, check_choice
from claude_mem_hooks.db.tombstones import Tombstones
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import may_track
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.rank import nearest_cards
from claude_mem_hooks.text import tokens
from claude_mem_hooks.workspace import Workspace

_STARTERS = {
    ".gitignore": f"{files.TEMPORARY_PREFIX}*\n",
    "README.md": """\
# Project memory

Every other Markdown file here is a card: one decision, rule or lesson that claude-mem-hooks gives
to Claude Code when a prompt needs it. Add, edit and delete cards by hand; commit them like code.
Your own drafts, made from your sessions, are in `drafts/`. Git ignores them until `cmh share`.
""",
}


def create_memory_folder(root: Path) -> None:
    """For `init` alone: untracked files that another checkout also adds would block `git pull`."""
    folder = root / MEMORY_FOLDER
    Store("project", folder).prepare()
    # A README that the team deleted stays away.
    for name in [".gitignore"] if folder.is_dir() else _STARTERS:
        if not (folder / name).exists():
            files.write_atomically(folder / name, _STARTERS[name])


_BUCKET_NAME = re.compile(r"\w[\w .-]{0,60}")


def new_writer(workspace: Workspace, index: Index) -> Writer:
    return Writer(
        workspace.stores,
        index.catalog,
        partial(nearest_cards, index),
        Tombstones.load(workspace.db, workspace.project.id),
        workspace.automatic_cards_go_to,
        partial(automatic_tags, workspace.settings),
    )


def automatic_tags(settings: Settings, card: Card) -> tuple[str, ...]:
    words = tokens.keywords(MARKER.sub(" ", card.text), 3) if settings.auto_tag else []
    return _main_names(settings, words)


def _main_names(settings: Settings, tags: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(settings.names_of(tag)[0] for tag in tags))


def remember(
    workspace: Workspace,
    index: Index,
    text: str,
    fields: Card,
    author: Author,
    *,
    personal: bool,
    bucket: str = "",
) -> views.Remembered:
    """`fields` are those that the author set. Hold the project's lock and the index's."""
    browser = Browser(workspace, index.catalog)
    check_choice("type", fields.type, TYPES)
    if bucket and not _BUCKET_NAME.fullmatch(bucket):
        raise CmhError(f"`{bucket}` cannot be a bucket's name: use letters, digits and dashes")
    named = [browser.find(name) for name in fields.supersedes]
    if not personal and any(old.store.is_personal for old in named):
        raise CmhError("a project's card cannot supersede a personal one; make it personal too")
    fields = replace(fields, supersedes=tuple(old.id for old in named))
    card = _redacted_card(workspace, _compose(text, fields), deliberate=author == "user")
    writer = new_writer(workspace, index)
    bucket = bucket and workspace.settings.names_of(bucket)[0]
    decision = writer.add(card, author, personal=personal, bucket=bucket)
    if decision.action == "skip":
        raise CmhError("a newer card on this subject exists, so nothing was written")
    workspace.apply(writer.plan)
    index.refresh()
    return views.Remembered(
        browser.describe(browser.find(decision.id)),
        known=decision.equal is not None,
        supersedes=[old.id for old in decision.replaced],
        redacted=len(MARKER.findall(card.text)) > len(MARKER.findall(text)),
        similar=[browser.describe(old) for old in decision.similar[:3]],
    )


def _compose(text: str, fields: Card) -> Card:
    data = text.encode(errors="replace")
    if len(data) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    if not text.strip():
        raise CmhError("there is nothing to remember: the text is empty")
    whole = front_matter.render(replace(fields, body=data.decode(), created=time.time() // 1))
    card, problems = front_matter.parse(re.sub(r"\r\n?", "\n", whole))
    if card is None or problems:
        raise CmhError(problems[0].text)
    return card


def _redacted_card(workspace: Workspace, card: Card, *, deliberate: bool) -> Card:
    settings, lists = workspace.settings, {name: getattr(card, name) for name in LABELS}
    texts = [card.title, card.body, card.key, *(item for items in lists.values() for item in items)]
    title, body, key, *items = redact_together(
        texts, settings.redact_patterns, deliberate=deliberate
    )
    rest = iter(items)
    cleaned = {name: tuple(next(rest) for _ in values) for name, values in lists.items()}
    cleaned["tags"] = _main_names(settings, cleaned["tags"])
    return replace(card, title=title, body=body, key=key, **cleaned)


_SEEN = "seen"  # in place of the digest of a file that we wrote


def is_own(workspace: Workspace, stored: StoredCard) -> bool:
    """A project's cards are shared by all of an application's users, so none may change them."""
    return stored.store.is_personal or not workspace.home.is_app_user


def own(workspace: Workspace, stored: StoredCard) -> StoredCard:
    if not is_own(workspace, stored):
        raise CmhError(f"{stored.id} is the project's, not this user's; `mute` hides it from them")
    return stored


def is_replaceable(workspace: Workspace, store: Store, name: str) -> bool:
    """Whether a file is uncommitted, and still byte for byte what we wrote."""
    path, written = store.root / name, workspace.usage.of(store.id_of(name)).written
    if not path.is_file() or files.digest(path.read_bytes()) != written:
        return False
    checkout = workspace.checkout
    return not (store.in_repo and checkout and checkout.git_dir and may_track(path.parent, path))


def with_fields(text: str, fields: Mapping[str, object]) -> str:
    for name, value in fields.items():
        text = front_matter.with_field(text, name, value)
    return text


def redacted(workspace: Workspace, text: str) -> str:
    """A whole file. Inside a YAML list the brackets of a marker would be read as another list."""
    from claude_mem_hooks.redaction import MARKER  # every command imports this module

    clean = workspace.redact(text, deliberate=True)
    if len(front_matter.problems_of(clean)) <= len(front_matter.problems_of(text)):
        return clean
    front = front_matter.front_matter_of(clean)
    return MARKER.sub(r"<\1>", front) + clean[len(front) :]


def rewrite(workspace: Workspace, stored: StoredCard, text: str, digest: str) -> None:
    from claude_mem_hooks.curation.patching import patched

    old = writer.text_of(stored)
    new = patched(old, text, partial(redacted, workspace))
    if problems := front_matter.problems_of(new):
        raise CmhError(f"line {problems[0].line}: {problems[0].text}")
    front_matter.check_choices(old, new)
    save(workspace, stored, new, digest)


def save(workspace: Workspace, stored: StoredCard, text: str, digest: str = "") -> None:
    write = writer.edit(stored, text, digest)
    write.modified = 0 if stored.card.created else stored.modified  # which is then its date
    was_theirs = speaks_for_user(stored, workspace.usage.of(stored.id))
    if (was_theirs or not stored.card.told) and (card := front_matter.parse(text)[0]):
        write.told = writer.told_digest(card)
    workspace.apply(Plan([write]))


def approve(workspace: Workspace, catalog: Catalog, stored: StoredCard, kind: StoreKind) -> None:
    """Put a pending card into recall. Against a hand-written card it is now the user's word."""
    if not stored.store.is_pending:
        raise CmhError(f"{stored.id} is not pending")
    fields: dict[str, object] = {}
    if stored.card.confidence < PENDING_BELOW:
        fields["confidence"] = 1
    if any(old and old.card.is_protected for old in map(catalog.get, stored.card.supersedes)):
        fields["told"] = True
    place = "personal" if stored.store.is_personal else kind
    _move(workspace, catalog, [stored], workspace.stores[place], fields)


def share(workspace: Workspace, catalog: Catalog, cards: Sequence[StoredCard]) -> None:
    """A worktree may also take uncommitted cards from the main checkout, for its pull request."""
    for stored in cards:
        loose = stored.store.kind == "main" and not may_track(stored.path.parent, stored.path)
        if not stored.store.is_draft and not loose:
            raise CmhError(f"{stored.id} is not one of this project's drafts")
    _move(workspace, catalog, list(dict.fromkeys(cards)), workspace.stores["project"], {})


def _move(
    workspace: Workspace,
    catalog: Catalog,
    cards: Sequence[StoredCard],
    place: Store,
    fields: Mapping[str, object],
) -> None:
    plan = Plan(removals=list(map(writer.removal, cards)))
    for stored in cards:
        card, changed = stored.card, dict(fields)
        names = writer.unname_drafts(card, catalog, plan) if place.in_repo else card.supersedes
        if tuple(names) != card.supersedes:
            changed["supersedes"] = names
        write = writer.edit(stored, with_fields(writer.text_of(stored), changed))
        told = writer.told_digest(replace(card, told=card.told or "told" in fields))
        moved = replace(write, shelf=place.kind, expected="", modified=stored.modified)
        plan.writes.append(replace(moved, told=told))
    workspace.apply(plan)
    for stored in cards:  # the user has seen it, so it is no longer ours to replace
        workspace.usage.update(stored.id, review="", written=_SEEN)
