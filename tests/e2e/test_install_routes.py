"""Each way to install, from a clean environment outside the checkout, gives the whole loop."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.installing import (
    ANSWER,
    ROOT,
    TOOLS,
    assert_whole_loop,
    client_in,
    download,
    put_on_path,
    release,
    sent_to_model,
)
from rig.sandbox import Session

from claude_mem_hooks import files

CALLERS_ENVIRONMENT = dict(os.environ)  # tests run without it, but it knows where Pythons are


@functools.cache
def python(version):
    """That Python, or the tests' own where it is not installed."""

    def output(*argv, **variables):
        if not (program := shutil.which(argv[0], path=CALLERS_ENVIRONMENT["PATH"])):
            return ""
        env = CALLERS_ENVIRONMENT | variables
        done = subprocess.run([program, *argv[1:]], env=env, capture_output=True, text=True)
        return "" if done.returncode else done.stdout.strip()

    if sys.version.startswith(f"{version}."):
        return Path(sys.executable).resolve()
    where = f"python{version}", "-c", "import sys; print(sys.executable)"
    found = output(*where, PYENV_VERSION=version)
    found = found or output(str(TOOLS / "uv"), "python", "find", "--system", version)
    return Path(found or sys.executable).resolve()


def package(sandbox, form):
    copy = download(sandbox)
    if form == "git":
        return f"git+{copy.path.as_uri()}"
    sandbox.run(TOOLS / "uv", "build", f"--{form}", "--python", sys.executable, cwd=copy.path)
    (built,) = (copy.path / "dist").glob("claude_mem_hooks-*")
    return built.rename(sandbox.root / built.name)


def with_pip(sandbox, interpreter, source):
    sandbox.run(interpreter, "-m", "venv", "venv")
    sandbox.run(sandbox.root / "venv/bin/pip", "install", source)
    return sandbox.root / "venv/bin/cmh"


def with_pipx(sandbox, interpreter, source):
    sandbox.run(TOOLS / "pipx", "install", "--python", interpreter, source)
    return sandbox.home / ".local/bin/cmh"


def with_uv_tool(sandbox, interpreter, source):
    sandbox.run(TOOLS / "uv", "tool", "install", "--python", interpreter, source)
    return sandbox.home / ".local/bin/cmh"


def with_oldest_dependencies(sandbox, interpreter, source):
    # Only what is named to uv itself counts as direct.
    sandbox.run(TOOLS / "uv", "venv", "--python", interpreter)
    floors = "--resolution", "lowest-direct", "-r", "download/pyproject.toml"
    sandbox.run(TOOLS / "uv", "pip", "install", *floors, source)
    return sandbox.root / ".venv/bin/cmh"


@pytest.mark.parametrize(
    ("install", "form", "version"),
    [
        (with_pip, "wheel", "3.13"),
        (with_pipx, "sdist", "3.11"),
        (with_uv_tool, "git", "3.13"),
        (with_oldest_dependencies, "wheel", "3.11"),
    ],
)
def test_a_package_gives_the_whole_loop(sandbox, claude, api, install, form, version):
    sandbox.cmh = install(sandbox, python(version), package(sandbox, form))
    shutil.rmtree(sandbox.root / "download")
    project = sandbox.project("shop")
    assert_whole_loop(project, client_in(project.path, claude, sandbox, api), api)


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_install_sh_installs_and_then_upgrades_under_a_live_daemon(sandbox, claude, api, tool):
    copy, project = download(sandbox), sandbox.repo("订单 shop")
    sandbox.env["XDG_DATA_HOME"] = str(sandbox.home / "小明's data")
    put_on_path(sandbox, python3=sys.executable, **({"uv": TOOLS / "uv"} if tool == "uv" else {}))
    (project.path / "venv.py").write_text("raise SystemExit('a repo has no say')")
    (project.path / "uv.toml").write_text("offline = 'nor here'")
    sandbox.run(copy.path / "install.sh", "--project", ".", cwd=project.path)
    sandbox.cmh = sandbox.home / ".local/bin/cmh"
    client = client_in(project.path, claude, sandbox, api)
    assert_whole_loop(project, client, api)

    assert sandbox.daemon_pid()
    loaded_by = sandbox.root / "loaded by"
    with (copy.path / "claude_mem_hooks/daemon/server.py").open("a") as module:
        module.write(f"import sys; open({str(loaded_by)!r}, 'a').write(sys.argv[0])")
    release(copy, "99.0.0")
    sandbox.run("./install.sh", cwd=copy.path)
    assert project.cmh("--version") == "99.0.0\n"
    project.cmh("daemon", "start")
    assert "daemon/__main__.py" in loaded_by.read_text()
    assert ANSWER in sent_to_model(client, api)
    assert not (sandbox.home / ".claude/settings.json").exists()


