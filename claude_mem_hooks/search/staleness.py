"""Which files, identifiers and branches that cards cite have been renamed or are gone."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import Checkout, git_paths, run_git
from claude_mem_hooks.workspace import Workspace

# A survey asks Git in the background and is stored. A prompt only reads it and looks for the files.
_NAME = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_NOT_ONE_FILE_HERE = re.compile(r"^[/~]|\.\./|[*?\0]|://")
_PLACE_IN_FILE = re.compile(r"(?::\d|::|#).*")
Stored = TypeVar("Stored", bound=msgspec.Struct)


class Survey(msgspec.Struct):
    branch: str = ""
    renamed: dict[str, str] = {}  # only files that are cited and missing
    excused: set[str] = set()  # missing files that are not gone
    gone: set[str] = set()  # identifiers
    unmerged: set[str] = set()  # branches
    ahead: set[str] = set()  # commits


class Staleness:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._checkout = workspace, workspace.checkout

    @cached_property
    def _survey(self) -> Survey:
        survey = load(self._workspace, Survey)
        return survey if self._checkout and survey.branch == self._checkout.branch() else Survey()

    def former_names(self, path: str) -> list[str]:
        return [old for old, new in self._survey.renamed.items() if new == path]

    def renames(self, stored: StoredCard) -> dict[str, str]:
        return {
            p: self._survey.renamed[p] for p in self._missing(stored) if p in self._survey.renamed
        }

    def losses(self, stored: StoredCard) -> list[str]:
        """The files and identifiers that it cites and that are gone."""
        if stored.store.is_personal or self._is_elsewhere(stored.card):
            return []
        names = [name for name in names_in_code(stored.card) if name in self._survey.gone]
        absent = (path for path in self._missing(stored) if path not in self._survey.renamed)
        return [path for path in absent if path not in self._survey.excused] + names

    def remarks(self, stored: StoredCard) -> list[str]:
        notes = [f"Note: {old} was renamed to {new}." for old, new in self.renames(stored).items()]
        if lost := self.losses(stored):
            gone = ", ".join(lost[:5])
            notes.append(f"Note: this may be out of date. No longer in this checkout: {gone}.")
        if stored.ttl_end <= time.time():
            notes.append(f"Note: past its time; it was to hold until {dates.day(stored.ttl_end)}.")
        if front_matter.is_proposed(front_matter.stated_status(stored.card.body)):
            notes.append("Note: its status says that it is only proposed.")
        if self._is_elsewhere(stored.card):
            notes.append(f"Note: learned on branch {stored.card.branch}, which is not merged here.")
        return notes

    def _is_elsewhere(self, card: Card) -> bool:
        return bool(card.branch) and (
            card.branch in self._survey.unmerged or card.commit in self._survey.ahead
        )

    def _missing(self, stored: StoredCard) -> list[str]:
        if not self._checkout or stored.store.is_personal:
            return []
        return missing_files(self._checkout.root, stored.card)


def missing_files(root: Path, card: Card) -> list[str]:
    """A path starts at the root or at the card's scope, and may end in a line: `list.go:42`."""
    plain = (path for path in card.files if not _NOT_ONE_FILE_HERE.search(path))
    return [
        path
        for path in plain
        if not any(
            os.path.lexists(f"{root}/{base}/{name}")
            for base in {"", card.scope}
            for name in {path, _PLACE_IN_FILE.sub("", path)}
        )
    ]


def names_in_code(card: Card) -> list[str]:
    """`Order.cancel()` is in the code as `cancel`."""
    last_parts = (re.split(r"\.|::|#", entity.removesuffix("()"))[-1] for entity in card.entities)
    return [name for name in last_parts if _NAME.fullmatch(name)]


def load(workspace: Workspace, kind: type[Stored]) -> Stored:
    stored = workspace.db.value("SELECT survey FROM surveys WHERE root = ?", _key(workspace, kind))
    return msgspec.json.decode(stored, type=kind) if stored else kind()


