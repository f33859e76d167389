"""The daemon's loop: serve the socket, tick, and leave when idle, outdated or told to."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from claude_mem_hooks import files, hook, settings, system
from claude_mem_hooks.daemon import errors
from claude_mem_hooks.daemon.background import BackgroundRuntime
from claude_mem_hooks.daemon.launch import LOCK, daemon_command
from claude_mem_hooks.daemon.protocol import Request
from claude_mem_hooks.daemon.service import Service
from claude_mem_hooks.errors import EXPECTED

IDLE_SECONDS = 600
_TICK_SECONDS = 2.0
_UNUSED_INDEX_SECONDS = 2 * 3600
_THREADS = 16
_READ_SECONDS = 5
_FINISH_SECONDS = 2


class Server:
    def __init__(self, lock: int, listener: socket.socket) -> None:
        self._lock, self._listener = lock, listener
        self._installed = files.signature_of(hook.__file__)
        self._runtime = BackgroundRuntime()
        self._service = Service(self._runtime, self._runtime.chores)
        with contextlib.suppress(*EXPECTED):  # a request will report it
            self._service.host.home.db.get("salt")  # so that the file exists
        self._database = self._database_inode()
        self._pool = ThreadPoolExecutor(_THREADS)
        self._serving: set[Future[None]] = set()
        self._last_needed = self._last_look = self._next_tick = time.monotonic()
        self._has_served = False  # since the last look around
        self._looking = self._pool.submit(self._look_around)

    def run(self) -> None:
        # A signal only writes to this socket, which wakes the loop.
        stop, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno())
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: None)
        while self._tick_if_due():
            seconds = max(self._next_tick - time.monotonic(), 0)
            ready = select.select([self._listener, stop], [], [], seconds)[0]
            if stop in ready:
                break
            if self._is_outdated():
                self._replace_self()
            if ready:
                self._accept()
        self._leave()

    def _is_outdated(self) -> bool:
        """After an upgrade, or when its open database is no longer the one on disk."""
        is_upgraded = files.signature_of(hook.__file__) != self._installed
        return is_upgraded or (self._database_inode() != self._database and self._is_reachable())

    def _database_inode(self) -> int | None:
        signature = files.signature_of(self._service.host.home.db.path)
        return signature[0] if signature else None

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        self._serving = {future for future in self._serving if not future.done()}
        self._serving.add(self._pool.submit(self._serve, connection, set(self._serving)))
        self._last_needed, self._has_served = time.monotonic(), True

    def _serve(self, connection: socket.socket, earlier: set[Future[None]]) -> None:
        with _recording_faults():
            with connection:
                if not (data := _receive(connection)):
                    return
                request = Request.unpack(data)
                if request.operation == "drain":  # a session's end may still be on its way in
                    wait(earlier, _FINISH_SECONDS)
                reply = self._service.answer(request)
                delivered = _send(connection, reply.data)
            reply.afterwards(delivered)

    def _tick_if_due(self) -> bool:
        """Returns whether to go on."""
        now = time.monotonic()
        if now < self._next_tick:
            return True
        if self._looking.done():  # in a thread, so that no prompt waits for it
            self._looking = self._pool.submit(self._look_around)
        if settings.load().settings.storage_root != self._service.host.home.storage_root:
            self._replace_self()
        if not all(future.done() for future in self._serving):
            self._last_needed = now
        self._next_tick = now + _TICK_SECONDS
        return self._is_reachable() and self._last_look - self._last_needed < IDLE_SECONDS

    def _look_around(self) -> None:
        began = time.monotonic()
        with _recording_faults():
            self._service.host.release_unused(_UNUSED_INDEX_SECONDS)
            if self._service.supervisor.tick():
                self._last_needed = time.monotonic()
        if self._has_served:
            self._has_served = False
            system.return_freed_memory()
        self._last_look = began

    def _is_reachable(self) -> bool:
        """False once its folder has been deleted, since another daemon may then start."""
        lock = files.signature_of(Path(hook.run_folder(), LOCK))
        socket_exists = Path(hook.run_folder(), hook.SOCKET).exists()
        return lock is not None and lock[0] == os.fstat(self._lock).st_ino and socket_exists

    def _replace_self(self) -> None:
        """The socket and the lock stay open, so no request is lost in between."""
        self._finish()
        descriptors = self._lock, self._listener.fileno()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        command = daemon_command(*descriptors)
        os.execv(command[0], command)

    def _leave(self) -> None:
        if self._is_reachable():
            Path(hook.run_folder(), hook.SOCKET).unlink()
        while select.select([self._listener], [], [], 0)[0]:
            self._accept()
        self._finish()

    def _finish(self) -> None:
        self._service.supervisor.stop()
        wait(self._serving, _FINISH_SECONDS)


@contextlib.contextmanager
def _recording_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001
        errors.record(error)


def _receive(connection: socket.socket) -> bytes:
    connection.settimeout(_READ_SECONDS)
    data = bytearray()
    with contextlib.suppress(OSError):
        while len(data) <= hook.MAX_REQUEST_BYTES:
            if not (part := connection.recv(65536)):
                return bytes(data)
            data += part
    return b""


def _send(connection: socket.socket, data: bytes) -> bool:
    try:
        connection.sendall(data)
    except OSError:  # the hook ran out of time
        return False
    return True
