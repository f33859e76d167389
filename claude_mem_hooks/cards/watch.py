"""Knowing which cards changed, without looking at all of them.

Events alone may trail the save by a millisecond. So each question drops a marker file and waits
for its event, which comes after all earlier ones. In any doubt the answer is "look at all".
"""

import contextlib
import itertools
import os
import threading
import weakref
from typing import TYPE_CHECKING

from claude_mem_hooks import files, system
from claude_mem_hooks.cards.store import Store

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent

_MARKER_SECONDS = 0.02
_MOST_HINTS = 1000
_MOST_LISTENERS = 32  # of the 128 that Linux gives to all of a user's programs together
_marker_numbers = itertools.count()
_listening: "weakref.WeakSet[Watch]" = weakref.WeakSet()


class Watch:
    """Watches from the first question on, for as long as it is referred to."""

    def __init__(self, store: Store) -> None:
        self._shelf = store
        self._listener: _Listener | None = None
        self._process = 0  # that began to listen; its threads do not survive a fork

    def changes(self) -> set[str] | None:
        """The files that may have changed since the last question; None means any."""
        if self._process != os.getpid():
            self._listen()
            return None
        try:
            return self._listener.changes() if self._listener and self._shelf.exists() else None
        except TimeoutError:  # stalled by a move, or its folder was swapped
            self._stop()
            self._listen()
        except OSError:
            pass
        return None

    def _listen(self) -> None:
        self._listener, self._process = None, os.getpid()
        _listening.discard(self)
        if len(_listening) < _MOST_LISTENERS and system.has_ordered_events(self._shelf.root):
            with contextlib.suppress(OSError):  # such as the kernel's limit on watches
                self._listener = _Listener(str(self._shelf.root))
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
        """In a thread, as it waits for watchdog's own, in which a collection may have called it."""
        if self._process == os.getpid():
            threading.Thread(target=self._observer.stop, daemon=True).start()
