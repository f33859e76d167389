"""Looking at cards, prompts and sessions on a user's command."""

import datetime
import difflib
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, get_args

import msgspec

from claude_mem_hooks import dates, views
from claude_mem_hooks.cards import TYPES, Card
from claude_mem_hooks.cards.catalog import FADING_BELOW, Catalog, StoredCard, confidence, freshness
from claude_mem_hooks.cards.store import DRAFTS
from claude_mem_hooks.db import jobs, sessions
from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.db.usage import UNUSED, Usage, latest_prompts
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search.rank import Hit
from claude_mem_hooks.search.select import Selection
from claude_mem_hooks.text import legible, split_passages
from claude_mem_hooks.text.tokens import weighted_terms
from claude_mem_hooks.workspace import Workspace

_MOST_NEIGHBOURS = 20
_MOST_SEARCHED_FOR_A_TYPO = 2000
_PASSAGE_TOKENS = 120
_MEMORY_FOLDER = re.compile(r"^(?:\.\.?/)*\.memory/")
_SHARED_FIELDS = set(Card.__struct_fields__) & set(views.CardInfo.__struct_fields__)
_ONLY: dict[str, Callable[[StoredCard, Usage], bool]] = {
    "pinned": lambda stored, usage: stored.card.pinned,
    "muted": lambda stored, usage: usage.muted,
    "project": lambda stored, usage: not stored.store.is_personal,
    "shared": lambda stored, usage: stored.store.in_repo,
    "drafts": lambda stored, usage: stored.store.is_draft,
    "personal": lambda stored, usage: stored.store.is_personal,
}


