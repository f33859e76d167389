"""Facts and summaries as cards."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from claude_mem_hooks import dates, git
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.store import file_name
from claude_mem_hooks.distill.local.language.titles import headline
from claude_mem_hooks.distill.notes import Fact, Summary
from claude_mem_hooks.distill.progress import changed_files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import shorten, tokens
from claude_mem_hooks.text.similarity import Statement, compare
from claude_mem_hooks.transcripts.log import Logged
from claude_mem_hooks.workspace import Workspace

SHORT_LIVED_TTL = 30
_MANIFESTS = (
    *("package.json", "pyproject.toml", "go.mod", "Cargo.toml", "pom.xml", "build.gradle"),
    *("build.gradle.kts", "Gemfile", "composer.json", "Dockerfile"),
)
_HEADINGS = {
    "conclusions": ("Conclusions", "结论"),
    "constraints": ("Constraints", "约束"),
    "changes": ("Changes", "改动"),
    "todos": ("Todos", "待办"),
}
_SECTION_OF_TYPE = {"constraint": "constraints", "todo": "todos"}
_MOST_LINES, _MOST_FILES, _FEWEST_TAGS, _MOST_TAGS = 12, 12, 3, 5
_NAME_WIDTH, _LONGEST_TAG = 26, 30


class Drafter:
    """All text passes the redaction again here, since a model may write anything."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings
        self._root = workspace.require_checkout().root
        self._commits: dict[str, str] = {}

    def fact(self, fact: Fact, logged: Logged) -> Card:
        here = not fact.personal
        title, body = (
            self._line(fact.title, 100),
            self._line(fact.text, self._settings.summary_max_length),
        )
        return Card(
            title="" if title.rstrip("…").casefold() in body.casefold() else title,
            body=body,
            type=fact.type,
            key=self._line(fact.key, 60),
            scope=_scope(self._root, logged.turn.cwd) if here else "",
            tags=self._tags(fact.tags),
            cues=self._lines(fact.cues, 6),
            files=self._lines(fact.files, _MOST_FILES) if here else (),
            entities=self._lines(fact.entities, 8),
            importance=fact.importance,
            confidence=round(fact.confidence, 2),
            ttl=SHORT_LIVED_TTL if fact.type == "todo" else 0,
            created=moment_of(logged),
            source=logged.session,
            branch=logged.turn.branch if here else "",
            commit=self._commit(logged.turn.branch) if here else "",
        )

    def session(
        self,
        summary: Summary,
        turns: Sequence[Logged],
        facts: dict[str, Card],
        may_tell: Callable[[str], bool],
    ) -> Card:
        """`facts` are the session's own cards by id, which this one links to."""
        changed = changed_files([logged.turn for logged in turns])[:_MOST_FILES]
        headlines = [card.headline for card in facts.values()]
        topic = next(filter(None, [*filter(may_tell, [summary.topic]), *headlines, *changed]), "")
        told = " ".join([topic, *(card.text for card in facts.values()), *changed])
        tags = self._tags([*filter(may_tell, summary.tags), *tokens.keywords(told, _MOST_TAGS)])
        if len(tags) < _FEWEST_TAGS:
            kinds = [card.type for card in facts.values()]
            tags = self._tags([*tags, *kinds, self._root.name, "session", "notes"])[:_FEWEST_TAGS]
        last = turns[-1]
        return Card(
            title=self._line(topic, 100),
            body=self._sections(summary, facts, may_tell, topic)
            or "\n".join(f"- {path}" for path in changed),
            type="session",
            scope=_scope(self._root, last.turn.cwd),
            tags=tags,
            cues=self._lines(filter(may_tell, summary.cues), 4),
            files=tuple(changed),
            ttl=SHORT_LIVED_TTL,
            created=moment_of(last),
            source=last.session,
            branch=last.turn.branch,
            commit=self._commit(last.turn.branch),
        )

    def _sections(
        self, summary: Summary, facts: dict[str, Card], may_tell: Callable[[str], bool], topic: str
    ) -> str:
        """A fact is linked and not retold, so that it is changed or forgotten in one place."""
        stated = [Statement.of(card.text) for card in facts.values()]
        sections = {
            name: [
                line
                for line in self._lines(getattr(summary, name, ()), _MOST_LINES)
                if may_tell(line) and all(compare(Statement.of(line), s) != "same" for s in stated)
            ]
            for name in _HEADINGS
        }
        for card_id, card in facts.items():
            sections[_SECTION_OF_TYPE.get(card.type, "conclusions")].append(f"[[{card_id}]]")
        if [name for name, lines in sections.items() if lines] == ["conclusions"]:
            return "\n".join(f"- {line}" for line in sections["conclusions"])
        language = self._settings.card_language
        chinese = language == "zh" or (language == "auto" and bool(tokens.HAN_RUN.search(topic)))
        return "\n\n".join(
            "\n".join([f"## {_HEADINGS[name][chinese]}", *(f"- {line}" for line in lines)])
            for name, lines in sections.items()
            if lines
        )

    def _line(self, text: str, length: int) -> str:
        return shorten(self._workspace.redact(text), length)

    def _lines(self, texts: Iterable[str], count: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self._line(text, 200) for text in texts))))[:count]

    def _tags(self, tags: list[str]) -> tuple[str, ...]:
        main_names = (self._settings.names_of(tag)[0] for tag in tags if len(tag) <= _LONGEST_TAG)
        return self._lines(main_names, _MOST_TAGS) if self._settings.auto_tag else ()

    def _commit(self, branch: str) -> str:
        if branch not in self._commits:
            self._commits[branch] = git.tip(self._root, branch) if branch else ""
        return self._commits[branch]


def name_for(card: Card, unique: str, *, personal: bool) -> str:
    """Short, since session cards and successors spell it out."""
    folder = "profile" if personal and card.type == "preference" else f"{card.type}s"
    if card.type == "session":
        return file_name(card, f"{folder}/{dates.day(card.created)[:7]}", unique)
    return file_name(
        replace(card, title=headline(card.title or card.body, _NAME_WIDTH)), folder, unique
    )


def moment_of(logged: Logged) -> float:
    try:
        return min(dates.parse_date(logged.turn.at), time.time()) // 1
    except CmhError:
        return time.time() // 1


def _scope(root: Path, folder: str) -> str:
    """The package of a monorepo that the session was working in, if it was in one."""
    path = PurePosixPath(folder)
    packages = (str(p) for p in [path, *path.parents] if p.name)
    return next((p for p in packages if any((root / p / m).exists() for m in _MANIFESTS)), "")
