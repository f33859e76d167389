"""A folder of cards, and watching it for changes."""

import contextlib
import itertools
import os
import re
import stat
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from claude_mem_hooks import files, system
from claude_mem_hooks.cards import MAX_CARD_BYTES, Card
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.ipc import NAME
from claude_mem_hooks.project import Checkout, git_paths
from claude_mem_hooks.text import legible

MAX_CARDS, MAX_STORE_BYTES = 200_000, 200 << 20
DRAFTS = "drafts"
# `main` is the main checkout's `.memory/` as a worktree sees it, and `private` holds the drafts.
StoreKind = Literal["project", "main", "private", "pending", "personal", "personal-pending"]


@dataclass(frozen=True)
class Store:
    kind: StoreKind
    root: Path
    # For the two stores that divide a checkout's `drafts/`: what Git tracks there is shared.
    checkout: Checkout | None = None
    label: str = ""  # how a path in it begins, seen from the session's checkout

    @cached_property
    def shown_root(self) -> str:
        return self.label or str(self.root)

    @cached_property
    def is_draft(self) -> bool:
        return self.kind == "private"

    @cached_property
    def in_repo(self) -> bool:
        return self.kind in ("project", "main")

    @cached_property
    def is_personal(self) -> bool:
        return self.kind.startswith("personal")

    @cached_property
    def is_pending(self) -> bool:
        return self.kind.endswith("pending")

    def id_of(self, name: str) -> str:
        """`name` is a file's path in the store, in any encoding."""
        readable = legible(name[:-3])
        return PERSONAL_PREFIX + readable if self.is_personal else readable

    def exists(self) -> bool:
        """In a repo, a link in the folder's place counts as no folder."""
        folders = [self.root.parent] * self._is_in_drafts_folder + [self.root]
        follow = not (self.in_repo or self.checkout)
        try:
            return all(stat.S_ISDIR(os.stat(f, follow_symlinks=follow).st_mode) for f in folders)
        except OSError:
            return False

    @cached_property
    def _is_in_drafts_folder(self) -> bool:
        return self.is_draft and self.checkout is not None

    def tracked_drafts(self) -> frozenset[str]:
        """The names under `drafts/` that Git tracks."""
        if not self.checkout or not self.checkout.git_dir:
            return frozenset()
        index = files.signature_of(f"{self.checkout.git_dir}/index")
        return _tracked_drafts(self.checkout, index) if index else frozenset()

    def _owns(self, name: str, tracked: frozenset[str]) -> bool:
        if self.is_draft:
            return name not in tracked
        folder, _, rest = name.partition("/")
        return not self.checkout or folder != DRAFTS or rest in tracked

    def scan(self) -> dict[str, files.Signature]:
        """Every card file's signature. Raises as soon as the store is past its limits."""
        found, size = {}, 0
        for name, status in self._walk():
            found[name] = files.signature(status)
            size += status.st_size if status.st_size <= MAX_CARD_BYTES else 0
            if limit := limit_passed(len(found), size):
                raise CmhError(f"{self.root} holds more than {limit}; move some elsewhere")
        return found

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        folders, tracked = [""] if self.exists() else [], self.tracked_drafts()
        skipped = f"{DRAFTS}/" if self.in_repo and self.checkout and not tracked else None
        while folders:
            if (folder := folders.pop()) == skipped:
                continue
            with contextlib.suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
                for entry in entries:
                    try:
                        if entry.is_dir(follow_symlinks=False):
                            folders += [] if entry.name[0] == "." else [f"{folder}{entry.name}/"]
                        elif _is_card_file(entry.name) and self._owns(folder + entry.name, tracked):
                            yield folder + entry.name, entry.stat(follow_symlinks=False)
                    except OSError:  # deleted just now
                        continue

    def look_at(self, name: str) -> files.Signature | None:
        """What `scan` would say of one file."""
        *folders, file = name.split("/")
        if not _is_card_file(file) or any(folder.startswith(".") for folder in folders):
            return None
        if not self._owns(name, self.tracked_drafts()):
            return None
        try:
            return files.signature(os.lstat(f"{self.root}/{name}"))
        except OSError:
            return None

    def read(self, name: str) -> bytes:
        path = f"{self.root}/{name}"
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            raise CmhError("is a link or special file, so it is not read")
        if status.st_size > MAX_CARD_BYTES:
            raise CmhError("is larger than 1 MB, so it is skipped")
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(MAX_CARD_BYTES)

    def prepare(self, name: str = "") -> None:
        """Make the folder safe for a file of this name."""
        if self.root.is_file() or (self.in_repo and self.root.is_symlink()):
            raise CmhError(f"{self.root} must be a real folder, not a link or a file")
        in_checkout = self.in_repo or self.checkout
        inside = self.root if in_checkout else files.private_folder(self.root).resolve()
        if not (self.root / name).resolve().is_relative_to(inside):
            raise CmhError(f"{self.root / name} leads out of {self.root}, so nothing was written")
        if self._is_in_drafts_folder:
            self._hide_from_git(name)

    def _hide_from_git(self, name: str) -> None:
        """Where the team keeps cards of its own in `drafts/`, only our subfolder is ignored."""
        folders = [self.root / parent for parent in reversed(Path(name).parents)] or [self.root]
        if self.tracked_drafts() - {".gitignore"}:
            folders = folders[1:] or folders * bool(name)
        for ignore in (folder / ".gitignore" for folder in folders):
            if not os.path.lexists(ignore):
                files.write_atomically(ignore, "*\n")
            if not ignore.is_symlink() and ignore.read_bytes().split()[-1:] == [b"*"]:
                return
        if name:
            raise CmhError(f"{ignore} would let Git see drafts; end it with a line `*`")


