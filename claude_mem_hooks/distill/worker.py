"""Working through one project's queue, for one account."""

import contextlib
import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.distill import intake, kin, local, model, obstacles, plan, prompt, rules
from claude_mem_hooks.distill.merge import Merger
from claude_mem_hooks.distill.model.calls import ModelError
from claude_mem_hooks.distill.notes import Notes
from claude_mem_hooks.distill.support import supported
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.state import accounts, jobs, notices, sessions
from claude_mem_hooks.state.jobs import Job
from claude_mem_hooks.transcripts.log import Log, Logged
from claude_mem_hooks.workspace import Workspace

BACK_OFF_SECONDS = (5, 30, 120, 600, 3600)
_PARKED_SECONDS = 3600
# The first try is short, so that `local` cards stand in within a minute.
_FIRST_TRY_SECONDS, _LATER_TRY_SECONDS = 50, 240
_FEWEST_TURNS_TO_SPLIT = 4
_NO_KEY = "the key that a session used is not at hand"


class Worker:
    """`workspace` is the main checkout's, so that cards outlive a worktree."""

    def __init__(self, workspace: Workspace, account: str, *, force: bool = False) -> None:
        self._workspace, self._account, self._force = workspace, account, force
        self._db, self._project = workspace.db, workspace.project.id
        self._log = Log(self._db, self._project)
        self._index = Index(workspace.shelves.values())
        self._has_key = accounts.fingerprint(self._db, os.environ) == account
        self._outage: ModelError | None = None

    def run(self, also: Sequence[sessions.Session] = ()) -> None:
        """Do what is due, and these sessions too. Each job gets one try."""
        tried: set[str] = set()
        with self._lock():
            self._take_in(also)
            while not obstacles.to_logging(self._workspace):
                self._log_due_sessions()
                ready = [
                    j
                    for j in jobs.ready(self._db, self._project, self._account)
                    if j.id not in tried
                ]
                if not ready or obstacles.to_distilling(self._workspace):
                    break
                tried.add(ready[0].id)
                self._run_guarded(ready[0])

    def _lock(self) -> AbstractContextManager[None]:
        return files.locked(
            self._workspace.home.state / "locks" / f"{self._project}-{self._account}"
        )

    def _log_due_sessions(self) -> None:
        condition = "due > 0 AND project = ? AND account = ? ORDER BY seen"
        due = sessions.where(self._db, condition, self._project, self._account)
        self._take_in(due)
        for session in due:
            sessions.mark_read(self._db, session)

    def _take_in(self, due: Sequence[sessions.Session]) -> None:
        for session in due:
            try:
                intake.log_session(self._workspace, session)
            except CmhError as error:
                text = f"a session was not logged: {error}; retry with `cmh process --history`"
                notices.post(self._db, self._project, "transcript", text)
                with contextlib.suppress(OSError):  # or an idle session would be queued for ever
                    size = os.stat(session.transcript).st_size
                    sessions.update(self._db, self._project, session.id, read_size=size)
        intake.make_jobs(self._workspace, due, force=self._force)

    def _run_guarded(self, job: Job) -> None:
        try:
            self._run(job)
        except (OSError, CmhError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            self._postpone(job, ModelError(f"cards could not be written: {cause}", "outage"))
            jobs.save(self._db, job)
            self._report(job)

    def _run(self, job: Job) -> None:
        if job.plan:
            with self._workspace.lock():
                self._apply(job)
            return
        turns = self._log.of_job(job.id)
        if not turns:
            jobs.remove(self._db, job)
        elif self._workspace.settings.distiller in (None, "local"):
            self._commit(job, turns, self._extract(turns), stands_in=False)
        elif not self._has_key:
            job.state, job.error = "waiting", _NO_KEY
            self._stand_in(job, turns)
        else:
            try:
                self._commit(job, turns, self._ask(job, turns), stands_in=False)
            except ModelError as error:
                self._recover(job, turns, error)

    def _extract(self, turns: Sequence[Logged]) -> Notes:
        notes = Notes([], [])
        for session in dict.fromkeys(logged.session for logged in turns):
            places = [n for n, logged in enumerate(turns) if logged.session == session]
            own = [turns[n].turn for n in places]
            found = local.extract(own, self._workspace.settings.summary_max_length)
            notes.facts += [replace(f, turn=places[f.turn]) for f in supported(found.facts, own)]
            notes.summaries += [replace(s, turn=places[s.turn]) for s in found.summaries]
        return notes

    def _ask(self, job: Job, turns: Sequence[Logged]) -> Notes:
        if self._outage:  # it would only keep this job's stand-ins waiting
            raise self._outage
        workspace = self._workspace
        self._index.refresh()
        with self._index.without(self._stand_ins(job)):
            existing = kin.for_the_model(self._index, turns)
        project_rules = rules.of_project(workspace.require_checkout().root)
        question = prompt.conversation(turns, existing, project_rules, workspace.redact)
        seconds = _LATER_TRY_SECONDS if job.stand_ins else _FIRST_TRY_SECONDS
        notes = model.ask(workspace, prompt.system(workspace.settings), question, Notes, seconds)
        known = " ".join(filed.card.text for filed in existing)
        facts = list(supported(notes.facts, [logged.turn for logged in turns], known))
        if any(fact.importance >= 3 for fact in notes.facts) and not facts:
            raise ModelError("none of the model's facts was borne out by the conversation", "reply")
        return Notes(notes.summaries, facts)

    def _recover(self, job: Job, turns: list[Logged], error: ModelError) -> None:
        if error.kind == "too long" and len(turns) >= _FEWEST_TURNS_TO_SPLIT:
            with self._db.transaction():
                for half in turns[: len(turns) // 2], turns[len(turns) // 2 :]:
                    intake.add_job(self._workspace, job.account, half)
                jobs.remove(self._db, job)
            return
        if error.kind in ("outage", "timeout", "rejected"):
            self._outage = error
        self._postpone(job, error)
        self._stand_in(job, turns)

    def _postpone(self, job: Job, error: ModelError) -> None:
        job.state, job.error = "queued", str(error)
        if error.kind == "limit":
            job.not_before = time.time() + _PARKED_SECONDS
            return
        job.attempts += 2 if error.kind == "reply" else 1  # a bad reply is paid for
        if error.kind in ("rejected", "too long") or job.attempts > len(BACK_OFF_SECONDS):
            job.state = "failed"
        else:
            job.not_before = time.time() + BACK_OFF_SECONDS[job.attempts - 1]

    def _stand_in(self, job: Job, turns: Sequence[Logged]) -> None:
        if job.stand_ins:
            jobs.save(self._db, job)
        else:
            self._commit(job, turns, self._extract(turns), stands_in=True)
        self._report(job)

    def _report(self, job: Job) -> None:
        kept = "local cards stand in" if job.stand_ins else "the session is kept"
        text = f"{job.error}; {kept} (see `cmh doctor`)"
        notices.post(self._db, self._project, "distilling", text)

    def _stand_ins(self, job: Job) -> list[Filed]:
        """Those that may still be taken back. Any that were committed or built on are ordinary."""
        catalog = self._index.catalog
        cards = filter(None, map(catalog.get, msgspec.json.decode(job.stand_ins or "[]")))
        return [
            f for f in cards if not catalog.successor(f) and plan.is_replaceable(self._workspace, f)
        ]

    def _commit(self, job: Job, turns: Sequence[Logged], notes: Notes, *, stands_in: bool) -> None:
        with self._workspace.lock():
            if len(self._log.of_job(job.id)) != len(turns):  # forgotten meanwhile
                return
            self._index.refresh()
            replaced = self._stand_ins(job)
            with self._index.without(replaced):
                merger = Merger(self._workspace, self._index, job.id, stands_in=stands_in)
                planned = merger.plan(notes, turns)
            planned.removals += [plan.Removal(filed.shelf.kind, filed.name) for filed in replaced]
            job.plan = msgspec.json.encode(planned).decode()
            if jobs.save(self._db, job):
                self._db.flush()
                self._apply(job)

    def _apply(self, job: Job) -> None:
        if obstacle := obstacles.to_distilling(self._workspace):
            raise CmhError(obstacle)
        planned = msgspec.json.decode(job.plan, type=plan.Plan)
        plan.change_files(self._workspace, planned)
        shelves = self._workspace.shelves
        ids = [shelves[write.shelf].id_of(write.name) for write in planned.writes]
        with self._db.transaction():
            plan.change_state(self._workspace, planned)
            if planned.stands_in:
                job.plan, job.stand_ins = "", msgspec.json.encode(ids).decode()
                jobs.save(self._db, job)
            else:
                jobs.remove(self._db, job)
                if not jobs.where(self._db, "project = ? AND error != ''", self._project):
                    notices.withdraw(self._db, self._project, "distilling")
