"""Short titles, cut from the text at a place where a phrase ends."""

import re

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.text.tokens import topic_words

_WIDEST = 36
_NARROWEST = 16
_NEXT_PHRASE = re.compile(
    r" (?:and|but|so|or|because|since|as|when|while|until|till|before|after|that|which|with|from"
    r"|for|in|on|at|by|to|of|here) | ?[(（]"
)
_DANGLING = re.compile(r"(?: (?:the|an?|their|its|is|are|was|has|to|of|in|and))+…$")


def headline(sentence: str, widest: int = _WIDEST) -> str:
    clauses = [prose.bare(clause.replace("`", "")) for clause in prose.split_clauses(sentence)]
    telling = [c for c in clauses if len(topic_words(c)) >= 2 and prose.width(c) >= _NARROWEST]
    clause = telling[0] if telling else sentence
    if prose.width(clause) <= widest:
        return clause
    length = widest * len(clause) // prose.width(clause)
    ends = [match.start() for match in _NEXT_PHRASE.finditer(clause[: length + 9])]
    fitting = [end for end in ends if length * 0.6 <= end <= length]
    if fitting:
        return clause[: fitting[-1]]
    if prose.width(clause) <= widest * 1.3:
        return clause  # a little long is better than cut off
    return _DANGLING.sub("…", prose.shorten(clause, length))
