"""Asking Git what became of the files, identifiers and branches that cards cite.

This runs in the background or on a command. `drift` reads the stored result.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection
from pathlib import Path

import msgspec

from claude_mem_hooks.cards import Card
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import Checkout, git_paths, run_git
from claude_mem_hooks.search.drift import Survey, load, missing_files, names_in_code, store
from claude_mem_hooks.workspace import Workspace

_CODE = ("--", ".", f":(exclude){MEMORY_FOLDER}")
_COMMITS_FOR_RENAMES, _COMMITS_FOR_NAMES = "2000", "300"
_LARGEST_SOURCE = 2 << 20
_WORDS_ONLY = bytes(b if re.match(rb"\w", bytes([b])) else 32 for b in range(256))


class Names(msgspec.Struct):
    """What one survey leaves for the next. Prompts do not read it."""

    head: str = ""
    homes: dict[str, str] = {}  # a file that each identifier was seen in
    never_there: set[str] = set()  # a table's name, say, need not be in the code


def survey(workspace: Workspace, cards: Collection[Card]) -> None:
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