class Browser:
    """Finds, filters and describes cards. Hold the index's lock."""

    def __init__(self, workspace: Workspace, catalog: Catalog) -> None:
        self.workspace, self.catalog = workspace, catalog
        self.settings, self._now = workspace.settings, time.time()

    def find(self, name: str) -> StoredCard:
        found = self.matching(name)
        if len(found) == 1:
            return found[0]
        if found:
            problem, ids = f"`{name}` fits several cards", [stored.id for stored in found[:5]]
        else:
            known = [stored.id for stored in islice(self.catalog, _MOST_SEARCHED_FOR_A_TYPO)]
            problem = f"no card `{name}`"
            ids = difflib.get_close_matches(name.removesuffix(".md"), known)
        raise CmhError(f"{problem}; did you mean {', '.join(ids)}?" if ids else problem)

    def matching(self, name: str) -> list[StoredCard]:
        """The card with this id or path, or else those whose ids end in it."""
        stem = name.removesuffix(".md")
        inside = _MEMORY_FOLDER.sub("", stem)
        for card_id in stem, inside, inside.removeprefix(f"{DRAFTS}/"):
            if stored := self.catalog.get(card_id):
                return [stored]
        if name.startswith("/"):
            return [s for s in self.catalog if name.endswith(s.name) and str(s.path) == name]
        endings = tuple(f"{separator}{stem}" for separator in "/:-")
        return [stored for stored in self.catalog if stem and stored.id.endswith(endings)]

    def status(self, stored: StoredCard, usage: Usage) -> views.Status:
        status = self.catalog.status(stored, self._now)
        fresh = freshness(stored, usage, self._now, self.settings.half_life_days)
        return "fading" if status == "active" and fresh < FADING_BELOW else status

    def describe(self, stored: StoredCard, hit: Hit | None = None) -> views.CardInfo:
        """A field that `Card` and `CardInfo` both have is copied, unless it is set here."""
        card, usage = stored.card, self.workspace.usage.of(stored.id)
        fields: dict[str, Any] = {
            "id": stored.id,
            "path": legible(str(stored.path)),
            "title": card.headline,
            "text": card.text,
            "status": self.status(stored, usage),
            "shelf": stored.store.kind,
            "bucket": stored.bucket,
            "date": dates.iso(stored.date),
            "tags": stored.tags,
            "confidence": round(confidence(stored, usage), 2),
            "muted": bool(usage.muted),
            "recalls": usage.recalls,
        }
        for name in _SHARED_FIELDS - fields.keys():
            value = getattr(card, name)
            fields[name] = list(value) if isinstance(value, tuple) else value
        if hit and hit.evidence:
            fields["score"] = round(hit.score, 4)
            fields["evidence"] = msgspec.structs.asdict(hit.evidence)
        return views.CardInfo(**fields)

    def describe_all(self, cards: Iterable[StoredCard]) -> list[views.CardInfo]:
        return list(map(self.describe, cards))

    def recollection(self, chosen: Selection) -> views.Recollection:
        full = [self.describe(hit.stored, hit) for hit in chosen.full]
        named = [self.describe(hit.stored, hit) for hit in chosen.named]
        return views.Recollection(chosen.text, full, named=named)

    def select(self, wanted: views.Filter) -> list[StoredCard]:
        """Newest first."""
        check_choice("type", wanted.type or "fact", TYPES)
        check_choice("status", wanted.status or "all", ("all", *get_args(views.Status)))
        check_choice("kind", wanted.only or "pinned", tuple(_ONLY))
        since = dates.parse_moment(wanted.since) if wanted.since else -math.inf
        tag, bucket, entity = map(self.spellings, (wanted.tag, wanted.bucket, wanted.entity))
        mention, usages = _whole_words(entity), self.workspace.usage.every()
        statuses = {"": ("active", "fading"), "all": ()}.get(wanted.status, (wanted.status,))
        found = [
            stored
            for stored in self.catalog
            if stored.date >= since
            and wanted.type in ("", stored.card.type)
            and stored.card.source.startswith(wanted.source)
            and (not tag or not tag.isdisjoint(map(str.casefold, stored.tags)))
            and (not bucket or stored.bucket.casefold() in bucket)
            and (not wanted.only or _ONLY[wanted.only](stored, usages.get(stored.id, UNUSED)))
            and (not entity or mention.search(_searchable_text(stored)))
            and (not statuses or self.status(stored, usages.get(stored.id, UNUSED)) in statuses)
        ]
        return sorted(found, key=_age, reverse=True)

    def spellings(self, name: str) -> set[str]:
        """A name and its aliases, in lower case."""
        return set(map(str.casefold, self.settings.names_of(name))) if name else set()

    def drafts(self) -> list[StoredCard]:
        """Those that wait to be shared, oldest first."""
        kept = set(self.workspace.usage.in_review("kept"))
        drafts = (s for s in self.catalog if s.store.is_draft and s.card.type != "session")
        return sorted((s for s in drafts if s.id not in kept and self._is_shareable(s)), key=_age)

    def _is_shareable(self, draft: StoredCard) -> bool:
        # A draft that closes a shared todo is archived, and the team needs it all the same.
        closes = any(old.store.in_repo for old in self.catalog.predecessors(draft))
        is_latest = not self.catalog.successor(draft)
        return (closes and is_latest) or self.catalog.status(draft, self._now) == "active"

    def waiting(self) -> list[StoredCard]:
        """For the user's decision: pending cards, then drafts."""
        return sorted((s for s in self.catalog if s.store.is_pending), key=_age) + self.drafts()

    def replaced_by(self, stored: StoredCard) -> list[StoredCard]:
        """The cards that this one replaces, or would replace once approved."""
        if stored.store.is_pending:
            return list(filter(None, map(self.catalog.get, stored.card.supersedes)))
        return self.catalog.predecessors(stored)

    def neighbours(self, stored: StoredCard) -> list[views.Neighbour]:
        found: dict[str, views.Neighbour] = {}
        for how, other in self._related(stored):
            if other is not stored and len(found) < _MOST_NEIGHBOURS:
                found.setdefault(other.id, views.Neighbour(how, other.id, other.card.headline))
        return list(found.values())

    def _related(self, stored: StoredCard) -> Iterator[tuple[str, StoredCard]]:
        yield from (("superseded by", other) for other in self.catalog.successors(stored))
        yield from (("supersedes", other) for other in self.catalog.predecessors(stored))
        yield from self.linked([stored])
        entities = {name for entity in stored.card.entities for name in self.spellings(entity)}
        for other in self.catalog if entities else ():
            if shared := [name for name in other.card.entities if name.casefold() in entities]:
                yield f"shares {shared[0]}", other

    def linked(self, cards: list[StoredCard]) -> Iterator[tuple[str, StoredCard]]:
        """The cards that a `[[link]]` joins to these, each with the link's direction."""
        links = {link for stored in cards for link in stored.card.links}
        names = {name for stored in cards for name in stored.link_names}
        for other in self.catalog:
            if links and not links.isdisjoint(other.link_names):
                yield "links to", other
            elif "[[" in other.card.body and not names.isdisjoint(other.card.links):
                yield "linked from", other

    def stats(self) -> views.Stats:
        db, project = self.workspace.db, self.workspace.project.id
        usages, cards = self.workspace.usage.every(), list(self.catalog)
        states = Counter(job.state for job in jobs.of_project(db, project))
        read, written = jobs.tokens_since(db, self._now - 29 * dates.DAY)
        return views.Stats(
            cards=len(cards),
            by_status=Counter(self.status(s, usages.get(s.id, UNUSED)) for s in cards),
            by_type=Counter(stored.card.type for stored in cards),
            by_shelf=Counter(stored.store.kind for stored in cards),
            recalls=sum(usage.recalls for usage in usages.values()),
            sessions=sessions.count(db, project),
            queued_jobs=states.total() - states["failed"],
            failed_jobs=states["failed"],
            distiller=self.settings.distiller or "local",
            tokens_today=sum(jobs.tokens_since(db, self._now)),
            daily_token_limit=self.settings.token_limit(on_a_plan=jobs.was_on_a_plan(db)),
            input_tokens_30_days=read,
            output_tokens_30_days=written,
        )


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise CmhError(f"unknown {name} `{value}`; expected one of {', '.join(choices)}")


