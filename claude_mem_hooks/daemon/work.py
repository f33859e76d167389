"""The daemon's short-lived children, whose memory is returned when they exit.

python -m claude_mem_hooks.daemon.work distill PROJECT ACCOUNT
python -m claude_mem_hooks.daemon.work review ROOT
"""

import json
import os
import sys

from claude_mem_hooks import files, review
from claude_mem_hooks.daemon.background import log_error
from claude_mem_hooks.db import projects
from claude_mem_hooks.distill import consent
from claude_mem_hooks.distill.worker import Worker
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import plural
from claude_mem_hooks.workspace import Home


def distill(project: str, account: str) -> None:
    if workspace := consent.main_workspace(Home(), project):
        Worker(workspace, account).run()


def weekly_review(root: str) -> None:
    """Tell the user once of each finding. It calls no model, so it costs nothing."""
    memory = Memory(root)
    db, project = memory.workspace.db, memory.workspace.project.id
    is_unseen = projects.has_notice(db, project, review.NOTICE)
    told = [] if is_unseen else json.loads(db.get("told_findings", project) or "[]")
    found = {files.digest(f"{f.kind} {f.cards or f.text}") for f in memory.review(use_model=False)}
    if found.difference(told):
        text = f"`cmh review` has {plural(len(found), 'suggestion')}"
        projects.post_notice(db, project, review.NOTICE, text)
    db.put("told_findings", json.dumps(sorted(found)), project)


def main(task: str, *arguments: str) -> int:
    os.nice(10)
    try:
        if task == "distill":
            distill(*arguments)
        else:
            weekly_review(*arguments)
    except Exception as error:  # noqa: BLE001
        cause = log_error(error)
        if task == "distill":
            projects.post_notice(
                Home().db, arguments[0], "distilling", f"distilling failed: {cause}"
            )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
