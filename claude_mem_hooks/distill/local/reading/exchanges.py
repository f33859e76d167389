"""A message from the user and all that was said and done in answer."""

from dataclasses import dataclass, field
from functools import cached_property

from claude_mem_hooks.distill.local.language.markers import ABOUT_WORK, Mark
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in, topic_of, width_of
from claude_mem_hooks.text.tokens import identifiers
from claude_mem_hooks.transcripts.turn import Turn

_LONG_ANSWER = 700  # in letters


@dataclass(eq=False)
class Exchange:
    session: list["Exchange"] = field(repr=False)
    number: int  # its place in the session
    said: list[Sentence] = field(default_factory=list)
    replies: list[Sentence] = field(default_factory=list)
    actions: dict[int, Turn] = field(default_factory=dict)  # commands and edits, by position
    correction: bool = False  # the user turned a tool call down
    assent: bool = False  # the user said a plain yes
    acknowledged: bool = False  # the assistant took note

    def before(self, count: int = 1) -> list["Exchange"]:
        return self.session[max(self.number - count, 0) : self.number]

    def after(self) -> list["Exchange"]:
        """The next one, if there is one."""
        return self.session[self.number + 1 : self.number + 2]

    @property
    def is_first(self) -> bool:
        return self.number == 0

    @property
    def sentences(self) -> list[Sentence]:
        return self.said + self.replies

    @property
    def edited(self) -> list[str]:
        return list(dict.fromkeys(t.text for t in self.actions.values() if t.kind == "edit"))

    @property
    def is_amid_work(self) -> bool:
        return any(each.actions for each in [*self.before(2), self, *self.after()])

    @cached_property
    def has_long_answer(self) -> bool:
        """Most sentences of such an answer are an account of the work."""
        listed = sum(sentence.listed for sentence in self.replies)
        return listed > 2 or width_of(self.replies) > _LONG_ANSWER

    @cached_property
    def is_lecture(self) -> bool:
        """An answer from general knowledge, to a question that has nothing to do with the work."""
        marks = marks_in(self.said)
        if self.actions:
            return False
        return Mark.GENERAL in marks or (Mark.QUESTION in marks and not self._touches_the_work())

    def _touches_the_work(self) -> bool:
        earlier = topic_of(sentence for each in self.before(3) for sentence in each.sentences)
        return (
            any(s.has(ABOUT_WORK | Mark.TROUBLE) or identifiers(s.text) for s in self.said)
            or any(each.actions for each in self.after())
            or not earlier.isdisjoint(topic_of(self.sentences))
        )
