"""Where a session's work stands, read straight from its turns."""

import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import PurePosixPath

from claude_mem_hooks.distill import Summary, local
from claude_mem_hooks.distill.local import prose
from claude_mem_hooks.distill.local.findings import CONTEXT
from claude_mem_hooks.text import shorten, tokens
from claude_mem_hooks.transcripts import Turn, essential

_MOST_FILES, _MOST_COMMANDS = 8, 4
# A session's start waits for this, so only so much of a long session is read.
_OPENING_TURNS, _RECENT_TURNS, _LONGEST_TURN, _EXTRACTED_CHARACTERS = 10, 400, 8000, 60_000
# Looking around teaches nothing about how this project is built or tested.
_LOOKING = ("ls", "cat", "grep", "rg", "find", "head", "tail", "wc", "echo", "pwd", "git", "sed")
_WIDEST_GOAL, _WIDEST_OUTCOME = 250, 380
_FEWEST_WORDS = 2
_SHORTEST_REPORT = 1000  # characters of an answer that is work in itself
_CHANGES_THE_REPO = re.compile(
    r"\bgit (?:mv|rm|commit|merge|rebase|cherry-pick|revert|apply|tag)\b"
)
_COMMIT_SUBJECT = re.compile(r"""\bgit commit [^\n]*?-\w*m ?["'](?:\$\(cat <<\S+\s+)?([^\n"]+)""")
_DECISIONS = re.compile(
    r"(?:key |design |[關关][鍵键]|[設设][計计])*(?:decisions?\b|[決决][策定])", re.I
)
_NEXT_STEPS = re.compile(
    r"next steps?|remaining|still to do|follow.?ups?|下一步|[后後][续續]|待[办辦]", re.I
)


def changed_files(turns: Sequence[Turn]) -> list[str]:
    """Most recent first."""
    return list(dict.fromkeys(turn.text for turn in reversed(turns) if turn.kind == "edit"))


def summary(turns: Sequence[Turn]) -> Summary | None:
    """From the plan, the answers and the todo list, never a prompt. None without real work."""
    said = essential(turns)
    if not any(map(_is_work, said)):
        return None
    plan = prose.blocks_of(_last(said, "plan"))
    answers = _closing_answers(said)
    outcome = [
        prose.joined(prose.opening(prose.statements_in(a), _WIDEST_OUTCOME // len(answers)))
        for a in answers
    ]
    goal = prose.opening(prose.statements_in(prose.section(plan, CONTEXT)), _WIDEST_GOAL)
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


def changes_the_repo(turn: Turn) -> bool:
    return turn.kind == "command" and not turn.failed and bool(_CHANGES_THE_REPO.search(turn.text))


def _is_work(turn: Turn) -> bool:
    if turn.kind == "command":
        return changes_the_repo(turn)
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
    ran = next((turn.text for turn in reversed(turns) if changes_the_repo(turn)), "")
    return prose.title_of(next(telling, changed or ran or _last(turns, "todos")))


def telling(turns: list[Turn]) -> list[Turn]:
    """A session's opening and its recent part."""
    kept = [turn for turn in turns if not turn.rewound]
    recent = [t for t in kept[_OPENING_TURNS:][-_RECENT_TURNS:] if len(t.text) < _LONGEST_TURN]
    return kept[:_OPENING_TURNS] + recent


def working_memory(turns: Sequence[Turn]) -> str:
    """What a compaction is apt to lose: the goal, decisions, files and commands that work."""
    asked = [
        t.text for t in turns if t.kind == "user" and len(tokens.topic_words(t.text[:300])) > 1
    ]
    budget = accumulate(len(turn.text) for turn in reversed(turns))
    affordable = sum(size < _EXTRACTED_CHARACTERS for size in budget)
    facts = local.extract(turns[len(turns) - affordable :])
    worked = {turn.text: not turn.failed for turn in turns if turn.kind == "command"}
    commands = [c for c, ok in worked.items() if ok and c.partition(" ")[0] not in _LOOKING]
    return _labelled(
        ("Goal", shorten(asked[0], 200) if asked else ""),
        ("Latest request", shorten(asked[-1], 200) if len(asked) > 1 else ""),
        ("Changed", ", ".join(changed_files(turns)[:_MOST_FILES])),
        *(("Works", shorten(command, 150)) for command in commands[-_MOST_COMMANDS:]),
        *((fact.type.capitalize(), shorten(fact.text, 400)) for fact in facts),
    )


def _labelled(*lines: tuple[str, str]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in lines if text)
