"""Choosing cards for a prompt or a tool call: sure ones go in full, and likely ones are named."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db.usage import NONE_INJECTED, Injected, record_injected
from claude_mem_hooks.search import brief
from claude_mem_hooks.search.bm25 import KeywordMatch, Scores
from claude_mem_hooks.search.query import Query, parse, parse_output, parse_past, parse_plain
from claude_mem_hooks.search.rank import ActionEvidence, Embed, Hit, Ranking, log_odds, score
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.search.staleness import Staleness
from claude_mem_hooks.text import both_ends
from claude_mem_hooks.text.similarity import disagree, statement
from claude_mem_hooks.text.tokens import concept, term_id
from claude_mem_hooks.workspace import Workspace

MOST_NAMED = 5
_MOST_LOOKED_AT = 60
# In log-odds: a card this far behind the best is a near miss, unless it is sure by itself.
_MARGIN, NAMING_MARGIN, _SURE = 1.0, 2.0, 2.5
# An exact match passes the default threshold: a translation, or for a short request a rare name or
# all of its words.
_SAME_MEANING, _SHORT_REQUEST, _RARE_NAME, _STRONG_KEYWORDS, _EXACT_ODDS = 0.7, 8, 0.7, 0.5, 0.1
_LONGEST_RIVAL = 600  # characters
_MOST_NAMED_FOR_A_FILE, _MOST_FOR_AN_ERROR = 2, 3
_NAMING_SLACK = 2.5  # in log-odds below the threshold, for a card that cites an edited file
# The characters of each that are searched for.
_LAST_PROMPT, _LAST_ANSWER, _COMMAND, _EDIT = 400, 1200, 300, 600
_NO_QUERY = Query({}, set(), "", [], "")


@dataclass
class Selection:
    full: list[Hit] = field(default_factory=list)
    named: list[Hit] = field(default_factory=list)
    held_back: list[tuple[Hit, str]] = field(default_factory=list)  # with the reason
    text: str = ""  # for the model; `render.for_model` writes it


class Prompt:
    """A prompt or a plan. Parsed before the index is locked, so that its vector starts early."""

    def __init__(self, text: str, *, is_first_turn: bool = True) -> None:
        self.past = parse_past(text, is_first_turn=is_first_turn)
        self.query = parse(self.past.subject if self.past else text)
        self.embed: Embed | None = None


class Focus:
    """What a running session is about. It is never stored."""

    def __init__(self) -> None:
        self.query = _NO_QUERY  # the last prompt or plan that had a subject
        self.embed: Embed | None = None
        self.is_answered = False
        self._prompt = ""
        self._last_turn = _NO_QUERY
        self._scores: tuple[object, Scores] | None = None  # with the index's version

    @property
    def is_first_turn(self) -> bool:
        return not self._last_turn.question

    def note_prompt(self, prompt: str) -> None:
        self._prompt, self.is_answered = both_ends(prompt, _LAST_PROMPT), False

    def move_to(self, prompt: Prompt) -> None:
        """Later tool calls are ranked by this prompt, unless it is chatter such as "go ahead"."""
        if prompt.query.has_topic:
            self.query, self.embed = prompt.query, prompt.embed

    def note_answer(self, answer: str) -> None:
        self._last_turn = parse_plain(f"{self._prompt}\n{both_ends(answer, _LAST_ANSWER)}".strip())
        self._scores, self.is_answered = None, True

    def score_last_turn(self, retriever: Retriever) -> Scores | None:
        """The Stop hook calls this too, so that the next prompt finds the result cached."""
        index = retriever.index
        if not self._last_turn.weights:
            return None
        if not self._scores or self._scores[0] is not index.version:
            match = KeywordMatch(index.postings, self._last_turn, retriever.facts)
            self._scores = index.version, match.scores
        return self._scores[1]

    def ranking(self, retriever: Retriever) -> Ranking:
        last_turn = self.score_last_turn(retriever)
        return Ranking(retriever.index, self.query, retriever.facts, self.embed, last_turn)


def for_prompt(
    retriever: Retriever, prompt: Prompt, focus: Focus, injected: Injected = NONE_INJECTED
) -> Selection:
    settings, chosen = retriever.settings, Selection()
    if not settings.recall_count:
        return chosen
    if prompt.query.has_topic or not settings.recall_threshold:
        prompt.embed = prompt.embed or retriever.embed(prompt.query)
        last_turn = focus.score_last_turn(retriever)
        ranking = Ranking(retriever.index, prompt.query, retriever.facts, prompt.embed, last_turn)
        chosen = Candidates(retriever, ranking).select(injected)
    if prompt.past:
        period = prompt.past.period
        full, named = brief.about_the_past(retriever, prompt.query, period, prompt.embed)
        chosen.full = (full + chosen.full)[: settings.recall_count]
        chosen.named = (named + chosen.named)[:MOST_NAMED]
    return chosen


class Candidates:
    """The cards nearest to a prompt, ready to be judged at any threshold."""

    def __init__(self, retriever: Retriever, ranking: Ranking) -> None:
        self._retriever, self._ranking, self._query = retriever, ranking, ranking.query
        self.hits: list[Hit] = []
        self._ruled_out: list[tuple[Hit, str]] = []
        for hit in islice(ranking, _MOST_LOOKED_AT):
            if hit.stored.id in retriever.muted:
                self._ruled_out.append((hit, "muted"))
            elif not retriever.in_scope(hit.stored) and not self._is_asked_for(hit):
                self._ruled_out.append((hit, f"belongs to {hit.stored.card.scope}"))
            elif hit.odds < _EXACT_ODDS and self._is_exact(hit):
                self.hits.append(replace(hit, odds=_EXACT_ODDS))
            else:
                self.hits.append(hit)
            if len(self.hits) == retriever.settings.recall_count + MOST_NAMED:
                break

    def select(
        self, injected: Injected = NONE_INJECTED, threshold: float | None = None
    ) -> Selection:
        settings = self._retriever.settings
        threshold = settings.recall_threshold if threshold is None else threshold
        sure = self._sure(threshold) if threshold else self.hits
        best = [] if threshold and self._is_vague() else not_yet_injected(sure, injected)
        others = not_yet_injected(self.hits, injected)
        full = _with_rivals(best[: settings.recall_count], others)[: settings.recall_count]
        likely = [*sure, *self._due(), *self._likely(threshold)] if threshold else []
        if not full:  # a title may be all that is read, so it too comes with its rivals
            likely = _with_rivals(likely[:1], others) + likely[1:]
        named = _not_yet_named(likely, full, injected)
        taken, wanted = _ids(full + named), _ids(sure + likely)
        left = [hit for hit in self.hits if hit.stored.id not in taken]
        held_back = [(hit, _why_not(hit, wanted, injected, threshold)) for hit in left]
        return Selection(full, named, held_back + self._ruled_out)

    def _sure(self, threshold: float) -> list[Hit]:
        """Importance, age and use order the cards that pass; they never make one pass."""
        least = min(max((hit.odds for hit in self.hits), default=0) - _MARGIN, _SURE)
        passed = [hit for hit in self.hits if hit.odds >= least and hit.score >= threshold]
        weights = self._retriever.weights([hit.stored for hit in passed])
        return sorted(passed, key=lambda hit: -hit.odds - 2 * weights[hit.stored])

    def _likely(self, threshold: float) -> list[Hit]:
        by_meaning = self._ranking.by_meaning
        odds = [log_odds("named", hit.evidence, by_meaning) for hit in self.hits if hit.evidence]
        least = max(odds, default=0) - NAMING_MARGIN
        ranked = sorted(zip(odds, self.hits, strict=True), key=lambda pair: -pair[0])
        return [hit for each, hit in ranked if each >= least and score(each) >= threshold]

    def _due(self) -> list[Hit]:
        """The cards whose `when` a short request asks for."""
        if self._query.length > _SHORT_REQUEST:
            return []
        due = self._retriever.index.activities.asked_for(self._query.topic_words)
        hits = map(self._ranking.hit, self._retriever.usable(due))
        return sorted(hits, key=lambda hit: -hit.odds)

    def _is_vague(self) -> bool:
        """A follow-up such as "fix the medium ones" points at the conversation, not at a card."""
        query = self._query
        if not self._ranking.has_history or query.names or query.errors or query.context:
            return False
        return len(set(query.topic_words)) < 2

    def _is_exact(self, hit: Hit) -> bool:
        """Cards that say the same have no lead over each other, so an exact match needs none."""
        evidence, query = hit.evidence, self._query
        assert evidence
        if (evidence.meaning or 0) >= _SAME_MEANING:
            return True
        if query.length > _SHORT_REQUEST or query.errors:
            return False
        if evidence.identifier >= _RARE_NAME and not self.hits:
            return True
        return (
            evidence.keywords >= _STRONG_KEYWORDS
            and len(set(query.topic_words)) >= (3 if self._ranking.has_history else 2)
            and all(term_id(concept(word)) in hit.passages[0].terms for word in query.topic_words)
        )

    def _is_asked_for(self, hit: Hit) -> bool:
        """The prompt has a name from the card, or its scope: `api`, though not in `rapid`."""
        scope = rf"(?<![\w-]){re.escape(hit.stored.card.scope)}(?![\w-])"
        has_name = hit.evidence is not None and hit.evidence.identifier > 0
        return has_name or re.search(scope, self._query.question, re.ASCII) is not None


def _why_not(hit: Hit, wanted: set[str], injected: Injected, threshold: float) -> str:
    if hit.stored.id not in wanted:
        return "below the threshold" if hit.score < threshold else "far behind the best card"
    if hit.stored.id not in injected:
        return "past recall_count"
    return f"already {'named' if is_new(hit.stored, injected) else 'given'} in this session"


@dataclass(frozen=True)
class Action:
    """A tool call that has just run."""

    command: str = ""
    path: str = ""  # as cards cite it
    edit: str | None = None  # the new text; None when the file was only read
    output: str = ""
    failed: bool = False

    @property
    def text(self) -> str:
        return self.command[:_COMMAND] if self.edit is None else f"{self.path}\n{self.edit}"[:_EDIT]


def for_action(retriever: Retriever, action: Action, focus: Focus, injected: Injected) -> Selection:
    """A card that the call touches is named. The best goes in full if it passes the threshold."""
    count, threshold = retriever.settings.recall_count, retriever.settings.recall_threshold
    weighed = weigh(retriever, action, focus, injected) if count else []
    hits = [hit for hit, _ in weighed]
    best = not_yet_injected([hit for hit in hits[:1] if hit.score >= threshold], injected)
    full = _with_rivals(best, not_yet_injected(hits[:MOST_NAMED], injected))[:count]
    due = [hit for hit, evidence in weighed if evidence.when or evidence.error_line == 1]
    near = [hit for hit in hits if action.path and score(hit.odds + _NAMING_SLACK) >= threshold]
    return Selection(full, _not_yet_named(due + near[:_MOST_NAMED_FOR_A_FILE], full, injected))


def weigh(
    retriever: Retriever, action: Action, focus: Focus, injected: Injected
) -> list[tuple[Hit, ActionEvidence]]:
    """The cards that list the call, cite the edited file or know the error; the surest first."""
    index, activities = retriever.index, retriever.index.activities
    listing = activities.at_command(action.command)
    due = listing | activities.after_command(action.command) | activities.at_file(action.path)
    cards = retriever.usable(due | _citing(retriever, action))
    if not action.failed and not any(is_new(stored, injected) for stored in cards):
        return []
    # Behind `| tail`, a command that fails exits with 0.
    errors = parse_output(action.output if listing or action.failed else "")
    by_errors, by_prompt = Ranking(index, errors, retriever.facts), focus.ranking(retriever)
    by_action = KeywordMatch(index.postings, parse_plain(action.text), retriever.facts)
    if action.failed:
        knowing = filter(_knows_error, islice(by_errors, _MOST_FOR_AN_ERROR))
        cards = retriever.usable({*cards, *(hit.stored for hit in knowing)})

    def weighed(stored: StoredCard) -> tuple[Hit, ActionEvidence]:
        hit, error, rows = by_prompt.hit(stored), by_errors.hit(stored), index.rows_of[stored.id]
        assert hit.evidence
        assert error.evidence
        nearer = error.evidence.error_line and error.evidence.lead > hit.evidence.lead
        evidence = ActionEvidence(
            lead=error.evidence.lead if nearer else hit.evidence.lead,
            action=float(by_action.scores[rows.start : rows.stop].max()) + error.evidence.keywords,
            when=stored in due,
            error_line=error.evidence.error_line,
        )
        odds = log_odds("action", evidence, by_prompt.by_meaning)
        return replace(error if nearer else hit, odds=odds), evidence

    return sorted(map(weighed, cards), key=lambda pair: -pair[0].odds)


def _citing(retriever: Retriever, action: Action) -> set[StoredCard]:
    """Only for an edit: Claude reads many files that the work is not about."""
    if action.edit is None:
        return set()
    names = [action.path, *Staleness(retriever.workspace).former_names(action.path)]
    return {stored for name in names for stored in retriever.index.catalog.citing(name)}


def _knows_error(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.error_line > 0 or hit.evidence.identifier > 0.5


def record(workspace: Workspace, chosen: Selection, session: str | None, agent: str = "") -> None:
    """Note that a session has these cards. One that was only named does not count as used."""
    if not (chosen.full or chosen.named):
        return
    named = {hit.stored.id: "" for hit in chosen.named}
    full = {hit.stored.id: files.digest(hit.stored.card.text) for hit in chosen.full}
    with workspace.db.transaction():
        workspace.usage.recalled(full)
        if session:
            record_injected(workspace.db, session, agent, named | full)


def is_new(stored: StoredCard, injected: Injected) -> bool:
    """Not yet injected in full. A card whose text has changed since is new again."""
    return stored.id not in injected or injected[stored.id] != files.digest(stored.card.text)


def not_yet_injected(hits: list[Hit], injected: Injected) -> list[Hit]:
    return [hit for hit in hits if is_new(hit.stored, injected)]


def _not_yet_named(hits: list[Hit], full: list[Hit], injected: Injected) -> list[Hit]:
    taken = _ids(full) | injected.keys()
    unique = {hit.stored.id: hit for hit in hits if hit.stored.id not in taken}
    return list(unique.values())[:MOST_NAMED]


def _ids(hits: Iterable[Hit]) -> set[str]:
    return {hit.stored.id for hit in hits}


def _with_rivals(chosen: list[Hit], others: list[Hit]) -> list[Hit]:
    """A card comes with those that disagree with it, the newer first, whatever their scores."""
    found: dict[str, Hit] = {}
    for hit in chosen:
        group = [hit, *(other for other in others if _disagree(hit.stored, other.stored))]
        for member in sorted(group, key=lambda each: -each.stored.date):
            found.setdefault(member.stored.id, member)
    return list(found.values())


def _disagree(one: StoredCard, other: StoredCard) -> bool:
    cards = one.card, other.card
    if one is other or any(len(card.body) > _LONGEST_RIVAL for card in cards):
        return False
    return disagree(*(statement(card.body or card.title) for card in cards))
