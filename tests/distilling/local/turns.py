"""Short ways to write a session."""

from claude_mem_hooks.transcripts.turn import Turn


def user(text):
    return Turn("id", "user", text)


def assistant(text):
    return Turn("id", "assistant", text)


def edit(path):
    return Turn("id", "edit", path)


def command(text, error=""):
    return Turn("id", "command", text, failed=bool(error), error=error)
