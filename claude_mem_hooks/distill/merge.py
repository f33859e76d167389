"""Deciding what a conversation's notes add to the cards there are. No existing file is edited."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from claude_mem_hooks import dates
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.cards.shelf import ShelfKind, file_name
from claude_mem_hooks.distill import kin, progress
from claude_mem_hooks.distill.drafts import SHORT_LIVED_TTL, Drafter
from claude_mem_hooks.distill.notes import Fact, Notes, Relation, Summary
from claude_mem_hooks.distill.plan import Outcome, Plan, Removal, Write, is_replaceable
from claude_mem_hooks.distill.rules import Rules
from claude_mem_hooks.distill.support import PENDING_BELOW
from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.likeness import Statement, compare
from claude_mem_hooks.text import plural
from claude_mem_hooks.transcripts.log import Log, Logged
from claude_mem_hooks.workspace import Workspace

_RETELLING_OVERLAP = 0.5


class Merger:
    def __init__(self, workspace: Workspace, index: Index, job: str, *, stands_in: bool) -> None:
        self._workspace, self._index, self._job = workspace, index, job
        self._plan = Plan(stands_in=stands_in)
        self._drafter = Drafter(workspace)
        self._rules = Rules(workspace.require_checkout().root)
        self._tombstones = Tombstones(workspace)
        self._shared = workspace.new_cards_go_to
        self._stated: list[Statement] = []
        self._untold: list[Statement] = []  # what a session card must not give away
        self._linked: dict[str, dict[str, Card]] = defaultdict(dict)  # by session, then id
        self._written: Counter[str] = Counter()

    def plan(self, notes: Notes, turns: Sequence[Logged]) -> Plan:
        # Latest first, so of two facts on one subject the later is kept.
        keys: set[str] = set()
        for fact in sorted(notes.facts, key=lambda fact: -fact.turn):
            card = self._drafter.fact(fact, turns[fact.turn])
            self._merge(fact, replace(card, key="") if card.key in keys else card)
            keys.add(card.key)
        summaries = {turns[s.turn].session: s for s in notes.summaries if 0 <= s.turn < len(turns)}
        for session in dict.fromkeys(logged.session for logged in turns):
            self._sum_up(session, summaries.get(session))
        return self._plan

    def _merge(self, fact: Fact, card: Card) -> None:
        statement = Statement.of(card.body)
        unwanted = self._tombstones.cover(statement) or self._rules.cover(statement)
        if unwanted or fact.personal or card.confidence < PENDING_BELOW:
            self._untold.append(statement)
        if unwanted or any(compare(statement, s) in ("same", "differs") for s in self._stated):
            return
        self._stated.append(statement)
        relation, old = self._relate(fact, card)
        if old is None:
            if fact.relation not in ("closes", "doubts"):
                self._write(card, personal=fact.personal)
        elif relation == "repeats":
            self._strengthen(old, card)
        elif relation == "doubts":
            self._plan.doubts += [] if self._plan.stands_in else [old.id]
        elif relation == "closes":
            closing = replace(card, type="todo", status="archived", ttl=SHORT_LIVED_TTL)
            self._supersede(old, replace(closing, confidence=1.0), personal=old.shelf.is_personal)
        elif old.card.created > card.created:  # history does not overturn what came after it
            self._untold.append(statement)
        else:
            self._supersede(old, card, personal=fact.personal)

    def _relate(self, fact: Fact, card: Card) -> tuple[Relation, Filed | None]:
        catalog = self._index.catalog
        named = catalog.get(fact.card) if fact.relation != "new" else None
        if named and named.card.type != "session" and kin.is_current(self._index, named):
            closes_no_todo = fact.relation == "closes" and named.card.type != "todo"
            return "replaces" if closes_no_todo else fact.relation, named
        relation, old = kin.relate(self._index, card, fact.relation, personal=fact.personal)
        if old is None and card.key:
            rivals = catalog.on_subject(card.key, card.scope)
            old = next((filed for filed in rivals if kin.is_current(self._index, filed)), None)
            relation = "replaces" if old else relation
        return relation, old

    def _strengthen(self, old: Filed, card: Card) -> None:
        if self._plan.stands_in or old.card.source == card.source:
            return
        self._plan.repeats.append(old.id)
        challenged = map(self._index.catalog.get, old.card.supersedes)
        if not old.shelf.is_pending:
            self._link(card.source, old.id, old.card, old.shelf.kind)
        elif any(filed and filed.card.is_protected for filed in challenged):
            self._untold.append(Statement.of(card.body))
        else:
            shelf: ShelfKind = "personal" if old.shelf.is_personal else self._shared
            confirmed = replace(old.card, confidence=max(card.confidence, PENDING_BELOW))
            self._plan.writes.append(Write(shelf, old.name, markdown.render(confirmed)))
            self._plan.removals.append(Removal(old.shelf.kind, old.name))
            self._link(card.source, old.id, confirmed, shelf)

    def _supersede(self, old: Filed, card: Card, *, personal: bool) -> None:
        # Neither a repo's rule nor one user's taste overrules the other.
        if personal != old.shelf.is_personal:
            self._write(card, personal=personal)
            return
        clashes = old.card.is_protected
        self._plan.clashes += clashes
        successor = replace(card, key=old.card.key or card.key, supersedes=(old.id,))
        if clashes:
            self._untold.append(Statement.of(card.body))
        self._write(successor, personal=personal, pending=clashes)

    def _write(self, card: Card, *, personal: bool = False, pending: bool = False) -> None:
        shelf: ShelfKind = "personal" if personal else self._shared
        if pending or card.confidence < PENDING_BELOW:
            shelf = "personal-pending" if personal else "pending"
        folder = "profile" if personal and card.type == "preference" else f"{card.type}s"
        if card.type == "session":
            folder += f"/{dates.day(card.created)[:7]}"
        name = file_name(
            card, folder, f"{self._job} {self._plan.stands_in} {len(self._plan.writes)}"
        )
        self._plan.writes.append(Write(shelf, name, markdown.render(card)))
        self._written[card.source] += 1
        self._link(card.source, self._workspace.shelves[shelf].id_of(name), card, shelf)

    def _link(self, session: str, card_id: str, card: Card, shelf: ShelfKind) -> None:
        if shelf in ("project", self._shared) and card.status == "active":
            self._linked[session][card_id] = card

    def _sum_up(self, session: str, summary: Summary | None) -> None:
        turns = Log(self._workspace.db, self._workspace.project.id).of_session(session)
        said = [logged.turn for logged in turns if not logged.turn.rewound]
        earlier = kin.session_card(self._index, session)
        facts = self._earlier_facts(earlier) | self._linked[session]
        topic = ""
        if summary and (
            (self._written[session] and self._linked[session]) or progress.changed_files(said)
        ):
            card = self._drafter.session(summary, turns, facts, self._may_tell)
            if earlier and not self._plan.stands_in and is_replaceable(self._workspace, earlier):
                self._plan.removals.append(Removal(earlier.shelf.kind, earlier.name))
                card = replace(card, supersedes=earlier.card.supersedes)
            elif earlier:
                card = replace(card, supersedes=(earlier.id,))
            self._write(card)
            topic = card.title
        count = self._written[session]
        result = (
            f"wrote {plural(count, 'card')}" if count else "no card: nothing new that will last"
        )
        branch = said[-1].branch if said else ""
        self._plan.outcomes[session] = Outcome(result, branch, progress.handoff(said, topic))

    def _earlier_facts(self, earlier: Filed | None) -> dict[str, Card]:
        replaced = {
            old for facts in self._linked.values() for c in facts.values() for old in c.supersedes
        }
        linked = filter(None, map(self._index.catalog.get, earlier.card.links if earlier else ()))
        return {
            f.id: f.card for f in linked if kin.is_current(self._index, f) and f.id not in replaced
        }

    def _may_tell(self, text: str) -> bool:
        statement = Statement.of(text)
        retells = any(statement.overlap(untold) >= _RETELLING_OVERLAP for untold in self._untold)
        return bool(text) and not retells and not self._tombstones.cover(statement)
