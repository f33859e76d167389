"""Changing, approving and sharing a card on the user's command. Only what is named changes."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from claude_mem_hooks import files, git
from claude_mem_hooks.cards import lifecycle, markdown, writer
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.store import Store, StoreKind
from claude_mem_hooks.cards.writer import Plan
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Workspace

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
    return not (
        store.in_repo and checkout and checkout.git_dir and git.may_track(path.parent, path)
    )


def with_fields(text: str, fields: Mapping[str, object]) -> str:
    for name, value in fields.items():
        text = markdown.with_field(text, name, value)
    return text


def redacted(workspace: Workspace, text: str) -> str:
    """A whole file. Inside a YAML list the brackets of a marker would be read as another list."""
    from claude_mem_hooks.redaction import MARKER  # every command imports this module

    clean = workspace.redact(text, deliberate=True)
    if len(markdown.problems_of(clean)) <= len(markdown.problems_of(text)):
        return clean
    front = markdown.front_matter_of(clean)
    return MARKER.sub(r"<\1>", front) + clean[len(front) :]


def rewrite(workspace: Workspace, stored: StoredCard, text: str, digest: str) -> None:
    from claude_mem_hooks.curation.patching import patched

    old = writer.text_of(stored)
    new = patched(old, text, partial(redacted, workspace))
    if problems := markdown.problems_of(new):
        raise CmhError(f"line {problems[0].line}: {problems[0].text}")
    markdown.check_choices(old, new)
    save(workspace, stored, new, digest)


def save(workspace: Workspace, stored: StoredCard, text: str, digest: str = "") -> None:
    write = writer.edit(stored, text, digest)
    write.modified = 0 if stored.card.created else stored.modified  # which is then its date
    was_theirs = lifecycle.speaks_for_user(stored, workspace.usage.of(stored.id))
    if (was_theirs or not stored.card.told) and (card := markdown.parse(text)[0]):
        write.told = writer.told_digest(card)
    workspace.apply(Plan([write]))


def approve(workspace: Workspace, catalog: Catalog, stored: StoredCard, kind: StoreKind) -> None:
    """Put a pending card into recall. Against a hand-written card it is now the user's word."""
    if not stored.store.is_pending:
        raise CmhError(f"{stored.id} is not pending")
    fields: dict[str, object] = {}
    if stored.card.confidence < lifecycle.PENDING_BELOW:
        fields["confidence"] = 1
    if any(old and old.card.is_protected for old in map(catalog.get, stored.card.supersedes)):
        fields["told"] = True
    place = "personal" if stored.store.is_personal else kind
    _move(workspace, catalog, [stored], workspace.stores[place], fields)


def share(workspace: Workspace, catalog: Catalog, cards: Sequence[StoredCard]) -> None:
    """A worktree may also take uncommitted cards from the main checkout, for its pull request."""
    for stored in cards:
        loose = stored.store.kind == "main" and not git.may_track(stored.path.parent, stored.path)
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
