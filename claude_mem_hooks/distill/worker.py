"""Working through one project's queue, for one account."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import asdict, replace

from claude_mem_hooks import files
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.curation.editing import is_replaceable
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.jobs import Job
from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.distill import (
    Fact,
    Notes,
    Reply,
    accounts,
    consent,
    drafts,
    ingest,
    llm,
    local,
    progress,
    prompt,
)
from claude_mem_hooks.distill.drafts import Drafter
from claude_mem_hooks.distill.grounding import Grounding, Instructions
from claude_mem_hooks.distill.llm.calls import NO_ACCOUNT, Failure, ModelError
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.workspace import Workspace

BACK_OFF_SECONDS = (5, 30, 120, 600, 3600)
_PARKED_SECONDS, _LONGEST_WAIT_SECONDS = 3600, 86_400
_PAID_FOR: tuple[Failure, ...] = ("reply", "timeout")
_FINAL: tuple[Failure, ...] = ("rejected", "too long", "cut off")


def postpone(job: Job, reason: str, kind: Failure = "outage", wait: float = 0) -> None:
    """`wait` is what the server asked for."""
    job.state, job.error = "queued", reason
    if kind == "limit":
        job.not_before = time.time() + _PARKED_SECONDS
        return
    job.attempts += 2 if kind in _PAID_FOR else 1
    if kind in _FINAL or job.attempts > len(BACK_OFF_SECONDS):
        job.state = "failed"
    else:
        seconds = max(BACK_OFF_SECONDS[job.attempts - 1], min(wait, _LONGEST_WAIT_SECONDS))
        job.not_before = time.time() + seconds


CALL_SECONDS = 600.0


def locally(workspace: Workspace, turns: Sequence[Logged]) -> Notes:
    notes, log = Notes([], []), Log(workspace.db, workspace.project.id)
    for session in dict.fromkeys(logged.session for logged in turns):
        places = [n for n, logged in enumerate(turns) if logged.session == session]
        own = [turns[n].turn for n in places]
        found = Grounding(own).checked(Notes([], local.extract(own)))
        notes.facts += [replace(fact, turn=places[fact.turn]) for fact in found.facts]
        if summary := progress.summary([logged.turn for logged in log.of_session(session)]):
            notes.summaries.append(replace(summary, turn=places[-1]))
    return notes


def asked_for(turns: Sequence[Logged]) -> set[int]:
    """The positions of the prompts that say "remember this"."""
    prompts = ((n, logged.turn) for n, logged in enumerate(turns) if logged.turn.kind == "user")
    return {n for n, turn in prompts if local.asks_to_remember(turn.text)}


class Request:
    """Made while the index is at hand, and sent without it."""

    def __init__(self, workspace: Workspace, index: Index, turns: Sequence[Logged]) -> None:
        self._workspace, self._turns = workspace, turns
        settings, said = workspace.settings, [logged.turn for logged in turns]
        cards = prompt.related_cards(index, turns)
        instructions = Instructions(workspace.require_checkout().root, progress.changed_files(said))
        rules = instructions.bearing_on("\n".join(turn.text for turn in said))
        self._system = prompt.system(
            settings, is_bilingual=prompt.is_bilingual(index, turns, settings)
        )
        self._question = prompt.conversation(turns, cards, rules, workspace.redact)
        self._grounding = Grounding(said, " ".join(stored.card.text for stored in cards))

    def send(self) -> Notes:
        reply = llm.ask(self._workspace, self._system, self._question, Reply, CALL_SECONDS)
        facts = [Fact(**asdict(c), personal=c.type == "preference") for c in reply.facts]
        notes = Notes(reply.summaries, facts)
        if self._grounding.is_invented(notes):
            raise ModelError("none of the model's facts was borne out by the conversation", "reply")
        return self._completed(self._grounding.checked(notes))

    def _completed(self, notes: Notes) -> Notes:
        """What the user asked to be remembered does not depend on a model's judgement."""
        if missed := asked_for(self._turns) - {fact.turn for fact in notes.facts}:
            notes.facts += (
                f for f in locally(self._workspace, self._turns).facts if f.turn in missed
            )
        return notes


