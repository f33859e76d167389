"""The turns that tool calls give: commands, edits, plans, todos, and answers to questions."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from claude_mem_hooks.redaction import find_secrets, redact, replace_spans
from claude_mem_hooks.redaction.shapes import block_spans
from claude_mem_hooks.transcripts import Turn, own_words, plan_of
from claude_mem_hooks.transcripts.records import Block, Record, ToolInput, unpack

MAX_ERROR_CHARS = 600
_MAX_LINE_CHARS = 400
_HEAD_LINES, _TAIL_LINES = 100, 200  # where tools put their errors and summaries
_MAX_LINES = 12

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code -?\d+")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The client cuts long output anywhere, so a line that touches the cut may hold half a secret.
_CLIENT_CUT = re.compile(r"\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{60,}={0,2}")
_TELLING = re.compile(
    r"error\b|err!|exception\b|fail(?:ed|ure|s)?\b|fatal|panic|denied|refused|not found|no such"
    r"|cannot|can't|could not|unable to|invalid|undefined|timed out|conflict\b"
    r"|[错錯][误誤]|失[败敗]|[异異]常|[无無]法|找不到|拒[绝絕]"
)
_WORD_CHARACTERS = "".join(set(map(chr, range(33, 127))) - {'"'})


def error_lines(output: str) -> str:
    """Whole lines in their order. The caller redacts them, so each secret keeps its context."""
    lines = _lines(output)
    if len(lines) > 1 and _EXIT_CODE.fullmatch(lines[0]):
        del lines[0]
    if sum(map(len, lines)) + len(lines) <= MAX_ERROR_CHARS:
        return "\n".join(line for line in lines if not _KEY_LINE.fullmatch(line.strip()))
    chosen = _choose(lines)
    return "\n".join(chosen[index] for index in sorted(chosen))


def _lines(output: str) -> list[str]:
    output = _TERMINAL_CODE.sub("", output)
    # No choice of lines leaves these recognisable, so they cannot wait for the caller.
    output = replace_spans(output, block_spans(output))
    parts = _CLIENT_CUT.split(output)
    lines: list[str] = []
    for number, part in enumerate(parts):
        whole = list(filter(None, map(str.rstrip, part.split("\n"))))
        lines += whole[number > 0 : len(whole) - (number < len(parts) - 1)]
    return lines


def _choose(lines: list[str]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    room = MAX_ERROR_CHARS
    for index in islice(_by_interest(lines), _MAX_LINES):
        if index in chosen or min(len(lines[index]), _MAX_LINE_CHARS) >= room:
            continue
        line = _shortened(lines[index])
        if line and line not in chosen.values() and _is_safe_alone(lines, index):
            chosen[index] = line
            room -= len(line) + 1
    return chosen


def _by_interest(lines: list[str]) -> Iterator[int]:
    """The first error, often the cause; the errors from the end back; then the last lines."""
    head = range(min(len(lines), _HEAD_LINES))
    tail = range(max(len(head), len(lines) - _TAIL_LINES), len(lines))
    telling = [index for index in chain(head, tail) if _is_telling(lines[index])]
    return chain(telling[:1], reversed(telling), reversed(range(len(lines))))


def _is_telling(line: str) -> bool:
    return line.startswith("E  ") or (
        _TELLING.search(line[:_MAX_LINE_CHARS].lower()) is not None and "PASSED" not in line
    )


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


_PLAN_FILE = re.compile(r"[/\\]\.claude[^/\\]*[/\\]plans[/\\][^/\\]+\.md$")
_CREATED = re.compile(r"Task #(\w+) created")


class Agenda:
    """Each method returns a turn when the plan or the list of open todos has changed."""

    def __init__(self) -> None:
        self._plan = self._listed = ""
        self._todos: dict[str, str] = {}

    def plan_in_call(self, call: Block) -> Turn | None:
        """A plan is written to a file, presented, and handed over, each time in the same words."""
        if call.input is None:
            return None
        if call.name == "Write" and _PLAN_FILE.search(call.input.file_path):
            return self._new_plan(unpack(call.input.content))
        return self._new_plan(unpack(call.input.plan)) if call.name == "ExitPlanMode" else None

    def plan_in_prompt(self, record: Record, text: str) -> Turn | None:
        return self._new_plan(unpack(record.plan_content) or plan_of(text))

    def _new_plan(self, plan: object) -> Turn | None:
        if not isinstance(plan, str) or plan.strip() in ("", self._plan):
            return None
        self._plan = plan.strip()
        return Turn("", "plan", self._plan)

    def todos_after(self, tool: str, given: ToolInput, output: str) -> Turn | None:
        if tool == "TodoWrite":
            self._todos = _open_todos(unpack(given.todos))
        elif tool == "TaskCreate" and (created := _CREATED.match(output)):
            self._todos[created[1]] = str(unpack(given.subject))
        elif tool == "TaskUpdate":
            self._update(str(unpack(given.task_id)), unpack(given.status), unpack(given.subject))
        listed = "\n".join(" ".join(todo.split()) for todo in self._todos.values())
        has_changed, self._listed = listed != self._listed, listed
        return Turn("", "todos", listed) if has_changed else None

    def _update(self, task: str, status: object, subject: object) -> None:
        if status in ("completed", "deleted"):
            self._todos.pop(task, None)
        elif subject and task in self._todos:
            self._todos[task] = str(subject)


def _open_todos(todos: object) -> dict[str, str]:
    listed = [todo for todo in todos if isinstance(todo, dict)] if isinstance(todos, list) else []
    return {
        f"todo {number}": str(todo["content"])
        for number, todo in enumerate(listed)
        if todo.get("content") and todo.get("status") != "completed"
    }


_EDITORS = frozenset({"Edit", "Write", "MultiEdit", "NotebookEdit"})
_TODO_TOOLS = frozenset({"TodoWrite", "TaskCreate", "TaskUpdate"})
_AGENT_TRAILER = re.compile(r"^(?:agentId: |<usage>)", re.MULTILINE)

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


class Call(NamedTuple):
    tool: str
    subject: str  # the command line or the path
    todo: ToolInput | None = None

    @classmethod
    def of(cls, block: Block) -> "Call":
        given = block.input
        if given is None:
            return cls(block.name, "")
        if block.name in _TODO_TOOLS:
            return cls(block.name, "", given)
        path = given.file_path or given.notebook_path
        return cls(block.name, given.command if block.name == "Bash" else path)


UNKNOWN_CALL = Call("", "")


def result_turn(call: Call, result: Block, record: Record, agenda: Agenda) -> Turn | None:
    """A turn that still lacks its id, time and place."""
    if result.is_error:
        return _error_turn(call, _output(result), record)
    if call.todo:
        return agenda.todos_after(call.tool, call.todo, _output(result))
    if call.tool in ("Agent", "Task"):
        report = _AGENT_TRAILER.split(_output(result))[0].strip()
        is_done = report and not report.startswith("Async agent launched")
        return Turn("", "subagent", report) if is_done else None
    if call.tool == "AskUserQuestion":
        answers = _answers(result, record)
        return Turn("", "user", answers) if answers else None
    if call.tool == "Bash" and call.subject and not _was_stopped(record):
        return Turn("", "command", call.subject)
    if call.tool in _EDITORS and call.subject:
        return Turn("", "edit", call.subject)
    return None


def notified_turn(text: str) -> Turn | None:
    """A subagent that ran in the background reports in a prompt of the client's."""
    head, _, rest = text.partition("<result>")
    report = rest.rpartition("</result>")[0].strip()
    is_agent = head.lstrip().startswith("<task-notification>") and "<summary>Agent " in head
    return Turn("", "subagent", report) if is_agent and report else None


