"""Sessions that are distilled in this process, and a stub model's replies."""

import json
import os
import re

import msgspec
from rig.sandbox import Session
from rig.stub_api import text

from claude_mem_hooks import Filter, Memory
from claude_mem_hooks.db import jobs, projects
from claude_mem_hooks.distill import Notes, accounts, commands
from claude_mem_hooks.distill.worker import Worker
from claude_mem_hooks.search.index import Index

PORT = "The staging database is on port 6543"
INVOICES = "Invoices are numbered per tenant"
BY_MODEL = "By the model"
EXPORT = "The nightly export runs in UTC"


class RecordedSession(Session):
    """A session without hooks: only its transcript."""

    def __init__(self, project, *prompts):
        super().__init__(project, client=object())
        self.say(*prompts)

    def prompt(self, text):
        pass

    def edit(self, path):
        self._append_tool_call({"tool": "Edit", "input": {"file_path": path}, "result": "ok"})
        return self


class Pipeline:
    """Distils a project's sessions with no daemon, and shows the jobs and cards that result."""

    def __init__(self, project):
        self.project = project
        self.workspace = Memory(project.path).workspace
        self.workspace.register()
        self.db = self.workspace.db

    def use_api(self, api, script=None):
        self.project.sandbox.configure(distiller="api")
        account = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
        os.environ.update(account)
        self.project.sandbox.env |= account
        api.load(script or echo)

    def distil(self, *talks, force=False):
        paths = [talk.transcript for talk in talks]
        return [outcome for _, outcome in commands.distil_files(self.workspace, paths, force=force)]

    def tell(self, *prompts):
        talk = RecordedSession(self.project, *prompts)
        self.distil(talk)
        return talk

    def work(self):
        Worker(self.workspace, accounts.current_fingerprint(self.workspace)).run()

    def work_later(self):
        """As if every back-off had passed."""
        self.db.run("UPDATE jobs SET not_before = 0")
        self.work()

    @property
    def jobs(self):
        return jobs.of_project(self.db, self.workspace.project.id)

    @property
    def notices(self):
        return projects.notices(self.db, self.workspace.project.id)

    def cards(self, standing="active", *, sessions=False):
        index = Index(self.workspace.stores.values())
        index.refresh()
        return [
            stored
            for stored in index.catalog
            if (stored.card.type == "session") == sessions
            and index.catalog.status(stored, 0) == standing
        ]

    def facts(self, standing="active"):
        return sorted(stored.card.body.rstrip(".。") for stored in self.cards(standing))

    def in_repo(self):
        """All that `.memory/` holds, drafts and file names too."""
        return "\n".join(f"{path.name}\n{card}" for path, card in self.project.cards().items())

    def commit(self):
        """Share every draft, and commit it."""
        memory = Memory(self.project.path)
        memory.share(*(card.id for card in memory.cards(Filter(status="all", only="drafts"))))
        self.project.git("add", "-A")
        self.project.git("commit", "--allow-empty", "-m", "Add cards")

    def changed_tracked_files(self):
        return self.project.git("status", "--porcelain", "--untracked-files=no")


def fact(said, **fields):
    return {"type": "fact", "title": "", "text": said, "turn": 0, "quote": said, **fields}


def reply(*facts, **summary):
    summaries = [{"turn": 0, "title": "Setup", **summary}]
    return text(json.dumps({"summaries": summaries, "facts": facts}))


def user_turns(request):
    content = request.body["messages"][0]["content"]
    whole = content if isinstance(content, str) else "\n".join(b["text"] for b in content)
    return [json.loads(line) for line in re.findall(r'^{"n": \d+, "user".*', whole, re.MULTILINE)]


def echoed_notes(request):
    said = user_turns(request)
    notes = {
        "summaries": [{"turn": line["n"], "title": "Setup"} for line in said],
        "facts": [fact(line["user"][:200], turn=line["n"], title=BY_MODEL) for line in said],
    }
    whole = msgspec.to_builtins(msgspec.convert(notes, Notes))  # every field, as the schema asks
    for each in whole["facts"]:
        del each["told"], each["is_proven"]
    return whole


def echo(request):
    """A model that takes each of the user's turns for a fact."""
    return text(json.dumps(echoed_notes(request)))


def by_model(pipeline):
    return sorted(stored.card.body for stored in pipeline.cards() if stored.card.title == BY_MODEL)
