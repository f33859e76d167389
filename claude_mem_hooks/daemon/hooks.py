"""From a hook's input to its output, and the bookkeeping that follows."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from functools import lru_cache

import msgspec

from claude_mem_hooks import checkout
from claude_mem_hooks.daemon import errors, upkeep
from claude_mem_hooks.daemon.background import Chores
from claude_mem_hooks.daemon.clients import Client
from claude_mem_hooks.daemon.events import Answer, Event, Payload
from claude_mem_hooks.daemon.protocol import Reply, Request
from claude_mem_hooks.daemon.supervisor import Supervisor
from claude_mem_hooks.db import notices, sessions
from claude_mem_hooks.distill import accounts, consent
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.paths import is_possible
from claude_mem_hooks.search.focus import Focus
from claude_mem_hooks.search.host import Host
from claude_mem_hooks.workspace import Workspace

# Our name for each event, the client's, and what answers it.
EVENTS: dict[str, tuple[str, Callable[[Event], Answer]]] = {
    "start": ("SessionStart", Event.start),
    "prompt": ("UserPromptSubmit", Event.prompt),
    "file": ("PostToolUse", Event.tool),
    "stop": ("Stop", Event.stop),
    "failure": ("PostToolUseFailure", Event.failure),
    "subagent": ("SubagentStart", Event.subagent),
    "compact": ("PreCompact", lambda event: Answer()),
    "end": ("SessionEnd", lambda event: Answer()),
}
_SURVEY_SECONDS = 30
_REMEMBERED_SESSIONS = 64
_LONG_WINDOW = 1_000_000


class Hooks:
    def __init__(self, host: Host, supervisor: Supervisor, chores: Chores) -> None:
        self._host, self._supervisor, self._chores = host, supervisor, chores
        self._db = host.home.db
        self._focus_of = lru_cache(_REMEMBERED_SESSIONS)(lambda session: Focus())
        self._surveyed: dict[checkout.Checkout | None, float] = {}

    def answer(self, request: Request) -> Reply:
        payload = _decode(request.body)
        if not payload or not all(map(is_possible, [payload.cwd, payload.transcript_path or ""])):
            return Reply()
        if payload.prompt.startswith("/mem-hooks:"):  # it never reaches the model
            return Reply()
        name, respond = EVENTS[request.operation]
        try:
            memory = Memory.hosted(self._host, _checkout_of(request, payload))
            if not _switch_on(request, payload, memory):
                return Reply()
            if request.operation in ("start", "compact", "end"):
                self._track(request, payload, memory)
            answer = respond(self._event(request, payload, memory))
        except Exception as error:  # noqa: BLE001
            return self._fault(request, error)

        def afterwards(delivered: bool) -> None:
            if delivered and payload.session_id:  # `cmh doctor` has none
                memory.note_given(answer.recollection, payload.session_id, payload.agent_id)
                answer.delivered()
            self._follow_up(request, payload, memory, answer)

        return Reply(_output(name, answer), afterwards)

    def _event(self, request: Request, payload: Payload, memory: Memory) -> Event:
        focus = self._focus_of(payload.session_id) if payload.session_id else Focus()
        return Event(memory, payload, focus, request.environment.get("CLAUDE_PROJECT_DIR", ""))

    def _fault(self, request: Request, error: Exception) -> Reply:
        text = f"a hook failed: {errors.record(error)}"
        if request.operation == "start":
            return Reply(_output("", Answer(message=f"Memory: {text}")))
        notices.post(self._db, notices.EVERYWHERE, "hook", text)
        return Reply()

    def _follow_up(
        self, request: Request, payload: Payload, memory: Memory, answer: Answer
    ) -> None:
        found = memory.workspace.checkout
        if payload.context_window and payload.context_window.context_window_size:
            self._supervisor.note_window(
                payload.session_id, payload.context_window.context_window_size
            )
        if request.operation == "prompt":
            self._track(request, payload, memory)
        elif request.operation == "start":
            self._supervisor.try_again()
            self._chores.start(("upkeep", found), lambda: upkeep.after_start(memory))
        if request.operation in ("start", "compact", "end"):
            self._supervisor.tick()
        cites = any(card.files or card.entities for card in answer.recollection.cards)
        if cites and time.time() - self._surveyed.get(found, 0) > _SURVEY_SECONDS:
            self._surveyed[found] = time.time()
            self._chores.start(("upkeep", found), memory.survey)

    def _track(self, request: Request, payload: Payload, memory: Memory) -> None:
        """Record the session, so that it is distilled however it ends."""
        workspace, environment = memory.workspace, request.environment
        client = self._supervisor.clients.meet(environment, anew=request.operation == "start")
        if request.operation == "end":  # also for the projects that it left with `/cd`
            sessions.end_everywhere(self._db, payload.session_id, client.pid)
        if not (workspace.project.capture and workspace.checkout and payload.session_id):
            return
        session = sessions.Session(
            project=workspace.project.id,
            id=payload.session_id,
            transcript=payload.transcript_path or "",
            root=str(workspace.checkout.root),
            account=self._account(request, workspace, payload, client),
            patterns=json.dumps(workspace.settings.redact_patterns),
            pid=client.pid,
            pid_start=client.start,
        )
        if "[1m]" in str(payload.model):
            self._supervisor.note_window(session.id, _LONG_WINDOW)
        with self._db.transaction():
            sessions.record(self._db, session)
            if request.operation in ("compact", "end"):
                sessions.queue(self._db, session, ended=request.operation == "end")
        if payload.prompt:
            self._supervisor.note_prompt(session.id, payload.prompt)

    def _account(
        self, request: Request, workspace: Workspace, payload: Payload, client: Client
    ) -> str:
        """Settings can change under a session. Only a prompt gives it to the new provider."""
        account = accounts.of_session(workspace, request.environment, client.launch)
        fingerprint = self._supervisor.hold(account)
        known = sessions.get(self._db, workspace.project.id, payload.session_id)
        return known.account if known and request.operation != "prompt" else fingerprint


def _switch_on(request: Request, payload: Payload, memory: Memory) -> bool:
    """Done before the client writes the prompt. False for a hook that has been removed."""
    if request.operation not in ("start", "prompt") or not memory.workspace.project.capture:
        return True
    return consent.switch_on(payload.transcript_path or "", at_start=request.operation == "start")


def _decode(body: bytes) -> Payload | None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(body, type=Payload)
    # JavaScript cuts strings inside an emoji, and writes the lone half as an escape.
    with contextlib.suppress(ValueError, RecursionError):
        whole = json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False)
        return msgspec.json.decode(whole.encode(errors="replace"), type=Payload)
    return None


def _checkout_of(request: Request, payload: Payload) -> checkout.Checkout | None:
    """The project is where the session began; a `cd` can only lead to another of its worktrees."""
    cwd = payload.cwd if os.path.isabs(payload.cwd) else ""
    began = request.environment.get("CLAUDE_PROJECT_DIR") or cwd
    project = checkout.find(began) if began else None
    now = checkout.find(cwd) if project and cwd and cwd != began else None
    return now if project and project.shares_project(now) else project


def _output(event: str, answer: Answer) -> bytes:
    output: dict[str, object] = {}
    if context := answer.recollection.text:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
    if answer.message:
        output["systemMessage"] = answer.message
    return (
        json.dumps(output, ensure_ascii=False).encode(errors="replace") + b"\n" if output else b""
    )