def store(workspace: Workspace, found: msgspec.Struct) -> None:
    row = _key(workspace, type(found)), workspace.project.id, msgspec.json.encode(found).decode()
    workspace.db.run("INSERT OR REPLACE INTO surveys VALUES (?, ?, ?)", *row)


def _key(workspace: Workspace, kind: type) -> str:
    return f"{kind.__name__} {workspace.checkout and workspace.checkout.root!a}"


# This runs in the background or on a command. `drift` reads the stored result.
_CODE = ("--", ".", f":(exclude){MEMORY_FOLDER}")
_COMMITS_FOR_RENAMES, _COMMITS_FOR_NAMES = "2000", "300"
_LARGEST_SOURCE = 2 << 20
_WORDS_ONLY = bytes(b if re.match(rb"\w", bytes([b])) else 32 for b in range(256))


class Names(msgspec.Struct):
    """What one survey leaves for the next. Prompts do not read it."""

    head: str = ""
    homes: dict[str, str] = {}  # a file that each identifier was seen in
    never_there: set[str] = set()  # a table's name, say, need not be in the code


def scan(workspace: Workspace, cards: Collection[Card]) -> None:
    checkout = workspace.checkout
    cards = [card for card in cards if card.files or card.entities or card.branch]
    if not checkout or not checkout.git_dir or not cards:
        return
    root, now = checkout.root, Survey(checkout.branch())
    if (listing := run_git(root, "ls-files", "-zco", "--exclude-standard", *_CODE)) is None:
        return  # Git's silence is no evidence that anything has gone
    listed = listing.split("\0")[:-1]
    distinct = {(card.files, card.scope): card for card in cards}.values()
    missing = {path for card in distinct for path in missing_files(root, card)}
    now.renamed = _renames(root, missing)
    now.excused = _excused(checkout, missing - now.renamed.keys(), listed)
    now.unmerged, now.ahead = _unmerged(
        root, [c for c in cards if c.branch not in ("", now.branch)]
    )
    names = load(workspace, Names)
    wanted = {name for card in cards for name in names_in_code(card)}
    now.gone = _gone(root, wanted, listed, names, load(workspace, Survey).gone)
    store(workspace, names)
    store(workspace, now)


def _renames(root: Path, missing: set[str]) -> dict[str, str]:
    if not missing:
        return {}
    options = ("-M", "--diff-filter=R", "--name-status")
    commits = run_git(root, "rev-list", "-n", _COMMITS_FOR_RENAMES, "HEAD") or ""
    fields = [
        *git_paths(root, "diff-index", *options, "HEAD"),
        *git_paths(root, "diff-tree", "--stdin", "-r", "--no-commit-id", *options, stdin=commits),
    ]
    newest_first = list(zip(fields[1::3], fields[2::3], strict=False))
    moves = dict(reversed(newest_first))
    found = {}
    for old in missing:
        path, steps = old, 0
        while path in moves and not os.path.lexists(root / path) and steps < len(moves):
            path, steps = moves[path], steps + 1
        if os.path.lexists(root / path) and path.isprintable():
            found[old] = path
    return found


def _excused(checkout: Checkout, missing: set[str], listed: list[str]) -> set[str]:
    """Absent, yet not gone: ignored, the end of a longer path, or a worktree's new file."""
    if not missing:
        return set()
    asked = "".join(f"./{path}\0./{path}/\0" for path in missing)
    ignored = git_paths(checkout.root, "check-ignore", "--stdin", stdin=asked)
    endings = missing & {path.split("/", n)[-1] for path in listed for n in (-1, 1, 2, 3)}
    if endings:  # unless a file of that very path was once here
        options = ("-n", _COMMITS_FOR_RENAMES, "--format=", "--name-only", "--diff-filter=D")
        endings -= {*listed, *git_paths(checkout.root, "log", "--no-renames", *options)}
    fresh = (
        path
        for worktree in checkout.worktrees()
        if worktree.root != checkout.root
        for path in git_paths(worktree.root, "ls-files", "-o", "--exclude-standard")
    )
    return missing & {*(path[2:].rstrip("/") for path in ignored), *endings, *fresh}


