"""`cmh mcp`: the cards as five tools, over stdio."""

import contextlib
import html
import os
import threading
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from claude_mem_hooks import dates, ipc, views
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import EXPECTED, CmhError, cause_of
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import Span, printable, shorten, split_passages, tokens
from claude_mem_hooks.views import Block

_ANSWER_TOKENS, _PART_TOKENS, _FRAME_TOKENS = 2800, 1500, 100
_MAX_PASSAGES, _PASSAGE_TOKENS = 3, 160  # of the session logs
_SPARE_ROWS = 20  # asked for in addition, as muted and pending cards are left out
# Claude Code loads the tools on demand, so this is all that it knows of them at first.
_INSTRUCTIONS = "Search here for decisions, rules and fixes from earlier sessions in this project."
AgentType = Literal["decision", "constraint", "gotcha", "fact", "preference", "goal", "todo"]
Names = Annotated[Sequence[Annotated[str, Field(max_length=300)]], Field(max_length=20)]


class Tools:
    """A method's docstring is the description that the model reads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()

    def search(
        self,
        query: Annotated[str, Field(min_length=1, max_length=20_000)],
        limit: Annotated[int, Field(ge=1, le=10)] = 5,
        outdated: Annotated[bool, Field(description="Add superseded and archived cards")] = False,
    ) -> str:
        """Search this project's memory cards and the logs of past sessions. English or Chinese."""
        with self._one_at_a_time():
            found = _visible(self._search(query, limit + _SPARE_ROWS, outdated))[:limit]
            said = self._memory().search_sessions(query, limit=min(limit, _MAX_PASSAGES))
        room = _ANSWER_TOKENS - _PASSAGE_TOKENS * len(said)
        share = room // max(len(found), 1) - _FRAME_TOKENS
        cards = [_card_block(card, _excerpt(card, query, share)) for card in found]
        return _framed([*cards, *map(_passage_block, said)])

    def show(
        self,
        id: Annotated[str, Field(min_length=1, max_length=2000)],
        part: Annotated[int, Field(ge=1, description="For long cards")] = 1,
    ) -> str:
        """Read one memory card, by id or path, and list related ones."""
        with self._one_at_a_time():
            shown = msgspec.convert(self._ask("show", id=id), views.Shown)
            parts = split_passages(shown.card.text, _PART_TOKENS)
            if part > len(parts):
                raise CmhError(f"the card ends with part {len(parts)}")
        text = shown.card.text[slice(*parts[part - 1])]
        position = {"part": f"{part} of {len(parts)}"} if len(parts) > 1 else {}
        related = [f"{n.relation}: {n.id} ({shorten(n.title, 60)})" for n in shown.neighbours]
        notes = {"changes in the code": shown.remarks, "related cards": related}
        blocks = [Block("note", {"about": about}, "\n".join(n)) for about, n in notes.items() if n]
        return _framed([_card_block(shown.card, text, **position), *blocks])

    def timeline(
        self,
        since: Annotated[str, Field(max_length=50, description="2027-01-02 or 30d")] = "",
        limit: Annotated[int, Field(ge=1, le=100)] = 30,
    ) -> str:
        """List what was learned when, newest first, changes of mind included."""
        with self._one_at_a_time():
            wanted = {"status": "all", "since": since and dates.iso(dates.parse_moment(since))}
            rows = self._ask("cards", filter=wanted, limit=limit + _SPARE_ROWS)
        cards = _visible(msgspec.convert(rows, list[views.CardInfo]))[:limit]
        lines = "\n".join(map(_timeline_line, cards))
        return _framed([Block("note", {"about": "timeline"}, lines)] if cards else [])

    def remember(
        self,
        text: Annotated[str, Field(min_length=1, max_length=4000)],
        type: AgentType = "fact",
        tags: Names = (),
        files: Names = (),
        supersedes: Annotated[str, Field(description="Id of a card that it replaces")] = "",
    ) -> str:
        """Save one lasting fact, with its reason and exact values, for later sessions."""
        with self._one_at_a_time():
            memory = self._memory()
            project = memory.checkout
            cited = filter(None, map(project.relative, files)) if project else ()
            replaced = [supersedes] if supersedes else []
            done = memory.suggest(text, type=type, tags=tags, files=[*cited], supersedes=replaced)
            return _plain(_outcome(done))

    def forget(self, id: Annotated[str, Field(min_length=1, max_length=2000)]) -> str:
        """Delete a draft card when the user asks to. Shared cards are the user's to delete."""
        with self._one_at_a_time():
            return _plain(f"Forgot {self._memory().drop(id).cards[0]}.")

    @contextlib.contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Connecting to the daemon changes the working folder of the whole process."""
        with self._lock:
            try:
                yield
            except EXPECTED as error:
                raise ToolError(_plain(cause_of(error))) from None

    def _ask(self, operation: str, **arguments: Any) -> Any:
        return client.call(operation, cwd=self._folder, seconds=120, **arguments)

    def _search(self, text: str, limit: int, everything: bool) -> list[views.CardInfo]:
        if self._ask("status") == os.getpid():  # no daemon can run, so nothing embeds meanwhile
            return self._memory().search(text, limit=limit, all=everything)
        rows = self._ask("search", text=text, limit=limit, all=everything)
        return msgspec.convert(rows, list[views.CardInfo])

    def _memory(self) -> Memory:
        return Memory.around(self._folder, embedder="none")


def _visible(cards: list[views.CardInfo]) -> list[views.CardInfo]:
    return [card for card in cards if not card.muted and card.status != "pending"]


def _is_outdated(card: views.CardInfo) -> bool:
    return card.status not in ("active", "fading")


def _card_block(card: views.CardInfo, text: str, **more: str) -> Block:
    attributes = {"id": card.id, "type": card.type, "date": dates.day_of(card.date)}
    status = {"status": card.status} if _is_outdated(card) else {}
    return Block("card", attributes | status | more, text)


def _passage_block(passage: views.Passage) -> Block:
    about = {"about": "session log", "speaker": passage.speaker, "date": passage.date[:10]}
    return Block("note", about, passage.text)


def _excerpt(card: views.CardInfo, query: str, size: int) -> str:
    """Of a long card, the passage that has most of the query's words."""
    first, *later = split_passages(card.text, size)
    if not later:
        return card.text
    words = [word.casefold() for word in tokens.keywords(query, 12)]

    def matches(span: Span) -> int:
        return sum(map(card.text[slice(*span)].casefold().__contains__, words))

    start, end = max([first, *later], key=matches)
    opening = f"# {shorten(card.title, 80)}\n…\n" if start else ""
    closing = "\n…" if end < len(card.text) else ""
    return opening + card.text[start:end].strip() + closing