def _age(stored: StoredCard) -> tuple[float, float, str]:
    return stored.date, stored.modified, stored.id


def _whole_words(names: set[str]) -> re.Pattern[str]:
    """Chinese has no spaces, so only a name's ASCII ends need a word boundary."""
    patterns = (
        r"(?<!\w)" * name[0].isascii() + re.escape(name) + r"(?!\w)" * name[-1].isascii()
        for name in filter(None, names)
    )
    return re.compile("|".join(patterns), re.ASCII)


def _searchable_text(stored: StoredCard) -> str:
    card = stored.card
    return "\n".join([*card.entities, *card.files, card.text]).casefold()


def why(workspace: Workspace, count: int) -> views.Why:
    db, project = workspace.db, workspace.project.id
    decode = msgspec.json.Decoder(list[views.Verdict]).decode
    prompts = [
        views.Explanation(session, dates.iso(at), excerpt, decode(verdicts))
        for session, at, excerpt, verdicts in latest_prompts(db, project, count)
    ]
    outcomes = [
        views.SessionOutcome(session.id, dates.iso(session.seen), _outcome(workspace, session))
        for session in sessions.latest(db, project, count)
    ]
    return views.Why(workspace.settings.recall_threshold, prompts, outcomes)


def _outcome(workspace: Workspace, session: sessions.Session) -> str:
    if unfinished := jobs.of_session(workspace.db, session.project, session.id):
        return ": ".join(filter(None, [unfinished[0].state, unfinished[0].error]))
    if session.due:
        return "queued"
    return session.outcome or ("still open" if session.pid else "no card: nothing was logged")


def tokens_by_day(workspace: Workspace, count: int) -> list[views.Day]:
    """The last days, oldest first."""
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
    from rank_bm25 import BM25Plus

    log, passages = Log(workspace.db, workspace.project.id), []
    for logged in log.of_session(session) if session else log.every():
        turn = logged.turn
        text = f"{turn.text}\n{turn.error}".strip()
        for start, end in split_passages(text, _PASSAGE_TOKENS):
            passage = text[start:end].strip()
            passages.append(views.Passage(logged.session, turn.at, turn.kind, passage, score=0))
    corpus = [[term for term, _ in weighted_terms(passage.text)] for passage in passages]
    if not any(corpus):
        return []
    # BM25Okapi gives no weight to any word of a log with one or two passages.
    scores = BM25Plus(corpus, delta=0).get_scores(list(dict(weighted_terms(query))))
    best = (place for place in scores.argsort()[::-1][:limit] if scores[place] > 0)
    return [msgspec.structs.replace(passages[n], score=round(float(scores[n]), 2)) for n in best]
