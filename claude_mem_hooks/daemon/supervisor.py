"""Watching open sessions, and starting a worker wherever there is work."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import system
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.sessions import Session
from claude_mem_hooks.distill import accounts, consent
from claude_mem_hooks.distill.local.statements import asks_to_remember
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.project import find_checkout
from claude_mem_hooks.transcripts.turns import read_tail
from claude_mem_hooks.transcripts.wishes import wish_of
from claude_mem_hooks.workspace import Home, Workspace

IDLE_SESSION_SECONDS = 30 * 60
_DEFAULT_WINDOW = 200_000
_MOST_WORKERS = 4
_MOST_CRASHES = 5
_DRAIN_POLL_SECONDS = 0.05
_GONE = "gone"

Queue = tuple[str, str]  # a project and an account


@dataclass(frozen=True)
class Client:
    """A Claude Code process."""

    pid: int = 0  # 0 when the hook did not say
    start: str = _GONE  # its start time, which tells it from a later process with the same id
    launch: accounts.Launch = field(default_factory=accounts.Launch)


@dataclass
class _Tail:
    """What the last look at an open session's transcript found."""

    window: int = _DEFAULT_WINDOW  # the model's, in tokens
    size: int = 0
    turn_ids: set[str] = field(default_factory=set)
    is_full: bool = False
    awaits_answer: bool = False  # to "remember this" or "forget that"


@dataclass
class _Crashes:
    count: int = 0
    not_before: float = 0


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home, self._db = home, home.db
        self._lock = threading.RLock()
        self._clients: dict[int, Client] = {}
        self._accounts: dict[str, accounts.Account] = {}  # by fingerprint; never on disk
        self._tails: dict[str, _Tail] = {}  # by session
        self._workers: dict[Queue, subprocess.Popen[bytes]] = {}
        self._crashes: dict[Queue, _Crashes] = {}
        self._crowded_out: list[Queue] = []  # due, and waiting for a free worker
        self._stopped = False

    def client_of(self, env: Mapping[str, str], *, anew: bool = False) -> Client:
        """The client that ran a hook with this environment."""
        if not (pid := accounts.client_pid(env)):
            return Client()
        if anew or not (client := self._clients.get(pid)):
            start = system.process_start(pid) or _GONE
            client = self._clients[pid] = Client(pid, start, accounts.launch_of(env))
        return client

    def track(
        self, workspace: Workspace, id: str, transcript: str, env: Mapping[str, str], event: str
    ) -> Session | None:
        """Record a session with its client and account. None where sessions are not logged."""
        client = self.client_of(env, anew=event == "SessionStart")
        if not (workspace.project.capture and workspace.checkout and id):
            return None
        account = self.hold(accounts.of_session(workspace, env, client.launch))
        # Settings can change under a session. Only a prompt sends it to the new provider.
        if event != "UserPromptSubmit" and (
            old := sessions.get(self._db, workspace.project.id, id)
        ):
            account = old.account
        session = Session(
            project=workspace.project.id,
            id=id,
            transcript=transcript,
            root=str(workspace.checkout.root),
            account=account,
            patterns=json.dumps(workspace.settings.redact_patterns),
            pid=client.pid,
            pid_start=client.start,
        )
        sessions.record(self._db, session)
        return session

    def hold(self, account: accounts.Account, *, of_shell: bool = False) -> str:
        """Keep an account for the workers, and return its fingerprint."""
        name = accounts.fingerprint(self._db, account)
        # A shell may lack the session's proxy, certificates or client.
        if of_shell and (held := self._accounts.get(name)):
            account = replace(held, variables=held.variables | account.variables)
        self._accounts[name] = account
        return name

    def set_window(self, session: str, tokens: int) -> None:
        with self._lock:
            self._tails.setdefault(session, _Tail()).window = tokens

    def forget_crashes(self) -> None:
        self._crashes.clear()

    def tick(self) -> bool:
        """Queue the sessions that are due and start workers. Returns whether any work is left."""
        with self._lock:
            recorded, clients = sessions.still_open(self._db), dict(self._clients)
            pids = {*clients, *(session.pid for session in recorded)}
            starts = {pid: system.process_start(pid) for pid in pids}
            for pid, client in clients.items():
                if starts[pid] != client.start:
                    self._clients.pop(pid, None)
            for session in recorded:
                has_ended = starts[session.pid] != session.pid_start
                if has_ended or self._is_due(session):
                    sessions.queue(self._db, session, ended=has_ended)
            self._tails = {s.id: self._tails.get(s.id, _Tail()) for s in recorded}
            has_later_work = self._dispatch()
            # A session that is not logged counts too: its next prompt wants a loaded model.
            return bool(recorded or self._clients or has_later_work or self._workers)

    def drain(self, project: str) -> None:
        """Return when the project's work that can be done now is done."""
        self.forget_crashes()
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

    def _is_due(self, session: Session) -> bool:
        """Whether to distil a session that is still open."""
        try:
            status = os.stat(session.transcript)
        except OSError:
            return False
        tail = self._tails.setdefault(session.id, _Tail())
        if status.st_size != tail.size:
            tail.size = status.st_size
            if self._cannot_wait(session, tail):
                return True
        is_idle = time.time() - status.st_mtime > IDLE_SESSION_SECONDS
        return is_idle and status.st_size != session.read_size and not session.due

    def _cannot_wait(self, session: Session, tail: _Tail) -> bool:
        """Whether the context has just filled, or a request to remember or forget is answered."""
        now, is_answered = read_tail(Path(session.transcript)), False
        for turn in (turn for turn in now.turns if turn.id not in tail.turn_ids):
            if turn.kind == "user":
                wish = wish_of(turn.text)
                takes_back = wish is not None and wish.reach == "previous"
                tail.awaits_answer |= takes_back or asks_to_remember(turn.text)
            elif turn.kind == "assistant" and tail.awaits_answer:
                is_answered, tail.awaits_answer = True, False
        tail.turn_ids = {turn.id for turn in now.turns}
        share = Workspace(self._home, find_checkout(session.root)).settings.compact_window
        was_full, tail.is_full = tail.is_full, now.context_tokens >= share * tail.window
        return is_answered or (tail.is_full and not was_full)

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
        work = [(queue, 0.0, consent.logging_blocker) for queue in sessions.due_queues(self._db)]
        work += [
            ((queue.project, queue.account), queue.due_at, consent.distilling_blocker)
            for queue in jobs.queues(self._db)
            if not queue.is_waiting or queue.account in self._accounts
        ]
        found: dict[Queue, float] = {}
        for (project, account), due_at, blocker in work:
            workspace = consent.main_workspace(self._home, project)
            if workspace and not blocker(workspace):
                found[project, account] = min(due_at, found.get((project, account), due_at))
        return found

    def _start(self, queue: Queue) -> None:
        worker = self._workers[queue] = subprocess.Popen(
            python_command("claude_mem_hooks.daemon.work", "distill", *queue),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=plain_environment() | accounts.hand_over(self._accounts.get(queue[1])),
            start_new_session=True,
        )
        threading.Thread(target=_wait_for, args=(worker,), daemon=True).start()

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


def _wait_for(worker: subprocess.Popen[bytes]) -> None:
    """So that no zombie is left, nor the `claude -p` of a worker that was killed."""
    if worker.wait():
        _kill_group(worker)


def _kill_group(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)
