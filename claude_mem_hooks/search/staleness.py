"""Which files, identifiers and branches that cards cite have been renamed or are gone.

`scan` asks Git, in the background, and stores the result. A prompt only reads it, in `Staleness`.
"""

import contextlib
import os
import re
import stat
import time
from functools import cached_property
from pathlib import Path

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db.projects import load_scan, save_scan
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import Checkout, git_paths, run_git
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

_NAME = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_NOT_ONE_FILE_HERE = re.compile(r"^[/~]|\.\./|[*?\0]|://")
_PLACE_IN_FILE = re.compile(r"(?::\d|::|#).*")
_CODE = ("--", ".", f":(exclude){MEMORY_FOLDER}")
_COMMITS_FOR_RENAMES, _COMMITS_FOR_NAMES = "2000", "300"
_LARGEST_SOURCE = 2 << 20
_WORDS_ONLY = bytes(b if re.match(rb"\w", bytes([b])) else 32 for b in range(256))


class Scan(msgspec.Struct):
    branch: str = ""
    renamed: dict[str, str] = {}  # only files that are cited and missing
    excused: set[str] = set()  # missing files that are not gone
    gone: set[str] = set()  # identifiers
    unmerged: set[str] = set()  # branches
    ahead: set[str] = set()  # commits


class Identifiers(msgspec.Struct):
    """What a scan has learned for the next one. Stored apart, as prompts do not need it."""

    head: str = ""
    homes: dict[str, str] = {}  # a file that each identifier was seen in
    never_there: set[str] = set()  # a table's name, say, need not be in the code


class Staleness:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._checkout = workspace, workspace.checkout

    @cached_property
    def _scan(self) -> Scan:
        found = _last_scan(self._workspace)
        return found if self._checkout and found.branch == self._checkout.branch() else Scan()

    def former_names(self, path: str) -> list[str]:
        return [old for old, new in self._scan.renamed.items() if new == path]

    def renames(self, stored: StoredCard) -> dict[str, str]:
        missing = self._missing(stored) if self._scan.renamed else []
        return {path: self._scan.renamed[path] for path in missing if path in self._scan.renamed}

    def losses(self, stored: StoredCard) -> list[str]:
        """The files and identifiers that it cites and that are gone."""
        if stored.store.is_personal or self._is_elsewhere(stored.card):
            return []
        names = [name for name in names_in_code(stored.card) if name in self._scan.gone]
        absent = (path for path in self._missing(stored) if path not in self._scan.renamed)
        return [path for path in absent if path not in self._scan.excused] + names

    def remarks(self, stored: StoredCard) -> list[str]:
        notes = [f"Note: {old} was renamed to {new}." for old, new in self.renames(stored).items()]
        if lost := self.losses(stored):
            gone = ", ".join(lost[:5])
            notes.append(f"Note: this may be out of date. No longer in this checkout: {gone}.")
        if stored.ttl_end <= time.time():
            notes.append(f"Note: past its time; it was to hold until {dates.day(stored.ttl_end)}.")
        if stored.card.is_proposed:
            notes.append("Note: its status says that it is only proposed.")
        if self._is_elsewhere(stored.card):
            notes.append(f"Note: learned on branch {stored.card.branch}, which is not merged here.")
        return notes

    def _is_elsewhere(self, card: Card) -> bool:
        return bool(card.branch) and (
            card.branch in self._scan.unmerged or card.commit in self._scan.ahead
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


def scan(workspace: Workspace, index: Index) -> None:
    """Check what the project's cards cite against the code, and store the result."""
    checkout = workspace.checkout
    with index.lock:
        cards = [stored.card for stored in index.catalog if not stored.store.is_personal]
    cards = [card for card in cards if card.files or card.entities or card.branch]
    if not checkout or not checkout.git_dir or not cards:
        return
    root, now = checkout.root, Scan(checkout.branch())
    if (listing := run_git(root, "ls-files", "-zco", "--exclude-standard", *_CODE)) is None:
        return  # Git failed, which does not mean that anything is gone
    listed = listing.split("\0")[:-1]
    distinct = {(card.files, card.scope): card for card in cards}.values()
    missing = {path for card in distinct for path in missing_files(root, card)}
    now.renamed = _renames(root, missing)
    now.excused = _excused(checkout, missing - now.renamed.keys(), listed)
    from_elsewhere = [card for card in cards if card.branch not in ("", now.branch)]
    now.unmerged, now.ahead = _unmerged(root, from_elsewhere)
    stored = load_scan(workspace.db, "identifiers", root)
    known = msgspec.json.decode(stored, type=Identifiers)
    wanted = {name for card in cards for name in names_in_code(card)}
    now.gone, known = _gone(root, wanted, listed, known, _last_scan(workspace).gone)
    save_scan(workspace.db, workspace.project.id, "identifiers", root, msgspec.json.encode(known))
    save_scan(workspace.db, workspace.project.id, "changes", root, msgspec.json.encode(now))


def _last_scan(workspace: Workspace) -> Scan:
    if not workspace.checkout:
        return Scan()
    stored = load_scan(workspace.db, "changes", workspace.checkout.root)
    return msgspec.json.decode(stored, type=Scan)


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
    """Missing paths that are ignored, end a longer path, or are new in another worktree."""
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
    # The trunk is always ahead, so cards from there are judged by their commit.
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
    root: Path, wanted: set[str], listed: list[str], known: Identifiers, gone_before: set[str]
) -> tuple[set[str], Identifiers]:
    """The identifiers that were in the code and no longer are, and what is now known of all."""
    head = (run_git(root, "rev-parse", "HEAD") or "").strip()
    settled = wanted & known.never_there if known.head == head else set()
    homes = _find(root, wanted - settled, [*known.homes.values(), *listed])
    absent = wanted - homes.keys()
    gone = absent & {*known.homes, *gone_before}
    if unknown := absent - gone - settled:
        known_up_to = [f"^{known.head}"] if known.head and unknown <= known.never_there else []
        gone |= unknown & _removed_words(root, known_up_to)
    return gone, Identifiers(head, homes, absent - gone)


def _find(root: Path, names: set[str], paths: list[str]) -> dict[str, str]:
    """A file for each name, in one pass. `git grep` would take a pass for each name."""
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
