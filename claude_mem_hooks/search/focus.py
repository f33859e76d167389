"""What a running session is about. It is kept in memory only, and is never stored."""

from collections import defaultdict

from claude_mem_hooks.search import query as queries
from claude_mem_hooks.search.bm25 import KeywordMatch, Scores
from claude_mem_hooks.search.index import Index, Mask
from claude_mem_hooks.search.rank import Embed

_PROMPT_CHARACTERS, _ANSWER_CHARACTERS = 400, 1200


class Focus:
    def __init__(self) -> None:
        self.query = queries.parse("")  # the last prompt or plan that had a subject
        self.embed: Embed | None = None
        self.prompt = ""  # the ends of the last prompt
        self.is_answered = False
        # By agent, cards that are sent and not yet recorded. Tool calls run in parallel.
        self.on_the_way: dict[str, dict[str, str]] = defaultdict(dict)
        self._earlier = self.query
        self._scores: tuple[object, Scores] | None = None

    @property
    def is_first_turn(self) -> bool:
        return not self._earlier.question

    def note_prompt(self, prompt: str) -> None:
        self.prompt, self.is_answered = queries.ends(prompt, _PROMPT_CHARACTERS), False
        self.on_the_way.clear()  # a hook gave up before they arrived

    def note_answer(self, answer: str) -> None:
        text = f"{self.prompt}\n{queries.ends(answer, _ANSWER_CHARACTERS)}".strip()
        self._earlier, self._scores, self.is_answered = queries.parse_plain(text), None, True

    def earlier_scores(self, index: Index, among: Mask) -> Scores | None:
        """For the previous prompt and answer. Worked out at the turn's end, so no prompt waits."""
        if not self._earlier.weights:
            return None
        known = self._scores
        if not known or known[0] is not index.version:
            known = self._scores = index.version, KeywordMatch(index, self._earlier, among).scores
        return known[1]
