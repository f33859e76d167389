"""The daemon's loop: serve the socket, and exit when idle, outdated or told to."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from claude_mem_hooks import config, files, ipc, system, views
from claude_mem_hooks.daemon import log_error
from claude_mem_hooks.daemon.handlers import HANDLERS, Send, Service, handle
from claude_mem_hooks.daemon.work import Tasks
from claude_mem_hooks.db import cache
from claude_mem_hooks.distill import accounts
from claude_mem_hooks.errors import EXPECTED, cause_of
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.project import find_checkout
from claude_mem_hooks.search.retriever import BackgroundEmbedder, Embedder, IndexPool, KeywordsOnly
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Home, Workspace

IDLE_SECONDS = 600
_TICK_SECONDS = 2.0
_UNUSED_INDEX_SECONDS = 2 * 3600
_THREADS = 16
_READ_SECONDS = 5
_FINISH_SECONDS = 2
_SECONDS_FOR_VECTORS = 5  # that a search waits for missing ones


def answer(service: Service, request: bytes, send: Send) -> None:
    """A request names a hook's event, or else a command."""
    name, env, body = ipc.unpack(request)
    if name in HANDLERS:
        handle(service, name, env, body, send)
        return
    arguments = msgspec.json.decode(body)
    try:
        workspace = Workspace(service.pool.home, find_checkout(arguments.pop("cwd")))
        memory = Memory.with_pool(service.pool, workspace)
        result = {"result": _run_command(service, memory, name, env, arguments)}
    except EXPECTED as error:
        result = {"error": legible(cause_of(error))}
    send(msgspec.json.encode(result) + b"\n")


def _run_command(
    service: Service, memory: Memory, name: str, env: dict[str, str], arguments: dict[str, Any]
) -> object:
    """For the command line and MCP, since the index and the model are already loaded here."""
    match name:
        case "status":
            return os.getpid()
        case "drain":
            service.supervisor.hold(accounts.of_shell(memory.workspace, env), of_shell=True)
            service.supervisor.drain(memory.workspace.project.id)
        case "reset":
            service.pool.release_unused(0)
            cache.clear()
        case "search":
            memory.embed(_SECONDS_FOR_VECTORS)
            return memory.search(**arguments)
        case "cards":
            return memory.cards(views.Filter(**arguments["filter"]), limit=arguments["limit"])
        case "embed" | "profile" | "roots" | "scan_staleness" | "show" | "stats" | "why":
            return getattr(memory, name)(**arguments)
        case _:  # such as the hook of a newer plugin, which must get no answer
            raise LookupError(name)
    return None


def answer_without_daemon(request: bytes) -> bytes:
    """A hook has no time to load the model; a command has."""
    embedder = KeywordsOnly() if ipc.unpack(request)[0] in HANDLERS else Embedder()
    replies: list[bytes] = []

    def send(reply: bytes) -> bool:
        replies.append(reply)
        return len(replies) == 1

    answer(Service(IndexPool(Home(), embedder), Tasks()), request, send)
    return replies[0] if replies else b""


class Server:
    def __init__(self, lock: int, listener: socket.socket) -> None:
        self._lock, self._listener = lock, listener
        self._installed = files.signature_of(ipc.__file__)
        self._home = Home()
        self._service = Service(IndexPool(self._home, BackgroundEmbedder()), Tasks())
        with contextlib.suppress(*EXPECTED):  # a request will report it
            self._home.db.get("salt")  # so that the file exists
        self._database = self._database_inode()
        self._pool = ThreadPoolExecutor(_THREADS)
        self._serving: set[Future[None]] = set()
        self._last_needed = self._last_housekeeping = self._next_tick = time.monotonic()
        self._has_served = False  # since the last housekeeping
        self._housekeeping = self._pool.submit(self._housekeep)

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
        is_upgraded = files.signature_of(ipc.__file__) != self._installed
        return is_upgraded or (self._database_inode() != self._database and self._is_reachable())

    def _database_inode(self) -> int | None:
        signature = files.signature_of(self._home.db.path)
        return signature[0] if signature else None

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        self._serving = {future for future in self._serving if not future.done()}
        self._serving.add(self._pool.submit(self._serve, connection, set(self._serving)))
        self._last_needed, self._has_served = time.monotonic(), True

    def _serve(self, connection: socket.socket, earlier: set[Future[None]]) -> None:
        with _logging_errors(), connection:
            request = _receive(connection)
            if request.startswith(b"drain\0"):  # a session's end may still be on its way in
                wait(earlier, _FINISH_SECONDS)
            if request:
                answer(self._service, request, partial(_send, connection))

    def _tick_if_due(self) -> bool:
        """Returns whether to go on."""
        now = time.monotonic()
        if now < self._next_tick:
            return True
        if self._housekeeping.done():  # in a thread, so that no prompt waits for it
            self._housekeeping = self._pool.submit(self._housekeep)
        if config.load().settings.storage_root != self._home.storage_root:
            self._replace_self()
        if not all(future.done() for future in self._serving):
            self._last_needed = now
        self._next_tick = now + _TICK_SECONDS
        return self._is_reachable() and self._last_housekeeping - self._last_needed < IDLE_SECONDS

    def _housekeep(self) -> None:
        began = time.monotonic()
        with _logging_errors():
            self._service.pool.release_unused(_UNUSED_INDEX_SECONDS)
            if self._service.supervisor.tick():
                self._last_needed = time.monotonic()
        if self._has_served:
            self._has_served = False
            system.return_freed_memory()
        self._last_housekeeping = began

    def _is_reachable(self) -> bool:
        """False once its folder has been deleted, since another daemon may then start."""
        lock = files.signature_of(Path(ipc.run_folder(), ipc.LOCK))
        socket_exists = Path(ipc.run_folder(), ipc.SOCKET).exists()
        return lock is not None and lock[0] == os.fstat(self._lock).st_ino and socket_exists

    def _replace_self(self) -> None:
        """The socket and the lock stay open, so no request is lost in between."""
        self._finish()
        descriptors = self._lock, self._listener.fileno()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        command = ipc.daemon_command(*descriptors)
        os.execv(command[0], command)

    def _leave(self) -> None:
        if self._is_reachable():
            Path(ipc.run_folder(), ipc.SOCKET).unlink()
        while select.select([self._listener], [], [], 0)[0]:
            self._accept()
        self._finish()

    def _finish(self) -> None:
        self._service.supervisor.stop()
        wait(self._serving, _FINISH_SECONDS)


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001
        log_error(error)


def _receive(connection: socket.socket) -> bytes:
    connection.settimeout(_READ_SECONDS)
    data = bytearray()
    with contextlib.suppress(OSError):
        while len(data) <= ipc.MAX_REQUEST_BYTES:
            if not (part := connection.recv(65536)):
                return bytes(data)
            data += part
    return b""


def _send(connection: socket.socket, reply: bytes) -> bool:
    try:
        with connection:
            connection.sendall(reply)
    except OSError:  # the hook ran out of time
        return False
    return True
