"""Deciding what a conversation's notes add to the cards there are. No existing file is edited."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.lifecycle import PENDING_BELOW
from claude_mem_hooks.cards.store import StoreKind
from claude_mem_hooks.distill import kin, progress
from claude_mem_hooks.distill.discretion import Discretion
from claude_mem_hooks.distill.drafts import SHORT_LIVED_TTL, Drafter, name_for
from claude_mem_hooks.distill.grounding import LEAST_IMPORTANCE
from claude_mem_hooks.distill.local.language.markers import ABOUT_WORK, marks_of
from claude_mem_hooks.distill.notes import Fact, Notes, Relation, Summary
from claude_mem_hooks.distill.plan import Outcome, Plan, Removal, Write, is_replaceable
from claude_mem_hooks.distill.rules import Rules
from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import Statement, compare
from claude_mem_hooks.transcripts.log import Log, Logged
from claude_mem_hooks.workspace import Workspace


class Merger:
    def __init__(self, workspace: Workspace, index: Index, job: str, *, stands_in: bool) -> None:
        self._workspace, self._index, self._job = workspace, index, job
        self._plan = Plan(stands_in=stands_in)
        self._drafter = Drafter(workspace)
        self._rules = Rules(workspace.require_checkout().root)
        self._tombstones = Tombstones(workspace)
        self._discretion = Discretion(self._tombstones)
        self._shared = workspace.new_cards_go_to
        self._stated: list[Statement] = []
        self._keyed: dict[str, str] = {}  # for each key, the session that has the last word on it
        self._linked: dict[str, dict[str, Card]] = defaultdict(dict)  # by session, then id
        self._replaced: set[str] = set()
        self._written: Counter[str] = Counter()

    def plan(self, notes: Notes, turns: Sequence[Logged]) -> Plan:
        notes = replace(notes, facts=[self._placed(f, turns[f.turn]) for f in notes.facts])
        for fact in notes.facts:
            if fact.personal:
                self._discretion.keep_private(fact.text)
        # Latest first, so of two facts on one subject the later is kept.
        for fact in sorted(notes.facts, key=lambda fact: -fact.turn):
            self._consider(fact, turns[fact.turn])
        summaries = {turns[s.turn].session: s for s in notes.summaries if 0 <= s.turn < len(turns)}
        for session in dict.fromkeys(logged.session for logged in turns):
            self._sum_up(session, summaries.get(session))
        return self._plan

    def _placed(self, fact: Fact, logged: Logged) -> Fact:
        """A change of mind about a personal preference is personal, unless it is about here."""
        is_reversal = fact.relation == "replaces" and logged.turn.kind == "user" and not fact.card
        if fact.personal or not is_reversal or marks_of(fact.text) & ABOUT_WORK:
            return fact
        card = self._drafter.fact(fact, logged)
        shared, own = (
            kin.relate(self._index, card, "replaces", personal=flag)[1] for flag in (False, True)
        )
        is_personal = own and own.card.type == "preference" and not shared
        return replace(fact, personal=True, type="preference") if is_personal else fact

    def _consider(self, fact: Fact, logged: Logged) -> None:
        cues = [cue for cue in fact.cues if fact.personal or self._discretion.may_cue(cue)]
        card = self._drafter.fact(replace(fact, cues=cues), logged)
        statement = Statement.of(card.body)
        likenesses = {compare(statement, later) for later in self._stated}
        overtaken = self._keyed.get(card.key, card.source) != card.source
        if "same" in likenesses:
            return
        if overtaken or "differs" in likenesses:
            self._discretion.outdate(card.body)
        elif self._tombstones.cover(statement) or self._rules.cover(statement):
            self._discretion.withhold(card.body)
        else:
            self._stated.append(statement)
            # One session's facts all hold, so a key that they share would hide one of them.
            unique = replace(card, key="") if card.key in self._keyed else card
            self._merge(fact, unique, by_user=logged.turn.kind == "user")
            self._keyed |= {card.key: card.source} if card.key else {}

    def _merge(self, fact: Fact, card: Card, *, by_user: bool) -> None:
        relation, old = self._relate(fact, card)
        if old and relation == "repeats":
            self._strengthen(old, card)
        elif relation == "doubts" or fact.relation == "doubts":
            self._discretion.withhold(card.body)
            self._plan.doubts += [old.id] if old and not self._plan.stands_in else []
        elif old is None:
            is_done = fact.relation == "closes" and card.type == "todo"
            if fact.importance >= LEAST_IMPORTANCE and not is_done:
                self._write(card, personal=fact.personal)
        elif old.card.created > card.created:  # history does not overturn what came after it
            self._discretion.outdate(card.body)
        elif relation == "closes":
            closing = replace(card, type="todo", status="archived", ttl=SHORT_LIVED_TTL)
            self._supersede(old, replace(closing, confidence=1.0), by_user=by_user)
        elif fact.personal != old.store.is_personal:
            # Neither a repo's rule nor one user's taste overrules the other.
            self._write(card, personal=fact.personal)
        else:
            self._supersede(old, card, by_user=by_user)

    def _relate(self, fact: Fact, card: Card) -> tuple[Relation, StoredCard | None]:
        catalog = self._index.catalog
        named = catalog.get(fact.card) if fact.relation != "new" else None
        if named and kin.may_bear_on(self._index, card, named):
            closes_no_todo = fact.relation == "closes" and named.card.type != "todo"
            return "replaces" if closes_no_todo else fact.relation, named
        relation, old = kin.relate(self._index, card, fact.relation, personal=fact.personal)
        if old is None and card.key:
            rivals = catalog.on_subject(card.key, card.scope)
            old = next((stored for stored in rivals if kin.is_current(self._index, stored)), None)
            relation = "replaces" if old else relation
        return relation, old

    def _strengthen(self, old: StoredCard, card: Card) -> None:
        is_echo = self._plan.stands_in or old.card.source == card.source
        self._plan.repeats += [] if is_echo else [old.id]
        challenged = map(self._index.catalog.get, old.card.supersedes)
        if not old.store.is_pending:
            self._link(card.source, old.id, old.card, old.store.kind)
        elif is_echo or any(stored and stored.card.is_protected for stored in challenged):
            self._discretion.withhold(card.body)
        else:
            store: StoreKind = "personal" if old.store.is_personal else self._shared
            confirmed = replace(old.card, confidence=max(card.confidence, PENDING_BELOW))
            self._plan.removals.append(Removal(old.store.kind, old.name))
            self._add(store, old.name, confirmed, card.source)

    def _supersede(self, old: StoredCard, card: Card, *, by_user: bool) -> None:
        # The assistant may only be passing on a page's words, so it cannot lift the user's rule.
        overrules = not by_user and old.card.type in ("constraint", "preference")
        pending = old.card.is_protected or overrules or card.confidence < PENDING_BELOW
        self._plan.clashes += old.card.is_protected
        if not pending:
            self._replaced.add(old.id)
            self._discretion.outdate(old.card.body)
        successor = replace(card, key=old.card.key or card.key, supersedes=(old.id,))
        self._write(successor, personal=old.store.is_personal, pending=pending)

    def _write(self, card: Card, *, personal: bool = False, pending: bool = False) -> None:
        store: StoreKind = "personal" if personal else self._shared
        if pending or card.confidence < PENDING_BELOW:
            store = "personal-pending" if personal else "pending"
        unique = f"{self._job} {self._plan.stands_in} {len(self._plan.writes)}"
        self._add(store, name_for(card, unique, personal=personal), card, card.source)

    def _add(self, store: StoreKind, name: str, card: Card, session: str) -> None:
        self._plan.writes.append(Write(store, name, markdown.render(card)))
        self._written[session] += 1
        self._link(session, self._workspace.stores[store].id_of(name), card, store)

    def _link(self, session: str, card_id: str, card: Card, store: StoreKind) -> None:
        if store not in ("project", self._shared):
            self._discretion.withhold(card.body)
        elif card.status == "active" and card.type != "session":
            self._linked[session][card_id] = card

    def _sum_up(self, session: str, summary: Summary | None) -> None:
        logged = Log(self._workspace.db, self._workspace.project.id).of_session(session)
        turns = [each for each in logged if not each.turn.rewound]
        said = [each.turn for each in turns]
        has_news = self._written[session] and self._linked[session]
        topic = ""
        if summary and turns and (has_news or progress.changed_files(said)):
            topic = self._write_session_card(summary, turns)
        branch = said[-1].branch if said else ""
        handoff = progress.handoff(said, topic)
        self._plan.outcomes[session] = Outcome(self._written[session], branch, handoff)

    def _write_session_card(self, summary: Summary, turns: list[Logged]) -> str:
        """A session that goes on has one card, under the title that it began with."""
        session = turns[-1].session
        earlier = kin.session_card(self._index, session)
        linked = filter(None, map(self._index.catalog.get, earlier.card.links if earlier else ()))
        facts = {f.id: f.card for f in linked if kin.is_current(self._index, f)}
        facts |= self._linked[session]
        holding = {name: card for name, card in facts.items() if name not in self._replaced}
        if earlier:
            cues = [*earlier.card.cues, *summary.cues]
            summary = replace(summary, topic=earlier.card.title or summary.topic, cues=cues)
        card = self._drafter.session(summary, turns, holding, self._discretion.may_tell)
        if earlier and not self._plan.stands_in and is_replaceable(self._workspace, earlier):
            self._plan.removals.append(Removal(earlier.store.kind, earlier.name))
            card = replace(
                card, supersedes=tuple(filter(self._index.catalog.get, earlier.card.supersedes))
            )
        elif earlier:
            card = replace(card, supersedes=(earlier.id,))
        self._write(card)
        return card.title
