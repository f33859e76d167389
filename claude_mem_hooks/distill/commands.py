"""Distilling on the user's command, in this process and on its account."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from claude_mem_hooks import dates, files, ipc
from claude_mem_hooks.cards import front_matter, writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.sessions import Log, Logged, Session
from claude_mem_hooks.distill import accounts, consent, ingest, llm, progress, prompt
from claude_mem_hooks.distill.worker import Worker
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import Checkout, find_checkout, run_git
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import Transcript, read_transcript
from claude_mem_hooks.workspace import Workspace

_SESSIONS_AT_ONCE = 4  # few, so that stopping leaves little queued
_FOLDER_NAME_LENGTH = 200  # Claude Code cuts the name of a transcript folder here
_NOTHING_NEW = "nothing new; `cmh process --redo` distils logged sessions again"
# The default model's dollars per million tokens, and the tokens that it writes for a session.
_INPUT_PRICE, _OUTPUT_PRICE, _OUTPUT_TOKENS = 0.10, 0.50, 1500


def distil_files(
    workspace: Workspace, paths: Sequence[Path], *, force: bool
) -> Iterator[tuple[str, str]]:
    """Yields each session's id once it is done, and what came of it."""
    for path in paths:
        if not path.is_file():
            raise CmhError(f"{path} is not a file")
    if paths and not workspace.project.capture:
        editing.create_memory_folder(workspace.require_checkout().main)
    main = _main_workspace(workspace)
    account = accounts.current_fingerprint(main)
    worker = Worker(main, account, force=force)
    consent.skip_turns_said_while_off(main.db)
    for start in range(0, len(paths), _SESSIONS_AT_ONCE):
        group = [_record(workspace, p, account) for p in paths[start : start + _SESSIONS_AT_ONCE]]
        worker.run([session for session, _ in group])
        for session, had_work in group:
            outcome = (sessions.get(main.db, session.project, session.id) or session).outcome
            if outcome and not had_work:
                outcome = _NOTHING_NEW
            yield session.id, outcome or "no card: nothing was said"


def _main_workspace(workspace: Workspace) -> Workspace:
    """The workspace that jobs run in. Raises when something blocks them."""
    workspace.require_checkout()
    workspace.register()
    main = consent.main_workspace(workspace.home, workspace.project.id) or workspace
    if blocker := consent.distilling_blocker(main):
        raise CmhError(f"nothing can be distilled while {blocker}")
    return main


def _record(workspace: Workspace, path: Path, account: str) -> tuple[Session, bool]:
    """Record a transcript's session. Also returns whether any of it is still to be distilled."""
    transcript = read_transcript(path)
    if transcript.size and not transcript.records and not _looks_like_json(path):
        raise CmhError(f"{path} is not a Claude Code transcript")
    db, project, here = workspace.db, workspace.project.id, workspace.require_checkout()
    worktree = _worktree_of(here, transcript)
    known = sessions.get(db, project, transcript.session_id)
    session = Session(
        project=project,
        id=transcript.session_id,
        transcript=str(path.resolve()),
        root=str((worktree or here).root),
        account=account,
        patterns=known.patterns if known else "[]",
        seen=path.stat().st_mtime,
    )
    sessions.record(db, session)
    unfinished = jobs.of_session(db, project, session.id)
    jobs.hand_over(db, account, unfinished)
    if not worktree:  # the user named it, so it counts as this project's
        ingest.log_session(workspace, session, from_anywhere=True)
    return session, bool(_turns_without_job(workspace, transcript) or unfinished)


def _looks_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1000).lstrip().startswith(b"{")


def _turns_without_job(workspace: Workspace, transcript: Transcript) -> list[Turn]:
    log, checkout = Log(workspace.db, workspace.project.id), workspace.require_checkout()
    places = consent.own_places(transcript, checkout, str(checkout.root))
    new = consent.loggable_turns(workspace, transcript, places)
    logged = [each.turn for each in log.undistilled(transcript.session_id)]
    return logged + [turn for turn in new if not turn.rewound]


# The queue


