"""Our side of systems that the tests do not run on."""

import os
import sys

import psutil

from claude_mem_hooks import system


def test_on_macos_a_process_stays_the_same_when_the_clock_is_set(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    before = system.process_start(os.getpid())
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: 12.0)
    assert system.process_start(os.getpid()) == before != system.process_start(os.getppid())
