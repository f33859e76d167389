"""Drive the installed product from outside, as Claude Code does, in a throwaway home.

Only public names are used: the `cmh` command, `.claude/settings.json` and `.memory/`.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# What package and model downloads need. Nothing else of the caller's environment gets through.
DOWNLOAD_SETTINGS = re.compile(
    r"PIP_|UV_|HF_HUB_|HF_ENDPOINT$|SSL_CERT_|.*_CA_BUNDLE$|NODE_EXTRA_CA_CERTS$"
)
SHARED_MODELS = Path(tempfile.gettempdir(), "cmh-rig-models")
COMMAND_SECONDS = 900


def read_jsonl(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def make_home(home: Path) -> dict[str, str]:
    """Create a home that shares only the downloaded models, and return its environment."""
    SHARED_MODELS.mkdir(exist_ok=True)
    models = home / ".cache/claude-mem-hooks/models"
    models.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not models.exists():
        models.symlink_to(SHARED_MODELS)
    return {
        **{name: value for name, value in os.environ.items() if DOWNLOAD_SETTINGS.match(name)},
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "PATH": f"{home}/.local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
    }


class Sandbox:
    """One user's home. `cmh` is the path of an installed copy of the command."""

    def __init__(self, cmh: Path) -> None:
        self.cmh = cmh.absolute()
        self.root = Path(tempfile.mkdtemp(prefix="cmh-")).resolve()
        self.home = self.root / "home"
        (self.root / "run").mkdir(mode=0o700)
        self.env = {**make_home(self.home), "XDG_RUNTIME_DIR": str(self.root / "run")}
        self.state = self.home / ".local/state/claude-mem-hooks"
        self._settings: Json = {}
        self._clients: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exc: object) -> None:
        if (self.state / "run").exists():
            self.run(self.cmh, "daemon", "stop", check=False)
        for client in self._clients:
            client.kill()
            client.wait()
        shutil.rmtree(self.root, ignore_errors=True)

    def attempt(
        self, *argv: str | Path, cwd: Path | None = None, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Run a command that may fail."""
        return subprocess.run(
            argv,
            cwd=cwd or self.root,
            env=self.env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=COMMAND_SECONDS,
            check=False,
        )

    def run(self, *argv: str | Path, cwd: Path | None = None, check: bool = True) -> str:
        done = self.attempt(*argv, cwd=cwd)
        if check and done.returncode:
            command = " ".join(map(str, argv[1:]))
            raise RuntimeError(f"`{command}` exited {done.returncode}: {done.stderr[-300:]!r}")
        return done.stdout

    def configure(self, **settings: object) -> None:
        """Write the user's settings, on top of those given here before."""
        self._settings |= settings
        path = self.home / ".config/claude-mem-hooks/config.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{k}: {json.dumps(v)}\n" for k, v in self._settings.items()))

    def reset_setting(self, name: str) -> None:
        """Take a setting out of the user's file, so that its default applies."""
        self._settings.pop(name, None)
        self.configure()

    def daemon_pid(self) -> int | None:
        pid: int | None = json.loads(self.run(self.cmh, "daemon", "status", "--json"))["pid"]
        return pid

    def before_hook(self, event: str, env: dict[str, str]) -> None:
        """Does nothing here, so that a benchmark sees each hook as a user would."""

    def stored_bytes(self) -> bytes:
        """Every file here but the client's own, once the daemon has gone."""
        self.run(self.cmh, "daemon", "stop")
        clients = self.home / ".claude"
        files = (p for p in self.root.rglob("*") if p.is_file() and clients not in p.parents)
        return b"".join(path.read_bytes() for path in files)

    def personal_cards(self) -> list[str]:
        paths = (self.home / ".local/share/claude-mem-hooks/cards").rglob("*.md")
        return [path.read_text(encoding="utf-8") for path in sorted(paths)]

    def repo(self, name: str) -> Project:
        """A new Git repository, without the hooks."""
        project = Project(self, self.root / name)
        project.path.mkdir()
        project.git("init", "-b", "main")
        project.git("commit", "--allow-empty", "-m", "Start")
        return project

    def project(self, name: str, distiller: str = "local") -> Project:
        """A new Git repository with the hooks installed."""
        project = self.repo(name)
        project.cmh("install", "--project", project.path, "--distiller", distiller)
        return project

    def spawn_client(self) -> subprocess.Popen[bytes]:
        """A process that stands for Claude Code: hooks get its id in CLAUDE_PID."""
        self._clients.append(subprocess.Popen(["sleep", "3600"]))
        return self._clients[-1]


@dataclass
class Project:
    sandbox: Sandbox
    path: Path

    @property
    def memory(self) -> Path:
        return self.path / ".memory"

    def cmh(self, *args: str | Path, check: bool = True) -> str:
        return self.sandbox.run(self.sandbox.cmh, *args, cwd=self.path, check=check)

    def json(self, *args: str | Path) -> Any:
        return json.loads(self.cmh(*args, "--json"))

    def refusal(self, *args: str | Path) -> str:
        """The message of a command that must fail cleanly."""
        done = self.sandbox.attempt(self.sandbox.cmh, *args, cwd=self.path)
        assert done.returncode, done.stdout
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr

    def git(self, *args: str | Path) -> str:
        identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.com")
        return self.sandbox.run("git", *identity, *args, cwd=self.path)

    def write_card(self, name: str, content: str | bytes) -> Path:
        path = self.memory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, **settings: object) -> None:
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
        self.write_card("config.yaml", "".join(lines))

    def cards(self) -> dict[Path, str]:
        """The project's cards; a README is not one."""
        paths = sorted(p for p in self.memory.rglob("*.md") if p.name != "README.md")
        return {path: path.read_text(encoding="utf-8") for path in paths}

    def hooks(self, event: str, subject: str = "") -> Iterator[list[str]]:
        """The command lines registered for an event; `subject` is what a matcher is tried on."""
        settings = json.loads((self.path / ".claude" / "settings.json").read_bytes())
        for group in settings["hooks"].get(event, []):
            matcher = group.get("matcher", "")
            if subject and matcher not in ("", "*") and not re.fullmatch(matcher, subject):
                continue
            for hook in group["hooks"]:
                exec_form = "args" in hook
                command = hook["command"]
                yield [command, *hook["args"]] if exec_form else ["/bin/sh", "-c", command]


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    seconds: float

    @property
    def context(self) -> str:
        """What the model would be given."""
        output = json.loads(self.stdout or "{}").get("hookSpecificOutput", {})
        return str(output.get("additionalContext", ""))

    @property
    def message(self) -> str:
        """What the user would be shown."""
        return str(json.loads(self.stdout or "{}").get("systemMessage", ""))


