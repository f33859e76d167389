"""What each hook event is answered with."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from claude_mem_hooks.daemon import health
from claude_mem_hooks.db import prompts
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search import brief, drift, injection, query
from claude_mem_hooks.search.ranking import Hit
from claude_mem_hooks.search.retriever import is_news
from claude_mem_hooks.text import plural, printable, shorten
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import privacy
from claude_mem_hooks.transcripts.reader import read_tail, read_transcript
from claude_mem_hooks.transcripts.speech import is_machine_prompt, own_words
from claude_mem_hooks.views import Recollection

# With no subject of its own, such a prompt is about what has just gone wrong.
_FIX_IT = re.compile(
    r"\b(?:fix|why|debug|solve)\b|修|为什么|為什麼|为啥|怎么回事|怎麼回事|解决|解決", re.I
)
_ERROR_CHARACTERS = 20_000


class ToolInput(msgspec.Struct):
    file_path: str = ""
    notebook_path: str = ""


class ContextWindow(msgspec.Struct):
    context_window_size: int = 0


class Payload(msgspec.Struct):
    session_id: str = ""
    transcript_path: str | None = None
    cwd: str = ""
    agent_id: str = ""
    source: str = ""
    prompt: str = ""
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
    def __init__(self, memory: Memory, payload: Payload) -> None:
        self.memory, self.workspace, self.payload = memory, memory.workspace, payload

    def start(self) -> Answer:
        notes = self._working_memory() if self.payload.source == "compact" else []
        if self.payload.source in ("compact", "clear"):
            prompts.start_afresh(self.workspace.db, self.payload.session_id)
        with self.memory.retriever() as retriever:
            if self.payload.source in ("startup", "clear"):
                stopped = brief.handoff(self.workspace, retriever.now)
                notes = [injection.note_block("where work stopped", stopped)] if stopped else []
            hits = self._new(brief.cards(retriever, self._folder()))
            recollection = self.memory.present(retriever, hits, notes)
            return Answer(recollection, *health.line(self.workspace, retriever.index.catalog))

    def prompt(self) -> Answer:
        prompt = self.payload.prompt
        if not prompt.strip() or is_machine_prompt(prompt):
            return Answer()
        wish = privacy.wish_of(own_words(prompt))
        if wish and wish.kind == "forget" and Statement(wish.subject).words:
            return self._forget(wish.subject)
        asked = self._with_its_subject(prompt)
        recollection = self.memory.preview(asked, folder=self._folder(), given=self._given())
        return self._announce(
            recollection, lambda: self._explain(recollection, is_private=bool(wish))
        )

    def _forget(self, subject: str) -> Answer:
        """The log takes too long to search, so the user is answered first."""
        going = self.memory.retract(subject, dry_run=True)
        done = [f"dropped {plural(len(going.cards), 'draft')}"] * bool(going.cards)
        if going.for_review:
            count = plural(len(going.for_review), "shared card")
            done.append(f"muted {count} until you decide in `cmh review`")
        told = " and ".join(done) or "no card on that; it is taken out of the log"
        return Answer(message=f"Memory: {told}", delivered=lambda: self.memory.retract(subject))

    def file(self) -> Answer:
        named = self.payload.tool_input or ToolInput()
        path = self.workspace.relative(
            Path(self.payload.cwd, named.file_path or named.notebook_path)
        )
        if not path:
            return Answer()
        with self.memory.retriever(by_meaning=False) as retriever:
            names = [path, *drift.Drift(self.workspace).former_names(path)]
            hits = retriever.citing(names, self._given())
            return self._announce(self.memory.present(retriever, hits))

    def failure(self) -> Answer:
        if self.payload.is_interrupt:
            return Answer()
        output = re.sub(r"\AExit code \d+\n?", "", self.payload.error)[-_ERROR_CHARACTERS:]
        with self.memory.retriever(by_meaning=False) as retriever:
            hits, _ = retriever.choose(query.parse_output(output), self._folder(), self._given())
            # Nobody asked, so only a card that knows this very error is worth the interruption.
            known = [hit for hit in hits if hit.knows_the_error]
            return self._announce(self.memory.present(retriever, known))

    def subagent(self) -> Answer:
        with self.memory.retriever(by_meaning=False) as retriever:
            hits = self._new(brief.for_subagent(retriever, self._folder()))
            return Answer(self.memory.present(retriever, hits))

    def _new(self, hits: list[Hit]) -> list[Hit]:
        given = self._given()
        return [hit for hit in hits if is_news(hit.stored, given)]

    def _given(self) -> prompts.Given:
        return prompts.given(self.workspace.db, self.payload.session_id, self.payload.agent_id)

    def _folder(self) -> str:
        return self.workspace.relative(self.payload.cwd)

    def _with_its_subject(self, prompt: str) -> str:
        if len(prompt) > 80 or not _FIX_IT.search(prompt) or query.parse(prompt).has_topic:
            return prompt
        turns = read_tail(Path(self.payload.transcript_path or "")).turns
        if turns and turns[-1].kind == "user":  # this very prompt
            turns = turns[:-1]
        asked = max((n for n, turn in enumerate(turns) if turn.kind == "user"), default=0)
        commands = [turn for turn in turns[asked:] if turn.kind == "command"]
        if commands and commands[-1].failed:
            return f"{prompt}\n```\n{commands[-1].error}\n```"
        return turns[-1].text[-400:] if turns and turns[-1].kind == "assistant" else prompt

    def _announce(
        self, recollection: Recollection, delivered: Callable[[], object] = lambda: None
    ) -> Answer:
        titles = " · ".join(shorten(printable(card.title), 40) for card in recollection.cards)
        wanted = titles and self.workspace.settings.announce
        return Answer(recollection, f"Memory: {titles}" if wanted else "", delivered)

    def _explain(self, recollection: Recollection, *, is_private: bool) -> None:
        """Keep the verdicts for `cmh why`; the prompt's words only where sessions are logged."""
        project, loaded = self.workspace.project, self.workspace.load_settings()
        logged = project.capture and not project.paused and not loaded.unreadable
        db, session, prompt = self.workspace.db, self.payload.session_id, self.payload.prompt
        excerpt = shorten(self.workspace.redact(prompt[:600]), 80) if logged else ""
        # A wish may concern an earlier prompt or a later one, and any of them may echo it.
        if is_private := is_private or "<private" in prompt.lower():
            prompts.hide_session(db, session)
        if is_private or prompts.is_hidden(db, session):
            excerpt = prompts.HIDDEN
        verdicts = msgspec.json.encode(recollection.verdicts).decode()
        prompts.record(db, project.id, session, excerpt, verdicts)

    def _working_memory(self) -> list[injection.Block]:
        from claude_mem_hooks.distill import ingest, progress

        found, path = self.workspace.checkout, Path(self.payload.transcript_path or "")
        if not found or not self.workspace.project.capture or not path.is_file():
            return []
        transcript = read_transcript(path)
        recent = msgspec.structs.replace(transcript, turns=progress.telling(transcript.turns))
        text = progress.working_memory(ingest.clean(self.workspace, recent, found.root))
        return [injection.note_block("this session before the compaction", text)] if text else []
