"""What all commands share: pipes, terminals and errors. And options that no other area tests."""

import json
import os
import shlex
import sqlite3
import subprocess

import pytest
from helpers.distilling import RecordedSession
from helpers.installing import ANSWER, FACT, in_a_terminal
from rig.sandbox import Session

from claude_mem_hooks import Memory


def shell(repo, line, stdin=""):
    line = line.replace("cmh ", f"{shlex.quote(str(repo.sandbox.cmh))} ")
    return repo.sandbox.attempt("sh", "-c", line, cwd=repo.path, stdin=stdin)


@pytest.mark.parametrize("command", ["stats", "export", "--help"])
def test_a_pipe_that_has_closed_is_no_news(repo, sandbox, command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        argv, options = [sandbox.cmh, command], {"cwd": repo.path, "env": sandbox.env}
        done = subprocess.run(argv, stdout=pipe, stderr=subprocess.PIPE, **options)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cmh forget deploy <&-", "nothing was done; add --yes"),
        ("cmh show nothing >&-", "no card `nothing`"),
        ("cmh edit deploy", "there is no terminal for an editor"),
        ("cmh edit deploy --set =x", "--set takes FIELD=VALUE"),
        ("cmh eval labels.jsonl", "labels.jsonl: No such file or directory"),
        ("mkdir x; cd x; rmdir ../x; cmh stats", "the current folder no longer exists"),
        ("cmh remember --scope ../other Lint.", "the scope ../other lies outside the project"),
        ("cmh search --sessions --all-projects x", "--sessions cannot be used with"),
    ],
)
def test_a_mistake_gets_its_cause_and_changes_nothing(repo, line, cause):
    card = repo.write_card("deploy.md", FACT)
    done = shell(repo, line)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"cmh: {cause}")
    assert repo.cards() == {card: FACT}


def test_a_repos_escape_sequences_reach_the_terminal_in_no_message(repo):
    repo.write_card("deploy\x1b]0;title\a.md", FACT)
    repo.write_card("config.yaml", '"\\e]0;title\\a": 1\n')
    said = shell(repo, "cmh show deploy0title; cmh config get").stderr
    assert said.count("]0;title") == 2
    assert "\x1b" not in said


def test_a_narrow_terminal_cuts_titles_and_nothing_else(repo, sandbox):
    path = repo.write_card("how-the-billing-service-is-deployed.md", f"# {FACT}")
    sandbox.env["COLUMNS"] = "40"
    assert in_a_terminal(repo, "recall").rstrip().endswith("…")
    assert str(path) in in_a_terminal(repo, "show", "deployed")
    assert path.stem in in_a_terminal(repo, "search", "--explain", "billing")


def test_a_question_follows_what_it_is_about_and_no_means_nothing(sandbox):
    repo = sandbox.repo("shop")
    RecordedSession(repo, FACT)
    done = shell(repo, "cmh process --history 2>&1", stdin="n\n")
    assert done.stdout.startswith("1 past session")
    assert done.returncode == 1
    assert not repo.memory.exists()


def test_a_log_is_dated_in_local_time(repo, sandbox):
    transcript = RecordedSession(repo, FACT).transcript
    records = map(json.loads, transcript.read_text().splitlines())
    late = {"timestamp": "2026-03-01T20:00:00.000Z"}
    transcript.write_text("".join(f"{json.dumps(record | late)}\n" for record in records))
    repo.cmh("process", transcript)
    sandbox.env["TZ"] = "CST-8"
    assert repo.cmh("search", "--sessions", "billing").startswith("2026-03-02")


def test_help_starts_with_the_daily_commands_and_loads_nothing_heavy(repo):
    done = shell(repo, "PYTHONPROFILEIMPORTTIME=1 cmh --help")
    title, *rows = done.stdout.partition("and exit.\n\n")[2].split("\n\n")[0].splitlines()
    assert title == "Every day:"
    assert {"search", "remember", "forget", "share"} < {row.split()[0] for row in rows}
    assert not {"pydantic", "numpy", "msgspec", "rich"} & set(done.stderr.split())


