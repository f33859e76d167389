"""What each hook event does."""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from claude_mem_hooks.daemon import notices
from claude_mem_hooks.daemon.background import Tasks, after_start, log_error
from claude_mem_hooks.daemon.supervisor import Client, Supervisor
from claude_mem_hooks.db import projects, sessions
from claude_mem_hooks.db.usage import (
    HIDDEN_PROMPT,
    Injected,
    add_verdict,
    are_prompts_hidden,
    clear_injected,
    hide_prompts,
    injected,
    injected_by,
    record_prompt,
)
from claude_mem_hooks.distill import accounts, consent
from claude_mem_hooks.files import is_valid_path
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.project import Checkout, find_checkout
from claude_mem_hooks.search import brief, render, select
from claude_mem_hooks.search.rank import Hit
from claude_mem_hooks.search.retriever import Focus, IndexPool, Retriever
from claude_mem_hooks.search.select import Action, Prompt, Selection, for_action
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn, own_words, plan_of, privacy
from claude_mem_hooks.transcripts.turns import read_tail, read_transcript
from claude_mem_hooks.views import Recollection, Verdict
from claude_mem_hooks.workspace import Workspace


@dataclass(frozen=True)
class Request:
    operation: str
    environment: dict[str, str]
    body: bytes

    @classmethod
    def unpack(cls, data: bytes) -> "Request":
        head, _, body = data.partition(b"\0\0")
        operation, *variables = os.fsdecode(head).split("\0")
        return cls(operation, dict(variable.partition("=")[::2] for variable in variables), body)


@dataclass(frozen=True)
class Reply:
    data: bytes = b""
    # Work that the caller need not wait for. It is told whether the reply got through.
    afterwards: Callable[[bool], None] = lambda delivered: None


# With no subject of its own, such a prompt is about what has just gone wrong.
_FIX_IT = re.compile(
    r"\b(?:fix|why|debug|solve)\b|修|为什么|為什麼|为啥|怎么回事|怎麼回事|解决|解決", re.I
)
_KEPT_CHARACTERS = 500  # of a prompt, for `cmh why`
_QUICKLY_READ = 2000  # characters; a longer prompt is searched for a wish after the reply
_EXIT_CODE = re.compile(r"\AExit code \d+\n?")


class ToolInput(msgspec.Struct):
    file_path: str = ""
    notebook_path: str = ""
    command: str = ""
    plan: str = ""
    new_string: str = ""
    content: str = ""


class ContextWindow(msgspec.Struct):
    context_window_size: int = 0


class Payload(msgspec.Struct):
    session_id: str = ""
    transcript_path: str | None = None
    cwd: str = ""
    agent_id: str = ""
    source: str = ""
    prompt: str = ""
    last_assistant_message: str | None = None
    tool_name: str = ""
    tool_response: object = None
    error: str = ""
    is_interrupt: bool | None = None
    model: object = None
    tool_input: ToolInput | None = None
    context_window: ContextWindow | None = None


@dataclass
class Answer:
    recollection: Recollection = field(default_factory=Recollection)
    message: str = ""
    delivered: Callable[[], object] = lambda: None


