import json
import uuid

import pytest

from claude_mem_hooks.daemon.handlers import Service, handle
from claude_mem_hooks.daemon.work import Tasks
from claude_mem_hooks.search.retriever import IndexPool, KeywordsOnly
from claude_mem_hooks.workspace import Home


class Chat:
    """A session whose hooks are answered in this process. Each call returns what Claude gets."""

    def __init__(self, service, folder):
        self.service, self.folder, self.id = service, folder, str(uuid.uuid4())
        self.message = ""

    def fire(self, operation, **fields):
        payload = {"session_id": self.id, "cwd": str(self.folder), **fields}
        environment = {"CLAUDE_PROJECT_DIR": str(self.folder)}
        output = {}

        def send(reply):
            output.update(json.loads(reply or "{}"))
            return True

        handle(self.service, operation, environment, json.dumps(payload).encode(), send)
        self.message = output.get("systemMessage", "")
        return output.get("hookSpecificOutput", {}).get("additionalContext", "")

    def start(self):
        return self.fire("start", source="startup")

    def prompt(self, text, **fields):
        return self.fire("prompt", prompt=text, **fields)

    def answer(self, text):
        return self.fire("stop", last_assistant_message=text)

    def run(self, command, output=""):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return self.fire("file", **call, tool_response={"stdout": output})

    def fail(self, command, error):
        return self.fire("failure", tool_name="Bash", tool_input={"command": command}, error=error)

    def read(self, path):
        return self.fire(
            "file", tool_name="Read", tool_input={"file_path": str(self.folder / path)}
        )

    def edit(self, path, text="pass", **fields):
        call = {"file_path": str(self.folder / path), "new_string": text}
        return self.fire("file", tool_name="Edit", tool_input=call, **fields)


class NoTasks(Tasks):
    def start(self, name, task):
        pass


@pytest.fixture
def open_chat(repo):
    service = Service(IndexPool(Home(), KeywordsOnly()), NoTasks())
    return lambda folder=repo.path: Chat(service, folder)


@pytest.fixture
def chat(open_chat):
    return open_chat()


@pytest.fixture
def write(repo):
    def write(name, title, body="More about it.", into=repo, **fields):
        head = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
        return into.write_card(f"{name}.md", f"---\n{head}---\n# {title}\n\n{body}\n")

    return write
