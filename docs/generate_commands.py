"""Write docs/commands.md from the real command line. A test fails when it is out of date."""

from pathlib import Path

import typer

from claude_mem_hooks.cli import app

PAGE = Path(__file__).with_name("commands.md")
HEADER = """\
# Commands

`cmh` is also installed as `claude-mem-hooks`; `cmh --install-completion` sets up your shell. Where
a command takes a card's ID, its path or any unique ending of it will do.
`docs/generate_commands.py` writes this page.
"""


def sections(command, name, parent=None):
    context = typer.Context(command, info_name=name, parent=parent)
    if children := getattr(command, "commands", None):
        for child_name, child in children.items():
            yield from () if child.hidden else sections(child, child_name, context)
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}\n\n{command.help}\n\n```\n{usage}\n```\n"
    options = (option for option in command.params if option.param_type_name == "option")
    rows = [record for option in options if (record := option.get_help_record(context))]
    if rows:
        yield "| Option | Meaning |\n|---|---|\n" + "".join(
            f"| {cell(f'`{flag}`')} | {cell(text)} |\n" for flag, text in rows
        )


def cell(text):
    return " ".join(text.replace("|", "\\|").split())


def page():
    return "\n".join([HEADER, *sections(typer.main.get_command(app), "cmh")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
