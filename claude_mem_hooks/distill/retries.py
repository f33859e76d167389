"""When a job that failed is tried again, and when it is given up."""

import time

from claude_mem_hooks.db.jobs import Job
from claude_mem_hooks.distill.llm.calls import Failure

BACK_OFF_SECONDS = (5, 30, 120, 600, 3600)
_PARKED_SECONDS, _LONGEST_WAIT_SECONDS = 3600, 86_400
_PAID_FOR: tuple[Failure, ...] = ("reply", "timeout")
_FINAL: tuple[Failure, ...] = ("rejected", "too long", "cut off")


def postpone(job: Job, reason: str, kind: Failure = "outage", wait: float = 0) -> None:
    """`wait` is what the server asked for."""
    job.state, job.error = "queued", reason
    if kind == "limit":
        job.not_before = time.time() + _PARKED_SECONDS
        return
    job.attempts += 2 if kind in _PAID_FOR else 1
    if kind in _FINAL or job.attempts > len(BACK_OFF_SECONDS):
        job.state = "failed"
    else:
        seconds = max(BACK_OFF_SECONDS[job.attempts - 1], min(wait, _LONGEST_WAIT_SECONDS))
        job.not_before = time.time() + seconds
