"""What each hook event does. `HANDLERS`, at the end, is the table of them.

A handler calls `hook.reply` as early as it can. The user does not wait for what comes after.
"""

import contextlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import msgspec

from claude_mem_hooks import health
from claude_mem_hooks.daemon import log_error, work
from claude_mem_hooks.daemon.supervisor import Supervisor
from claude_mem_hooks.db import projects, sessions, usage
from claude_mem_hooks.distill import consent
from claude_mem_hooks.files import is_valid_path
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.project import Checkout, find_checkout
from claude_mem_hooks.search import brief, render, select
from claude_mem_hooks.search.rank import Hit
from claude_mem_hooks.search.retriever import IndexPool, Retriever
from claude_mem_hooks.search.select import Action, Focus, Prompt, Selection
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn, own_words, plan_of
from claude_mem_hooks.transcripts.turns import read_tail
from claude_mem_hooks.transcripts.wishes import Wish, wish_of
from claude_mem_hooks.views import Block, Verdict
from claude_mem_hooks.workspace import Workspace

# With no subject of its own, such a prompt is about what has just gone wrong.
_FIX_IT = re.compile(
    r"\b(?:fix|why|debug|solve)\b|修|为什么|為什麼|为啥|怎么回事|怎麼回事|解决|解決", re.I
)
_EXIT_CODE = re.compile(r"\AExit code \d+\n?")
_EXCERPT_CHARACTERS = 500  # of a prompt, for `cmh why`
_SHORT_PROMPT = 2000  # characters; a longer prompt is searched for a wish after the reply
_SCAN_SECONDS = 30  # between two staleness scans of a checkout
_REMEMBERED_SESSIONS = 64
_LONG_WINDOW = 1_000_000

Send = Callable[[bytes], bool]  # False if the hook has given up, or already has its reply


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
    """The fields of a hook's input that some handler reads."""

    session_id: str = ""  # empty when `cmh doctor` calls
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


class Service:
    """What the daemon keeps from one request to the next."""

    def __init__(self, pool: IndexPool, tasks: work.Tasks) -> None:
        self.pool, self.tasks, self.supervisor = pool, tasks, Supervisor(pool.home)
        self.session = lru_cache(_REMEMBERED_SESSIONS)(lambda session_id: LiveSession())
        self.last_scans: dict[Checkout | None, float] = {}


@dataclass
class LiveSession:
    focus: Focus = field(default_factory=Focus)
    # Tool calls run in parallel, and must not each be given the same card.
    tool_lock: threading.Lock = field(default_factory=threading.Lock)


class Hook:
    """One call of a hook: its input, its project's memory, and the way to reply."""

    def __init__(
        self, service: Service, event: str, payload: Payload, env: dict[str, str], send: Send
    ) -> None:
        self.service, self.event, self.payload = service, event, payload
        self.env, self._send = env, send
        self.workspace = Workspace(service.pool.home, _checkout_of(env, payload.cwd))
        self.db = self.workspace.db
        self.workspace.pin_settings()
        self.session = service.session(payload.session_id) if payload.session_id else LiveSession()
        self.focus = self.session.focus
        self.transcript = payload.transcript_path or ""

    @property
    def memory(self) -> Memory:
        return Memory.with_pool(self.service.pool, self.workspace)

    def retriever(self, *, by_meaning: bool = True) -> AbstractContextManager[Retriever]:
        return self.service.pool.retriever(self.workspace, self.payload.cwd, by_meaning)

    def injected(self) -> usage.Injected:
        return usage.injected(self.db, self.payload.session_id, self.payload.agent_id)

    def render(
        self, retriever: Retriever, chosen: Selection, notes: Sequence[Block] = ()
    ) -> Selection:
        began = self.env.get("CLAUDE_PROJECT_DIR") or self.payload.cwd
        return render.for_model(retriever, chosen, notes, began)

    def reply(self, context: str = "", message: str = "") -> bool:
        """`context` is for Claude and `message` for the user. Returns whether they got it."""
        return self._send(_output(self.event, context, message)) and bool(self.payload.session_id)

    def inject(self, found: Selection, message: str = "") -> bool:
        """Reply with cards, and record that the session has them."""
        if not self.reply(found.text, message):
            return False
        select.record(self.workspace, found, self.payload.session_id, self.payload.agent_id)
        checkout, last_scans = self.workspace.checkout, self.service.last_scans
        cites_code = any(hit.stored.card.files or hit.stored.card.entities for hit in found.full)
        if cites_code and time.time() - last_scans.get(checkout, 0) > _SCAN_SECONDS:
            last_scans[checkout] = time.time()
            self.service.tasks.start(checkout, self.memory.scan_staleness)
        return True

    def track(self) -> sessions.Session | None:
        """Record the session, so that it is distilled however it ends."""
        payload, supervisor = self.payload, self.service.supervisor
        if payload.context_window and (window := payload.context_window.context_window_size):
            supervisor.set_window(payload.session_id, window)
        elif "[1m]" in str(payload.model):
            supervisor.set_window(payload.session_id, _LONG_WINDOW)
        return supervisor.track(
            self.workspace, payload.session_id, self.transcript, self.env, self.event
        )