def _timeline_line(card: views.CardInfo) -> str:
    status = f" [{card.status}]" if _is_outdated(card) else ""
    return f"{dates.day_of(card.date)} {card.type}{status} {card.id}: {shorten(card.title, 80)}"


def _framed(blocks: Sequence[Block]) -> str:
    return Memory.frame(blocks, _ANSWER_TOKENS) or "No cards."


def _plain(message: str) -> str:
    """A message may name cards, and a file's name is as little trusted as its text."""
    return html.escape(shorten(printable(message), 1000), quote=False)


def _outcome(done: views.Remembered) -> str:
    name = done.card.id
    if done.card.status == "pending":
        outcome = f"Saved as pending. It is recalled once the user runs `cmh approve {name}`."
    elif done.known:
        outcome = f"Already known: {name}."
    else:
        outcome = f"Remembered: {name}." + "".join(f" It supersedes {o}." for o in done.supersedes)
        outcome += "".join(f" A similar card exists: {other.id}." for other in done.similar)
    return f"{outcome} A secret in it was redacted." if done.redacted else outcome


def serve() -> None:
    folder = Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".").absolute()
    if not folder.is_dir():
        raise CmhError(f"CLAUDE_PROJECT_DIR names {folder}, which is not a folder")
    os.chdir("/")  # the folder that it started in may be deleted while it runs
    server = MCPServer(
        "memory",
        instructions=_INSTRUCTIONS,
        version=version("claude-mem-hooks"),
        log_level="WARNING",
    )
    tools = Tools(folder)
    offered = tools.search, tools.show, tools.timeline, tools.remember, tools.forget
    for tool in () if ipc.is_disabled() else offered:
        hints = ToolAnnotations(
            read_only_hint=tool not in (tools.remember, tools.forget),
            destructive_hint=tool == tools.forget,
            open_world_hint=False,
        )
        server.add_tool(tool, annotations=hints, structured_output=False)
    server.run()