def retry(workspace: Workspace, *, force: bool, this_key: bool) -> None:
    """Make all that is queued due now. `force` also queues what triage passed over."""
    main = _main_workspace(workspace)
    db, project = main.db, main.project.id
    if force:
        for session in sessions.passed_over(db, project):
            ingest.log_session(main, session)
            ingest.make_jobs(main, [session], force=True)
    if this_key:
        jobs.hand_over(db, accounts.current_fingerprint(main), jobs.of_project(db, project))
    jobs.retry_now(db, project)


def queue_running(workspace: Workspace, session_id: str | None) -> None:
    """Queue that session, or if it is not running here, all that are."""
    running = sessions.running(workspace.db, workspace.project.id)
    if not running:
        raise CmhError("no session is running in this project")
    for session in [s for s in running if s.id == session_id] or running:
        sessions.queue(workspace.db, session, ended=False)


def set_paused(workspace: Workspace, paused: bool) -> None:
    """What was said before a pause is logged, and what is said during it never is."""
    workspace.require_checkout()
    workspace.register()
    if blocker := consent.logging_blocker(workspace):
        raise CmhError(blocker)
    for session in sessions.unfinished(workspace.db, workspace.project.id):
        ingest.log_session(workspace, session)
    projects.set_paused(workspace.db, workspace.project.id, paused)


# Past sessions


class History(NamedTuple):
    paths: list[Path]  # oldest first
    cost: str


def past_sessions(workspace: Workspace, *, force: bool = False) -> History:
    """This project's transcripts that have turns worth distilling."""
    checkout = workspace.require_checkout()
    running = {session.id for session in sessions.still_open(workspace.db)}
    consent.skip_turns_said_while_off(workspace.db)
    tokens: dict[Path, int] = {}
    for path in _transcripts(checkout):
        transcript = read_transcript(path)
        if transcript.session_id in running or not _worktree_of(checkout, transcript):
            continue
        if turns := _turns_to_distil(workspace, transcript, force=force):
            tokens[path] = prompt.input_tokens(workspace.settings, turns)
    return History(list(tokens), _cost(workspace, list(tokens.values())))


def _turns_to_distil(workspace: Workspace, transcript: Transcript, *, force: bool) -> list[Turn]:
    db, project, session = workspace.db, workspace.project.id, transcript.session_id
    turns = _turns_without_job(workspace, transcript)
    if not force and progress.skip_reason(turns):
        turns = []
    for job in jobs.of_session(db, project, session):  # of a run that was stopped
        turns += [each.turn for each in Log(db, project).of_job(job.id) if each.session == session]
    return turns


def skipped_since(workspace: Workspace, since: float) -> Path | None:
    """The transcript of this project's latest session, if no hook has seen that session."""
    checkout = workspace.require_checkout()
    recent = [path for path in _transcripts(checkout) if path.stat().st_mtime > since]
    for path in reversed(recent):
        if sessions.get(workspace.db, workspace.project.id, path.stem):
            return None
        was_off = Path(ipc.switches_of(str(path))).exists()
        if not was_off and _worktree_of(checkout, read_transcript(path)):
            return path
    return None


def _transcripts(checkout: Checkout) -> list[Path]:
    """Those in the folders that Claude Code names after this project's worktrees, oldest first."""
    listed = run_git(checkout.root, "worktree", "list", "--porcelain") or ""
    roots = {str(checkout.root), *re.findall(r"^worktree (.*)", listed, re.MULTILINE)}
    names = {re.sub(r"[^A-Za-z0-9]", "-", root)[:_FOLDER_NAME_LENGTH] for root in roots}
    folder = files.claude_folder() / "projects"
    found = {path for name in names for path in folder.glob(f"{name}*/*.jsonl") if path.is_file()}
    return sorted(found, key=lambda path: path.stat().st_mtime)


def _worktree_of(checkout: Checkout, transcript: Transcript) -> Checkout | None:
    """None if it ran in another project. Two can share a transcript folder, so records decide."""
    ran_in = filter(None, map(find_checkout, transcript.places))
    return next(filter(checkout.shares_project, ran_in), None)


