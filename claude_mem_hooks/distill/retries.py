"""When a job that failed is tried again, and when it is given up."""

import time

from claude_mem_hooks.db.jobs import Job
from claude_mem_hooks.distill.llm.calls import Failure

BACK_OFF_SECONDS = (5, 30, 120, 600, 3600)
_PARKED_SECONDS = 3600
_PAID_FOR: tuple[Failure, ...] = ("reply", "timeout")
_FINAL: tuple[Failure, ...] = ("rejected", "too long")


def postpone(job: Job, reason: str, kind: Failure = "outage") -> None:
    job.state, job.error = "queued", reason
    if kind == "limit":
        job.not_before = time.time() + _PARKED_SECONDS
        return
    job.attempts += 2 if kind in _PAID_FOR else 1
    if kind in _FINAL or job.attempts > len(BACK_OFF_SECONDS):
        job.state = "failed"
    else:
        job.not_before = time.time() + BACK_OFF_SECONDS[job.attempts - 1]
