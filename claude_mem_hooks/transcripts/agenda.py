"""What the model means to do: its plans and its todo list."""

import re

from claude_mem_hooks.transcripts.records import Block, Record, ToolInput, unpack
from claude_mem_hooks.transcripts.speech import plan_of
from claude_mem_hooks.transcripts.turn import Turn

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
