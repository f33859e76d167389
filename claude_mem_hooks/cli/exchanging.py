"""Commands that exchange cards with other programs."""

import typer

app = typer.Typer()