def handle(service: Service, name: str, env: dict[str, str], body: bytes, send: Send) -> None:
    event, handler = HANDLERS[name]
    payload = _decode(body)
    if not payload or not all(map(is_valid_path, [payload.cwd, payload.transcript_path or ""])):
        return
    try:
        handler(Hook(service, event, payload, env, send))
    except Exception as error:  # noqa: BLE001
        text = f"a hook failed: {log_error(error)}"
        if not (handler is on_start and send(_output(event, "", f"Memory: {text}"))):
            projects.post_notice(service.pool.home.db, projects.EVERYWHERE, "hook", text)


def _decode(body: bytes) -> Payload | None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(body, type=Payload)
    # JavaScript cuts strings inside an emoji, and writes the lone half as an escape.
    with contextlib.suppress(ValueError, RecursionError):
        whole = json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False)
        return msgspec.json.decode(whole.encode(errors="replace"), type=Payload)
    return None


def _output(event: str, context: str, message: str) -> bytes:
    output: dict[str, object] = {}
    if context:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
    if message:
        output["systemMessage"] = message
    line = json.dumps(output, ensure_ascii=False) + "\n" if output else ""
    return line.encode(errors="replace")


def _checkout_of(env: dict[str, str], cwd: str) -> Checkout | None:
    """The project is where the session began; a `cd` can only lead to another of its worktrees."""
    cwd = cwd if os.path.isabs(cwd) else ""
    began = env.get("CLAUDE_PROJECT_DIR") or cwd
    project = find_checkout(began) if began else None
    now = find_checkout(cwd) if project and cwd and cwd != began else None
    return now if project and project.shares_project(now) else project


def on_start(hook: Hook) -> None:
    if hook.workspace.project.capture:
        consent.switch_on(hook.transcript, at_start=True)
    hook.track()
    source = hook.payload.source
    notes = _working_memory(hook) if source == "compact" else []
    if source in ("compact", "clear"):
        usage.clear_injected(hook.db, hook.payload.session_id)
    with hook.retriever() as retriever:
        hits = brief.for_session(retriever, with_handoff=source in ("startup", "clear"))
        found = hook.render(retriever, _not_yet_injected(hook, hits), notes)
        news = health.notices(hook.workspace, retriever.index.catalog)
    if hook.inject(found, news.line):
        health.mark_shown(hook.workspace, news)
    hook.service.tasks.start(hook.workspace.checkout, lambda: work.after_start(hook.memory))
    hook.service.supervisor.forget_crashes()
    hook.service.supervisor.tick()


def _working_memory(hook: Hook) -> list[Block]:
    from claude_mem_hooks.distill import ingest

    checkout, path = hook.workspace.checkout, Path(hook.transcript)
    if not checkout or not hook.workspace.project.capture or not path.is_file():
        return []
    text = ingest.working_memory(hook.workspace, path)
    return [Block("note", {"about": "this session before the compaction"}, text)] if text else []


def on_subagent(hook: Hook) -> None:
    with hook.retriever(by_meaning=False) as retriever:
        found = hook.render(retriever, _not_yet_injected(hook, brief.for_subagent(retriever)))
    hook.inject(found)


def _not_yet_injected(hook: Hook, hits: list[Hit]) -> Selection:
    return Selection(select.not_yet_injected(hits, hook.injected()))