def _cost(workspace: Workspace, tokens_by_session: list[int]) -> str:
    """It names who pays, which is this shell's account whichever one the sessions ran on."""
    if not workspace.settings.uses_model:
        return "no model call, so no cost"
    try:
        route = llm.route(workspace)
    except llm.ModelError as error:
        return f"no cost, since it falls back to `local` ({error})"
    read, written = sum(tokens_by_session), len(tokens_by_session) * _OUTPUT_TOKENS
    line = f"about {read:,} input tokens on {route.payer}"
    if route.account.is_login or route.models[0] != Settings().model:
        return line
    dollars = (read * _INPUT_PRICE + written * _OUTPUT_PRICE) / 1e6
    return f"{line}, ${dollars:.3f} with {Settings().model} at Anthropic's price"


class Redo:
    """Distilling the logged sessions again, in place of the automatic cards that they left.

    Cards that anyone has edited, shared, committed, muted or kept private are not touched.
    """

    def __init__(self, workspace: Workspace, *, force: bool) -> None:
        memory_folder = workspace.require_checkout().main / files.MEMORY_FOLDER
        memory_folder.mkdir(exist_ok=True)  # `git clean` may have taken it
        self._workspace = main = _main_workspace(workspace)
        self._turns: dict[str, list[Logged]] = {}  # of each session that is worth distilling
        self._replaced: dict[str, list[StoredCard]] = {}  # by session
        self.without_log: list[StoredCard] = []
        automatic = _automatic_cards(main)
        for session in sessions.of_project(main.db, main.project.id):
            self._add(session.id, automatic[session.id], force=force)
        self.sessions = len(self._turns)
        self.cards = sum(map(len, self._replaced.values()))
        said = ([logged.turn for logged in turns] for turns in self._turns.values())
        self.cost = _cost(main, [prompt.input_tokens(main.settings, turns) for turns in said])

    def _add(self, session: str, cards: list[StoredCard], *, force: bool) -> None:
        turns = Log(self._workspace.db, self._workspace.project.id).not_rewound(session)
        log_start = min((dates.time_of(x.turn.at) for x in turns if x.turn.at), default=0)
        logged = [s for s in cards if turns and s.card.created >= log_start]
        self._replaced[session] = logged
        self.without_log += (s for s in cards if s not in logged and s.card.status == "active")
        if turns and (force or not progress.skip_reason([x.turn for x in turns])):
            self._turns[session] = turns

    def run(self) -> None:
        main, account = self._workspace, accounts.current_fingerprint(self._workspace)
        with main.lock():
            with main.db.transaction():
                for session in self._turns:
                    self._queue(session, account)
                jobs.drop_empty(main.db, main.project.id)
            skipped = (cards for name, cards in self._replaced.items() if name not in self._turns)
            removals = [writer.removal(stored) for cards in skipped for stored in cards]
            main.apply(writer.Plan(removals=removals), resumed=True)
        Worker(main, account).run()

    def _queue(self, session: str, account: str) -> None:
        """The old cards become the jobs' fallback cards, so they stay until new ones exist."""
        main, turns, cards = self._workspace, self._turns[session], self._replaced[session]
        sessions.set_outcome(main.db, main.project.id, session, "", "")
        for chunk in ingest.chunks(turns):
            end, is_last = dates.time_of(chunk[-1].turn.at), chunk[-1] is turns[-1]
            own = [stored for stored in cards if is_last or stored.card.created < end]
            cards = [stored for stored in cards if stored not in own]
            ingest.add_job(main, account, chunk, [stored.id for stored in own] or None)

    def archive(self) -> None:
        """The cards in `without_log`, which cannot be made again."""
        with self._workspace.lock():
            edits = [
                writer.edit(s, front_matter.with_field(writer.text_of(s), "status", "archived"))
                for s in self.without_log
            ]
            self._workspace.apply(writer.Plan(edits))


def _automatic_cards(workspace: Workspace) -> defaultdict[str, list[StoredCard]]:
    """The cards that no person has touched, by session."""
    index, usage = Index(workspace.stores.values()), workspace.usage.every()
    index.refresh()
    found = defaultdict(list)
    for stored in index.catalog:
        used = usage.get(stored.id)
        is_unseen = used and stored.card.source and not used.muted and used.review != "kept"
        if is_unseen and editing.is_replaceable(workspace, stored.store, stored.name):
            found[stored.card.source].append(stored)
    return found
