"""Checking everything, and saying how to mend it."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from claude_mem_hooks import files, ipc
from claude_mem_hooks.cards.writer import Plan, Removal, Write
from claude_mem_hooks.daemon import client
from claude_mem_hooks.daemon.background import error_log
from claude_mem_hooks.db import jobs, projects, sessions
from claude_mem_hooks.distill import commands, consent, llm
from claude_mem_hooks.distill.llm import ModelError
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import client_settings, setup
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search.embedding import NO_RUNTIME, has_runtime, is_intact, model_folder
from claude_mem_hooks.text import legible, plural

Level = Literal["ok", "note", "problem"]
Finding = tuple[Level, str]
_STUCK_SECONDS = 3600


class Check(msgspec.Struct):
    subject: str
    level: Level
    text: str


def examine(memory: Memory, *, call_model: bool = False) -> Iterator[Check]:
    checks: dict[str, Callable[[Memory], Iterator[Finding]]] = {
        "hooks": _hooks,
        "daemon": _daemon,
        "project": _project,
        "settings": _settings,
        "cards": _cards,
        "recall": _loop,
        "meaning": _model,
        "distiller": _distiller,
        "queue": _queue,
    }
    if call_model:
        checks["model"] = _model_call
    for subject, check in checks.items():
        try:
            yield from (Check(subject, level, text) for level, text in check(memory))
        except (CmhError, OSError) as error:
            yield Check(subject, "problem", str(error))


def _hooks(memory: Memory) -> Iterator[Finding]:
    checkout = memory.workspace.checkout
    if sources := setup.sources_of_hooks(checkout):
        yield "ok", f"from {', '.join(sources)}"
    elif not checkout:
        yield "note", "none for this folder; `cmh install --user` adds them for every folder"
    else:
        yield "problem", "not in Claude Code's settings; run `cmh install`"
    for path in setup.lacking_hooks(checkout) if sources else []:
        option = " --user" * (path in setup.settings_files(None))
        yield "problem", f"{path} lacks them, or has older ones; run `cmh install{option}`"
    for path in {*setup.settings_files(checkout), *setup.settings_files(None)}:
        if client_settings.parse(client_settings.read(path)).get("disableAllHooks"):
            yield "problem", f"`disableAllHooks` is set in {path}; remove it"
    if ipc.is_disabled():
        yield "note", "CMH_DISABLE is set in this shell, which turns the hooks off"
    try:
        subprocess.run(
            [files.launcher(), "prompt", "v2"], input=b"", capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        yield "problem", f"{files.launcher()} does not run; run `cmh install`"


def _daemon(memory: Memory) -> Iterator[Finding]:
    if ipc.is_disabled():
        yield "note", "not used while CMH_DISABLE is set"
    elif (pid := client.call("status", seconds=5)) == os.getpid():
        folder = ipc.run_folder()
        yield "note", f"none can run in {folder}, so hooks are slow and use keywords only"
    else:
        yield "ok", f"running as process {pid}"
    if error_log().exists():
        yield "note", f"earlier faults are in {error_log()}"


def _project(memory: Memory) -> Iterator[Finding]:
    workspace = memory.workspace
    if not workspace.checkout:
        yield "note", "this folder is in no project, so only personal cards are recalled"
    elif projects.is_forgotten(workspace.project, workspace.checkout):
        yield (
            "problem",
            "the state was lost or this is a copy, so nothing is logged; run `cmh init`",
        )
    elif not workspace.project.capture:
        yield "note", "sessions here are not logged; `cmh init` turns that on"
    elif workspace.project.paused:
        yield "note", "logging is paused; `cmh resume` restarts it"
    elif obstacle := consent.distilling_blocker(workspace):
        yield "problem", f"sessions wait to be distilled: {obstacle}"
    elif skipped := _skipped_session(memory):
        advice = "start `claude` without --bare, trust the folder, and look at /hooks"
        yield "problem", f"no hook ran in the last session ({skipped.stem}); {advice}"
    else:
        yield "ok", f"sessions in {workspace.checkout.main} are logged and distilled"


def _skipped_session(memory: Memory) -> Path | None:
    installed = files.signature_of(setup.notice_path())  # written by each `install` and `init`
    return commands.skipped_since(memory.workspace, installed[2] / 1e9) if installed else None


def _settings(memory: Memory) -> Iterator[Finding]:
    loaded = memory.workspace.load_settings()
    yield from (("problem", problem) for problem in loaded.problems)
    yield from (("note", note) for note in loaded.ignored)
    if not loaded.problems:
        yield "ok", "valid"


def _cards(memory: Memory) -> Iterator[Finding]:
    index = memory.index()
    yield "ok", plural(len(index.catalog), "card")
    for store in memory.workspace.stores.values():
        if store.in_repo and store.root.is_symlink():
            yield "problem", f"{store.root} is a link, and is not followed; make it a folder"
    for store, name, problem in index.problems():
        yield "problem", f"{store.root / name}: line {problem.line}: {problem.text}"


def _loop(memory: Memory) -> Iterator[Finding]:
    if ipc.is_disabled() or not files.launcher().exists():
        yield "note", "not tried, as no hook can run"
        return
    workspace, word = memory.workspace, f"doctor_{os.urandom(6).hex()}"
    has_drafts = workspace.project.capture and not consent.distilling_blocker(workspace)
    store = workspace.stores["private" if has_drafts else "personal"]
    write = Write(store.kind, f"{word}.md", f"# {word}\n\nThe scratch card {word} tests recall.\n")
    workspace.apply(Plan([write]))
    try:
        # A daemon that is still loading may miss the first prompts.
        is_recalled = any(
            word in _hook_output(f"What is the scratch card {word}?") for _ in range(5)
        )
    finally:
        workspace.apply(Plan(removals=[Removal(store.kind, write.name)]))
    if is_recalled:
        yield "ok", "a scratch card was written, indexed and recalled through the hook"
    else:
        yield (
            "problem",
            "the hook did not recall a scratch card; run `cmh daemon stop`, and `cmh install`",
        )


def _hook_output(prompt: str) -> str:
    line = client_settings.our_hooks()["UserPromptSubmit"][0]["hooks"][0]["command"]
    payload = msgspec.json.encode({"cwd": legible(os.getcwd()), "prompt": prompt})
    environment = os.environ | {"CLAUDE_PROJECT_DIR": os.getcwd()}
    done = subprocess.run(line, shell=True, input=payload, env=environment, capture_output=True)
    return done.stdout.decode(errors="replace")


def _model(memory: Memory) -> Iterator[Finding]:
    if not memory.workspace.settings.semantic:
        yield "note", "`semantic` is off, so recall is by keywords only"
    elif not has_runtime():
        yield "note", NO_RUNTIME
    elif is_intact(model_folder(files.models_folder())):
        yield "ok", "the embedding model is installed"
    else:
        yield "note", "the model is missing or damaged: keywords only, until you run `cmh index`"


def _distiller(memory: Memory) -> Iterator[Finding]:
    distiller = memory.workspace.settings.distiller
    if distiller is None:
        yield "note", "`local`, until `cmh config set distiller auto` turns a model on"
    elif distiller == "local":
        yield "ok", distiller
    else:
        try:
            route = llm.route(memory.workspace)
        except ModelError as error:
            yield "note", f"`{distiller}`, but `local` stands in here: {error}"
        else:
            way = f"{route.models[0]} by `{route.distiller}`"
            yield "ok", f"{distiller}; from this shell it asks {way}, and {route.payer} pays"


def _model_call(memory: Memory) -> Iterator[Finding]:
    workspace = memory.workspace
    if workspace.settings.distiller in (None, "local"):
        raise CmhError("none is turned on, so none was called; `cmh config set distiller auto`")
    began = time.monotonic()
    tokens = llm.test_call(workspace)
    yield "ok", f"it answered in {time.monotonic() - began:.1f} s, for {tokens:,} tokens"


def _queue(memory: Memory) -> Iterator[Finding]:
    workspace = memory.workspace
    unfinished = jobs.of_project(workspace.db, workspace.project.id)
    yield "ok", f"{plural(len(unfinished), 'job')} unfinished"
    stuck = sessions.overdue(workspace.db, workspace.project.id, time.time() - _STUCK_SECONDS)
    if stuck:
        waiting = plural(len(stuck), "session")
        yield "problem", f"{waiting} ended and never logged; run `cmh process --pending`"
    for state, error, kind in sorted(
        {(j.state, j.error, j.failure) for j in unfinished if j.error}
    ):
        advice = "`cmh process --pending` tries again; with `--this-key` it uses this shell's key"
        if kind == "no account":
            yield "note", f"`local` stood in for a session with {error}"
        else:
            yield "problem" if state == "failed" else "note", f"{state}: {error}. {advice}"
