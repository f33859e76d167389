"""The turns that tool calls give: commands, edits, plans, todos, and answers to questions."""

import re
from itertools import chain, islice

from claude_mem_hooks.redaction import find_secrets, redact, redact_blocks
from claude_mem_hooks.text import pastes
from claude_mem_hooks.transcripts import Kind, Turn, own_words
from claude_mem_hooks.transcripts.records import Block, Record, unpack

_PLAN_FILE = re.compile(r"[/\\]\.claude[^/\\]*[/\\]plans[/\\][^/\\]+\.md$")
_TASK_CREATED = re.compile(r"Task #(\w+) created")
_AGENT_TRAILER = re.compile(r"^(?:agentId: |<usage>)", re.MULTILINE)
# What the client writes in place of a result.
_REJECTION = re.compile(
    r"The user doesn't want to proceed with this tool use\. (?:The tool use was rejected"
    r"(?: \([^)]*\))?\. )?(?:To tell you how to proceed, the user said"
    r"|The user provided the following reason for the rejection):"
)
_CLIENT_NOTE = "\n\nNote: The user's next message may contain"
_CLIENT_REASON = "The user wants to clarify these questions"
_ANSWERED = re.compile(
    r'(?:User has answered your questions|Your questions have been answered|The user answered):\s"'
)
# Refusals by the client, a hook or a permission rule. Old clients do not mark them.
_NOT_RUN = re.compile(
    r"The user doesn't want to|User rejected|<tool_use_error>|\[(?:Tool|Request) [^\]\n]*interrupt"
    r"|Interrupted by user|Claude requested permissions|Permission (?:to use|for this) "
    r"|PreToolUse:|Hook PreToolUse|Blocked by hook|This (?:Bash )?command (?:requires|contains) "
    r"|[^\n]{0,300} was blocked\. For security"
)
_INTERRUPTED = ("[Request interrupted by user", "<error>Command was aborted")

# The excerpt of a failed command's output.
MAX_ERROR_CHARS = 600
_MAX_LINE_CHARS = 400
_MAX_LINES = 12
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code -?\d+")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The client cuts long output anywhere, so a line that touches the cut may hold half a secret.
_CLIENT_CUT = re.compile(r"\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{60,}={0,2}")
_WORD_CHARACTERS = "".join(set(map(chr, range(33, 127))) - {'"'})


class Tools:
    """Pairs each call with its result. The turns that it returns still lack id, time and place."""

    def __init__(self) -> None:
        self.running: dict[str, Block] = {}
        self._plan = self._todo_list = ""
        self._todos: dict[str, str] = {}

    def call(self, call: Block) -> Turn | None:
        self.running[call.id] = call
        if call.name == "Write" and _PLAN_FILE.search(_argument(call, "file_path")):
            return self.new_plan(_argument(call, "content"))
        return self.new_plan(_argument(call, "plan")) if call.name == "ExitPlanMode" else None

    def new_plan(self, plan: object) -> Turn | None:
        """A plan is written to a file, presented and handed over, but makes only one turn."""
        if not isinstance(plan, str) or plan.strip() in ("", self._plan):
            return None
        self._plan = plan.strip()
        return Turn("", "plan", self._plan)

    def result(self, result: Block, record: Record) -> Turn | None:
        call = self.running.pop(result.tool_use_id, None) or Block()
        if result.is_error:
            return _error_turn(call, _output(result), record)
        match call.name:
            case "Bash" if not _was_stopped(record):
                return _turn("command", _argument(call, "command"))
            case "Edit" | "Write" | "MultiEdit" | "NotebookEdit":
                path = _argument(call, "file_path") or _argument(call, "notebook_path")
                return _turn("edit", path)
            case "Agent" | "Task":
                report = _AGENT_TRAILER.split(_output(result))[0].strip()
                is_running = report.startswith("Async agent launched")
                return None if is_running else _turn("subagent", report)
            case "AskUserQuestion":
                return _turn("user", _answers(result, record))
            case "TodoWrite" | "TaskCreate" | "TaskUpdate":
                if isinstance(given := unpack(call.input), dict):
                    self._change_todos(call.name, given, _output(result))
                return self._new_todo_list()
        return None

    def _change_todos(self, tool: str, given: object, output: str) -> None:
        task, subject = str(_item(given, "taskId")), _string(given, "subject")
        if tool == "TodoWrite":
            self._todos = _open_todos(_item(given, "todos"))
        elif tool == "TaskCreate":
            if subject and (created := _TASK_CREATED.match(output)):
                self._todos[created[1]] = subject
        elif _item(given, "status") in ("completed", "deleted"):
            self._todos.pop(task, None)
        elif subject and task in self._todos:
            self._todos[task] = subject

    def _new_todo_list(self) -> Turn | None:
        previous = self._todo_list
        self._todo_list = "\n".join(" ".join(todo.split()) for todo in self._todos.values())
        return Turn("", "todos", self._todo_list) if self._todo_list != previous else None


def background_report(text: str) -> Turn | None:
    """A subagent that ran in the background reports in a prompt that the client writes."""
    head, _, rest = text.partition("<result>")
    is_agent = head.lstrip().startswith("<task-notification>") and "<summary>Agent " in head
    return _turn("subagent", rest.rpartition("</result>")[0].strip()) if is_agent else None


def _turn(kind: Kind, text: str) -> Turn | None:
    return Turn("", kind, text) if text else None


def _open_todos(todos: object) -> dict[str, str]:
    return {
        f"todo {number}": _string(todo, "content")
        for number, todo in enumerate(todos if isinstance(todos, list) else [])
        if _string(todo, "content") and _item(todo, "status") != "completed"
    }


