"""The viewer's command."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")
    ] = 0,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in your browser.")
    ] = True,
) -> None:
    """Browse, edit and approve cards on a local page."""
    from claude_mem_hooks.daemon.background import BackgroundRuntime
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.project import find_checkout
    from claude_mem_hooks.search.host import Host
    from claude_mem_hooks.viewer.server import serve
    from claude_mem_hooks.workspace import Home

    home = Home()
    memory = Memory.hosted(Host(home, BackgroundRuntime()), find_checkout("."))
    serve(memory, port, home.state / "viewer.html" if open_browser else None)
