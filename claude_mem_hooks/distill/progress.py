"""What a session has done, read straight from its turns with no model.

This decides whether it is worth distilling, and gives its summary and its working memory.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import PurePosixPath

from claude_mem_hooks.distill import Summary, local
from claude_mem_hooks.distill.local import prose, statements
from claude_mem_hooks.text import shorten, tokens
from claude_mem_hooks.transcripts import Turn, final_turns

_CHANGES_THE_REPO = re.compile(
    r"\bgit (?:mv|rm|commit|merge|rebase|cherry-pick|revert|apply|tag)\b"
)
_MANY_FILES, _MANY_ACTIONS, _MUCH_TEXT = 2, 6, 3000
_ABOUT_THE_PROJECT = re.compile(r"(?i)\b(?:our|we|why|still)\b|我[们們]|咱|[为為]什[么麼]")
_WIDEST_GOAL, _WIDEST_OUTCOME = 250, 380
_FEWEST_WORDS = 2
_SHORTEST_REPORT = 1000  # characters of an answer that is work in itself
_COMMIT_SUBJECT = re.compile(r"""\bgit commit [^\n]*?-\w*m ?["'](?:\$\(cat <<\S+\s+)?([^\n"]+)""")
_DECISIONS = re.compile(
    r"(?:key |design |[關关][鍵键]|[設设][計计])*(?:decisions?\b|[決决][策定])", re.I
)
_NEXT_STEPS = re.compile(
    r"next steps?|remaining|still to do|follow.?ups?|下一步|[后後][续續]|待[办辦]", re.I
)
_MOST_FILES, _MOST_COMMANDS = 8, 4
# Looking around teaches nothing about how this project is built or tested.
_LOOKING = ("ls", "cat", "grep", "rg", "find", "head", "tail", "wc", "echo", "pwd", "git", "sed")
_EXTRACTED_CHARACTERS = 60_000


def changed_files(turns: Sequence[Turn]) -> list[str]:
    """Most recent first."""
    return list(dict.fromkeys(turn.text for turn in reversed(turns) if turn.kind == "edit"))


def _changes_the_repo(turn: Turn) -> bool:
    return turn.kind == "command" and not turn.failed and bool(_CHANGES_THE_REPO.search(turn.text))


def skip_reason(turns: Sequence[Turn]) -> str:
    """Triage: why a session is not worth distilling, or "" if it is. In doubt, it is."""
    said = [s for turn in turns if turn.kind == "user" for s in statements.sentences_of(turn.text)]
    if _is_substantial(turns) or any(map(_tells_something, said)) or local.extract(turns):
        return ""
    if any(turn.kind in ("edit", "command") for turn in turns) or any(s.is_order for s in said):
        return "a trivial request"
    return "a one-off question" if any(s.is_question for s in said) else "small talk"


def _is_substantial(turns: Sequence[Turn]) -> bool:
    return (
        any(turn.kind in ("plan", "subagent", "todos") or turn.correction for turn in turns)
        or any(turn.failed or _changes_the_repo(turn) for turn in turns)
        or len(changed_files(turns)) >= _MANY_FILES
        or sum(turn.kind in ("edit", "command") for turn in turns) >= _MANY_ACTIONS
        or sum(len(turn.text) for turn in turns) >= _MUCH_TEXT
    )


def _tells_something(sentence: statements.Sentence) -> bool:
    words = len(tokens.topic_words(sentence.plain))
    if sentence.is_question:
        return words > 0 and bool(_ABOUT_THE_PROJECT.search(sentence.plain))
    has_code = re.search(r"\d|[a-z][_./][a-z]", sentence.text)
    is_technical = has_code or tokens.names_a_concept(sentence.text)
    return bool(is_technical) and words > (3 if sentence.is_order else 1)


def summary(turns: Sequence[Turn]) -> Summary | None:
    """From the plan, the answers and the todo list, never a prompt. None without real work."""
    said = final_turns(turns)
    if not any(map(_is_work, said)):
        return None
    plan = prose.blocks_of(_last(said, "plan"))
    answers = _closing_answers(said)
    outcome = [
        prose.joined(prose.opening(prose.statements_in(a), _WIDEST_OUTCOME // len(answers)))
        for a in answers
    ]
    goal = prose.opening(prose.statements_in(prose.section(plan, local.CONTEXT)), _WIDEST_GOAL)
    left = prose.section(answers[-1], _NEXT_STEPS) if answers else []
    title = prose.plan_title(plan) or _title(said, outcome)
    if not title:
        return None
    return Summary(
        turn=len(turns) - 1,
        title=title,
        goal=prose.joined(goal),
        outcome=prose.joined(filter(None, outcome)),
        decisions=list(prose.statements_in(prose.section(plan, _DECISIONS))),
        next_steps=_last(said, "todos").splitlines() or list(prose.statements_in(left)),
    )


def _is_work(turn: Turn) -> bool:
    if turn.kind == "command":
        return _changes_the_repo(turn)
    if turn.kind == "assistant":
        return len(turn.text) >= _SHORTEST_REPORT
    return turn.kind != "user"


def _last(turns: Sequence[Turn], kind: str) -> str:
    return next((turn.text for turn in reversed(turns) if turn.kind == kind), "")


def _closing_answers(turns: Sequence[Turn]) -> list[list[prose.Block]]:
    """The last answer often says only "Pushed", so the one on the last edits comes before it."""
    edit = max((n for n, turn in enumerate(turns) if turn.kind == "edit"), default=len(turns))
    prompt = next((n for n in range(edit, len(turns)) if turns[n].kind == "user"), len(turns))
    texts = [_last(turns[edit:prompt], "assistant"), _last(turns, "assistant")]
    return [prose.blocks_of(text) for text in dict.fromkeys(texts) if text]


def _title(turns: Sequence[Turn], outcome: list[str]) -> str:
    commands = (turn.text for turn in turns if turn.kind == "command" and not turn.failed)
    if subjects := [found[1] for found in map(_COMMIT_SUBJECT.search, commands) if found]:
        return prose.title_of(subjects[-1].rstrip("'"))
    telling = (text for text in outcome if len(tokens.topic_words(text)) >= _FEWEST_WORDS)
    names = dict.fromkeys(PurePosixPath(turn.text).name for turn in turns if turn.kind == "edit")
    changed = names and f"Changed {', '.join(list(names)[:3])}"
    ran = next((turn.text for turn in reversed(turns) if _changes_the_repo(turn)), "")
    return prose.title_of(next(telling, changed or ran or _last(turns, "todos")))


def working_memory(turns: Sequence[Turn]) -> str:
    """What a compaction is likely to lose: the goal, facts, files and commands that work."""
    return "\n".join(f"{label}: {text}" for label, text in _working_lines(turns) if text)


def _working_lines(turns: Sequence[Turn]) -> Iterator[tuple[str, str]]:
    prompts = (turn.text for turn in turns if turn.kind == "user")
    asked = [text for text in prompts if len(tokens.topic_words(text[:300])) > 1]
    if asked:
        yield "Goal", shorten(asked[0], 200)
    if len(asked) > 1:
        yield "Latest request", shorten(asked[-1], 200)
    yield "Changed", ", ".join(changed_files(turns)[:_MOST_FILES])
    worked = {turn.text: not turn.failed for turn in turns if turn.kind == "command"}
    commands = [c for c, ok in worked.items() if ok and c.partition(" ")[0] not in _LOOKING]
    for command in commands[-_MOST_COMMANDS:]:
        yield "Works", shorten(command, 150)
    sizes = accumulate(len(turn.text) for turn in reversed(turns))
    affordable = sum(size < _EXTRACTED_CHARACTERS for size in sizes)
    for fact in local.extract(turns[len(turns) - affordable :]):
        yield fact.type.capitalize(), shorten(fact.text, 400)
