"""The turn in a tool's result: a command, an edit, or words of the user's or a subagent's."""

import re
from typing import NamedTuple

from claude_mem_hooks.transcripts.agenda import Agenda
from claude_mem_hooks.transcripts.error_lines import telling_lines
from claude_mem_hooks.transcripts.records import Block, Record, ToolInput, unpack
from claude_mem_hooks.transcripts.speech import own_words
from claude_mem_hooks.transcripts.turn import Turn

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
    return Turn("", "command", call.subject, failed=True, error=telling_lines(output))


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