def _unmerged(root: Path, cards: list[Card]) -> tuple[set[str], set[str]]:
    """Branches whose work is not here, and commits of the trunk that are not here yet."""
    if not cards:
        return set(), set()
    listed = run_git(root, "for-each-ref", "--no-merged=HEAD", "--format=%(refname)") or ""
    refs = {re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref): ref for ref in listed.split()[::-1]}
    default = run_git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
    # Every branch lags the trunk, yet has all that was learned there before it was cut.
    trunks = {"main", "master", default.strip().removeprefix("origin/")} & refs.keys()
    later = run_git(root, "rev-list", "^HEAD", *(refs[name] for name in trunks)) if trunks else ""
    stems = {commit[:7] for commit in (later or "").split()}
    branches = {card.branch for card in cards} & refs.keys() - trunks
    return (
        {name for name in branches if not _is_squashed(root, refs[name])},
        {card.commit for card in cards if card.commit[:7] in stems},
    )


def _is_squashed(root: Path, ref: str) -> bool:
    """Whether the branch's files are the same here, or one commit here made its whole change."""
    base = (run_git(root, "merge-base", "HEAD", ref) or "HEAD").strip()

    def changed(since: str) -> set[str]:
        return set(git_paths(root, "diff-tree", "-r", "--name-only", since, ref, *_CODE))

    def patch_ids(*commits: str, stdin: str = "") -> set[str]:
        patch = run_git(root, "diff-tree", "-p", "-U0", *commits, *_CODE, stdin=stdin) or ""
        return set((run_git(root, "patch-id", "--stable", stdin=patch) or "").split()[::2])

    if not (own := changed(base)) & changed("HEAD"):
        return True
    touching = ("--", f":(literal){min(own)}")
    commits = run_git(root, "rev-list", f"{base}..HEAD", *touching) or ""
    return bool(patch_ids(base, ref) & patch_ids("--stdin", stdin=commits))


def _gone(
    root: Path, wanted: set[str], listed: list[str], names: Names, gone: set[str]
) -> set[str]:
    """The identifiers that were in the code and no longer are. Brings `names` up to date."""
    head = (run_git(root, "rev-parse", "HEAD") or "").strip()
    settled = wanted & names.never_there if names.head == head else set()
    homes = _find(root, wanted - settled, [*names.homes.values(), *listed])
    absent = wanted - homes.keys()
    gone = absent & {*names.homes, *gone}
    if unknown := absent - gone - settled:
        known_up_to = [f"^{names.head}"] if names.head and unknown <= names.never_there else []
        gone |= unknown & _removed_words(root, known_up_to)
    names.head, names.homes, names.never_there = head, homes, absent - gone
    return gone


def _find(root: Path, names: set[str], paths: list[str]) -> dict[str, str]:
    """One pass for all names; `git grep` takes one for each."""
    wanted = {name.encode() for name in names}
    found: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        if not wanted:
            break
        with contextlib.suppress(OSError):
            status = os.lstat(root / path)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_SOURCE:
                here = wanted.intersection(_words((root / path).read_bytes()))
                readable = path.encode(errors="replace").decode()
                found |= dict.fromkeys(map(bytes.decode, here), readable)
                wanted -= here
    return found


def _removed_words(root: Path, known_up_to: list[str]) -> set[str]:
    commits = run_git(root, "rev-list", "-n", _COMMITS_FOR_NAMES, "HEAD", *known_up_to) or ""
    options = ("-p", "-U0", "--diff-filter=MD")
    patches = (
        run_git(root, "diff-index", *options, "HEAD", *_CODE),
        run_git(root, "diff-tree", "--stdin", *options, *_CODE, stdin=commits),
    )
    removed = re.findall(r"^-(?!-- a/).*", "".join(filter(None, patches)), re.MULTILINE)
    return {word.decode() for line in removed for word in _words(os.fsencode(line))}


def _words(data: bytes) -> list[bytes]:
    return [] if b"\0" in data[:8000] else data.translate(_WORDS_ONLY).split()