@lru_cache(maxsize=64)
def stores_of(checkout: Checkout) -> Mapping[StoreKind, Store]:
    """A checkout's shared cards and drafts. Drafts lie where they outlive every worktree."""
    own, main = checkout.root / MEMORY_FOLDER, checkout.main / MEMORY_FOLDER
    if checkout.is_bare and checkout.common_dir:
        drafts = Store("private", checkout.common_dir / NAME / DRAFTS)
        return {"project": Store("project", own, None, MEMORY_FOLDER), "private": drafts}
    if own == main:
        return {
            "project": Store("project", own, checkout, MEMORY_FOLDER),
            "private": Store("private", own / DRAFTS, checkout, f"{MEMORY_FOLDER}/{DRAFTS}"),
        }
    holder = Checkout(checkout.main, checkout.common_dir, checkout.common_dir)
    return {
        "project": Store("project", own, None, MEMORY_FOLDER),
        "main": Store("main", main, holder),
        "private": Store("private", main / DRAFTS, holder),
    }


@lru_cache(maxsize=64)
def _tracked_drafts(checkout: Checkout, index: files.Signature) -> frozenset[str]:
    prefix, git_dir = f"{MEMORY_FOLDER}/{DRAFTS}/", Path(checkout.git_dir or "")
    # A prompt cannot wait for Git after each commit. Most indexes spell every path out.
    data = (git_dir / "index").read_bytes()
    is_plain = data[7:8] in (b"\2", b"\3") and not any(git_dir.glob("sharedindex.*"))
    if is_plain and prefix.encode() not in data:
        return frozenset()
    return frozenset(n.removeprefix(prefix) for n in git_paths(checkout.root, "ls-files", prefix))


def limit_passed(cards: int, size: int) -> str:
    """A store's limits in words, if so many cards or bytes are past them."""
    if cards <= MAX_CARDS and size <= MAX_STORE_BYTES:
        return ""
    return f"{MAX_CARDS:,} cards or {MAX_STORE_BYTES >> 20} MB"


def _is_card_file(name: str) -> bool:
    lower = name.lower()
    return lower.endswith(".md") and lower != "readme.md" and name[0] != "."


