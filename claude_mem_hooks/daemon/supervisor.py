"""Watching open sessions, and starting a worker wherever there is work."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import dates, system
from claude_mem_hooks.db import projects, sessions
from claude_mem_hooks.db.sessions import Session
from claude_mem_hooks.distill import accounts, consent
from claude_mem_hooks.distill.local import asks_to_remember
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.project import find_checkout
from claude_mem_hooks.transcripts.privacy import wish_of
from claude_mem_hooks.transcripts.turns import read_tail
from claude_mem_hooks.workspace import Home, Workspace

_GONE = "gone"


@dataclass(frozen=True)
class Client:
    pid: int = 0  # 0 when the hook did not say
    start: str = _GONE  # tells it from a later process with the same id
    launch: accounts.Launch = field(default_factory=accounts.Launch)


class Clients:
    def __init__(self) -> None:
        self._known: dict[int, Client] = {}

    def __bool__(self) -> bool:
        return bool(self._known)

    def meet(self, environment: Mapping[str, str], *, anew: bool) -> Client:
        """The client that ran a hook with this environment."""
        if not (pid := accounts.client_pid(environment)):
            return Client()
        if anew or not (client := self._known.get(pid)):
            start = system.process_start(pid) or _GONE
            client = self._known[pid] = Client(pid, start, accounts.launch_of(environment))
        return client

    def poll(self, also: Iterable[int]) -> dict[int, str]:
        """Forget those that have gone. Returns each one's start, which is empty for those."""
        known = dict(self._known)
        starts = {pid: system.process_start(pid) for pid in {*known, *also}}
        for pid, client in known.items():
            if starts[pid] != client.start:
                self._known.pop(pid, None)
        return starts


IDLE_SESSION_SECONDS = 30 * 60
_DEFAULT_WINDOW = 200_000
_MOST_WORKERS = 4
_MOST_CRASHES = 5
_DRAIN_POLL_SECONDS = 0.05

Queue = tuple[str, str]  # a project and an account


@dataclass
class _Context:
    window: int = _DEFAULT_WINDOW
    transcript_size: int = 0
    was_full: bool = False
    prompts: list[tuple[float, str]] = field(default_factory=list)  # not yet looked at
    answer_due_since: float = 0  # to a prompt that says what to remember or forget