def _error_turn(call: Call, output: str, record: Record) -> Turn | None:
    if rejection := _REJECTION.match(output):
        reason = own_words(output[rejection.end() :].partition(_CLIENT_NOTE)[0])
        if reason and not reason.startswith(_CLIENT_REASON) and _user_rejected(call, record):
            return Turn("", "user", reason, correction=True)
        return None
    if call.tool != "Bash" or not call.subject or _was_stopped(record) or _NOT_RUN.match(output):
        return None
    if any(mark in output[:100] or mark in output[-100:] for mark in _INTERRUPTED):
        return None
    return Turn("", "command", call.subject, failed=True, error=error_lines(output))


def _user_rejected(call: Call, record: Record) -> bool:
    """Whether the client wrote the rejection, and not a tool that imitates one."""
    if record.tool_denial_kind:
        return record.tool_denial_kind == "user-rejected"
    details = unpack(record.tool_use_result)
    if call.tool.startswith("mcp__"):  # a server chooses every word of its errors
        return details in (None, "User rejected tool use")
    return not isinstance(details, dict | list)  # a tool that ran leaves structured details


def _was_stopped(record: Record) -> bool:
    if record.tool_denial_kind or record.interrupted_by_shutdown:
        return True
    details = unpack(record.tool_use_result)
    return isinstance(details, dict) and details.get("interrupted") is True


def _output(result: Block) -> str:
    content = unpack(result.content)
    if isinstance(content, list):
        return "\n".join(filter(None, (_string(part, "text") for part in content)))
    return content if isinstance(content, str) else ""


def _answers(result: Block, record: Record) -> str:
    """A line for each question: the question, an arrow, the answer."""
    details = unpack(record.tool_use_result)
    if not isinstance(details, dict) or not isinstance(details.get("answers"), dict):
        pairs = _answers_in_text(_output(result))
    elif details.get("afkTimeoutMs"):  # the client answered for an absent user
        return ""
    else:
        pairs = [(question, _answer(details, question)) for question in details["answers"]]
    lines = [f"{question} → {answer}" for question, answer in pairs if answer]
    return "\n".join([*lines, _string(details, "response")]).strip()


def _answer(details: dict[str, object], question: str) -> str:
    chosen = _item(details["answers"], question)
    choices = chosen if isinstance(chosen, list) else [chosen]
    notes = _string(_item(details.get("annotations"), question), "notes")
    parts = [part for part in [*choices, notes] if isinstance(part, str)]
    return ", ".join(part for part in parts if part not in {"", "(notes only)"})


def _answers_in_text(output: str) -> list[tuple[str, str]]:
    opening = _ANSWERED.match(output)
    if not opening:
        return []
    listed = output[opening.end() :].rpartition('"')[0]
    pairs = (pair.partition('"="') for pair in listed.split('", "'))
    return [(question, answer) for question, _, answer in pairs]


def _item(mapping: object, key: str) -> object:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _string(mapping: object, key: str) -> str:
    value = _item(mapping, key)
    return value if isinstance(value, str) else ""