def file_name(card: Card, folder: str, unique: str = "") -> str:
    """A readable name. The suffix keeps two clones from choosing the same one."""
    slug = re.sub(r"[\W_]+", "-", (card.key or card.headline).lower()).strip("-")
    if len(slug) > 40:
        slug = re.sub(r"-[a-z0-9]*$", "", slug[:41])[:40]
    return f"{folder}/{slug or card.type}-{files.digest(unique or os.urandom(8))[:6]}.md"


if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent

_MARKER_SECONDS = 0.02
_MOST_HINTS = 1000
_MOST_LISTENERS = 32  # of the 128 that Linux gives to all of a user's programs together
_marker_numbers = itertools.count()
_listening: "weakref.WeakSet[Watch]" = weakref.WeakSet()


class Watch:
    """Which files of a store changed. It starts at the first call, and ends when it is dropped.

    An event may arrive a millisecond after the save. So each call writes a marker file and waits
    for the marker's event, which comes after all earlier ones.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listener: _Listener | None = None
        self._process = 0  # that began to listen; its threads do not survive a fork

    def changes(self) -> set[str] | None:
        """The files that may have changed since the last call; None means any."""
        if self._process != os.getpid():
            self._listen()
            return None
        try:
            return self._listener.changes() if self._listener and self._store.exists() else None
        except TimeoutError:  # the watcher is stuck, or the folder was replaced
            self._stop()
            self._listen()
        except OSError:
            pass
        return None

    def _listen(self) -> None:
        self._listener, self._process = None, os.getpid()
        _listening.discard(self)
        if len(_listening) < _MOST_LISTENERS and system.has_ordered_events(self._store.root):
            with contextlib.suppress(OSError):  # such as the kernel's limit on watches
                self._listener = _Listener(str(self._store.root))
                self._stop = weakref.finalize(self, self._listener.stop)
                self._stop.atexit = False
                _listening.add(self)


class _Listener:
    def __init__(self, root: str) -> None:
        from watchdog import events
        from watchdog.observers import Observer

        self._prefix, self._process = f"{root}/", os.getpid()
        self._lock = threading.Lock()
        self._changed: set[str] | None = set()
        self._marker, self._marked = "", threading.Event()
        handler = events.FileSystemEventHandler()
        handler.on_any_event = self._note  # type: ignore[method-assign]
        wanted: list[type[FileSystemEvent]] = [
            *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
            *(events.FileModifiedEvent, events.FileAttribEvent, events.EventsLostEvent),
            *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
        ]
        self._observer = Observer()
        try:
            self._observer.schedule(handler, root, recursive=True, event_filter=wanted)
            self._observer.start()
        except OSError:
            self._observer.stop()
            raise

    def _note(self, event: "FileSystemEvent") -> None:
        with self._lock:
            if event.src_path == self._marker:
                if event.event_type == "deleted":
                    self._marked.set()
            elif self._changed is None or event.is_directory or len(self._changed) > _MOST_HINTS:
                self._changed = None
            else:
                paths = map(os.fsdecode, filter(None, [event.src_path, event.dest_path]))
                self._changed.update(path.removeprefix(self._prefix) for path in paths)

    def changes(self) -> set[str] | None:
        """Raises OSError if no marker can be written, and TimeoutError if its event never comes."""
        with self._lock:
            name = f"{files.TEMPORARY_PREFIX}{os.getpid()}-{next(_marker_numbers)}"
            self._marker = self._prefix + name
            self._marked.clear()
        os.close(os.open(self._marker, os.O_CREAT | os.O_EXCL, 0o600))
        os.unlink(self._marker)
        if not self._marked.wait(_MARKER_SECONDS):
            raise TimeoutError
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed

    def stop(self) -> None:
        """In a new thread: the garbage collector may call this from the thread that it joins."""
        if self._process == os.getpid():
            threading.Thread(target=self._observer.stop, daemon=True).start()
