"""A conversation's notes as cards, and the plan that writes them."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards import SHORT_LIVED_TTL, Card, front_matter, writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import file_name
from claude_mem_hooks.curation.editing import is_replaceable, new_writer
from claude_mem_hooks.db import projects, sessions
from claude_mem_hooks.db.sessions import Log, Logged
from claude_mem_hooks.distill import Fact, Notes, Summary, progress
from claude_mem_hooks.distill.grounding import Instructions
from claude_mem_hooks.project import branch_tip
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import plural, shorten, tokens
from claude_mem_hooks.text.similarity import statement
from claude_mem_hooks.workspace import Workspace

_MANIFESTS = (
    *("package.json", "pyproject.toml", "go.mod", "Cargo.toml", "pom.xml", "build.gradle"),
    *("build.gradle.kts", "Gemfile", "composer.json", "Dockerfile"),
)
_HEADINGS = {
    "goal": ("Goal", "目标"),
    "outcome": ("Outcome", "结果"),
    "decisions": ("Decisions", "决定"),
    "files": ("Files", "文件"),
    "next_steps": ("Next steps", "下一步"),
}
_UNPROVEN_CONFIDENCE = 0.5  # low enough to make a card pending
_MOST_FILES, _MOST_LINES = 12, 8
_LONGEST_TITLE, _LONGEST_LINE = 120, 400


class _Outcome(msgspec.Struct):
    cards: int


class JobPlan(writer.Plan):
    """The changes that a job makes. It is stored as JSON, and applying it twice does no harm."""

    clashes: int = 0  # new cards that contradict the user's own
    outcomes: dict[str, _Outcome] = msgspec.field(default_factory=dict)  # by session
    is_fallback: bool = msgspec.field(default=False, name="stands_in")


def clear_leftovers(workspace: Workspace, plan: JobPlan) -> None:
    """The temporary files of a run that was killed while it wrote."""
    for write in plan.writes:
        folder = (workspace.stores[write.store].root / write.name).parent
        if not folder.is_symlink():
            for leftover in folder.glob(f"{files.TEMPORARY_PREFIX}*"):
                leftover.unlink(missing_ok=True)


def apply_plan(workspace: Workspace, plan: JobPlan) -> None:
    """Counts go up here, so call it in the transaction that ends the job."""
    db, project, stores = workspace.db, workspace.project.id, workspace.stores
    ours = [r for r in plan.removals if is_replaceable(workspace, stores[r.store], r.name)]
    workspace.apply(replace(plan, removals=ours), resumed=True)
    for session, outcome in plan.outcomes.items():
        if outcome.cards:
            text = f"wrote {plural(outcome.cards, 'card')}"
            sessions.set_outcome(db, project, session, "cards", text)
        else:
            text = "no card: nothing new that will last"
            sessions.set_outcome(db, project, session, "no_card", text)
    if plan.clashes:
        text = "a session contradicts one of your own cards; see `cmh review`"
        projects.post_notice(db, project, "clash", text)


class Drafter:
    """Plans one job's cards. All text is redacted again, since a model may write anything."""

    def __init__(self, workspace: Workspace, index: Index, *, is_fallback: bool) -> None:
        self._workspace, self._index, self._settings = workspace, index, workspace.settings
        self._root = workspace.require_checkout().root
        self._writer = new_writer(workspace, index)
        self._writer.plan = self._plan = JobPlan(is_fallback=is_fallback)
        self._commits: dict[str, str] = {}

    def plan(self, notes: Notes, turns: Sequence[Logged]) -> JobPlan:
        prompts = " ".join(logged.turn.text for logged in turns if logged.turn.kind == "user")
        asked = set(tokens.topic_words(prompts))
        changed = progress.changed_files([logged.turn for logged in turns])
        instructions = Instructions(self._root, changed)
        for fact in sorted(notes.facts, key=lambda fact: fact.turn):
            if fact.relation == "new" and instructions.cover(fact.text):
                continue
            if not fact.told and instructions.contradict(fact.text):
                fact = replace(fact, is_proven=False)
            self._add(fact, turns[fact.turn], asked)
        cards = (stored.card for stored in [*self._index.catalog, *self._writer.planned])
        written = Counter(card.source for card in cards if card.type != "session")
        summaries = {turns[s.turn].session: s for s in notes.summaries if 0 <= s.turn < len(turns)}
        for session in dict.fromkeys(logged.session for logged in turns):
            self._add_summary(session, summaries.get(session), written[session])
        if self._plan.is_fallback:  # or the model's cards would count them a second time
            self._plan.repeats.clear()
        return self._plan

    def _add(self, fact: Fact, logged: Logged, asked: set[str]) -> None:
        named = self._referred_to(fact)
        is_about_personal_card = bool(named and named.store.is_personal)
        personal = fact.type == "preference" or (is_about_personal_card and fact.told)
        if named and named.store.is_personal != personal:
            named = None  # neither a repo's rule nor one user's taste overrules the other
        card = self._card(fact, logged, asked, personal=personal)
        if named and fact.relation != "repeats":
            card = replace(card, supersedes=(named.id,))
        if fact.relation == "closes" and card.type == "todo":
            if not named:
                return
            card = replace(card, status="archived")
        repeats = named.id if named and fact.relation == "repeats" else ""
        decision = self._writer.add(card, "distiller", personal=personal, repeats=repeats)
        self._plan.clashes += decision.action == "hold" and bool(decision.replaced)

    def _referred_to(self, fact: Fact) -> StoredCard | None:
        """The card that a fact names. One with no word in common is taken for a model's mistake."""
        catalog, said = self._index.catalog, statement(" ".join([fact.text, *fact.cues]))
        named = catalog.get(fact.card) if fact.relation != "new" else None
        if not named or catalog.status(named, time.time()) not in ("active", "pending"):
            return None
        old = statement(" ".join([named.card.text, *named.card.cues]))
        return named if named.card.type != "session" and said.concepts & old.concepts else None

    def _card(self, fact: Fact, logged: Logged, asked: set[str], *, personal: bool) -> Card:
        title = self._line(fact.title, _LONGEST_TITLE)
        body, most = self._workspace.redact(fact.text.strip()), self._settings.summary_max_length
        if len(title) + len(body) > most:
            title, body = "", shorten(body, most)
        # A cue must not carry what else the user said into a card that may be shared.
        foreign = asked - set(tokens.words(f"{title} {body}"))
        card = Card(
            title="" if statement(title).fingerprint == statement(body).fingerprint else title,
            body=body,
            type=fact.type,
            cues=self._lines(c for c in fact.cues if foreign.isdisjoint(tokens.words(c))),
            when=self._lines(fact.when),
            ttl=SHORT_LIVED_TTL if fact.type == "todo" else 0,
            created=dates.time_of(logged.turn.at),
            source=logged.session,
            told=fact.told,
        )
        card = card if fact.is_proven else replace(card, confidence=_UNPROVEN_CONFIDENCE)
        if personal:
            return card
        names = tuple(tokens.identifiers(body)[:_MOST_LINES])
        card = replace(card, files=self._lines(fact.files), entities=names)
        return self._with_place(card, logged)

    def _with_place(self, card: Card, logged: Logged) -> Card:
        branch = logged.turn.branch
        if branch not in self._commits:
            self._commits[branch] = branch_tip(self._root, branch) if branch else ""
        scope = _scope(self._root, logged.turn.cwd)
        return replace(card, scope=scope, branch=branch, commit=self._commits[branch])

    def _add_summary(self, session: str, summary: Summary | None, cards: int) -> None:
        logged = Log(self._workspace.db, self._workspace.project.id).of_session(session)
        turns = [each for each in logged if not each.turn.rewound]
        card = self._summary_card(summary, turns) if summary and turns else None
        if card and card.title:
            self._write_summary(card)
        self._plan.outcomes[session] = _Outcome(cards)

    def _summary_card(self, summary: Summary, turns: list[Logged]) -> Card:
        session = turns[-1].session
        forgotten = self._writer.tombstones.since(dates.time_of(turns[0].turn.at))
        changed = progress.changed_files([logged.turn for logged in turns])[:_MOST_FILES]
        parts = {
            "goal": [summary.goal],
            "outcome": [summary.outcome],
            "decisions": [f"- {line}" for line in summary.decisions],
            "files": [", ".join(changed)],
            "next_steps": [f"- {line}" for line in summary.next_steps],
        }
        title = self._line(forgotten.removed_from(summary.title, session), _LONGEST_TITLE)
        language = self._settings.card_language
        chinese = language == "zh" or (language == "auto" and statement(title).is_chinese)
        body = "\n\n".join(
            "\n".join([f"## {_HEADINGS[name][chinese]}", *lines])
            for name, texts in parts.items()
            if (lines := self._lines(forgotten.removed_from(text, session) for text in texts))
        )
        card = Card(title=title, body=body, type="session", files=tuple(changed), source=session)
        card = replace(card, ttl=SHORT_LIVED_TTL, created=dates.time_of(turns[-1].turn.at))
        return self._with_place(card, turns[-1])

    def _write_summary(self, card: Card) -> None:
        """A session that goes on has one summary, which is a draft whatever `share` says."""
        if earlier := summary_of(self._index, card.source):
            is_ours = is_replaceable(self._workspace, earlier.store, earlier.name)
            if is_ours and not self._plan.is_fallback:
                self._plan.removals.append(writer.removal(earlier))
                card = replace(card, supersedes=earlier.card.supersedes)
            else:
                card = replace(card, supersedes=(earlier.id,))
        name = file_name(card, f"sessions/{dates.day(card.created)[:7]}")
        self._plan.writes.append(writer.Write("private", name, front_matter.render(card)))

    def _line(self, text: str, length: int) -> str:
        return shorten(self._workspace.redact(text), length)

    def _lines(self, texts: Iterable[str]) -> tuple[str, ...]:
        lines = filter(None, (self._line(text, _LONGEST_LINE) for text in texts))
        return tuple(dict.fromkeys(lines))[:_MOST_LINES]


def summary_of(index: Index, session: str) -> StoredCard | None:
    own = (s for s in index.catalog if (s.card.source, s.card.type) == (session, "session"))
    return next((s for s in own if not index.catalog.successor(s)), None)


def _scope(root: Path, folder: str) -> str:
    """The package of a monorepo that the session was working in, if it was in one."""
    path = PurePosixPath(folder)
    packages = (str(p) for p in [path, *path.parents] if p.name)
    return next((p for p in packages if any((root / p / m).exists() for m in _MANIFESTS)), "")
