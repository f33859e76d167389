"""Commands that exchange cards with other programs."""

import typer

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Serve search, show, timeline and remember to an MCP client over stdio."""
    from claude_mem_hooks.mcp_server import serve

    serve()
