"""Every hook exits 0 with one JSON object or nothing, whatever is wrong."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from rig.sandbox import Session, ask, wait_until

from claude_mem_hooks import files, ipc
from claude_mem_hooks.install import client_settings

EVENTS = list(client_settings.our_hooks())
RULE = "退款必须经过账务服务。"
ASKED = "退款怎么经过账务服务"


@pytest.fixture
def session(sandbox, project):
    """Its hooks start the daemon themselves."""
    sandbox.waits_for_daemon = False
    project.write_card("refunds.md", RULE)
    return Session(project)


def fire_all(session, raw=None, **fields):
    outcomes = {event: session.fire(event, raw, **fields) for event in EVENTS}
    for outcome in outcomes.values():
        assert outcome.code == 0
        assert isinstance(json.loads(outcome.stdout or "{}"), dict)
    return outcomes


def serves(session):
    """A hook starts the daemon where none runs. Once that answers, a prompt gets the card."""
    ask(session, "hello")
    assert session.project.sandbox.daemon_pid() is not None
    session.project.cmh("daemon", "start")
    return RULE in ask(session, ASKED).context


def daemons(sandbox):
    return [
        p for p in sandbox.processes() if "claude_mem_hooks.daemon" in (p.info["cmdline"] or [])
    ]


def test_bad_input_is_passed_over_in_silence(sandbox, session):
    assert serves(session)
    odd = b'{"prompt": 5, "cwd": []}', b'{"cwd": "/no\\u0000where"}', b'{"a":' + b"[" * 100_000
    for raw in b"", b"not json", b"[]", b"null", b"{}", b"\xff\xfe\0\0", *odd:
        assert {outcome.stdout for outcome in fire_all(session, raw).values()} == {""}
    assert serves(session)
    assert not (sandbox.state / "errors.log").exists()


def test_an_event_that_this_release_does_not_know_gets_no_answer(sandbox, session):
    assert serves(session)
    payload = json.dumps({"session_id": "s", "cwd": str(session.project.path)})
    assert sandbox.attempt(files.launcher(), "later", "v2", stdin=payload).stdout == ""
    assert serves(session)


def test_a_5_mb_prompt_and_a_missing_transcript(sandbox, session):
    assert serves(session)
    prompt = f"{ASKED}\n" + "12:00:00 INFO all is well\n" * 200_000
    assert RULE in fire_all(session, prompt=prompt)["UserPromptSubmit"].context
    assert "Nothing is left" in session.project.cmh("process", "--pending")
    assert Session(session.project).start().message == ""


def test_half_an_emoji_in_the_prompt(session):
    assert serves(session)
    raw = json.dumps(
        {"session_id": "s", "cwd": str(session.project.path), "prompt": f"{ASKED} \ud83d"}
    )
    assert RULE in session.fire("UserPromptSubmit", raw.encode()).context


def test_a_gbk_locale_and_a_chinese_folder(sandbox):
    sandbox.waits_for_daemon = False  # the hook starts it, from that locale
    project = sandbox.project("订单服务")
    project.write_card("退款.md", RULE)
    session = Session(project)
    locales = sandbox.root / "locales"
    locales.mkdir()
    if shutil.which("localedef"):
        build = ["localedef", "-i", "zh_CN", "-f", "GBK", locales / "zh_CN.GBK"]
        subprocess.run(build, capture_output=True, check=False)
    session.env |= {"LOCPATH": str(locales), "LC_ALL": "zh_CN.GBK", "PYTHONIOENCODING": "gbk"}
    session.start()
    project.cmh("daemon", "start")
    assert ".memory/退款.md" in session.prompt(ASKED).context
    fire_all(session, prompt=ASKED)


def test_a_folder_that_takes_no_marker_is_swept(project, session):
    for n in range(150):
        project.write_card(f"filler/{n}.md", f"Filler number {n}.")
    assert serves(session)
    project.memory.chmod(0o555)
    # Modes do not bind root, but the immutable flag does.
    chattr = shutil.which("chattr") if os.getuid() == 0 else None
    if chattr:
        subprocess.run([chattr, "+i", project.memory], capture_output=True, check=False)
    try:
        fire_all(session, prompt=ASKED)
        project.write_card("filler/0.md", "nightly_job sends mail.")
        assert "sends mail" in ask(session, "what does nightly_job do?").context
    finally:
        if chattr:
            subprocess.run([chattr, "-i", project.memory], capture_output=True, check=False)
        project.memory.chmod(0o755)


def test_a_damaged_index(sandbox, project, session):
    assert serves(session)
    project.cmh("daemon", "stop")
    (files.cache_folder() / "index.db").write_bytes(b"damaged" * 1000)
    project.cmh("daemon", "start")
    assert RULE in fire_all(session, prompt=ASKED)["UserPromptSubmit"].context


def test_a_damaged_state_database_is_reported_and_kept(sandbox, project, session):
    (sandbox.state / "state.db").write_bytes(b"damaged" * 1000)
    for extra in sandbox.state.glob("state.db-*"):
        extra.unlink()
    sandbox.waits_for_daemon = True
    assert "not a database" in fire_all(session, prompt=ASKED)["SessionStart"].message
    assert "not a database" in project.refusal("stats")
    assert (sandbox.state / "state.db").read_bytes().startswith(b"damaged")


def test_a_hung_daemon_is_given_up_on_and_can_be_stopped(sandbox, project, session):
    assert serves(session)
    os.kill(sandbox.daemon_pid(), signal.SIGSTOP)
    with ThreadPoolExecutor(len(EVENTS)) as pool:
        outcomes = list(pool.map(lambda event: session.fire(event, prompt=ASKED), EVENTS))
    assert {(outcome.code, outcome.context) for outcome in outcomes} == {(0, "")}
    assert "cmh doctor" in outcomes[EVENTS.index("SessionStart")].message
    project.cmh("daemon", "stop")
    assert serves(session)


def test_a_killed_daemon_is_replaced(sandbox, session):
    assert serves(session)
    killed = sandbox.daemon_pid()
    os.kill(killed, signal.SIGKILL)
    assert wait_until(lambda: sandbox.daemon_pid() is None, 30)
    fire_all(session, prompt=ASKED)
    assert serves(session)
    assert sandbox.daemon_pid() != killed


@pytest.mark.parametrize("gone", ["launcher", "interpreter", "package"])
def test_a_deleted_installation(sandbox, session, gone):
    if gone == "launcher":
        shutil.rmtree(files.data_folder())
    elif gone == "interpreter":
        change(files.launcher(), sys.executable, str(sandbox.root / "python"))
    else:
        change(files.launcher(), "sys.path.append", "str")
    outcomes = fire_all(session, prompt=ASKED)
    assert ("has gone" in outcomes.pop("SessionStart").message) == (gone != "launcher")
    assert {outcome.stdout for outcome in outcomes.values()} == {""}


def test_eight_hooks_at_once_start_one_daemon(sandbox, session):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Session(session.project, session.client).start(), range(8)))
    assert serves(session)
    assert [process.pid for process in daemons(sandbox)] == [sandbox.daemon_pid()]


def test_the_daemon_has_nothing_of_the_session_that_started_it(sandbox, session):
    session.env |= {"ANTHROPIC_API_KEY": "dummy", "AWS_PROFILE": "prod"}
    session.start()
    daemon = psutil.Process(sandbox.daemon_pid())
    assert not {"ANTHROPIC_API_KEY", "AWS_PROFILE", "CLAUDE_PID"} & set(daemon.environ())
    assert (daemon.cwd(), daemon.net_connections("inet")) == ("/", [])
    for folder in sandbox.state, sandbox.state / "run":
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_where_no_daemon_can_run_the_hook_does_the_work(sandbox, project, own_copy, session):
    change(own_copy / "hook.py", "= 0.9, 2.8", "= 60, 60")  # it loads all the code each time
    (sandbox.state / "run" / ipc.SOCKET).mkdir(parents=True)
    assert RULE in ask(session, ASKED).context
    session.say("Remember: the zebra cluster must never be restarted on Fridays.")
    session.end()
    assert wait_until(lambda: "zebra" in "".join(project.cards().values()), 60)
    assert project.json("search", "zebra cluster")
    assert daemons(sandbox) == []


def test_a_home_too_deep_for_a_socket_address(sandbox, session):
    session.env["XDG_STATE_HOME"] = sandbox.env["XDG_STATE_HOME"] = str(
        sandbox.root / ("deep" * 40)
    )
    try:
        assert serves(session)
        assert sandbox.daemon_pid()
    finally:
        session.project.cmh("daemon", "stop")


@pytest.fixture
def own_copy(sandbox, project):
    """The launcher runs a copy of the package, which a test may change."""
    site = sandbox.root / "site"
    package = site / "claude_mem_hooks"
    shutil.copytree(os.path.dirname(ipc.__file__), package)
    python = sandbox.root / "venv/bin/python"
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", sandbox.root / "venv"], check=True
    )
    (libraries,) = (sandbox.root / "venv/lib").glob("python*/site-packages")
    (libraries / "ours.pth").write_text(
        f"{site}\n{os.path.dirname(os.path.dirname(psutil.__file__))}\n"
    )
    sandbox.run(python, "-P", sandbox.cmh, "install", "--no-hooks")
    return package


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_daemon_replaces_itself_after_an_upgrade(own_copy, session):
    assert serves(session)
    change(own_copy / "search/render.py", "Background notes", "Upgraded notes")
    (own_copy / "ipc.py").touch()
    session.project.cmh("daemon", "start")  # returns with the new daemon's first answer
    assert "Upgraded notes" in ask(session, ASKED).context


def test_the_daemon_stays_for_a_live_session_and_then_leaves(sandbox, own_copy, session):
    change(own_copy / "daemon/server.py", "IDLE_SECONDS = 600", "IDLE_SECONDS = 0.2")
    session.start()
    assert serves(session)
    assert not wait_until(lambda: not daemons(sandbox), 5)
    session.kill()
    assert wait_until(lambda: not daemons(sandbox), 30)


def test_the_prompt_path_loads_no_library(session):
    assert serves(session)
    command = [sys.executable, "-IS", "-X", "importtime", files.launcher(), "prompt"]
    loaded = subprocess.run(command, input=b"{}", capture_output=True, check=True).stderr.decode()
    modules = {line.rpartition("|")[2].strip() for line in loaded.splitlines()}
    assert "claude_mem_hooks.hook" in modules
    assert not modules & {"os", "json", "re", "typing", "socket", "site"}


def test_finished_chores_leave_no_files_open(sandbox, session):
    session.start()
    daemon = psutil.Process(sandbox.daemon_pid())
    for _ in range(150):
        session.start()
    assert daemon.num_fds() < 80


def test_a_relative_xdg_folder_puts_nothing_in_the_project(sandbox, project):
    project.write_card("a.md", "nightly_job sends mail.")
    before = project.git("status", "--porcelain", "--ignored")
    sandbox.env |= {"XDG_STATE_HOME": "~/state", "XDG_CACHE_HOME": "cache"}
    assert "sends mail" in Session(project).prompt("what does nightly_job do?").context
    assert project.git("status", "--porcelain", "--ignored") == before