# A slow answer is waited for, since it is paid for; meanwhile `local` cards stand in.
PATIENCE_SECONDS = 40.0
_FEWEST_TURNS_TO_SPLIT = 4
_NO_KEY = "the account that a session used is not at hand"


class Worker:
    """`workspace` is the main checkout's, so that cards outlive a worktree."""

    def __init__(self, workspace: Workspace, account: str, *, force: bool = False) -> None:
        self._workspace, self._account, self._force = workspace, account, force
        self._db, self._project = workspace.db, workspace.project.id
        self._log = Log(self._db, self._project)
        self._index = Index(workspace.stores.values())
        self._has_key = accounts.current_fingerprint(workspace) == account
        self._outage: ModelError | None = None

    def run(self, also: Sequence[sessions.Session] = ()) -> None:
        """Do what is due, and these sessions too. Each job gets one try."""
        tried: set[str] = set()
        with files.locked(
            self._workspace.home.state / "locks" / f"{self._project}-{self._account}"
        ):
            self._take_in(also)
            while job := next((job for job in self._ready() if job.id not in tried), None):
                tried.add(job.id)
                with self._guarding(job):
                    self._run(job)

    def _ready(self) -> list[Job]:
        if not consent.logging_blocker(self._workspace):
            self._log_due_sessions()
        is_held_up = consent.distilling_blocker(self._workspace)
        return [] if is_held_up else jobs.ready(self._db, self._project, self._account)

    def _log_due_sessions(self) -> None:
        condition = "due > 0 AND project = ? AND account = ? ORDER BY seen"
        due = sessions._select(self._db, condition, self._project, self._account)
        self._take_in(due)
        for session in due:
            sessions.mark_read(self._db, session)

    def _take_in(self, due: Sequence[sessions.Session]) -> None:
        for session in due:
            try:
                ingest.log_session(self._workspace, session)
            except CmhError as error:
                text = f"a session was not logged: {error}; retry with `cmh process --history`"
                projects.post_notice(self._db, self._project, "transcript", text)
                with contextlib.suppress(OSError):  # or an idle session would be queued for ever
                    size = os.stat(session.transcript).st_size
                    sessions.update(self._db, self._project, session.id, read_size=size)
        ingest.make_jobs(self._workspace, due, force=self._force)

    @contextlib.contextmanager
    def _guarding(self, job: Job) -> Iterator[None]:
        """Whatever goes wrong with one job, it does not stay in the way of the others."""
        try:
            yield
        except (OSError, CmhError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            postpone(job, f"cards could not be written: {cause}")
            jobs.save(self._db, job)
            self._report(job)
        except Exception as error:
            postpone(job, f"distilling failed with {type(error).__name__}")
            jobs.save(self._db, job)
            raise

    def _run(self, job: Job) -> None:
        if job.plan:
            with self._workspace.lock():
                self._resume(job)
            return
        turns = self._log.of_job(job.id)
        if not turns:
            jobs.remove(self._db, job)
        elif self._workspace.settings.distiller in (None, "local"):
            self._commit(job, turns, locally(self._workspace, turns), stands_in=False)
        elif not self._has_key:
            job.state, job.error = "waiting", _NO_KEY
            self._stand_in(job, turns)
            self._report(job)
        else:
            try:
                self._commit(job, turns, self._ask(job, turns), stands_in=False)
            except ModelError as error:
                self._recover(job, turns, error)

    def _ask(self, job: Job, turns: Sequence[Logged]) -> Notes:
        if self._outage:  # it would only keep this job's stand-ins waiting
            raise self._outage
        if asked_for(turns):  # "remember this" does not wait for a model
            self._stand_in(job, turns)
        self._index.refresh()
        with self._index.without(self._stand_ins()):
            request = Request(self._workspace, self._index, turns)
        with _meanwhile(lambda: self._stand_in_for_all(job, turns)):
            return request.send()

    def _stand_in_for_all(self, running: Job, turns: Sequence[Logged]) -> None:
        self._stand_in(running, turns)
        for job in self._ready():
            if job.id != running.id and not (job.plan or job.stand_ins):
                with self._guarding(job):
                    self._stand_in(job, self._log.of_job(job.id))

    def _recover(self, job: Job, turns: list[Logged], error: ModelError) -> None:
        if error.kind == "too long" and len(turns) >= _FEWEST_TURNS_TO_SPLIT:
            with self._db.transaction():
                for half in turns[: len(turns) // 2], turns[len(turns) // 2 :]:
                    last = ingest.add_job(self._workspace, job.account, half)
                last.stand_ins = job.stand_ins
                jobs.save(self._db, last)
                jobs.remove(self._db, job)
            return
        if error.kind in ("outage", "timeout", "rejected"):
            self._outage = error
        postpone(job, str(error), error.kind, error.wait)
        self._stand_in(job, turns)
        self._report(job)

    def _stand_in(self, job: Job, turns: Sequence[Logged]) -> None:
        if job.stand_ins:
            jobs.save(self._db, job)
        else:
            self._commit(job, turns, locally(self._workspace, turns), stands_in=True)

    def _report(self, job: Job) -> None:
        if job.error.startswith(NO_ACCOUNT):  # it is the same after every session
            if self._db.get("told_no_account", job.error):
                return
            self._db.put("told_no_account", True, job.error)
        kept = "local cards stand in" if job.stand_ins else "the session is kept"
        text = f"{job.error}; {kept} (see `cmh doctor`)"
        projects.post_notice(self._db, self._project, "distilling", text)

    def _stand_ins(self) -> list[StoredCard]:
        """Of all jobs, those that may still be taken back. No new card may lean on one."""
        catalog, queued = self._index.catalog, jobs._select(self._db, "project = ?", self._project)
        listed = filter(None, (catalog.get(name) for job in queued for name in _stand_in_ids(job)))
        ours = {
            stored
            for stored in listed
            if stored.card.source and is_replaceable(self._workspace, stored.store, stored.name)
        }
        # One that another card has replaced stays, or its job would bring the old fact back.
        return [
            s for s in ours if s.card.type == "session" or ours.issuperset(catalog.successors(s))
        ]

    def _commit(self, job: Job, turns: Sequence[Logged], notes: Notes, *, stands_in: bool) -> None:
        with self._workspace.lock():
            if len(self._log.of_job(job.id)) != len(turns):  # forgotten meanwhile
                return
            self._index.refresh()
            hidden, own = [] if stands_in else self._stand_ins(), _stand_in_ids(job)
            with self._index.without(hidden):
                drafter = Drafter(self._workspace, self._index, stands_in=stands_in)
                planned = drafter.plan(notes, turns)
            planned.removals += (writer.removal(stored) for stored in hidden if stored.id in own)
            job.plan = msgspec.json.encode(planned).decode()
            if jobs.save(self._db, job):
                self._db.flush()
                self._apply(job)

    def _resume(self, job: Job) -> None:
        # Read again under the lock: `forget` takes a plan back.
        if jobs._select(self._db, "id = ? AND plan = ?", job.id, job.plan):
            drafts.clear_leftovers(
                self._workspace, msgspec.json.decode(job.plan, type=drafts.JobPlan)
            )
            self._apply(job)

    def _apply(self, job: Job) -> None:
        if obstacle := consent.distilling_blocker(self._workspace):
            raise CmhError(obstacle)
        planned = msgspec.json.decode(job.plan, type=drafts.JobPlan)
        stores = self._workspace.stores
        ids = [stores[write.shelf].id_of(write.name) for write in planned.writes if write.generated]
        with self._db.transaction():
            drafts.apply_plan(self._workspace, planned)
            if planned.stands_in:
                job.plan, job.stand_ins = "", msgspec.json.encode(ids).decode()
                jobs.save(self._db, job)
            else:
                jobs.remove(self._db, job)
                if not jobs._select(self._db, "project = ? AND error != ''", self._project):
                    projects.withdraw_notice(self._db, self._project, "distilling")


def _stand_in_ids(job: Job) -> list[str]:
    return msgspec.json.decode(job.stand_ins or "[]", type=list[str])


@contextlib.contextmanager
def _meanwhile(chore: Callable[[], None]) -> Iterator[None]:
    """Do the chore each time that the block has taken another `PATIENCE_SECONDS`."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(PATIENCE_SECONDS):
            chore()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            over.set()
            repeating.result()
