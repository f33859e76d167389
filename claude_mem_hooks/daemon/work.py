"""The short-lived child that distils: `python -m claude_mem_hooks.daemon.work PROJECT ACCOUNT`."""

import os
import sys

from claude_mem_hooks.daemon.background import log_error
from claude_mem_hooks.db import projects
from claude_mem_hooks.distill import consent
from claude_mem_hooks.distill.worker import Worker
from claude_mem_hooks.workspace import Home


def main(project: str, account: str) -> int:
    os.nice(10)
    home = Home()
    try:
        if workspace := consent.main_workspace(home, project):
            Worker(workspace, account).run()
    except Exception as error:  # noqa: BLE001
        projects.post_notice(
            home.db, project, "distilling", f"distilling failed: {log_error(error)}"
        )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
