"""Looking at what happened: recent prompts, spending, and sessions with their logs."""

import datetime
from collections.abc import Sequence

import msgspec

from claude_mem_hooks import dates, views
from claude_mem_hooks.db import jobs, prompts, sessions, spending
from claude_mem_hooks.text import passages
from claude_mem_hooks.text.terms import weighted_terms
from claude_mem_hooks.transcripts.log import Log, Logged
from claude_mem_hooks.workspace import Workspace

_PASSAGE_TOKENS = 120


def why(workspace: Workspace, count: int) -> views.Why:
    db, project = workspace.db, workspace.project.id
    explained = [
        views.Explanation(
            session, dates.iso(at), excerpt, msgspec.json.decode(verdicts, type=list[views.Verdict])
        )
        for session, at, excerpt, verdicts in prompts.latest(db, project, count)
    ]
    recent = sessions.where(db, "project = ? ORDER BY seen DESC LIMIT ?", project, count)
    outcomes = [
        views.SessionOutcome(s.id, dates.iso(s.seen), _outcome(workspace, s)) for s in recent
    ]
    return views.Why(workspace.settings.recall_threshold, explained, outcomes)


def _outcome(workspace: Workspace, session: sessions.Session) -> str:
    if unfinished := jobs.of_session(workspace.db, session.project, session.id):
        return ": ".join(filter(None, [unfinished[0].state, unfinished[0].error]))
    if session.due:
        return "queued"
    return session.outcome or ("still open" if session.pid else "no card: nothing was logged")


def spent(workspace: Workspace, count: int) -> list[views.Day]:
    noon = datetime.datetime.combine(datetime.date.today(), datetime.time(12))
    days, later = [], (0, 0)
    for back in range(count):
        day = noon - datetime.timedelta(days=back)
        since = spending.since(workspace.db, day.timestamp())
        days.append(views.Day(day.date().isoformat(), since[0] - later[0], since[1] - later[1]))
        later = since
    return days[::-1]


def search_logs(
    workspace: Workspace, query: str, limit: int, session: str = ""
) -> list[views.Passage]:
    log = Log(workspace.db, workspace.project.id)
    return _best_passages(log.of_session(session) if session else log.every(), query, limit)


def _best_passages(turns: Sequence[Logged], query: str, limit: int) -> list[views.Passage]:
    from rank_bm25 import BM25Plus

    texts = [(logged, f"{logged.turn.text}\n{logged.turn.error}".strip()) for logged in turns]
    pieces = [
        (logged, text[start:end].strip())
        for logged, text in texts
        for start, end in passages.split(text, _PASSAGE_TOKENS)
    ]
    wanted = list(dict(weighted_terms(query)))
    corpus = [[term for term, _ in weighted_terms(text)] for _, text in pieces]
    if not any(corpus):
        return []
    # BM25Okapi gives the words of a log with one or two passages no weight; this variant does.
    scores = BM25Plus(corpus, delta=0).get_scores(wanted)
    best = [place for place in scores.argsort()[::-1][:limit] if scores[place] > 0]
    return [
        views.Passage(
            logged.session, logged.turn.at, logged.turn.kind, text, round(float(scores[place]), 2)
        )
        for place in best
        for logged, text in [pieces[place]]
    ]
