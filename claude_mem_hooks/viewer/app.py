"""The page's files, and `POST /api/OPERATION` with a `Question` as JSON."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer import places, reading, usage
from claude_mem_hooks.viewer.actions import Actions
from claude_mem_hooks.viewer.guard import Guard, refusal
from claude_mem_hooks.viewer.question import Question

_MOST_BODY_BYTES = 4 << 20  # the largest card, with room for JSON's escapes
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
Operation = Callable[[Memory, Question], object]


def create_app(here: Memory, token: str) -> ASGIApp:
    actions = Actions()
    operations: dict[str, Operation] = {
        "projects": lambda memory, asked: places.listed(here),
        "overview": lambda memory, asked: memory.overview(),
        "cards": reading.cards,
        "waiting": reading.waiting,
        "weeks": lambda memory, asked: memory.weeks(asked.filter),
        "graph": reading.graph,
        "card": reading.card,
        "change": actions.take,
        "undo": actions.undo,
        "brief": usage.brief,
        "preview": usage.preview,
        "prompts": usage.prompts,
        "spending": usage.spent,
    }

    def answer(operation: Operation, body: bytes) -> Response:
        try:
            asked = msgspec.json.decode(body, type=Question)
            result = operation(places.opened(here, asked.project), asked)
        except (CmhError, msgspec.DecodeError, UnicodeDecodeError) as error:
            return refusal(400, str(error))
        except (OSError, sqlite3.Error) as error:
            return refusal(500, str(error))
        return Response(msgspec.json.encode(result), media_type="application/json")

    def route(name: str, operation: Operation) -> Route:
        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, operation, await request.body())

        return Route(f"/api/{name}", endpoint, methods=["POST"], max_body_size=_MOST_BODY_BYTES)

    api = [route(name, operation) for name, operation in operations.items()]
    page = [_file_route(path) for path in Path(__file__).with_name("static").iterdir()]
    return Guard(Starlette(routes=[*api, *page]), token)


def _file_route(path: Path) -> Route:
    """From memory: a thread that read the file would queue behind one that loads the index."""
    content = path.read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES.get(path.suffix))

    return Route("/" if path.name == "index.html" else f"/{path.name}", endpoint)
