"""The viewer's command."""

import typer

app = typer.Typer()
