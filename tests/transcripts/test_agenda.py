import pytest
from helpers.records import SAID, assistant, call, queued, result, user

from claude_mem_hooks.transcripts import Turn, final_turns
from claude_mem_hooks.transcripts.turns import read_transcript

PLAN = "# Plan: cache the totals\n\nThey are read far more often than written."
HANDED_OVER = (
    f"Implement the following plan:\n\n{PLAN}\n\n\nIf you need specific details from before exiting"
    " plan mode (like exact code snippets), read the full transcript at: /tmp/a.jsonl"
)
PLAN_FILE = call("Write", file_path="/home/a/.claude/plans/red-fox.md", content=PLAN + "\n")
NOTIFICATION = (
    '<task-notification>\n<summary>Agent "Callers" finished</summary>\n'
    "<result>Only check.py calls it.</result>\n</task-notification>"
)


@pytest.mark.parametrize(
    "records",
    [
        [PLAN_FILE],
        [call("ExitPlanMode", plan=PLAN)],
        [user(HANDED_OVER)],
        [user(HANDED_OVER, planContent=PLAN)],
        [PLAN_FILE, call("ExitPlanMode", plan=PLAN), user(HANDED_OVER, planContent=PLAN)],
    ],
)
def test_a_plan_is_read_once_and_never_as_the_users_words(read, records):
    assert read(*records) == [f"plan: {PLAN}"]


def test_other_tools_arguments_are_no_plan(read):
    written = call("Write", file_path="docs/plans/a.md", content=PLAN)
    assert read(written, call("mcp__a__b", plan=PLAN, status=[1], todos=3)) == []


@pytest.mark.parametrize(
    "records",
    [
        [call("Agent"), result("Only check.py calls it.\nagentId: a1\n<usage>9</usage>")],
        [call("Task"), result([{"type": "text", "text": "Only check.py calls it."}])],
        [call("Agent"), result("Async agent launched successfully."), user(NOTIFICATION)],
        [queued(NOTIFICATION, commandMode="task-notification")],
    ],
)
def test_a_subagents_conclusion_is_read(read, records):
    assert read(*records) == ["subagent: Only check.py calls it."]


def test_the_open_todos_are_read_whenever_they_change(read):
    todos = [{"content": "Port", "status": "completed"}, {"content": "Test", "status": "pending"}]
    assert read(call("TodoWrite", todos=todos), result("ok")) == ["todos: Test"]
    assert read(
        *(call("TaskCreate", subject="Port"), result("Task #1 created successfully: Port")),
        *(call("TaskCreate", subject="Test"), result("Task #2 created successfully: Test")),
        *(call("TaskUpdate", taskId="1", status="in_progress"), result("Updated")),
        *(call("TaskUpdate", taskId="2", status="completed"), result("No", error=True)),
        *(call("TaskUpdate", taskId="1", status="completed"), result("Updated")),
        *(call("TaskUpdate", taskId="2", status="deleted"), result("Updated")),
    ) == ["todos: Port", "todos: Port\nTest", "todos: Test", "todos: "]


@pytest.mark.parametrize(
    "fields", [{}, {"toolDenialKind": "user-rejected", "toolUseResult": f"Error: {SAID}no"}]
)
def test_the_words_that_reject_an_mcp_call_are_the_users(read, fields):
    rejection = result(SAID + "use the local copy", error=True, **fields)
    assert read(call("mcp__web__get"), rejection) == ["user correction: use the local copy"]


@pytest.mark.parametrize(
    ("fields", "flag"),
    [
        ({"entrypoint": "sdk-cli", "promptSource": "sdk"}, True),
        ({"entrypoint": "sdk-py"}, True),
        ({"entrypoint": "claude-vscode", "promptSource": "sdk"}, False),
        ({"entrypoint": "cli"}, False),
    ],
)
def test_turns_of_a_script_are_marked(write, fields, flag):
    turns = read_transcript(write(user("Hi", **fields), assistant("Hello", **fields))).turns
    assert [turn.unattended for turn in turns] == [flag, flag]


def test_a_desktop_wrappers_instructions_are_not_the_users(read):
    assert read(user("<system_instruction>Be brief.</system_instruction>\nHi")) == ["user: Hi"]


def test_narration_and_revised_plans_are_not_essential():
    diagnosis = "The lock is taken twice. " * 20
    said = [
        ("user", "Fix it"),
        ("assistant", "Let me look."),
        ("plan", "# Fix\nfirst try"),
        ("plan", "# Fix\nsecond try"),
        ("todos", "Fix"),
        ("assistant", diagnosis),
        ("edit", "a.py"),
        ("assistant", "Fixed."),
        ("todos", ""),
        ("user", "Push"),
        ("assistant", "Pushing."),
        ("command", "git push"),
    ]
    kept = final_turns([Turn(str(n), kind, text) for n, (kind, text) in enumerate(said)])
    assert [int(turn.id) for turn in kept] == [0, 3, 5, 6, 7, 8, 9, 11]
