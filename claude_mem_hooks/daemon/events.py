"""What each hook event is answered with."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from claude_mem_hooks.daemon import health
from claude_mem_hooks.db import prompts
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search import brief, explain, render, select
from claude_mem_hooks.search.actions import Action, for_action
from claude_mem_hooks.search.focus import Focus
from claude_mem_hooks.search.rank import Hit
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.search.select import Prompt, Selection
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import privacy
from claude_mem_hooks.transcripts.reader import read_tail, read_transcript
from claude_mem_hooks.transcripts.speech import own_words, plan_of
from claude_mem_hooks.transcripts.turn import Turn
from claude_mem_hooks.views import Recollection, Verdict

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
            prompts.start_afresh(self.workspace.db, self.payload.session_id)
        with self._retriever() as retriever:
            hits = brief.for_session(retriever, with_handoff=source in ("startup", "clear"))
            recollection = self._present(retriever, self._new(hits), notes)
            return Answer(recollection, *health.line(self.workspace, retriever.index.catalog))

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
                self._explain(prompt, explain.verdicts(chosen, recollection), bool(wish))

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
        self._focus.on_the_way[agent] |= prompts.given_by(recollection)

        def delivered() -> None:
            for card in recollection.cards + recollection.named:
                self._focus.on_the_way[agent].pop(card.id, None)
            db, project = self.workspace.db, self.workspace.project.id
            for verdict in filter(lambda v: v.tier, explain.verdicts(chosen, recollection)):
                verdict.outcome += " at a tool call"
                encoded = msgspec.json.encode(verdict).decode()
                prompts.add_verdict(db, project, self.payload.session_id, encoded)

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

    def _given(self) -> prompts.Given:
        session, agent = self.payload.session_id, self.payload.agent_id
        coming = dict(self._focus.on_the_way[agent])  # first, as they move to the database
        return {**prompts.given(self.workspace.db, session, agent), **coming}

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
            prompts.hide_session(db, session)
        if is_private or prompts.is_hidden(db, session):
            excerpt = prompts.HIDDEN
        prompts.record(db, project.id, session, excerpt, msgspec.json.encode(verdicts).decode())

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
