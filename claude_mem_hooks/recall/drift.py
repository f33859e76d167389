"""How the code has moved on from what cards cite.

A survey asks Git in the background and is stored. A prompt only reads it and looks for the files.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

import msgspec

from claude_mem_hooks import git
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.paths import MEMORY_FOLDER
from claude_mem_hooks.workspace import Workspace

_CODE = ("--", ".", f":(exclude){MEMORY_FOLDER}")
_COMMITS_FOR_RENAMES, _COMMITS_FOR_NAMES = "2000", "300"
_NAME = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_MOST_NAMES_IN_A_SEARCH = 500


class Survey(msgspec.Struct):
    branch: str = ""
    head: str = ""
    renamed: dict[str, str] = {}  # only files that are cited and missing
    present: set[str] = set()  # identifiers
    gone: set[str] = set()
    never_there: set[str] = set()  # as of `head`; a table's name, say, need not be in the code
    unmerged: set[str] = set()


class Drift:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._checkout = workspace, workspace.checkout

    @cached_property
    def _survey(self) -> Survey:
        survey = _stored(self._workspace)
        return survey if self._checkout and survey.branch == self._checkout.branch() else Survey()

    def former_names(self, path: str) -> list[str]:
        return [old for old, new in self._survey.renamed.items() if new == path]

    def renames(self, filed: Filed) -> dict[str, str]:
        return {
            p: self._survey.renamed[p] for p in self._missing(filed) if p in self._survey.renamed
        }

    def losses(self, filed: Filed) -> list[str]:
        """The files and identifiers that it cites and that are gone."""
        if filed.shelf.is_personal or self._is_elsewhere(filed.card):
            return []
        names = [name for name in _names(filed.card) if name in self._survey.gone]
        return [path for path in self._missing(filed) if path not in self._survey.renamed] + names

    def remarks(self, filed: Filed) -> list[str]:
        notes = [f"Note: {old} was renamed to {new}." for old, new in self.renames(filed).items()]
        if lost := self.losses(filed):
            gone = ", ".join(lost[:5])
            notes.append(f"Note: this may be out of date. No longer in this checkout: {gone}.")
        if self._is_elsewhere(filed.card):
            notes.append(f"Note: learned on branch {filed.card.branch}, which is not merged here.")
        return notes

    def _is_elsewhere(self, card: Card) -> bool:
        return bool(card.branch) and card.branch in self._survey.unmerged

    def _missing(self, filed: Filed) -> list[str]:
        if not self._checkout or filed.shelf.is_personal:
            return []
        return _missing(self._checkout.root, filed.card)


def _missing(root: Path, card: Card) -> list[str]:
    plain = (path for path in card.files if not re.search(r"^[/~]|\.\./|[*?]|://", path))
    bases = {root, root / card.scope}
    return [path for path in plain if not any(os.path.lexists(base / path) for base in bases)]


def _names(card: Card) -> list[str]:
    """`Order.cancel()` is in the code as `cancel`."""
    last_parts = (re.split(r"\.|::|#", entity.removesuffix("()"))[-1] for entity in card.entities)
    return [name for name in last_parts if _NAME.fullmatch(name)]


def _stored(workspace: Workspace) -> Survey:
    root = str(workspace.checkout.root) if workspace.checkout else ""
    stored = workspace.db.value("SELECT survey FROM surveys WHERE root = ?", root)
    return msgspec.json.decode(stored, type=Survey) if stored else Survey()


def survey(workspace: Workspace, cards: Collection[Card]) -> None:
    checkout = workspace.checkout
    if not checkout or not checkout.git_dir:
        return
    root, before = checkout.root, _stored(workspace)
    cards = [card for card in cards if card.files or card.entities or card.branch]
    now = Survey(checkout.branch())
    if cards:
        now.head = (git.ask(root, "rev-parse", "HEAD") or "").strip()
        distinct = {(card.files, card.scope): card for card in cards}.values()
        now.renamed = _renames(root, {path for card in distinct for path in _missing(root, card)})
        now.unmerged = _unmerged(root, {card.branch for card in cards} - {"", now.branch})
        _survey_names(root, {name for card in cards for name in _names(card)}, before, now)
    if now != before and (cards or before.head):
        row = str(root), workspace.project.id, msgspec.json.encode(now).decode()
        workspace.db.run("INSERT OR REPLACE INTO surveys VALUES (?, ?, ?)", *row)


def _renames(root: Path, missing: set[str]) -> dict[str, str]:
    if not missing:
        return {}
    options = ("-M", "--diff-filter=R", "--name-status", "-z")
    commits = git.ask(root, "rev-list", "-n", _COMMITS_FOR_RENAMES, "HEAD") or ""
    listings = [
        git.ask(root, "diff-index", *options, "HEAD"),
        git.ask(root, "diff-tree", "--stdin", "-r", "--no-commit-id", *options, stdin=commits),
    ]
    fields = "".join(filter(None, listings)).split("\0")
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


def _unmerged(root: Path, branches: set[str]) -> set[str]:
    if not branches:
        return set()
    listed = git.ask(root, "for-each-ref", "--no-merged=HEAD", "--format=%(refname)") or ""
    refs = {re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref): ref for ref in listed.split()}
    return {name for name in branches & set(refs) if not _is_squashed(root, refs[name])}


def _is_squashed(root: Path, ref: str) -> bool:
    """Whether all that the branch changed is here too, as after a squash merge."""

    def changed(*commits: str) -> set[str]:
        return set((git.ask(root, "diff", "--name-only", "-z", *commits, *_CODE) or "").split("\0"))

    return not (changed(f"HEAD...{ref}") & changed("HEAD", ref)) - {""}


def _survey_names(root: Path, names: set[str], before: Survey, now: Survey) -> None:
    now.present = _in_code(root, names)
    absent = names - now.present
    now.gone = absent & (before.present | before.gone)
    now.never_there = absent & before.never_there if before.head == now.head else set()
    if unknown := absent - now.gone - now.never_there:
        now.gone |= _in_code(root, unknown, "HEAD") | _once_removed(root, unknown)
        now.never_there = absent - now.gone


def _in_code(root: Path, names: Iterable[str], commit: str = "") -> set[str]:
    if not (patterns := "\n".join(names)):
        return set()
    options = (
        "grep",
        "-I",
        "-F",
        "-w",
        "-o",
        "-h",
        "--no-color",
        "--no-line-number",
        "--no-column",
    )
    found = git.ask(root, *options, "-f", "-", commit or "--untracked", *_CODE, stdin=patterns)
    return set((found or "").split())


def _once_removed(root: Path, names: set[str]) -> set[str]:
    commits = git.ask(root, "rev-list", "-n", _COMMITS_FOR_NAMES, "HEAD") or ""
    pattern = "|".join(sorted(names)[:_MOST_NAMES_IN_A_SEARCH])
    options = ("--stdin", "-r", "-p", "-U0", f"-G{pattern}")
    patch = git.ask(root, "diff-tree", *options, *_CODE, stdin=commits) or ""
    removed = "\n".join(line for line in patch.split("\n") if line[:1] == "-" and line[:3] != "---")
    return names & set(_NAME.findall(removed))
