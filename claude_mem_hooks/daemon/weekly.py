"""The weekly review, in a child: `python -m claude_mem_hooks.daemon.weekly ROOT`."""

import json
import os
import sys

from claude_mem_hooks import files, review
from claude_mem_hooks.daemon.background import log_error
from claude_mem_hooks.db import projects
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import plural

_NOTICE = "project = ? AND topic = ?"


def prepare(memory: Memory) -> None:
    """Tell the user once of each finding. It calls no model, so it costs nothing."""
    db, project = memory.workspace.db, memory.workspace.project.id
    untold = db.value(f"SELECT 1 FROM notices WHERE {_NOTICE}", project, review.NOTICE)
    found = {files.digest(f"{f.kind} {f.cards or f.text}") for f in memory.review(use_model=False)}
    if found - set([] if untold else json.loads(db.get("told_findings", project) or "[]")):
        text = f"`cmh review` has {plural(len(found), 'suggestion')}"
        projects.post_notice(db, project, review.NOTICE, text)
    db.put("told_findings", json.dumps(sorted(found)), project)


if __name__ == "__main__":
    os.nice(10)
    try:
        prepare(Memory(sys.argv[1]))
    except Exception as error:  # noqa: BLE001
        log_error(error)
