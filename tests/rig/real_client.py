"""Run a real Claude Code client, given by path, in a throwaway home against the stub API.

The client inherits nothing from the caller's environment.
"""

from __future__ import annotations

import json
import shlex
import subprocess
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from rig.stub_api import Json

API_KEY = "dummy"


@dataclass
class Client:
    binary: Path
    home: Path
    project: Path
    base_url: str
    path: str = "/usr/bin:/bin"
    extra_env: dict[str, str] = field(default_factory=dict)
    starts_mcp_servers: bool = False  # ours takes three times as long to start as the client

    def __post_init__(self) -> None:
        self.binary = self.binary.absolute()
        self.config_dir.mkdir(parents=True, exist_ok=True)
        self.project.mkdir(parents=True, exist_ok=True)
        state = self.config_dir / ".claude.json"
        if not state.exists():  # answer the first-run dialogs of the interactive client
            answers = {
                "hasCompletedOnboarding": True,
                "customApiKeyResponses": {"approved": [API_KEY], "rejected": []},
                "projects": {str(self.project.resolve()): {"hasTrustDialogAccepted": True}},
            }
            state.write_text(json.dumps(answers), encoding="utf-8")

    @property
    def config_dir(self) -> Path:
        return self.home / ".claude"

    @property
    def env(self) -> dict[str, str]:
        return {
            "PATH": self.path,
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(self.config_dir),
            "ANTHROPIC_BASE_URL": self.base_url,
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            # Wait for MCP servers before the first request, however busy the machine is.
            "MCP_CONNECTION_NONBLOCKING": "false",
            "MCP_CONNECT_TIMEOUT_MS": "50000",
            **self.extra_env,
        }

    @property
    def session_options(self) -> list[str]:
        return [] if self.starts_mcp_servers else ["--strict-mcp-config"]

    def write_settings(self, settings: Json) -> None:
        """Write the project's ``.claude/settings.json``."""
        target = self.project / ".claude" / "settings.json"
        target.parent.mkdir(exist_ok=True)
        target.write_text(json.dumps(settings, indent=2), encoding="utf-8")

    def run(
        self, *args: str, stdin: str = "", timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(self.binary), *args],
            cwd=self.project,
            env=self.env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )

    def ask(self, prompt: str, *args: str, timeout: float = 60) -> Json:
        """Send one ``-p`` prompt and return the client's JSON result."""
        options = "-p", "--output-format", "json", *self.session_options
        done = self.run(*options, *args, stdin=prompt, timeout=timeout)
        if not done.stdout.strip():
            raise RuntimeError(f"client exited {done.returncode}: {done.stderr}")
        result: Json = json.loads(done.stdout)
        return result

    def transcripts(self) -> list[Path]:
        """Main-session transcripts, oldest first."""
        return sorted(self.config_dir.glob("projects/*/*.jsonl"), key=lambda p: p.stat().st_mtime)


class Terminal:
    """The interactive client in a private tmux server."""

    def __init__(self, client: Client, *args: str) -> None:
        self._socket = f"rig-{uuid.uuid4().hex[:8]}"
        self._path = client.path
        env = {**client.env, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        command = str(client.binary), *client.session_options, *args
        argv = ["env", "-i", *(f"{k}={v}" for k, v in env.items()), *command]
        self._tmux(
            *("new-session", "-d", "-x", "160", "-y", "60", "-c", str(client.project)),
            f"exec {shlex.join(argv)}",
            *(";", "set-option", "-g", "remain-on-exit", "on"),
        )
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))

    def _tmux(self, *args: str) -> str:
        argv = ["tmux", "-u", "-f", "/dev/null", "-L", self._socket, *args]
        env = {"PATH": self._path, "LANG": "C.UTF-8"}
        return subprocess.run(
            argv, env=env, capture_output=True, encoding="utf-8", check=True
        ).stdout

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *exc: object) -> None:
        self._tmux("kill-server")

    def screen(self) -> str:
        return self._tmux("capture-pane", "-p", "-J", "-S", "-200")

    def alive(self) -> bool:
        return self._tmux("display-message", "-p", "#{pane_dead}").strip() == "0"

    def keys(self, *names: str) -> None:
        self._tmux("send-keys", *names)

    def submit(self, line: str) -> None:
        self._tmux("send-keys", "-l", line)
        time.sleep(0.5)  # an Enter right behind the text would count as part of a paste
        self.keys("Enter")

    def wait_for(self, needle: str, timeout: float = 30) -> None:
        deadline = time.monotonic() + timeout
        while needle not in self.screen():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{needle!r} is not on the screen:\n{self.screen()}")
            time.sleep(0.1)
