"""Write docs/commands.md from the real command line. A test fails when it is out of date."""

from pathlib import Path

import typer

from claude_mem_hooks.cli import create_app

PAGE = Path(__file__).with_name("commands.md")
HEADER = """\
# Commands

`cmh` is also installed as `claude-mem-hooks`; `cmh --install-completion` sets up your shell.
In a usage line, `{X}` is required and `[X]` is not. A command that would ask a question and has no
terminal does nothing, unless given `--yes`. `docs/generate_commands.py` writes this page.
"""


def sections(command, name, parent=None):
    context = typer.Context(command, info_name=name, parent=parent)
    if children := getattr(command, "commands", None):
        for child_name, child in children.items():
            yield from () if child.hidden else sections(child, child_name, context)
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}\n\n{command.help}\n\n```\n{usage}\n```\n"
    rows = [record for option in command.params if (record := row(option, context))]
    if rows:
        yield "| Argument | Meaning |\n|---|---|\n" + "".join(
            f"| {cell(f'`{flag}`')} | {cell(text)} |\n" for flag, text in rows
        )


def row(parameter, context):
    if parameter.param_type_name == "option":
        return parameter.get_help_record(context)
    return parameter.help and (parameter.metavar, parameter.help)


def cell(text):
    return " ".join(text.replace("|", "\\|").split())


def page():
    return "\n".join([HEADER, *sections(typer.main.get_command(create_app()), "cmh")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