def on_prompt(hook: Hook) -> None:
    if hook.payload.prompt.startswith("/mem-hooks:"):  # it never reaches the model
        return
    # The client has not written the prompt yet, so memory is on from this prompt.
    if hook.workspace.project.capture and not consent.switch_on(hook.transcript, at_start=False):
        return  # the hooks were removed while the session ran
    typed = own_words(hook.payload.prompt)
    if prompt := typed or plan_of(hook.payload.prompt):
        _answer_prompt(hook, prompt, typed)
    else:
        hook.reply()
    hook.track()


def _answer_prompt(hook: Hook, prompt: str, typed: str) -> None:
    asked = _what_is_asked(hook, prompt)
    if hook.workspace.settings.semantic:
        asked.embed = hook.service.pool.embedder.embed_soon(asked.query)
    is_short = len(typed) <= _SHORT_PROMPT
    wish = wish_of(typed) if is_short else None
    if subject := _subject_to_forget(wish):
        _forget(hook, subject)
        return
    with hook.retriever() as retriever:
        chosen = select.for_prompt(retriever, asked, hook.focus, hook.injected())
        hook.focus.move_to(asked)
        found = hook.render(retriever, chosen)
    is_delivered = hook.inject(found, _announcement(hook, found))
    wish = wish if is_short else wish_of(typed)
    if subject := _subject_to_forget(wish):
        hook.memory.retract(subject)
    elif hook.payload.session_id:
        verdicts = render.verdicts(found) if is_delivered else []
        _record_prompt(
            hook, prompt, verdicts, is_private=bool(wish) or "<private" in prompt.lower()
        )


def _what_is_asked(hook: Hook, prompt: str) -> Prompt:
    focus = hook.focus
    if not focus.is_answered:  # no Stop hook has run
        said = {turn.kind: turn.text for turn in _previous_turns(hook)}
        if "user" in said:
            focus.note_prompt(said["user"])
        focus.note_answer(said.get("assistant", ""))
    focus.note_prompt(prompt)
    asked = Prompt(prompt, is_first_turn=focus.is_first_turn)
    if asked.query.has_topic or asked.past or not _FIX_IT.search(prompt):
        return asked
    turns = _previous_turns(hook)
    commands = [turn for turn in turns if turn.kind == "command"]
    if commands and commands[-1].failed:
        prompt = f"{prompt}\n```\n{commands[-1].error}\n```"
    elif turns and turns[-1].kind == "assistant":
        prompt = turns[-1].text[-400:]
    return Prompt(prompt, is_first_turn=False)


def _previous_turns(hook: Hook) -> list[Turn]:
    """From the previous prompt on, as far as the transcript's tail has them."""
    turns = read_tail(Path(hook.transcript)).turns
    if turns and turns[-1].kind == "user":  # this very prompt
        turns = turns[:-1]
    return turns[max((n for n, turn in enumerate(turns) if turn.kind == "user"), default=0) :]


def _subject_to_forget(wish: Wish | None) -> str:
    return wish.subject if wish and wish.kind == "forget" and Statement(wish.subject).words else ""


def _forget(hook: Hook, subject: str) -> None:
    """Searching the log takes too long, so the user is answered first."""
    going = hook.memory.retract(subject, dry_run=True)
    done = [f"dropped {plural(len(going.cards), 'draft')}"] if going.cards else []
    if going.for_review:
        count = plural(len(going.for_review), "shared card")
        done.append(f"muted {count} until you decide in `cmh review`")
    told = " and ".join(done) or "no card on that; it is taken out of the log"
    hook.reply(message=f"Memory: {told}")
    hook.memory.retract(subject)


def _announcement(hook: Hook, found: Selection) -> str:
    full, named = (
        " · ".join(shorten(printable(hit.stored.card.headline), 40) for hit in hits)
        for hits in (found.full, found.named)
    )
    line = "; ".join(filter(None, [full, named and f"named: {named}"]))
    return f"Memory: {line}" if line and hook.workspace.settings.announce else ""


def _record_prompt(hook: Hook, prompt: str, verdicts: list[Verdict], *, is_private: bool) -> None:
    """For `cmh why`. The prompt's words are kept only where sessions are logged."""
    workspace, project, session = hook.workspace, hook.workspace.project, hook.payload.session_id
    if is_private:  # a wish may concern an earlier prompt or a later one
        usage.hide_prompts(hook.db, session)
    if is_private or usage.are_prompts_hidden(hook.db, session):
        excerpt = usage.HIDDEN_PROMPT
    elif project.capture and not project.paused and not workspace.load_settings().unreadable:
        # More is redacted than is kept, so that no secret is cut in two and missed.
        excerpt = shorten(workspace.redact(prompt[: 4 * _EXCERPT_CHARACTERS]), _EXCERPT_CHARACTERS)
    else:
        excerpt = ""
    usage.record_prompt(hook.db, project.id, session, excerpt, verdicts)


