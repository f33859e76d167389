"""What the tests of installing share: a download of the product, and the loop as a user sees it."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rig.real_client import Client
from rig.sandbox import wait_until

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent
FACT = "Remember that we always deploy the billing service with make ship-blue, never with helm."
QUESTION = "How do we deploy the billing service?"
ANSWER = "ship-blue"
_DOWNLOADS = Path(tempfile.gettempdir(), "cmh-rig-downloads")
_FOLDERS = (".claude-plugin", "claude_mem_hooks", "commands", "hooks")
_FILES = ("install.sh", "LICENSE", "pyproject.toml", "README.md")


def download(sandbox):
    """A Git repository with the product's files as they are now, outside the checkout."""
    copy = sandbox.repo("download")
    for name in _FOLDERS:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy.path / name, symlinks=True, ignore=ignore)
    for name in _FILES:
        shutil.copy2(ROOT / name, copy.path / name)
    copy.git("add", ".")
    copy.git("commit", "-m", "Release")
    sandbox.env |= {
        "PIP_CACHE_DIR": str(_DOWNLOADS / "pip"),
        "PIP_COMPILE": "false",
        "UV_CACHE_DIR": str(_DOWNLOADS / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
    }
    return copy


def release(copy, version):
    current = json.loads((copy.path / ".claude-plugin/plugin.json").read_bytes())["version"]
    for path in copy.path / "pyproject.toml", copy.path / ".claude-plugin/plugin.json":
        path.write_text(path.read_text().replace(f'"{current}"', f'"{version}"', 1))
    copy.git("commit", "-am", f"Release {version}")


def put_on_path(sandbox, **programs):
    folder = sandbox.home / ".local/bin"
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in programs.items():
        (folder / name).symlink_to(Path(target).resolve())


def client_in(folder, claude, sandbox, api):
    return Client(claude, sandbox.home, folder, api.url, extra_env=sandbox.env)


def in_a_terminal(project, *arguments, typed=""):
    """What the screen shows."""
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    argv, env, shown = [project.sandbox.cmh, *arguments], project.sandbox.env, b""
    with subprocess.Popen(argv, cwd=project.path, env=env, stdin=theirs, stdout=theirs) as command:
        os.close(theirs)
        with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):  # how Linux ends it
            while more := screen.read(4096):
                shown += more
    assert command.returncode == 0
    return shown.decode()


def sent_to_model(client, api, prompt=QUESTION, *options):
    """All that a new session sends to the model."""
    api.requests.clear()
    client.ask(prompt, *options)
    return json.dumps(api.requests[-1].body["messages"], ensure_ascii=False)


def times_injected(client, api, *options):
    return sent_to_model(client, api, QUESTION, *options).count(FACT)


def assert_whole_loop(project, client, api):
    """Said in one session, given to the next."""
    assert ANSWER not in sent_to_model(client, api)
    client.ask(FACT)
    assert wait_until(lambda: ANSWER in "".join(project.cards().values()), 120)
    assert ANSWER in sent_to_model(client, api)
