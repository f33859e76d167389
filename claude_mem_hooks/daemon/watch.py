"""Knowing which cards changed, without looking at all of them.

Events alone may trail the save by a millisecond. So each question drops a marker file and waits
for its event, which comes after all earlier ones. In any doubt the answer is "look at all".
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from claude_mem_hooks import files, system
from claude_mem_hooks.recall.mirror import Mirror

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent

_SWEPT_UP_TO = 100  # cards; below this a sweep is as quick as a marker
_MARKER_SECONDS = 0.02
_MOST_HINTS = 1000
_marker_numbers = itertools.count()


class _Watch:
    def __init__(self, root: str) -> None:
        from watchdog import events
        from watchdog.observers import Observer

        self._prefix = f"{root}/"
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
            self.stop()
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
        """Raises OSError for a folder that takes no marker, TimeoutError for a watch gone deaf."""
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
        self._observer.stop()


class Watches:
    def __init__(self) -> None:
        self._watches: dict[Mirror, _Watch | None] = {}

    def hints(self, mirror: Mirror) -> Collection[str] | None:
        if mirror not in self._watches:
            if len(mirror.entries) > _SWEPT_UP_TO:
                self._watches[mirror] = _start(mirror)
            return None
        watch = self._watches[mirror]
        try:
            return watch.changes() if watch and mirror.shelf.exists() else None
        except TimeoutError:  # stalled by a move, or its folder was swapped
            self.release(mirror)
            return self.hints(mirror)
        except OSError:
            return None

    def release(self, mirror: Mirror) -> None:
        if watch := self._watches.pop(mirror, None):
            watch.stop()


def _start(mirror: Mirror) -> _Watch | None:
    if system.has_ordered_events(mirror.shelf.root):
        with contextlib.suppress(OSError):  # such as the kernel's limit on watches
            return _Watch(str(mirror.shelf.root))
    return None