class Event:
    """`began` is the folder that the client was started in."""

    def __init__(self, memory: Memory, payload: Payload, focus: Focus, began: str) -> None:
        self.memory, self.workspace, self.payload = memory, memory.workspace, payload
        self._focus, self._began = focus, began or payload.cwd

    def start(self) -> Answer:
        source = self.payload.source
        notes = self._working_memory() if source == "compact" else []
        if source in ("compact", "clear"):
            clear_injected(self.workspace.db, self.payload.session_id)
        with self._retriever() as retriever:
            hits = brief.for_session(retriever, with_handoff=source in ("startup", "clear"))
            recollection = self._present(retriever, self._new(hits), notes)
            return Answer(recollection, *notices.line(self.workspace, retriever.index.catalog))

    def prompt(self) -> Answer:
        typed = own_words(self.payload.prompt)
        if not (prompt := typed or plan_of(self.payload.prompt)):
            return Answer()
        if not self._focus.is_answered:  # no Stop hook has run
            self._catch_up()
        self._focus.note_prompt(prompt)
        asked = Prompt(prompt, is_first_turn=self._focus.is_first_turn)
        if not asked.query.has_topic and not asked.past and _FIX_IT.search(prompt):
            asked = Prompt(self._with_its_subject(prompt), is_first_turn=False)
        self.memory.embed_soon(asked)
        if len(typed) <= _QUICKLY_READ and (subject := _to_forget(privacy.wish_of(typed))):
            return self._forget(subject)
        with self._retriever() as retriever:
            chosen = select.for_prompt(retriever, asked, self._focus, self._given())
            recollection = self._present(retriever, chosen)

        def delivered() -> None:
            wish = privacy.wish_of(typed)
            if subject := _to_forget(wish):
                self.memory.retract(subject)
            else:
                self._explain(prompt, render.verdicts(chosen, recollection), bool(wish))

        return self._announce(recollection, delivered)

    def _forget(self, subject: str) -> Answer:
        """The log takes too long to search, so the user is answered first."""
        going = self.memory.retract(subject, dry_run=True)
        done = [f"dropped {plural(len(going.cards), 'draft')}"] * bool(going.cards)
        if going.for_review:
            count = plural(len(going.for_review), "shared card")
            done.append(f"muted {count} until you decide in `cmh review`")
        told = " and ".join(done) or "no card on that; it is taken out of the log"
        return Answer(message=f"Memory: {told}", delivered=lambda: self.memory.retract(subject))

    def stop(self) -> Answer:
        self._focus.note_answer(self.payload.last_assistant_message or "")
        with self._retriever(by_meaning=False) as retriever:
            self._focus.earlier_scores(retriever.index, retriever.facts)
        return Answer()

    def tool(self) -> Answer:
        call, name = self.payload.tool_input or ToolInput(), self.payload.tool_name
        if name == "ExitPlanMode":
            return self._plan(call.plan or self._response("plan"))
        if call.command:
            output = f"{self._response('stdout')}\n{self._response('stderr')}"
            return self._action(Action(call.command, output=output))
        file = os.path.join(self.payload.cwd, call.file_path or call.notebook_path)
        if name == "Read" and (opened := self._opened_card(file)):
            return opened
        if not (path := self.workspace.relative(file)):
            return self._plan(call.content) if Path(file).match("plans/*.md") else Answer()
        edit = None if name == "Read" else call.new_string or call.content
        return self._action(Action(path=path, edit=edit))

    def failure(self) -> Answer:
        if self.payload.is_interrupt:
            return Answer()
        command = (self.payload.tool_input or ToolInput()).command
        output = _EXIT_CODE.sub("", self.payload.error)
        return self._action(Action(command, output=output, failed=True))

    def subagent(self) -> Answer:
        with self._retriever(by_meaning=False) as retriever:
            return Answer(self._present(retriever, self._new(brief.for_subagent(retriever))))

    def _plan(self, plan: str) -> Answer:
        with self._retriever() as retriever:
            asked = Prompt(plan, is_first_turn=False)
            chosen = select.for_prompt(retriever, asked, self._focus, self._given())
            return self._answer_tool(retriever, chosen)

    def _action(self, action: Action) -> Answer:
        with self._retriever(by_meaning=False) as retriever:
            chosen = for_action(retriever, action, self._focus, self._given())
            return self._answer_tool(retriever, chosen)

    def _answer_tool(self, retriever: Retriever, chosen: Selection) -> Answer:
        recollection, agent = self._present(retriever, chosen), self.payload.agent_id
        self._focus.on_the_way[agent] |= injected_by(recollection)

        def delivered() -> None:
            for card in recollection.cards + recollection.named:
                self._focus.on_the_way[agent].pop(card.id, None)
            db, project = self.workspace.db, self.workspace.project.id
            for verdict in filter(lambda v: v.tier, render.verdicts(chosen, recollection)):
                verdict.outcome += " at a tool call"
                encoded = msgspec.json.encode(verdict).decode()
                add_verdict(db, project, self.payload.session_id, encoded)

        return self._announce(recollection, delivered)

    def _opened_card(self, file: str) -> Answer | None:
        """A named card that Claude reads counts as used, and need not be given in full."""
        if not file.endswith(".md"):
            return None
        with self.memory.browser() as browser:
            for card_id, digest in self._given().items():
                stored = None if digest else browser.get(card_id)
                if stored and str(stored.path) == os.path.realpath(file):
                    return Answer(Recollection(cards=[browser.describe(stored)]))
        return None

    def _response(self, name: str) -> str:
        response = self.payload.tool_response
        value = response.get(name) if isinstance(response, dict) else None
        return value if isinstance(value, str) else ""

    def _retriever(self, *, by_meaning: bool = True) -> AbstractContextManager[Retriever]:
        return self.memory.retriever(self.payload.cwd, by_meaning=by_meaning)

    def _present(
        self, retriever: Retriever, chosen: Selection, notes: Sequence[render.Block] = ()
    ) -> Recollection:
        return self.memory.present(retriever, chosen, notes, self._began)

    def _new(self, hits: list[Hit]) -> Selection:
        given = self._given()
        return Selection([hit for hit in hits if select.is_new(hit.stored, given)])

    def _given(self) -> Injected:
        session, agent = self.payload.session_id, self.payload.agent_id
        coming = dict(self._focus.on_the_way[agent])  # first, as they move to the database
        return {**injected(self.workspace.db, session, agent), **coming}

    @cached_property
    def _last_turn(self) -> list[Turn]:
        """From the prompt before this one on, as far as the transcript's end has it."""
        turns = read_tail(Path(self.payload.transcript_path or "")).turns
        if turns and turns[-1].kind == "user":  # this very prompt
            turns = turns[:-1]
        return turns[max((n for n, turn in enumerate(turns) if turn.kind == "user"), default=0) :]

    def _catch_up(self) -> None:
        said = {turn.kind: turn.text for turn in self._last_turn}
        if "user" in said:
            self._focus.note_prompt(said["user"])
        self._focus.note_answer(said.get("assistant", ""))

    def _with_its_subject(self, prompt: str) -> str:
        turns = self._last_turn
        commands = [turn for turn in turns if turn.kind == "command"]
        if commands and commands[-1].failed:
            return f"{prompt}\n```\n{commands[-1].error}\n```"
        return turns[-1].text[-400:] if turns and turns[-1].kind == "assistant" else prompt

    def _announce(self, recollection: Recollection, delivered: Callable[[], object]) -> Answer:
        full, named = (
            " · ".join(shorten(printable(card.title), 40) for card in cards)
            for cards in (recollection.cards, recollection.named)
        )
        line = "; ".join(filter(None, [full, named and f"named: {named}"]))
        wanted = line and self.workspace.settings.announce
        return Answer(recollection, f"Memory: {line}" if wanted else "", delivered)

    def _explain(self, prompt: str, verdicts: list[Verdict], is_private: bool) -> None:
        """Keep the verdicts for `cmh why`; the prompt's words only where sessions are logged."""
        project, loaded = self.workspace.project, self.workspace.load_settings()
        logged = project.capture and not project.paused and not loaded.unreadable
        db, session = self.workspace.db, self.payload.session_id
        # More is redacted than is kept, so that no secret is cut in two and missed.
        redacted = self.workspace.redact(prompt[: 4 * _KEPT_CHARACTERS]) if logged else ""
        excerpt = shorten(redacted, _KEPT_CHARACTERS)
        # A wish may concern an earlier prompt or a later one, and any of them may echo it.
        if is_private := is_private or "<private" in prompt.lower():
            hide_prompts(db, session)
        if is_private or are_prompts_hidden(db, session):
            excerpt = HIDDEN_PROMPT
        record_prompt(db, project.id, session, excerpt, msgspec.json.encode(verdicts).decode())

    def _working_memory(self) -> list[render.Block]:
        from claude_mem_hooks.distill import ingest, progress

        found, path = self.workspace.checkout, Path(self.payload.transcript_path or "")
        if not found or not self.workspace.project.capture or not path.is_file():
            return []
        transcript = read_transcript(path)
        recent = msgspec.structs.replace(transcript, turns=progress.telling(transcript.turns))
        text = progress.working_memory(ingest.clean(self.workspace, recent, found.root))
        return [render.note_block("this session before the compaction", text)] if text else []


