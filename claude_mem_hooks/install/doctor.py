"""`cmh doctor`: checks of the hooks and the daemon, followed by those of health.py."""

import os
import subprocess
from collections.abc import Iterator

import msgspec

from claude_mem_hooks import files, ipc
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import EXPECTED, cause_of
from claude_mem_hooks.install import client_settings, setup
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import legible
from claude_mem_hooks.views import Check, Diagnosis


def examine(memory: Memory, *, call_model: bool) -> Iterator[Check]:
    installed = files.signature_of(setup.notice_path())  # written by each `install` and `init`
    checks = {"hooks": _hooks(memory), "daemon": _daemon(), "recall": _recall(memory)}
    checks |= memory.health(installed[2] / 1e9 if installed else None, call_model=call_model)
    for subject, diagnosis in checks.items():
        try:
            yield from (Check(subject, level, text) for level, text in diagnosis)
        except EXPECTED as error:
            yield Check(subject, "problem", cause_of(error))


def _hooks(memory: Memory) -> Diagnosis:
    checkout = memory.checkout
    if sources := setup.sources_of_hooks(checkout):
        yield "ok", f"from {', '.join(sources)}"
        for path in setup.lacking_hooks(checkout):
            command = "cmh install --user" if path in setup.settings_paths(None) else "cmh install"
            yield "problem", f"{path} lacks them, or has older ones; run `{command}`"
    elif checkout:
        yield "problem", "not in Claude Code's settings; run `cmh install`"
    else:
        yield "note", "none for this folder; `cmh install --user` adds them for every folder"
    for file in setup.settings_in_force(checkout):
        if file.values.get("disableAllHooks"):
            yield "problem", f"`disableAllHooks` is set in {file.path}; remove it"
    if ipc.is_disabled():
        yield "note", "CMH_DISABLE is set in this shell, which turns the hooks off"
    launcher = files.launcher()
    try:
        subprocess.run([launcher, "prompt", "v2"], input=b"", capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        yield "problem", f"{launcher} does not run; run `cmh install`"


def _daemon() -> Diagnosis:
    if ipc.is_disabled():
        yield "note", "not used while CMH_DISABLE is set"
    elif (pid := client.call("status", seconds=5)) == os.getpid():
        yield "note", f"none can run in {ipc.run_folder()}, so hooks are slow and use keywords only"
    else:
        yield "ok", f"running as process {pid}"
    if files.error_log().exists():
        yield "note", f"earlier errors are in {files.error_log()}"


def _recall(memory: Memory) -> Diagnosis:
    if ipc.is_disabled() or not files.launcher().exists():
        yield "note", "not tried, as no hook can run"
        return
    with memory.scratch_card() as word:
        # A daemon that is still loading may miss the first prompts.
        works = any(word in _prompt_hook(f"What is the scratch card {word}?") for _ in range(5))
    if works:
        yield "ok", "a scratch card was written, indexed and recalled through the hook"
    else:
        advice = "run `cmh daemon stop`, and `cmh install`"
        yield "problem", f"the hook did not recall a scratch card; {advice}"


def _prompt_hook(prompt: str) -> str:
    line = client_settings.our_hooks()["UserPromptSubmit"][0]["hooks"][0]["command"]
    payload = msgspec.json.encode({"cwd": legible(os.getcwd()), "prompt": prompt})
    environment = os.environ | {"CLAUDE_PROJECT_DIR": os.getcwd()}
    done = subprocess.run(line, shell=True, input=payload, env=environment, capture_output=True)
    return done.stdout.decode(errors="replace")