@dataclass
class _Crashes:
    count: int = 0
    not_before: float = 0


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home, self._db = home, home.db
        self.clients = Clients()
        self._lock = threading.RLock()
        self._accounts: dict[str, accounts.Account] = {}  # by fingerprint; never on disk
        self._contexts: dict[str, _Context] = {}  # by session
        self._workers: dict[Queue, subprocess.Popen[bytes]] = {}
        self._crashes: dict[Queue, _Crashes] = {}
        self._crowded_out: list[Queue] = []  # due, and waiting for a free worker
        self._stopped = False

    def hold(self, account: accounts.Account, *, of_shell: bool = False) -> str:
        """Returns its fingerprint. A shell may lack a session's proxy, certificates or client."""
        name = accounts.fingerprint(self._db, account)
        if of_shell and (held := self._accounts.get(name)):
            account = replace(held, variables=held.variables | account.variables)
        self._accounts[name] = account
        return name

    def note_window(self, session: str, tokens: int) -> None:
        self._contexts.setdefault(session, _Context()).window = tokens

    def note_prompt(self, session: str, prompt: str) -> None:
        with self._lock:  # a tick drops what is not recorded, and this comes after the record
            self._contexts.setdefault(session, _Context()).prompts.append((time.time(), prompt))

    def try_again(self) -> None:
        self._crashes.clear()

    def tick(self) -> bool:
        """Returns whether there is a session or a job to stay for."""
        with self._lock:
            recorded = sessions.still_open(self._db)
            starts = self.clients.poll(also=(session.pid for session in recorded))
            still_open = [s for s in recorded if self._check(s, starts[s.pid])]
            self._contexts = {s.id: self._contexts.get(s.id, _Context()) for s in still_open}
            waiting = self._dispatch()
            # A session that is not logged counts too: its next prompt wants a warm model.
            return bool(still_open or self.clients or waiting or self._workers)

    def drain(self, project: str) -> None:
        """Return when the project's work that can be done now is done."""
        self.try_again()
        self.tick()
        while not self._stopped:
            with self._lock:
                self._dispatch()
                busy = any(queue[0] == project for queue in [*self._workers, *self._crowded_out])
            if not busy:
                return
            time.sleep(_DRAIN_POLL_SECONDS)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for worker in self._workers.values():
                if worker.poll() is None:
                    _kill_group(worker)  # its job is safe at any point
                worker.wait()

    def _check(self, session: Session, client_start: str) -> bool:
        """Queue the session if it is due to be read. Returns whether it lives."""
        if client_start != session.pid_start:
            sessions.queue(self._db, session, ended=True)
            return False
        with contextlib.suppress(OSError):
            status = os.stat(session.transcript)
            is_idle = time.time() - status.st_mtime > IDLE_SESSION_SECONDS
            unread = status.st_size != session.read_size and not session.due
            is_urgent = self._just_told(session) | self._just_filled(session, status.st_size)
            if is_urgent or (is_idle and unread):
                sessions.queue(self._db, session, ended=False)
        return True

    def _just_told(self, session: Session) -> bool:
        """Whether "remember this" or "forget that" has been answered. Both count at once."""
        context = self._contexts.setdefault(session.id, _Context())
        for at, prompt in context.prompts:
            wish = wish_of(prompt)
            if (wish and wish.reach == "previous") or asks_to_remember(prompt):
                context.answer_due_since = at
        context.prompts.clear()
        turns = read_tail(Path(session.transcript)).turns if context.answer_due_since else []
        answers = (dates.time_of(turn.at) for turn in turns if turn.kind == "assistant")
        is_answered = any(at >= int(context.answer_due_since) for at in answers)
        # An answer of the same second may be the previous prompt's, so look once more.
        if is_answered and time.time() > context.answer_due_since + 2:
            context.answer_due_since = 0
        return is_answered

    def _just_filled(self, session: Session, size: int) -> bool:
        context = self._contexts.setdefault(session.id, _Context())
        if size == context.transcript_size:
            return False
        share = Workspace(self._home, find_checkout(session.root)).settings.compact_window
        was_full, context.transcript_size = context.was_full, size
        context.was_full = (
            read_tail(Path(session.transcript)).context_tokens >= share * context.window
        )
        return context.was_full and not was_full

    def _dispatch(self) -> bool:
        """Start what is due. Returns whether more will be due later."""
        self._reap()
        now, later, self._crowded_out = time.time(), False, []
        for queue, due_at in self._queues().items():
            crashes = self._crashes.get(queue, _Crashes())
            if queue in self._workers or crashes.count >= _MOST_CRASHES or self._stopped:
                continue
            if max(due_at, crashes.not_before) > now:
                later = True
            elif len(self._workers) >= _MOST_WORKERS:
                self._crowded_out.append(queue)
            else:
                self._start(queue)
        return later

    def _queues(self) -> dict[Queue, float]:
        """Those with work that nothing stands in the way of, and when it is due."""
        found: dict[Queue, float] = {}
        rows = self._db.rows(
            """SELECT project, account, 'session', 0 FROM sessions WHERE due > 0 UNION
            SELECT project, account, state, min(not_before) FROM jobs WHERE state != 'failed'
            GROUP BY 1, 2, 3"""
        )
        for project, account, kind, due_at in rows:
            if kind == "waiting" and account not in self._accounts:
                continue
            workspace = consent.main_workspace(self._home, project)
            obstacle = consent.logging_blocker if kind == "session" else consent.distilling_blocker
            if workspace and not obstacle(workspace):
                found[project, account] = min(due_at, found.get((project, account), due_at))
        return found

    def _start(self, queue: Queue) -> None:
        worker = self._workers[queue] = subprocess.Popen(
            python_command("claude_mem_hooks.daemon.work", *queue),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=plain_environment() | accounts.hand_over(self._accounts.get(queue[1])),
            start_new_session=True,
        )
        threading.Thread(target=_see_off, args=(worker,), daemon=True).start()

    def _reap(self) -> None:
        for queue, worker in list(self._workers.items()):
            if worker.returncode is None:
                continue
            del self._workers[queue]
            crashes = self._crashes.pop(queue, _Crashes())
            if worker.returncode:
                self._crashes[queue] = _Crashes(crashes.count + 1, time.time() + 4**crashes.count)
            if worker.returncode and crashes.count + 1 == _MOST_CRASHES:
                text = "distilling keeps failing; the sessions are kept (see `cmh doctor`)"
                projects.post_notice(self._db, queue[0], "distilling", text)


def _see_off(worker: subprocess.Popen[bytes]) -> None:
    """Leaves no zombie, and no `claude -p` of a worker that was killed."""
    if worker.wait():
        _kill_group(worker)


def _kill_group(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)
