"""Working through one project's queue, for one account. `db/jobs.py` draws a job's states.

While the model is not available, a job gets fallback cards from `local`. The model's cards replace
them later.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation.editing import is_replaceable
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.jobs import Job
from claude_mem_hooks.db.sessions import Log, Logged
from claude_mem_hooks.distill import (
    Notes,
    accounts,
    consent,
    drafts,
    ingest,
    llm,
    local,
    progress,
    prompt,
)
from claude_mem_hooks.distill.calls import Failure, ModelError
from claude_mem_hooks.distill.grounding import Grounding
from claude_mem_hooks.distill.local import statements
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

CALL_SECONDS = 600.0
PATIENCE_SECONDS = 40.0  # then fallback cards are written; the answer is still waited for
_BACK_OFF_SECONDS = (5, 30, 120, 600, 3600)
_LIMIT_SECONDS, _LONGEST_WAIT_SECONDS = 3600, 86_400
_FEWEST_TURNS_TO_SPLIT = 4
_PAID_FOR: tuple[Failure, ...] = ("reply", "timeout")  # so each counts as two tries
_FINAL: tuple[Failure, ...] = ("rejected", "no account", "too long", "cut off")
_AFFECTS_ALL_JOBS: tuple[Failure, ...] = ("outage", "timeout", "rejected", "no account")


class Worker:
    """`workspace` is the main checkout's, so that cards outlive a worktree."""

    def __init__(self, workspace: Workspace, account: str, *, force: bool = False) -> None:
        self._workspace, self._account, self._force = workspace, account, force
        self._db, self._project = workspace.db, workspace.project.id
        self._log = Log(self._db, self._project)
        self._index = Index(workspace.stores.values())
        self._has_account = accounts.current_fingerprint(workspace) == account
        self._outage: ModelError | None = None

    def run(self, also: Sequence[sessions.Session] = ()) -> None:
        """Do what is due, and these sessions too. Each job gets one try."""
        tried: set[str] = set()
        lock = self._workspace.home.state / "locks" / f"{self._project}-{self._account}"
        with files.locked(lock):
            self._ingest(also)
            self._ingest_due()
            while job := next((job for job in self._ready() if job.id not in tried), None):
                tried.add(job.id)
                with self._recording_failure(job):
                    self._run(job)
                self._ingest_due()

    def _ready(self) -> list[Job]:
        is_blocked = consent.distilling_blocker(self._workspace)
        return [] if is_blocked else jobs.ready(self._db, self._project, self._account)

    def _ingest_due(self) -> None:
        if consent.logging_blocker(self._workspace):
            return
        due = sessions.due(self._db, self._project, self._account)
        self._ingest(due)
        for session in due:
            sessions.mark_read(self._db, session)

    def _ingest(self, due: Sequence[sessions.Session]) -> None:
        for session in due:
            try:
                ingest.log_session(self._workspace, session)
            except CmhError as error:
                text = f"a session was not logged: {error}; retry with `cmh process --history`"
                projects.post_notice(self._db, self._project, "transcript", text)
                with contextlib.suppress(OSError):  # or an idle session would be queued for ever
                    sessions.set_read_size(self._db, session, os.stat(session.transcript).st_size)
        ingest.make_jobs(self._workspace, due, force=self._force)

    def _run(self, job: Job) -> None:
        turns = self._log.of_job(job.id)
        if job.state == "writing":
            with self._workspace.lock():
                self._apply_plan(job.id, after_a_crash=True)
        elif not turns:
            jobs.remove(self._db, job.id)
        elif not self._workspace.settings.uses_model:
            self._write(job.id, turns, _local_notes(self._log, turns))
        elif not self._has_account:
            self._fall_back(job.id)
            jobs.wait_for_account(self._db, job.id, "the session's account is not available")
            self._tell_user(job.id)
        else:
            try:
                self._write(job.id, turns, self._model_notes(job, turns))
            except ModelError as error:
                self._recover(job, turns, error)

    def _model_notes(self, job: Job, turns: Sequence[Logged]) -> Notes:
        if self._outage:  # another call would only delay this job's fallback cards
            raise self._outage
        if to_remember := _requests_to_remember(turns):  # these do not wait for a model
            self._fall_back(job.id)
        self._index.refresh()
        with self._index.without(self._replaceable_fallback_cards()):
            request = prompt.build(self._workspace, self._index, turns)
        with _every(PATIENCE_SECONDS, self._fall_back_for_all):
            reply = llm.ask(self._workspace, request.system, request.question, Notes, CALL_SECONDS)
        grounding = Grounding([logged.turn for logged in turns], request.known)
        if grounding.is_invented(reply):
            raise ModelError("none of the model's facts was found in the conversation", "reply")
        notes = grounding.checked(reply)
        if missed := to_remember - {fact.turn for fact in notes.facts}:
            notes.facts += (f for f in _local_notes(self._log, turns).facts if f.turn in missed)
        return notes

    # Writing cards

    def _write(
        self, job_id: str, turns: Sequence[Logged], notes: Notes, *, is_fallback: bool = False
    ) -> None:
        """The plan is saved before it is applied, so that a crash costs no second model call."""
        with self._workspace.lock():
            job = jobs.get(self._db, job_id)
            if not job or len(self._log.of_job(job_id)) != len(turns):  # forgotten meanwhile
                return
            self._index.refresh()
            hidden = [] if is_fallback else self._replaceable_fallback_cards()
            with self._index.without(hidden):
                drafter = drafts.Drafter(self._workspace, self._index, is_fallback=is_fallback)
                plan = drafter.plan(notes, turns)
            own = job.fallback_cards or []
            plan.removals += (writer.removal(stored) for stored in hidden if stored.id in own)
            jobs.begin_writing(self._db, job_id, msgspec.json.encode(plan).decode())
            self._db.flush()
            self._apply_plan(job_id)

    def _apply_plan(self, job_id: str, *, after_a_crash: bool = False) -> None:
        """Call it under the project's lock, since `forget` may cancel a plan."""
        job = jobs.get(self._db, job_id)
        if not job or job.state != "writing":
            return
        if blocker := consent.distilling_blocker(self._workspace):
            raise CmhError(blocker)
        plan, stores = msgspec.json.decode(job.plan, type=drafts.JobPlan), self._workspace.stores
        if after_a_crash:
            drafts.clear_leftovers(self._workspace, plan)
        with self._db.transaction():
            drafts.apply_plan(self._workspace, plan)
            if plan.is_fallback:
                ids = [stores[w.store].id_of(w.name) for w in plan.writes if w.generated]
                jobs.keep_fallback_cards(self._db, job_id, ids)
                return
            jobs.remove(self._db, job_id)
            if not any(other.error for other in jobs.of_project(self._db, self._project)):
                projects.withdraw_notice(self._db, self._project, "distilling")

    def _fall_back(self, job_id: str) -> None:
        """Write fallback cards, if the job has no cards yet."""
        if (job := jobs.get(self._db, job_id)) and job.state == "queued":
            turns = self._log.of_job(job_id)
            self._write(job_id, turns, _local_notes(self._log, turns), is_fallback=True)

    def _fall_back_for_all(self) -> None:
        """The other jobs, and sessions that end meanwhile, are held up by a slow call too."""
        self._ingest_due()
        for job in self._ready():
            with self._recording_failure(job):
                self._fall_back(job.id)

    def _replaceable_fallback_cards(self) -> list[StoredCard]:
        """Those of every job. They will go, so a new card must not repeat or replace one."""
        catalog, unfinished = self._index.catalog, jobs.of_project(self._db, self._project)
        ids = (card_id for job in unfinished for card_id in job.fallback_cards or [])
        ours = {
            stored
            for stored in filter(None, map(catalog.get, ids))
            if stored.card.source and is_replaceable(self._workspace, stored.store, stored.name)
        }
        # One that another card has replaced stays, or its job would bring the old fact back.
        return [
            s for s in ours if s.card.type == "session" or ours.issuperset(catalog.successors(s))
        ]

    # Failures

    @contextlib.contextmanager
    def _recording_failure(self, job: Job) -> Iterator[None]:
        """Whatever goes wrong with one job, it does not stay in the way of the others."""
        try:
            yield
        except (OSError, CmhError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            self._back_off(job, f"cards could not be written: {cause}")
            self._tell_user(job.id)
        except Exception as error:
            self._back_off(job, f"distilling failed with {type(error).__name__}")
            raise

    def _recover(self, job: Job, turns: list[Logged], error: ModelError) -> None:
        if error.kind == "too long" and len(turns) >= _FEWEST_TURNS_TO_SPLIT:
            self._split(job.id, turns)
            return
        if error.kind in _AFFECTS_ALL_JOBS:
            self._outage = error
        self._fall_back(job.id)
        self._back_off(job, str(error), error.kind, error.wait)
        self._tell_user(job.id)

    def _split(self, job_id: str, turns: list[Logged]) -> None:
        """The fallback cards stay until the second half is done."""
        middle = len(turns) // 2
        with self._db.transaction():
            if job := jobs.get(self._db, job_id):
                ingest.add_job(self._workspace, job.account, turns[:middle])
                ingest.add_job(self._workspace, job.account, turns[middle:], job.fallback_cards)
                jobs.remove(self._db, job_id)

    def _back_off(self, job: Job, error: str, kind: Failure = "outage", wait: float = 0) -> None:
        """Try the job later, or give it up. `wait` is what the server asked for."""
        attempts = job.attempts
        if kind != "limit":  # a limit lifts by itself, so it uses up no try
            attempts += 2 if kind in _PAID_FOR else 1
        with self._db.transaction():
            jobs.record_failure(self._db, job.id, error, kind, attempts)
            if kind == "limit":
                jobs.postpone(self._db, job.id, _LIMIT_SECONDS)
            elif kind in _FINAL or attempts > len(_BACK_OFF_SECONDS):
                jobs.give_up(self._db, job.id)
            else:
                seconds = max(_BACK_OFF_SECONDS[attempts - 1], min(wait, _LONGEST_WAIT_SECONDS))
                jobs.postpone(self._db, job.id, seconds)

    def _tell_user(self, job_id: str) -> None:
        job = jobs.get(self._db, job_id)
        if not job or not job.error:
            return
        if job.failure == "no account":  # told once, as it is the same after every session
            if self._db.get("told_no_account", job.error):
                return
            self._db.put("told_no_account", True, job.error)
        kept = "`local` made the cards for now" if job.has_cards else "the session is kept"
        text = f"{job.error}; {kept} (see `cmh doctor`)"
        projects.post_notice(self._db, self._project, "distilling", text)


def _local_notes(log: Log, turns: Sequence[Logged]) -> Notes:
    notes = Notes()
    for session in dict.fromkeys(logged.session for logged in turns):
        places = [n for n, logged in enumerate(turns) if logged.session == session]
        own = [turns[n].turn for n in places]
        found = Grounding(own).checked(Notes(facts=local.extract(own)))
        notes.facts += [replace(fact, turn=places[fact.turn]) for fact in found.facts]
        if summary := progress.summary([logged.turn for logged in log.of_session(session)]):
            notes.summaries.append(replace(summary, turn=places[-1]))
    return notes


def _requests_to_remember(turns: Sequence[Logged]) -> set[int]:
    """The positions of the prompts that say "remember this"."""
    prompts = ((n, logged.turn) for n, logged in enumerate(turns) if logged.turn.kind == "user")
    return {n for n, turn in prompts if statements.asks_to_remember(turn.text)}


@contextlib.contextmanager
def _every(seconds: float, task: Callable[[], None]) -> Iterator[None]:
    """Run the task in a thread, each time that the block has taken this much longer."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            task()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            over.set()
            repeating.result()
