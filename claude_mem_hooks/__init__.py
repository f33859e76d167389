"""A memory for Claude Code: Markdown cards in your repo, recalled on every prompt."""

# Every hook imports this file, so it loads nothing until a name is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from claude_mem_hooks.errors import CmhError
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.views import CardInfo, Filter, Recollection

__all__ = ["CardInfo", "CmhError", "Filter", "Memory", "Recollection"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    module = {"Memory": "memory", "CmhError": "errors"}.get(name, "views")
    return getattr(import_module(f"{__name__}.{module}"), name)