def _error_turn(call: Block, output: str, record: Record) -> Turn | None:
    """The user's reason for rejecting a call, or a command that ran and failed."""
    if rejection := _REJECTION.match(output):
        reason = own_words(output[rejection.end() :].partition(_CLIENT_NOTE)[0])
        if reason and not reason.startswith(_CLIENT_REASON) and _user_rejected(call, record):
            return Turn("", "user", reason, correction=True)
        return None
    command = _argument(call, "command") if call.name == "Bash" else ""
    was_interrupted = any(mark in output[:100] or mark in output[-100:] for mark in _INTERRUPTED)
    if not command or was_interrupted or _was_stopped(record) or _NOT_RUN.match(output):
        return None
    return Turn("", "command", command, failed=True, error=error_excerpt(output))


def _user_rejected(call: Block, record: Record) -> bool:
    """Whether the client wrote the rejection, and not a tool that imitates one."""
    if record.tool_denial_kind:
        return record.tool_denial_kind == "user-rejected"
    details = unpack(record.tool_use_result)
    if call.name.startswith("mcp__"):  # a server chooses every word of its errors
        return details in (None, "User rejected tool use")
    return not isinstance(details, dict | list)  # a tool that ran leaves structured details


def _was_stopped(record: Record) -> bool:
    if record.tool_denial_kind or record.interrupted_by_shutdown:
        return True
    return _item(unpack(record.tool_use_result), "interrupted") is True


def _answers(result: Block, record: Record) -> str:
    """A line for each question: the question, an arrow, the answer."""
    details = unpack(record.tool_use_result)
    if not isinstance(answers := _item(details, "answers"), dict):
        pairs = _answers_in_text(_output(result))
    elif _item(details, "afkTimeoutMs"):  # the client answered for an absent user
        return ""
    else:
        notes = _item(details, "annotations")
        pairs = [(asked, _answer(answers[asked], _item(notes, asked))) for asked in answers]
    lines = [f"{question} → {answer}" for question, answer in pairs if answer]
    return "\n".join([*lines, _string(details, "response")]).strip()


def _answer(chosen: object, annotation: object) -> str:
    choices = chosen if isinstance(chosen, list) else [chosen]
    parts = [part for part in [*choices, _item(annotation, "notes")] if isinstance(part, str)]
    return ", ".join(part for part in parts if part not in {"", "(notes only)"})


def _answers_in_text(output: str) -> list[tuple[str, str]]:
    """Some records have them only as `"question"="answer", ...`."""
    opening = _ANSWERED.match(output)
    listed = output[opening.end() :].rpartition('"')[0] if opening else ""
    pairs = (pair.partition('"="') for pair in listed.split('", "'))
    return [(question, answer) for question, _, answer in pairs]


def _output(result: Block) -> str:
    content = unpack(result.content)
    if isinstance(content, list):
        return "\n".join(filter(None, (_string(part, "text") for part in content)))
    return content if isinstance(content, str) else ""


def _argument(call: Block, name: str) -> str:
    return _string(unpack(call.input), name)


def _item(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _string(mapping: object, key: str) -> str:
    value = _item(mapping, key)
    return value if isinstance(value, str) else ""


def error_excerpt(output: str) -> str:
    """The lines of a failed command's output that are worth logging.

    They stay whole and in order, so that the caller's redaction sees each secret in its context.
    """
    lines = _lines(output)
    if len(lines) > 1 and _EXIT_CODE.fullmatch(lines[0]):
        del lines[0]
    if sum(map(len, lines)) + len(lines) <= MAX_ERROR_CHARS:
        return "\n".join(line for line in lines if not _KEY_LINE.fullmatch(line.strip()))
    chosen = _choose(lines)
    return "\n".join(chosen[index] for index in sorted(chosen))


def _lines(output: str) -> list[str]:
    # A secret of several lines has to go now: it could not be recognised from a few of them.
    parts = _CLIENT_CUT.split(redact_blocks(_TERMINAL_CODE.sub("", output)))
    lines: list[str] = []
    for number, part in enumerate(parts):
        whole = list(filter(None, map(str.rstrip, part.split("\n"))))
        lines += whole[number > 0 : len(whole) - (number < len(parts) - 1)]
    return lines


def _choose(lines: list[str]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    room = MAX_ERROR_CHARS
    errors_then_last_lines = chain(pastes.error_lines(lines), reversed(range(len(lines))))
    for index in islice(errors_then_last_lines, _MAX_LINES):
        if index in chosen or min(len(lines[index]), _MAX_LINE_CHARS) >= room:
            continue
        line = _shortened(lines[index])
        if line and line not in chosen.values() and _is_safe_alone(lines, index):
            chosen[index] = line
            room -= len(line) + 1
    return chosen


def _is_safe_alone(lines: list[str], index: int) -> bool:
    """False for a secret that only the line above gives away, as `password:` does."""
    line = lines[index][:_MAX_LINE_CHARS]
    if _KEY_LINE.fullmatch(line.strip()):
        return False
    above = lines[index - 1][-_MAX_LINE_CHARS:] if index else ""
    if not above.endswith((":", "：", "|", ">", "-", "\\")) and "value" not in line[:48]:
        return True
    return all(found.line == 1 for found in find_secrets(f"{above}\n{line}")) or bool(
        find_secrets(line)
    )


def _shortened(line: str) -> str:
    """A line too long to keep is redacted before it is cut, and is cut between words."""
    if len(line) <= _MAX_LINE_CHARS:
        return line
    start = redact(line[: 3 * _MAX_LINE_CHARS].rstrip(_WORD_CHARACTERS))
    kept = start[: _MAX_LINE_CHARS - 1].rstrip(_WORD_CHARACTERS).rstrip()
    return kept and f"{kept}…"
