"""Where the user speaks of their own life, and not of the work."""

from collections.abc import Callable
from dataclasses import dataclass

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import LASTING, Mark, marks_of
from claude_mem_hooks.text.tokens import topic_words

AsideOdds = Callable[[str], float]  # that a clause is an aside, in log-odds

_SETTLED = LASTING & ~Mark.OPEN  # "tomorrow" is as often about life as about work
_MEANT = _SETTLED | Mark.REPLY_STYLE | Mark.HABIT
_ASIDE_ODDS, _LONE_RULE_ODDS, _ODDS_PER_TIE = 0.0, 1.5, 1.2
_NARROWEST_TO_JUDGE = 12  # in letters


@dataclass(frozen=True)
class Asides:
    recurring: frozenset[str]  # the topic words of more than one turn
    odds: AsideOdds | None = None  # without the embedding model, wording alone decides

    def is_aside(self, clause: str) -> bool:
        is_meant = marks_of(clause) & _MEANT
        return (not is_meant and self._means_one(clause, _ASIDE_ODDS)) or self._reads_as_one(clause)

    def is_private_resolve(self, kept: str, whole: str) -> bool:
        """`Never again` is worded like a rule, but next to an aside it is more of the same."""
        bar = _LONE_RULE_ODDS if kept == whole else _ASIDE_ODDS
        return not marks_of(kept) & _MEANT & ~Mark.RULE and self._means_one(kept, bar)

    def _means_one(self, text: str, bar: float) -> bool:
        """Each word that ties it to the work raises the bar."""
        if not self.odds or prose.width(text) < _NARROWEST_TO_JUDGE:
            return False
        ties = len(self._echoed(text) | prose.values_in(text)) + (Mark.TEAM in marks_of(text))
        return self.odds(text) > bar + _ODDS_PER_TIE * ties

    def _reads_as_one(self, clause: str) -> bool:
        marks = marks_of(clause)
        at_work = Mark.REPLY_STYLE | Mark.TEAM | Mark.REMEMBER | Mark.HABIT
        if marks & at_work or prose.values_in(clause):
            return False
        if Mark.DAILY_LIFE in marks and Mark.RULE not in marks:
            return len(self._echoed(clause)) < 3
        is_idle = Mark.ASIDE in marks and not marks & (_SETTLED | Mark.REQUEST | Mark.TROUBLE)
        return is_idle and len(self._echoed(clause)) < 2

    def _echoed(self, text: str) -> frozenset[str]:
        return self.recurring.intersection(topic_words(text))
