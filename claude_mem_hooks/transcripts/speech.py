"""Tells a person's words from what the client writes in the user's name.

The prompt path imports this, so it uses the standard library only.
"""

import re

_MACHINE_MADE = re.compile(
    r"""
      <(?: task-notification | teammate-message | agent-message | cross-session-message
         | command-(?:name|message|args) | local-command-[a-z]+ | bash-(?:input|stdout|stderr)
         | (?:bash|agent|background-task)-notification | [a-z-]+-hook | scheduled-task | tick
         | channel(?=\ source=) | system-reminder | ide_[a-z_]+ )[\s>]
    | \[Request\ interrupted\ by\ user | \[SYSTEM\ NOTIFICATION | \[Image:\ [^\]\n]*\]\Z
    | Caveat:\ The\ messages\ below\ were\ generated
    | This\ session\ is\ being\ continued\ from\ a\ previous\ conversation
    | Base\ directory\ for\ this\ skill:
    | Another\ Claude\ session\ sent\ a\ message
    | (?:Stop|SubagentStop)\ hook\ feedback:
    | Implement\ the\ following\ plan:\n(?s:.*)read\ the\ full\ transcript\ at
    | Warmup\Z
    """,
    re.VERBOSE,
)
_WRAPPER = re.compile(r"<(system-reminder|system[_-]instructions?|ide_[a-z_]{1,30})>")
_HANDED_OVER = "Implement the following plan:\n"
_AFTER_A_PLAN = "\nIf you need specific details from before exiting plan mode"


def is_machine_prompt(text: str) -> bool:
    """Whether the client or an agent wrote this prompt, and no person did."""
    words = _without_wrappers(text)
    return bool(_MACHINE_MADE.match(words)) if words else bool(text.strip())


def is_custom_command(text: str) -> bool:
    """The client puts the message first for a custom command, and the name for its own."""
    return _without_wrappers(text).startswith("<command-message>")


def own_words(text: str) -> str:
    """The part of a prompt that a person typed; empty when there is none."""
    words = _without_wrappers(text)
    if words.startswith("<command-message>"):
        return words.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    return "" if _MACHINE_MADE.match(words) else words


def plan_of(text: str) -> str:
    """The plan that the client hands to a fresh session; empty for any other prompt."""
    words = _without_wrappers(text)
    if not words.startswith(_HANDED_OVER):
        return ""
    return words.removeprefix(_HANDED_OVER).rpartition(_AFTER_A_PLAN)[0].strip()


def _without_wrappers(text: str) -> str:
    kept, position = [], 0
    unclosed: set[str] = set()
    for opening in _WRAPPER.finditer(text):
        if opening.start() < position or opening[1] in unclosed:
            continue
        closing = f"</{opening[1]}>"
        # A selection quotes a file, which may itself hold the closing tag.
        find = text.rfind if opening[1] == "ide_selection" else text.find
        if (end := find(closing, opening.end())) >= 0:
            kept.append(text[position : opening.start()])
            position = end + len(closing)
        elif len(unclosed) < 8:
            unclosed.add(opening[1])
        else:
            break  # each further name would cost another search to the end
    return ("".join(kept) + text[position:]).strip()
