"""From a transcript into the redacted log, and from the log into jobs."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import dates
from claude_mem_hooks.cards.records import is_auto_memory
from claude_mem_hooks.curation import importing
from claude_mem_hooks.curation.editing import Editor
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.db.purge import Tombstones
from claude_mem_hooks.db.sessions import Log, Logged, Session
from claude_mem_hooks.distill import consent, progress
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import Checkout
from claude_mem_hooks.redaction import redact_together
from claude_mem_hooks.review.forget import Forgetting
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import both_ends, tokens
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn, privacy
from claude_mem_hooks.transcripts.turns import Transcript, locate, read_transcript
from claude_mem_hooks.transcripts.wishes import wish_of
from claude_mem_hooks.workspace import Workspace

JOB_CHARACTERS = 60_000
# How much of a turn a model reads; the log keeps more, for searching.
READ_CHARACTERS = {
    "plan": 4000,
    "subagent": 2000,
    "todos": 1000,
    "user": 4000,
    "assistant": 2000,
    "command": 200,
    "edit": 300,
}
_LOGGED_CHARACTERS = 20_000
_SHORT_SESSION, _MOST_SESSIONS_IN_A_CALL = 6000, 4
_MANY_RECORDS = 20  # with this many and no turn, the format has probably changed
_OPENING_TURNS, _RECENT_TURNS, _LONGEST_TURN = 10, 400, 8000
_PATH_START = r"(?<![\w./~*)\]}-])(?:file://)?(?!//)"


def log_session(workspace: Workspace, session: Session, *, from_anywhere: bool = False) -> None:
    """Log the new turns that may be stored. The others are passed over for good."""
    db, log = workspace.db, Log(workspace.db, session.project)
    try:
        if not (path := locate(session.transcript)):  # a session without a prompt has none
            return
        transcript = read_transcript(path)
    except OSError as error:
        raise CmhError(f"cannot read {session.transcript}: {error.strerror}") from None
    if not transcript.turns and transcript.records >= _MANY_RECORDS:
        text = f"no turns could be read from {path}; try upgrading claude-mem-hooks"
        projects.post_notice(db, session.project, "transcript", text)
    consent.skip_turns_said_while_off(db)
    own = consent.own_places(transcript, workspace.require_checkout(), session.root)
    places = [*transcript.places, ""] if from_anywhere else own
    wanted = {turn.id for turn in consent.loggable_turns(workspace, transcript, places)}
    cleaned = []
    if wanted:
        here = replace(transcript, cwd=places[0])
        cleaned = _clean(workspace, here, Path(session.root), json.loads(session.patterns))
        _honour_wishes(workspace, session.id, transcript.turns, cleaned, wanted)
        _import_auto_memory(workspace, session.id, transcript.turns, wanted)
    with db.transaction():
        _append(workspace, session.id, [turn for turn in cleaned if turn.id in wanted])
        log.skip(session.id, transcript.turns)
        log.withdraw(turn for turn in transcript.turns if turn.rewound)
        sessions.set_read_size(db, session, transcript.size)


def _append(workspace: Workspace, session: str, turns: list[Turn]) -> None:
    """Without what has been forgotten since it was said."""
    tombstones = Tombstones.load(workspace.db, workspace.project.id)
    kept = (tombstones.since(dates.time_of(t.at)).removed_from_turn(t, session) for t in turns)
    Log(workspace.db, workspace.project.id).append(session, (t for t in kept if t.text.strip()))


def _honour_wishes(
    workspace: Workspace, session: str, said: list[Turn], cleaned: list[Turn], new: set[str]
) -> None:
    """A new message may take back what is logged already, and has become a card."""
    prompts = [turn for turn in said if turn.kind == "user" and turn.id in new and not turn.rewound]
    wishes = [(turn, wish) for turn in prompts if (wish := wish_of(turn.text))]
    if not wishes:
        return
    index = Index(workspace.stores.values())
    with workspace.lock():
        index.refresh()
        editor = Editor(workspace, index)
        if taken_back := _taken_back(workspace, session, cleaned):
            Forgetting(editor, unattended=True).select_turns(taken_back).carry_out()
        for turn, wish in wishes:
            if wish.kind == "forget" and Statement(wish.subject).words:
                forgetting = Forgetting(editor, unattended=True)
                forgetting.select_subject(wish.subject, dates.time_of(turn.at)).carry_out()


def _import_auto_memory(
    workspace: Workspace, session: str, said: list[Turn], new: set[str]
) -> None:
    """The notes that the session wrote. They skip the privacy filter, so any wish excludes them."""
    edits = (turn for turn in said if turn.kind == "edit" and turn.id in new and not turn.rewound)
    outside = {Path(turn.text): turn for turn in edits if not workspace.relative(turn.text)}
    written = [p for p in outside if p.suffix == ".md" and p.is_file() and is_auto_memory(p.parent)]
    if not written or any(privacy.is_wish(turn.text) for turn in said if turn.kind == "user"):
        return
    for path in written:
        importing.import_auto_memory(workspace, path, session, outside[path].at)


def _taken_back(workspace: Workspace, session: str, cleaned: list[Turn]) -> list[Logged]:
    """The logged turns that hold words which may no longer be kept."""
    allowed = {turn.id: set(tokens.words(turn.text)) for turn in cleaned}
    return [
        logged
        for logged in Log(workspace.db, workspace.project.id).of_session(session)
        if not set(tokens.words(logged.turn.text)) <= allowed.get(logged.turn.id, set())
    ]


def working_memory(workspace: Workspace, path: Path) -> str:
    """A session's start waits for this, so it reads only the opening and the recent turns."""
    transcript = read_transcript(path)
    kept = [turn for turn in transcript.turns if not turn.rewound]
    recent = [t for t in kept[_OPENING_TURNS:][-_RECENT_TURNS:] if len(t.text) < _LONGEST_TURN]
    excerpt = replace(transcript, turns=kept[:_OPENING_TURNS] + recent)
    return progress.working_memory(_clean(workspace, excerpt, workspace.require_checkout().root))


