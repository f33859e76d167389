"""Choosing cards for a prompt or a tool call: sure ones go in full, and likely ones are named."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db.usage import NONE_INJECTED, Injected
from claude_mem_hooks.search import gate, query, summaries
from claude_mem_hooks.search import query as queries
from claude_mem_hooks.search.bm25 import KeywordMatch
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.search.retriever import Focus, Retriever
from claude_mem_hooks.search.staleness import Staleness
from claude_mem_hooks.text import tokens
from claude_mem_hooks.text.similarity import disagree, statement
from claude_mem_hooks.text.tokens import concept, term_id

MOST_NAMED = 5
_MOST_LOOKED_AT = 60
# In log-odds: a card this far behind the best is a near miss, unless it is sure by itself.
_MARGIN, NAMING_MARGIN, _SURE = 1.0, 2.0, 2.5
# An exact match passes the default threshold: a translation, or for a short request a rare name or
# all of its words.
_SAME_MEANING, _TELLING = 0.7, 0.5
_SHORT_REQUEST, _RARE_NAME, _EXACT_ODDS = 8, 0.7, 0.1
_LONGEST_RIVAL = 600
_ALREADY_GIVEN = "already given in this session"


@dataclass
class Selection:
    full: list[Hit] = field(default_factory=list)
    named: list[Hit] = field(default_factory=list)
    held_back: list[tuple[Hit, str]] = field(default_factory=list)  # with the reason


def is_new(stored: StoredCard, given: Injected) -> bool:
    """Not yet given in full. A card whose text has changed since is new again."""
    return stored.id not in given or given[stored.id] != files.digest(stored.card.text)


class Prompt:
    """A prompt or a plan, read apart from the index so that its vector can be started early."""

    def __init__(self, text: str, *, is_first_turn: bool = True) -> None:
        self.past = summaries.asked_about(text, is_first_turn=is_first_turn)
        self.query = queries.parse(self.past.subject if self.past else text)
        self.embed: Embed | None = None


def for_prompt(
    retriever: Retriever, prompt: Prompt, focus: Focus, given: Injected = NONE_INJECTED
) -> Selection:
    """The focus moves to this prompt, unless it is chatter such as "go ahead"."""
    settings, chosen = retriever.settings, Selection()
    if not settings.recall_count:
        return chosen
    if prompt.query.has_topic or not settings.recall_threshold:
        focus.query, focus.embed = prompt.query, prompt.embed or retriever.embed(prompt.query)
        chosen = Candidates(retriever, retriever.rank(focus)).select(given)
    if prompt.past:
        full, named = summaries.answering(retriever, prompt.past, prompt.query, focus.embed)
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
            if objection := self._objection(hit):
                self._ruled_out.append((hit, objection))
                continue
            self.hits.append(self._passed_if_exact(hit))
            if len(self.hits) == retriever.settings.recall_count + MOST_NAMED:
                break

    def select(self, given: Injected = NONE_INJECTED, threshold: float | None = None) -> Selection:
        settings = self._retriever.settings
        threshold = settings.recall_threshold if threshold is None else threshold
        sure = self._sure(threshold) if threshold else self.hits
        new = [] if threshold and self._is_vague() else [h for h in sure if is_new(h.stored, given)]
        others = [hit for hit in self.hits if is_new(hit.stored, given)]
        full = with_rivals(new[: settings.recall_count], others)[: settings.recall_count]
        likely = [*sure, *self._due(), *self._likely(threshold)] if threshold else []
        if not full:  # a title may be all that is read, so it too comes with its rivals
            likely = with_rivals(likely[:1], others) + likely[1:]
        chosen = Selection(full, not_yet_named(likely, full, given)[:MOST_NAMED])
        taken, wanted = _ids(chosen.full + chosen.named), _ids(sure + likely)
        for hit in (hit for hit in self.hits if hit.stored.id not in taken):
            chosen.held_back.append((hit, _why_not(hit, wanted, given, threshold)))
        chosen.held_back += self._ruled_out
        return chosen

    def _sure(self, threshold: float) -> list[Hit]:
        """Importance, age and use order the cards that pass, and never admit one."""
        least = min(max((hit.odds for hit in self.hits), default=0) - _MARGIN, _SURE)
        passed = [hit for hit in self.hits if hit.odds >= least and hit.score >= threshold]
        weights = self._retriever.weights([hit.stored for hit in passed])
        return sorted(passed, key=lambda hit: -hit.odds - 2 * weights[hit.stored])

    def _is_vague(self) -> bool:
        """A follow-up such as "fix the medium ones" points at the conversation, not at a card."""
        query = self._query
        if not self._ranking.has_history or query.names or query.errors or query.context:
            return False
        return len(set(tokens.topic_words(query.question))) < 2

    def _likely(self, threshold: float) -> list[Hit]:
        by_meaning = self._ranking.by_meaning
        odds = [gate.log_odds("named", h.evidence, by_meaning) for h in self.hits if h.evidence]
        least = max(odds, default=0) - NAMING_MARGIN
        ranked = sorted(zip(odds, self.hits, strict=True), key=lambda pair: -pair[0])
        return [hit for each, hit in ranked if each >= least and gate.score(each) >= threshold]

    def _due(self) -> list[Hit]:
        """The cards of an activity that a short request asks for."""
        if self._query.length > _SHORT_REQUEST:
            return []
        due = self._retriever.index.activities.asked_for(self._query.question)
        hits = map(self._ranking.hit, self._retriever.usable(due))
        return sorted(hits, key=lambda hit: -hit.odds)

    def _passed_if_exact(self, hit: Hit) -> Hit:
        """Cards that say the same have no lead over each other, so an exact match needs none."""
        evidence, query = hit.evidence, self._query
        assert evidence
        is_exact = (evidence.meaning or 0) >= _SAME_MEANING
        if query.length <= _SHORT_REQUEST and not query.errors:
            is_exact |= evidence.identifier >= _RARE_NAME and not self.hits
            fewest = 3 if self._ranking.has_history else 2
            is_exact |= evidence.keywords >= _TELLING and _has_all_words(hit, query, fewest)
        return replace(hit, odds=max(hit.odds, _EXACT_ODDS)) if is_exact else hit

    def _objection(self, hit: Hit) -> str:
        if hit.stored.id in self._retriever.muted:
            return "muted"
        if not self._retriever.in_scope(hit.stored) and not _is_asked_for(hit, self._query):
            return f"belongs to {hit.stored.card.scope}"
        return ""


def _why_not(hit: Hit, wanted: set[str], given: Injected, threshold: float) -> str:
    if hit.stored.id not in wanted:
        return "below the threshold" if hit.score < threshold else "far behind the best card"
    if hit.stored.id not in given:
        return "past recall_count"
    return "already named in this session" if is_new(hit.stored, given) else _ALREADY_GIVEN


def _has_all_words(hit: Hit, query: queries.Query, fewest: int) -> bool:
    words = tokens.topic_words(query.question)
    held = hit.passages[0].terms
    return len(set(words)) >= fewest and all(term_id(concept(word)) in held for word in words)


def _is_asked_for(hit: Hit, query: queries.Query) -> bool:
    """The prompt has a name from the card, or its scope: `api`, though not in `rapid`."""
    scope = rf"(?<![\w-]){re.escape(hit.stored.card.scope)}(?![\w-])"
    has_name = hit.evidence is not None and hit.evidence.identifier > 0
    return has_name or re.search(scope, query.question, re.ASCII) is not None


def _ids(hits: Iterable[Hit]) -> set[str]:
    return {hit.stored.id for hit in hits}


def not_yet_named(hits: list[Hit], full: list[Hit], given: Injected) -> list[Hit]:
    taken = _ids(full)
    unique = {hit.stored.id: hit for hit in hits}
    return [hit for card, hit in unique.items() if card not in taken and card not in given]


def with_rivals(chosen: list[Hit], others: list[Hit]) -> list[Hit]:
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


_MOST_NAMED_FOR_A_FILE, _MOST_FOR_AN_ERROR = 2, 3
_NAMING_SLACK = 2.5  # in log-odds: a card that cites an edited file is named so far below the bar
_COMMAND_CHARACTERS, _EDIT_CHARACTERS = 300, 600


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
        if self.edit is None:
            return self.command[:_COMMAND_CHARACTERS]
        return f"{self.path}\n{self.edit}"[:_EDIT_CHARACTERS]


def for_action(retriever: Retriever, action: Action, focus: Focus, given: Injected) -> Selection:
    """A card that the call touches is named. It goes in full only if the gate agrees."""
    threshold = retriever.settings.recall_threshold
    weighed = weigh(retriever, action, focus, given) if retriever.settings.recall_count else []
    hits = [hit for hit, _ in weighed]
    best = [hit for hit in hits[:1] if hit.score >= threshold and is_new(hit.stored, given)]
    full = with_rivals(best, [hit for hit in hits[:MOST_NAMED] if is_new(hit.stored, given)])
    del full[retriever.settings.recall_count :]
    due = [hit for hit, evidence in weighed if evidence.when or evidence.error_line == 1]
    near = [hit for hit in hits if gate.score(hit.odds + _NAMING_SLACK) >= threshold]
    citing = near[:_MOST_NAMED_FOR_A_FILE] if action.path else []
    return Selection(full, not_yet_named(due + citing, full, given)[:MOST_NAMED])


def weigh(
    retriever: Retriever, action: Action, focus: Focus, given: Injected
) -> list[tuple[Hit, gate.ActionEvidence]]:
    """The cards that list the call, cite the edited file or know the error; the surest first."""
    index, activities = retriever.index, retriever.index.activities
    listing = activities.at_command(action.command)
    due = listing | activities.after_command(action.command) | activities.at_file(action.path)
    cards = retriever.usable(due | _citing(retriever, action))
    if not action.failed and not any(is_new(stored, given) for stored in cards):
        return []
    # Behind `| tail`, a command that fails exits with 0.
    errors = query.parse_output(action.output if listing or action.failed else "")
    by_errors, by_prompt = Ranking(index, errors, retriever.facts), retriever.rank(focus)
    by_action = KeywordMatch(index, query.parse_plain(action.text), retriever.facts)
    if action.failed:
        knowing = filter(_knows_error, islice(by_errors, _MOST_FOR_AN_ERROR))
        cards = retriever.usable({*cards, *(hit.stored for hit in knowing)})

    def weighed(stored: StoredCard) -> tuple[Hit, gate.ActionEvidence]:
        hit, error, rows = by_prompt.hit(stored), by_errors.hit(stored), index.rows_of[stored.id]
        assert hit.evidence
        assert error.evidence
        nearer = error.evidence.error_line and error.evidence.lead > hit.evidence.lead
        evidence = gate.ActionEvidence(
            lead=error.evidence.lead if nearer else hit.evidence.lead,
            action=float(by_action.scores[rows.start : rows.stop].max()) + error.evidence.keywords,
            when=stored in due,
            error_line=error.evidence.error_line,
        )
        odds = gate.log_odds("action", evidence, by_prompt.by_meaning)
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
