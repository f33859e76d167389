"""`cmh demo`: the real hooks, daemon and distiller on a sample session, in a temporary home."""

import json
import os
import shlex
import subprocess
import tempfile
import uuid
from pathlib import Path

import typer

from claude_mem_hooks import files
from claude_mem_hooks.daemon import client
from claude_mem_hooks.install import setup
from claude_mem_hooks.memory import Memory

_CONVERSATION = (
    ("user", "Some customers got charged twice when the payment webhook was retried."),
    ("assistant", "Should I deduplicate on a fresh UUID?"),
    (
        "user",
        "No. Payment webhooks must use the provider's event_id as the idempotency key, "
        "because a retry would get a new UUID.",
    ),
    ("assistant", "Understood."),
)
_LATER_PROMPTS = (
    "add a handler for the refund webhook, and make retries idempotent",
    "支付 webhook 重试的时候怎么保证幂等？",
    "fix the typo in the page footer",
)


def play() -> None:
    models = files.models_folder()
    with tempfile.TemporaryDirectory(prefix="cmh-demo-") as folder:
        root = Path(folder).resolve()
        _move_home(root, models)
        project = root / "shop"
        project.mkdir()
        _git(project, "init")
        setup.install(Memory(project))
        _git(project, "add", ".")
        _git(project, "commit", "-m", "Turn memory on")
        try:
            _first_session(project)
            _second_session(project)
            _share(project)
        finally:
            client.stop()
    print("\nThe temporary folder is gone. `cmh install` does this for a project of yours.")


def _move_home(root: Path, models: Path) -> None:
    for kind in "CONFIG", "DATA", "STATE", "CACHE":
        os.environ[f"XDG_{kind}_HOME"] = str(root / kind.lower())
    os.environ["CLAUDE_CONFIG_DIR"] = str(root / "claude")
    for name in "CLAUDE_PROJECT_DIR", "CLAUDE_PID", "CMH_DISABLE":
        os.environ.pop(name, None)
    files.cache_folder().mkdir(parents=True)
    files.models_folder().symlink_to(models)


def _first_session(project: Path) -> None:
    typer.secho("1. In one session you say:", bold=True)
    session, transcript = str(uuid.uuid4()), project.parent / "transcript.jsonl"
    _hook("start", project, session)
    with transcript.open("w", encoding="utf-8") as lines:
        for role, text in _CONVERSATION:
            print(f"   {'you' if role == 'user' else 'Claude':>6}: {text}")
            message = {"role": role, "content": [{"type": "text", "text": text}]}
            record = {"type": role, "uuid": str(uuid.uuid4()), "message": message}
            print(json.dumps(record), file=lines)
    _hook("end", project, session, transcript_path=str(transcript))
    client.call("drain", cwd=project)
    client.call("embed", cwd=project, timeout=10)
    typer.secho("\n2. When you quit, it becomes a draft, which Git does not see:", bold=True)
    for card in client.call("cards", cwd=project, filter={}, limit=None):
        if card["type"] != "session":
            path = Path(card["path"])
            _print_indented(f"{path.relative_to(project)}\n{path.read_text(encoding='utf-8')}")
    _show_git(project, "status", "--short")


def _second_session(project: Path) -> None:
    typer.secho("\n3. In later sessions, Claude gets the card when it matters:", bold=True)
    for prompt in _LATER_PROMPTS:
        output = json.loads(_hook("prompt", project, str(uuid.uuid4()), prompt=prompt) or "{}")
        print(f"\n   > {prompt}")
        _print_indented(output.get("hookSpecificOutput", {}).get("additionalContext", "(no card)"))


def _share(project: Path) -> None:
    typer.secho("\n4. When you have read it, you share it, and commit it for your team:", bold=True)
    memory = Memory(project)
    _print_indented("$ cmh share")
    memory.share(*(draft.id for draft in memory.drafts()))
    _show_git(project, "add", ".memory")
    _show_git(project, "commit", "-m", "Remember how webhooks are deduplicated")


def _show_git(project: Path, *arguments: str) -> None:
    _print_indented(f"$ git {shlex.join(arguments)}\n{_git(project, *arguments)}")


def _git(project: Path, *arguments: str) -> str:
    """Without the user's own settings, which may ask for a signature or run hooks."""
    identity = ("-c", "user.name=you", "-c", "user.email=you@example.com")
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *arguments]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, check=True)
    return done.stdout.decode()


def _hook(event: str, project: Path, session: str, **fields: str) -> bytes:
    payload = json.dumps({"session_id": session, "cwd": str(project), **fields}).encode()
    return subprocess.run(
        [files.launcher(), event], input=payload, capture_output=True, check=True
    ).stdout


def _print_indented(text: str) -> None:
    print("\n".join(f"   {line}" for line in text.splitlines()))