def _clean(
    workspace: Workspace, transcript: Transcript, root: Path, patterns: Sequence[str] = ()
) -> list[Turn]:
    """Without what is private, redacted, and with paths from the repo's root."""
    checkout = workspace.require_checkout()
    # A transcript from elsewhere is distilled as if its folder were this project.
    foreign = transcript.cwd and Checkout(root).relative(transcript.cwd) is None
    base = Path(transcript.cwd) if foreign else root
    kept = privacy.filter_turns(transcript.turns)
    turns = _portable(kept, Checkout(base, checkout.git_dir, checkout.common_dir))
    every_pattern = list(dict.fromkeys([*patterns, *workspace.settings.redact_patterns]))
    return _redacted(turns, every_pattern)


def _portable(turns: Sequence[Turn], place: Checkout) -> list[Turn]:
    """With relative paths. An edit outside the project is left out."""
    paths = {turn.cwd for turn in turns} | {turn.text for turn in turns if turn.kind == "edit"}
    relative = {path: place.relative(path) or "" for path in paths}
    in_project, in_home = _paths_under(place.root), _paths_under(Path.home())

    def shortened(text: str) -> str:
        return in_home.sub("~/", in_project.sub("", text))

    return [
        replace(
            turn,
            text=relative[turn.text] if turn.kind == "edit" else shortened(turn.text),
            error=shortened(turn.error),
            cwd=relative[turn.cwd],
        )
        for turn in turns
        if turn.kind != "edit" or relative[turn.text]
    ]


def _paths_under(folder: Path) -> re.Pattern[str]:
    """Only where a path begins: with the folder `/app`, `src/app/` and URLs stay as they are."""
    return re.compile(_PATH_START + re.escape(f"{folder}/"), re.ASCII)


def _redacted(turns: list[Turn], patterns: list[str]) -> list[Turn]:
    branches = list({turn.branch for turn in turns})
    texts = [*(turn.text for turn in turns), *(turn.error for turn in turns), *branches]
    redacted = redact_together(texts, patterns)
    branch_names = dict(zip(branches, redacted[2 * len(turns) :], strict=True))
    return [
        replace(
            turn,
            text=both_ends(text, _LOGGED_CHARACTERS),
            error=error,
            branch=branch_names[turn.branch],
        )
        for turn, text, error in zip(turns, redacted, redacted[len(turns) :], strict=False)
    ]


def make_jobs(workspace: Workspace, read: Sequence[Session], *, force: bool) -> None:
    """Queue what is worth distilling. Short sessions share a job, to save model calls."""
    if not read:
        return
    db, project = workspace.db, workspace.project.id
    short: list[list[Logged]] = []
    with workspace.lock():  # two accounts' workers must not both take one turn
        for session in read:
            if not (turns := Log(db, project).undistilled(session.id)):
                continue
            if not force and (reason := progress.skip_reason([logged.turn for logged in turns])):
                # The turns keep no job, so they are judged again if the session goes on.
                sessions.set_outcome(db, project, session.id, "no_card", f"no card: {reason}")
            elif workspace.settings.uses_model and sum(map(_read_size, turns)) < _SHORT_SESSION:
                short.append(turns)
            else:
                for chunk in chunks(turns):
                    add_job(workspace, session.account, chunk)
        for start in range(0, len(short), _MOST_SESSIONS_IN_A_CALL):
            group = short[start : start + _MOST_SESSIONS_IN_A_CALL]
            add_job(workspace, read[0].account, [logged for turns in group for logged in turns])


def add_job(
    workspace: Workspace, account: str, turns: list[Logged], fallback_cards: list[str] | None = None
) -> None:
    positions = [logged.position for logged in turns]
    jobs.add(workspace.db, workspace.project.id, account, positions, fallback_cards)


def _read_size(logged: Logged) -> int:
    return min(len(logged.turn.text), READ_CHARACTERS[logged.turn.kind]) + len(logged.turn.error)


def chunks(turns: list[Logged]) -> Iterator[list[Logged]]:
    """Where it can, a chunk ends before a prompt, so that an answer stays with its question."""
    chunk: list[Logged] = []
    size = 0
    for logged in turns:
        limit = JOB_CHARACTERS * (0.75 if logged.turn.kind == "user" else 1)
        if chunk and size + _read_size(logged) > limit:
            yield chunk
            chunk, size = [], 0
        chunk.append(logged)
        size += _read_size(logged)
    yield chunk