def test_install_sh_takes_over_a_dead_lock_and_spares_another_programs_name(sandbox):
    """With a stand-in for uv, which "installs" the tests' own environment."""
    copy, data, uv = download(sandbox), files.data_folder(), sandbox.root / "uv"
    data.mkdir(parents=True)
    with subprocess.Popen(["true"]) as gone:
        (data / "install.lock").symlink_to(str(gone.pid))
    uv.write_text(f'#!/bin/sh\n[ "$1" != venv ] || ln -s "{TOOLS.parent}" "{data}/venv"\n')
    uv.chmod(0o755)
    put_on_path(sandbox, uv=uv, cmh=shutil.which("true"))
    assert "cmh is another program" in sandbox.run("./install.sh", cwd=copy.path)
    assert (sandbox.home / ".local/bin/cmh").resolve() == Path(shutil.which("true")).resolve()
    assert not os.path.lexists(data / "install.lock")
    # In the download and with no option, the first run means --user.
    assert "bin/hook" in (sandbox.home / ".claude/settings.json").read_text()
    assert not copy.memory.exists()


@pytest.mark.parametrize(
    ("python3", "missing"),
    [
        (None, "Python 3.11 or later is needed"),
        ("exit 1", "Python 3.11 or later is needed"),
        ('case "$*" in *ensurepip*) exit 1;; esac', "apt install python3-venv"),
    ],
)
def test_install_sh_names_what_is_missing(sandbox, python3, missing):
    copy, folder = download(sandbox), sandbox.home / ".local/bin"
    put_on_path(sandbox, **{n: shutil.which(n) for n in ["dirname", "mkdir", "ln", "rm"]})
    if python3:
        (folder / "python3").write_text(f"#!/bin/sh\n{python3}\n")
        (folder / "python3").chmod(0o755)
    sandbox.env["PATH"] = str(folder)
    done = sandbox.attempt(copy.path / "install.sh", "--user")
    assert done.returncode == 1
    assert missing in done.stderr


def fake_python(folder, name, version):
    """Answers the installer's questions as that version would, and notes being used."""
    (folder / name).write_text(f"""#!/bin/sh
case "$*" in *"-m venv"*) echo {name} >>"$HOME/used"; exit 1;; esac
exec {sys.executable} -c "import sys; sys.version_info = {version}; $3"
""")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("pythons", "has_uv", "used"),
    [
        ({"python3": (3, 15), "python3.11": (3, 11)}, False, "python3.11"),
        ({"python3": (3, 12), "python3.13": (3, 13)}, False, "python3"),
        ({"python3": (3, 15)}, False, "python3"),
        ({"python3": (3, 9)}, True, ">=3.11,<3.14"),
        ({}, True, ">=3.11,<3.14"),
    ],
)
def test_install_sh_picks_a_python_with_wheels_and_no_broken_environment(
    sandbox, pythons, has_uv, used
):
    folder, broken = sandbox.home / ".local/bin", files.data_folder() / "venv/bin"
    put_on_path(sandbox, **{n: shutil.which(n) for n in ["dirname", "mkdir", "ln", "rm"]})
    for name, version in pythons.items():
        fake_python(folder, name, version)
    if has_uv:
        (folder / "uv").write_text('#!/bin/sh\necho "$5" >>"$HOME/used"; exit 1\n')
        (folder / "uv").chmod(0o755)
    sandbox.run(sys.executable, "-m", "venv", "--without-pip", broken.parent)
    sandbox.env["PATH"] = str(folder)
    assert sandbox.attempt(ROOT / "install.sh", "--user").returncode == 1
    assert (sandbox.home / "used").read_text() == f"{used}\n"


def test_install_sh_goes_on_without_the_parts_that_have_no_wheel(sandbox, repo):
    copy, uv = download(sandbox), sandbox.root / "uv"
    refused = "*onnxruntime*|*pystemmer*|*'mcp>'*"
    uv.write_text(f'#!/bin/sh\ncase "$*" in {refused}) exit 1;; esac\nexec "{TOOLS}/uv" "$@"\n')
    uv.chmod(0o755)
    put_on_path(sandbox, python3=sys.executable, uv=uv)
    sandbox.configure(semantic=True)
    said = sandbox.run(copy.path / "install.sh", "--project", repo.path)
    assert "without the MCP server" in said
    assert "without the embedding runtime" in said
    sandbox.cmh = sandbox.home / ".local/bin/cmh"
    repo.write_card("pool.md", "資料庫連線池 deploys need restarting.")
    assert repo.json("search", "数据库 连线池 restarted")[0]["id"] == "pool"
    assert repo.json("search", "deploy restarted")[0]["id"] == "pool"
    assert "runtime is not installed" in Session(repo).start().message
    assert "run install.sh again" in repo.refusal("mcp")
