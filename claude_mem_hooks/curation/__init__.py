"""Looking at cards, prompts and sessions on a user's command."""

import datetime
import difflib
import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import get_args

import msgspec

from claude_mem_hooks import dates, views
from claude_mem_hooks.cards import TYPES
from claude_mem_hooks.cards.catalog import FADING_BELOW, Catalog, StoredCard, confidence, freshness
from claude_mem_hooks.cards.store import DRAFTS
from claude_mem_hooks.db import jobs, sessions
from claude_mem_hooks.db.log import Log, Logged
from claude_mem_hooks.db.usage import UNUSED, Usage, latest_prompts
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.rank import Hit
from claude_mem_hooks.text import legible, split_passages
from claude_mem_hooks.text.tokens import weighted_terms
from claude_mem_hooks.workspace import Workspace

_MOST_NEIGHBOURS = 20
_MOST_SEARCHED_FOR_A_TYPO = 2000
_MEMORY_FOLDER = re.compile(r"^(?:\.\.?/)*\.memory/")
_ONLY: dict[str, Callable[[StoredCard, Usage], bool]] = {
    "pinned": lambda stored, mark: stored.card.pinned,
    "muted": lambda stored, mark: mark.muted,
    "project": lambda stored, mark: not stored.store.is_personal,
    "shared": lambda stored, mark: stored.store.in_repo,
    "drafts": lambda stored, mark: stored.store.is_draft,
    "personal": lambda stored, mark: stored.store.is_personal,
}