class Session:
    """One Claude Code session, as its hooks see it."""

    def __init__(self, project: Project, client: subprocess.Popen[bytes] | None = None) -> None:
        self.project = project
        self.client = client or project.sandbox.spawn_client()
        self.id = str(uuid.uuid4())
        folder = re.sub(r"[^A-Za-z0-9]", "-", str(project.path))
        self.transcript = project.sandbox.home / ".claude/projects" / folder / f"{self.id}.jsonl"
        self.env: dict[str, str] = {}  # what this session has beyond the sandbox's, such as a key
        self._last_record: str | None = None

    def fire(self, event: str, raw: bytes | None = None, **fields: object) -> Outcome:
        payload = {
            "session_id": self.id,
            "transcript_path": str(self.transcript),
            "cwd": str(self.project.path),
            "hook_event_name": event,
            **fields,
        }
        subject = str(fields.get("tool_name") or fields.get("source") or "")
        argv = next(self.project.hooks(event, subject), None)
        if argv is None:
            return Outcome(0, "", 0.0)
        env = {
            **self.project.sandbox.env,
            "CLAUDE_PID": str(self.client.pid),
            "CLAUDE_PROJECT_DIR": str(self.project.path),
            "CLAUDE_CODE_SESSION_ID": self.id,
            "CLAUDE_CODE_ENTRYPOINT": "cli",
            "CLAUDE_CODE_SESSION_ATTENDED": "1",
            "CLAUDECODE": "1",
            **self.env,
        }
        self.project.sandbox.before_hook(event, env)
        stdin = json.dumps(payload, ensure_ascii=False).encode() if raw is None else raw
        started = time.perf_counter()
        # No timeout: with one, subprocess polls for the exit and adds a millisecond or more.
        done = subprocess.run(
            argv, cwd=self.project.path, env=env, input=stdin, capture_output=True, check=False
        )
        return Outcome(done.returncode, done.stdout.decode().strip(), time.perf_counter() - started)

    def start(self, source: str = "startup") -> Outcome:
        return self.fire("SessionStart", source=source)

    def prompt(self, text: str) -> Outcome:
        return self.fire("UserPromptSubmit", prompt=text)

    def end(self) -> Outcome:
        return self.fire("SessionEnd", reason="prompt_input_exit")

    def kill(self) -> None:
        self.client.kill()
        self.client.wait()

    def say(self, *prompts: str) -> None:
        self.play([{"user": prompt, "steps": [{"say": "OK."}]} for prompt in prompts])

    def play(self, turns: list[Json]) -> None:
        """Act out turns in the format of `benchmarks/data/conversations.jsonl`."""
        for turn in turns:
            self.prompt(turn["user"])
            self._append("user", turn["user"], origin={"kind": "human"})
            for step in turn["steps"]:
                if "say" in step:
                    self._append("assistant", [{"type": "text", "text": step["say"]}])
                else:
                    self._append_tool_call(step)

    def _append_tool_call(self, step: Json) -> None:
        call_id, arguments = f"toolu_{uuid.uuid4().hex[:24]}", dict(step["input"])
        if "file_path" in arguments:
            arguments["file_path"] = str(self.project.path / arguments["file_path"])
        call = {"type": "tool_use", "id": call_id, "name": step["tool"], "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": step["result"]}
        self._append("assistant", [call])
        self._append("user", [{**result, "is_error": step.get("error", False)}])

    def _append(self, role: str, content: object, **extra: object) -> None:
        record_id = str(uuid.uuid4())
        message: Json = {"role": role, "content": content}
        if role == "assistant":
            message |= {"id": f"msg_{uuid.uuid4().hex[:24]}", "model": "claude-sonnet-5-6"}
        record = {
            "type": role,
            "uuid": record_id,
            "parentUuid": self._last_record,
            "isSidechain": False,
            "sessionId": self.id,
            "cwd": str(self.project.path),
            "gitBranch": "main",
            "version": "2.1.358",
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime()),
            "message": message,
            **extra,
        }
        self._last_record = record_id
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        with self.transcript.open("a", encoding="utf-8") as out:
            out.write(json.dumps(record, ensure_ascii=False) + "\n")


def warm_up(project: Project) -> Session:
    """Index the cards and open a session, with the pause a person takes before typing."""
    project.cmh("index")
    session = Session(project)
    session.start()
    time.sleep(5)
    return session


def ask(open_session: Session, prompt: str) -> Outcome:
    """Send a prompt as the first of a session of its own, so nothing counts as already shown."""
    return Session(open_session.project, open_session.client).prompt(prompt)