def on_stop(hook: Hook) -> None:
    """Score this turn's words now, so that the next prompt need not."""
    hook.focus.note_answer(hook.payload.last_assistant_message or "")
    with hook.retriever(by_meaning=False) as retriever:
        hook.reply()
        hook.focus.score_last_turn(retriever)


def on_tool(hook: Hook) -> None:
    call, tool = hook.payload.tool_input or ToolInput(), hook.payload.tool_name
    file = os.path.join(hook.payload.cwd, call.file_path or call.notebook_path)
    if tool == "ExitPlanMode":
        _answer_tool(hook, Prompt(call.plan or _response(hook, "plan"), is_first_turn=False))
    elif call.command:
        output = f"{_response(hook, 'stdout')}\n{_response(hook, 'stderr')}"
        _answer_tool(hook, Action(call.command, output=output))
    elif tool == "Read" and (opened := _opened_card(hook, file)):
        hook.inject(opened)
    elif path := hook.workspace.relative(file):
        edit = None if tool == "Read" else call.new_string or call.content
        _answer_tool(hook, Action(path=path, edit=edit))
    elif Path(file).match("plans/*.md"):
        _answer_tool(hook, Prompt(call.content, is_first_turn=False))


def on_failure(hook: Hook) -> None:
    if not hook.payload.is_interrupt:
        command = (hook.payload.tool_input or ToolInput()).command
        output = _EXIT_CODE.sub("", hook.payload.error)
        _answer_tool(hook, Action(command, output=output, failed=True))


def _answer_tool(hook: Hook, step: Action | Prompt) -> None:
    """A plan is searched like a prompt."""
    with hook.session.tool_lock:
        with hook.retriever(by_meaning=isinstance(step, Prompt)) as retriever:
            if isinstance(step, Prompt):
                chosen = select.for_prompt(retriever, step, hook.focus, hook.injected())
                hook.focus.move_to(step)
            else:
                chosen = select.for_action(retriever, step, hook.focus, hook.injected())
            found = hook.render(retriever, chosen)
        if not hook.inject(found, _announcement(hook, found)):
            return
    for verdict in render.verdicts(found):
        if verdict.tier:
            verdict.outcome += " at a tool call"
            usage.add_verdict(hook.db, hook.workspace.project.id, hook.payload.session_id, verdict)


def _opened_card(hook: Hook, file: str) -> Selection | None:
    """A named card that Claude reads counts as used, and need not be injected in full."""
    if not file.endswith(".md"):
        return None
    with hook.retriever(by_meaning=False) as retriever:
        for card_id, digest in hook.injected().items():
            stored = None if digest else retriever.index.catalog.get(card_id)
            if stored and str(stored.path) == os.path.realpath(file):
                return Selection([Hit.by_rule(retriever.index, stored)])
    return None


def _response(hook: Hook, name: str) -> str:
    response = hook.payload.tool_response
    value = response.get(name) if isinstance(response, dict) else None
    return value if isinstance(value, str) else ""


def on_compact(hook: Hook) -> None:
    if session := hook.track():
        sessions.queue(hook.db, session, ended=False)
    hook.service.supervisor.tick()


def on_end(hook: Hook) -> None:
    """Queue the session, also in the projects that it left with `/cd`, and start a worker."""
    supervisor = hook.service.supervisor
    sessions.end_everywhere(hook.db, hook.payload.session_id, supervisor.client_of(hook.env).pid)
    if session := hook.track():
        sessions.queue(hook.db, session, ended=True)
    supervisor.tick()


# The argument that hooks/hooks.json gives the hook, Claude Code's name for the event, its handler.
HANDLERS: dict[str, tuple[str, Callable[[Hook], None]]] = {
    "start": ("SessionStart", on_start),
    "subagent": ("SubagentStart", on_subagent),
    "prompt": ("UserPromptSubmit", on_prompt),
    "stop": ("Stop", on_stop),
    "file": ("PostToolUse", on_tool),  # any tool; users' settings hold this name
    "failure": ("PostToolUseFailure", on_failure),
    "compact": ("PreCompact", on_compact),
    "end": ("SessionEnd", on_end),
}