def _to_forget(wish: privacy.Wish | None) -> str:
    is_asked = wish and wish.kind == "forget" and Statement(wish.subject).words
    return wish.subject if wish and is_asked else ""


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
    def __init__(self, host: IndexPool, supervisor: Supervisor, tasks: Tasks) -> None:
        self._host, self._supervisor, self._tasks = host, supervisor, tasks
        self._db = host.home.db
        self._focus_of = lru_cache(_REMEMBERED_SESSIONS)(lambda session: Focus())
        self._surveyed: dict[Checkout | None, float] = {}

    def answer(self, request: Request) -> Reply:
        payload = _decode(request.body)
        if not payload or not all(map(is_valid_path, [payload.cwd, payload.transcript_path or ""])):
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
                memory.record_injected(answer.recollection, payload.session_id, payload.agent_id)
                answer.delivered()
            self._follow_up(request, payload, memory, answer)

        return Reply(_output(name, answer), afterwards)

    def _event(self, request: Request, payload: Payload, memory: Memory) -> Event:
        focus = self._focus_of(payload.session_id) if payload.session_id else Focus()
        return Event(memory, payload, focus, request.environment.get("CLAUDE_PROJECT_DIR", ""))

    def _fault(self, request: Request, error: Exception) -> Reply:
        text = f"a hook failed: {log_error(error)}"
        if request.operation == "start":
            return Reply(_output("", Answer(message=f"Memory: {text}")))
        projects.post_notice(self._db, projects.EVERYWHERE, "hook", text)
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
            self._tasks.start(("upkeep", found), lambda: after_start(memory))
        if request.operation in ("start", "compact", "end"):
            self._supervisor.tick()
        cites = any(card.files or card.entities for card in answer.recollection.cards)
        if cites and time.time() - self._surveyed.get(found, 0) > _SURVEY_SECONDS:
            self._surveyed[found] = time.time()
            self._tasks.start(("upkeep", found), memory.survey)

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


def _checkout_of(request: Request, payload: Payload) -> Checkout | None:
    """The project is where the session began; a `cd` can only lead to another of its worktrees."""
    cwd = payload.cwd if os.path.isabs(payload.cwd) else ""
    began = request.environment.get("CLAUDE_PROJECT_DIR") or cwd
    project = find_checkout(began) if began else None
    now = find_checkout(cwd) if project and cwd and cwd != began else None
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
