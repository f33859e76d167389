"""Choosing cards at a tool call. Many are needed for what Claude does, which no prompt reveals."""

from dataclasses import dataclass, replace
from itertools import islice

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.db.usage import Injected
from claude_mem_hooks.search import gate, query
from claude_mem_hooks.search.bm25 import KeywordMatch
from claude_mem_hooks.search.drift import Drift
from claude_mem_hooks.search.focus import Focus
from claude_mem_hooks.search.rank import Hit, Ranking
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.search.select import MOST_NAMED, Selection, is_new, not_yet_named, with_rivals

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
    names = [action.path, *Drift(retriever.workspace).former_names(action.path)]
    return {stored for name in names for stored in retriever.index.catalog.citing(name)}


def _knows_error(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.error_line > 0 or hit.evidence.identifier > 0.5