class Browser:
    def __init__(self, workspace: Workspace, catalog: Catalog) -> None:
        self._workspace, self._catalog = workspace, catalog
        self._settings, self._now = workspace.settings, time.time()

    def find(self, name: str) -> StoredCard:
        """A card by its id or its path, or by an ending of its id that no other has."""
        found = self.matching(name)
        if len(found) == 1:
            return found[0]
        problem = f"`{name}` fits several cards" if found else f"no card `{name}`"
        ids = [stored.id for stored in found[:5]] or self._spelled_like(name.removesuffix(".md"))
        raise CmhError(problem + (f"; did you mean {', '.join(ids)}?" if ids else ""))

    def get(self, card_id: str) -> StoredCard | None:
        return self._catalog.get(card_id)

    def matching(self, name: str) -> list[StoredCard]:
        stem = name.removesuffix(".md")
        inside = _MEMORY_FOLDER.sub("", stem)
        for card_id in stem, inside, inside.removeprefix(f"{DRAFTS}/"):
            if stored := self._catalog.get(card_id):
                return [stored]
        return self._at_path(name) if os.path.isabs(name) else self._ending_in(stem)

    def _at_path(self, path: str) -> list[StoredCard]:
        return [f for f in self._catalog if path.endswith(f.name) and str(f.path) == path]

    def _ending_in(self, stem: str) -> list[StoredCard]:
        endings = tuple(f"{mark}{stem}" for mark in "/:-")
        return [stored for stored in self._catalog if stem and stored.id.endswith(endings)]

    def _spelled_like(self, stem: str) -> list[str]:
        ids = [stored.id for stored in islice(self._catalog, _MOST_SEARCHED_FOR_A_TYPO)]
        return difflib.get_close_matches(stem, ids)

    def status(self, stored: StoredCard, mark: Usage) -> views.Status:
        status = self._catalog.status(stored, self._now)
        fresh = freshness(stored, mark, self._now, self._settings.half_life_days)
        return "fading" if status == "active" and fresh < FADING_BELOW else status

    def describe(self, stored: StoredCard, hit: Hit | None = None) -> views.CardInfo:
        card, mark = stored.card, self._workspace.usage.of(stored.id)
        evidence = hit.evidence if hit else None
        return views.CardInfo(
            id=stored.id,
            path=legible(str(stored.path)),
            title=card.headline,
            text=card.text,
            type=card.type,
            status=self.status(stored, mark),
            shelf=stored.store.kind,
            bucket=stored.bucket,
            date=dates.iso(stored.date),
            tags=stored.tags,
            files=list(card.files),
            entities=list(card.entities),
            importance=card.importance,
            confidence=round(confidence(stored, mark), 2),
            pinned=card.pinned,
            muted=bool(mark.muted),
            source=card.source,
            recalls=mark.recalls,
            score=round(hit.score, 4) if hit and evidence else None,
            evidence=msgspec.structs.asdict(evidence) if evidence else None,
        )

    def select(self, wanted: views.Filter) -> list[StoredCard]:
        """Newest first."""
        check_choice("type", wanted.type or "fact", TYPES)
        check_choice("status", wanted.status or "all", ("all", *get_args(views.Status)))
        check_choice("kind", wanted.only or "pinned", tuple(_ONLY))
        since = dates.parse_moment(wanted.since) if wanted.since else -math.inf
        tag, bucket, entity = map(self._spellings, (wanted.tag, wanted.bucket, wanted.entity))
        mention = _mention_of(entity)
        marks = self._workspace.usage.every()
        statuses = {"": ("active", "fading"), "all": ()}.get(wanted.status, (wanted.status,))
        found = [
            stored
            for stored in self._catalog
            if stored.date >= since
            and wanted.type in ("", stored.card.type)
            and stored.card.source.startswith(wanted.source)
            and (not tag or not tag.isdisjoint(map(str.casefold, stored.tags)))
            and (not bucket or stored.bucket.casefold() in bucket)
            and (not wanted.only or _ONLY[wanted.only](stored, marks.get(stored.id, UNUSED)))
            and (not entity or mention.search(_all_words(stored)))
            and (not statuses or self.status(stored, marks.get(stored.id, UNUSED)) in statuses)
        ]
        return sorted(
            found, key=lambda stored: (stored.date, stored.modified, stored.id), reverse=True
        )

    def drafts(self) -> list[StoredCard]:
        kept = set(self._workspace.usage.in_review("kept"))
        own = (s for s in self._catalog if s.store.is_draft and s.card.type != "session")
        waiting = (s for s in own if s.id not in kept and self._is_worth_sharing(s))
        return sorted(waiting, key=lambda stored: (stored.date, stored.modified, stored.id))

    def waiting(self) -> list[StoredCard]:
        """For the user's decision: pending cards, then drafts."""
        pending = (stored for stored in self._catalog if stored.store.is_pending)
        return [*sorted(pending, key=lambda stored: (stored.date, stored.id)), *self.drafts()]

    def _is_worth_sharing(self, draft: StoredCard) -> bool:
        """One that closes a shared todo is archived, and the team needs it all the same."""
        closes = any(old.store.in_repo for old in self._catalog.predecessors(draft))
        is_last_word = closes and not self._catalog.successor(draft)
        return is_last_word or self._catalog.status(draft, self._now) == "active"

    def _spellings(self, name: str) -> set[str]:
        return set(map(str.casefold, self._settings.names_of(name))) if name else set()

    def neighbours(self, stored: StoredCard) -> list[views.Neighbour]:
        found: dict[str, views.Neighbour] = {}
        for how, other in self._related(stored):
            if other is not stored and len(found) < _MOST_NEIGHBOURS:
                found.setdefault(other.id, views.Neighbour(how, other.id, other.card.headline))
        return list(found.values())

    def _related(self, stored: StoredCard) -> Iterator[tuple[str, StoredCard]]:
        catalog, card = self._catalog, stored.card
        yield from (("superseded by", other) for other in catalog.successors(stored))
        yield from (("supersedes", other) for other in catalog.predecessors(stored))
        links = set(card.links)
        entities = {name for entity in card.entities for name in self._spellings(entity)}
        sharing = []
        for other in catalog:
            if links and not links.isdisjoint(other.link_names):
                yield "links to", other
            if "[[" in other.card.body and not stored.link_names.isdisjoint(other.card.links):
                yield "linked from", other
            if entities and (
                shared := [e for e in other.card.entities if e.casefold() in entities]
            ):
                sharing.append((f"shares {shared[0]}", other))
        yield from sharing

    def stats(self) -> views.Stats:
        db, project = self._workspace.db, self._workspace.project.id
        marks, cards = self._workspace.usage.every(), list(self._catalog)
        states = Counter(job.state for job in jobs.of_project(db, project))
        read, written = jobs.tokens_since(db, self._now - 29 * dates.DAY)
        return views.Stats(
            cards=len(cards),
            by_status=Counter(self.status(f, marks.get(f.id, UNUSED)) for f in cards),
            by_type=Counter(stored.card.type for stored in cards),
            by_shelf=Counter(stored.store.kind for stored in cards),
            recalls=sum(mark.recalls for mark in marks.values()),
            sessions=sessions.count(db, project),
            queued_jobs=states["queued"] + states["waiting"],
            failed_jobs=states["failed"],
            distiller=self._settings.distiller or "local",
            tokens_today=sum(jobs.tokens_since(db, self._now)),
            daily_token_limit=self._settings.token_limit(on_a_plan=jobs.was_on_a_plan(db)),
            input_tokens_30_days=read,
            output_tokens_30_days=written,
        )


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise CmhError(f"unknown {name} `{value}`; expected one of {', '.join(choices)}")


def _mention_of(names: set[str]) -> re.Pattern[str]:
    """A whole name. Chinese has no spaces, so only ASCII letters can make it part of another."""
    patterns = (
        r"(?<!\w)" * name[0].isascii() + re.escape(name) + r"(?!\w)" * name[-1].isascii()
        for name in filter(None, names)
    )
    return re.compile("|".join(patterns), re.ASCII)


def _all_words(stored: StoredCard) -> str:
    card = stored.card
    return "\n".join([*card.entities, *card.files, card.text]).casefold()


_PASSAGE_TOKENS = 120


def why(workspace: Workspace, count: int) -> views.Why:
    db, project = workspace.db, workspace.project.id
    explained = [
        views.Explanation(
            session, dates.iso(at), excerpt, msgspec.json.decode(verdicts, type=list[views.Verdict])
        )
        for session, at, excerpt, verdicts in latest_prompts(db, project, count)
    ]
    recent = sessions.latest(db, project, count)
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


def tokens_by_day(workspace: Workspace, count: int) -> list[views.Day]:
    noon = datetime.datetime.combine(datetime.date.today(), datetime.time(12))
    days, later = [], (0, 0)
    for back in range(count):
        day = noon - datetime.timedelta(days=back)
        since = jobs.tokens_since(workspace.db, day.timestamp())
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
        for start, end in split_passages(text, _PASSAGE_TOKENS)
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