def test_a_command_with_only_flags_loads_nothing_heavy(repo):
    repo.cmh("daemon", "start")
    imported = shell(repo, "PYTHONPROFILEIMPORTTIME=1 cmh stats --json").stderr.split()
    assert "typer" in imported
    assert not {"pydantic", "numpy", "msgspec", "yaml"} & set(imported)


def test_remember_writes_each_option_and_recall_finds_by_them(repo, memory):
    old = memory.remember("Orders are paged by offset.").card.id
    (repo.path / "services/order").mkdir(parents=True)
    (repo.path / "services/order/list.go").touch()
    options = (
        "--type decision --tag db --tag api --file list.go --entity Cursor --key paging --scope . "
        f"--supersedes {old} --importance 5 --ttl 90 --pin"
    )
    done = shell(repo, f"cd services/order; cmh remember --json {options} -", "Page by cursor.")
    new = json.loads(done.stdout)["card"]["id"]
    assert set(memory.read(new).text.splitlines()) > {
        *("type: decision", "tags: [db, api]", "files: [services/order/list.go]"),
        *("entities: [Cursor]", "key: paging", "scope: services/order", f"supersedes: [{old}]"),
        *("importance: 5", "ttl: 90", "pinned: true", "Page by cursor."),
    }
    for wanted in ("--tag", "api"), ("--entity", "Cursor"):
        assert [card["id"] for card in repo.json("recall", "--all", *wanted)] == [new]


def test_search_reaches_other_projects_when_asked(repo, sandbox):
    path = Memory(sandbox.repo("blog").path).remember(FACT).card.path
    assert repo.json("search", "billing") == []
    assert [card["path"] for card in repo.json("search", "--all-projects", "billing")] == [path]


def test_the_format_of_an_export_overrules_its_name(repo):
    repo.write_card("deploy.md", FACT)
    repo.cmh("export", "--format", "json", "backup")
    repo.cmh("export", "--format", "markdown", "cards.json")
    assert len(json.loads((repo.path / "backup").read_bytes())["cards"]) == 1
    assert [path.read_text() for path in repo.path.glob("cards.json/**/deploy.md")] != []


def test_import_takes_the_projects_that_are_named(repo, sandbox):
    path = sandbox.root / "claude-mem.db"
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE observations (id, project, type, title, narrative)")
        rows = [(n, name, f"About {name}") for n, name in enumerate(["shop", "blog", "wiki"])]
        db.executemany("INSERT INTO observations VALUES (?1, ?2, 'decision', ?3, ?3)", rows)
    db.close()
    choices = [], ["--from-project", "blog", "--from-project", "wiki"], ["--all-projects"]
    reports = [repo.json("import", path, "--dry-run", *options) for options in choices]
    assert [len(report["imported"]) for report in reports] == [1, 2, 3]


def test_a_queued_job_uses_another_key_only_when_told_to(sandbox, api):
    project = sandbox.project("shop", distiller="api")
    session = Session(project)  # it has no key, so local cards stand in
    session.start()
    session.say(FACT)
    session.end()
    sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
    assert "Not finished" in project.cmh("process", "--pending")
    assert not api.requests
    project.cmh("process", "--this-key", check=False)
    assert api.requests[0].contains(ANSWER)


def test_endless_input_is_refused(repo, sandbox):
    done = sandbox.attempt("sh", "-c", f"yes | '{sandbox.cmh}' remember -", cwd=repo.path)
    assert done.stderr == "cmh: a card cannot be larger than 1 MB\n"


def test_the_demo_shows_a_card_and_its_recall_and_leaves_nothing(sandbox):
    before = set(sandbox.home.rglob("*"))
    shown = sandbox.run(sandbox.cmh, "demo")
    assert (shown.count("<card path="), shown.count("(no card)")) == (2, 1)
    assert set(sandbox.home.rglob("*")) == before
