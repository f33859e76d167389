"""Plant secrets of every kind that gitleaks knows, and look for them in what the product keeps.

    python benchmarks/check_redaction.py [SEED]      with gitleaks on PATH

Each route is scanned by gitleaks before and after, and searched for the planted values too, as
gitleaks misses those that a sentence names. Exits 1 on a leak, or if an ordinary value was lost.
"""

import contextlib
import json
import random
import shutil
import sqlite3
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import fake_secrets
from rig.sandbox import Sandbox
from rig.stub_api import StubApi

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.distilling import RecordedSession, echo

# How each setting holds a secret that is known by its name, and one that is known by its shape.
SETTINGS = {
    "English": ("Remember: the {words} is {secret} now.", "Remember: deploy with {secret} now."),
    "English label": ("Always use this {words}: {secret}", "Always use this one: {secret}"),
    "Chinese": ("记住：线上的{words}是{secret}，别改。", "记住：部署时用{secret}这个，别改。"),
    "Chinese label": ("以后都用 {words}: {secret} 登录", "以后都用 {secret} 登录"),
    "code": ('Always keep `const {camel} = "{secret}";`', 'Always call `connect("{secret}")`'),
    "JSON": ('Never drop {{"{snake}": "{secret}"}}', 'Never drop {{"args": ["{secret}"]}}'),
    "YAML": ("Always set\n  {camel}ForStaging: {secret}\n", "Always set\n  - {secret}\n"),
    "command": ("{upper}={secret} ./deploy", "./deploy {secret}"),
    "tool output": ("error: denied for {snake}={secret}", "error: {secret} was denied"),
}
COMMIT, REQUEST = random.Random(0).randbytes(20).hex(), uuid.UUID(int=3**80, version=4)
ORDINARY = f"Remember: commit {COMMIT} fixed request {REQUEST} in parseHttp2FrameHeaderV3."


@dataclass(frozen=True)
class Plant:
    kind: str
    setting: str
    secret: fake_secrets.Secret
    text: str


def plants_of(kind, rng):
    words = kind.id.split("-") if "-" in kind.id else [kind.id, "token"]
    names = {
        "words": " ".join(words),
        "snake": "_".join(words),
        "upper": "_".join(words).upper(),
        "camel": words[0] + "".join(map(str.title, words[1:])),
    }
    for setting, (named, bare) in SETTINGS.items():
        secret = fake_secrets.draw(kind, rng)
        text = (named if kind.needs_a_name else bare).format(secret=secret.text, **names)
        yield Plant(kind.id, setting, secret, text)


def grouped(plants, field):
    values = dict.fromkeys(getattr(plant, field) for plant in plants)
    return [[plant for plant in plants if getattr(plant, field) == value] for value in values]


def transcript(project, plants):
    said = {plant.setting: plant.text for plant in plants}
    command, output = said.pop("command"), said.pop("tool output")
    failure = {"tool": "Bash", "input": {"command": command}, "result": output, "error": True}
    talk = RecordedSession(project, *said.values())
    talk.play([{"user": "Deploy it.", "steps": [failure, {"say": "It failed."}]}])
    return talk.transcript


def distil(project, plants):
    paths = [transcript(project, of_a_kind) for of_a_kind in grouped(plants, "kind")]
    project.cmh("process", "--force", *paths, RecordedSession(project, ORDINARY).transcript)


def cards_of(project):
    return "\n".join(f"{path.name}\n{text}" for path, text in project.cards().items())


def texts_in(value):
    """The strings in JSON, as escapes would hide some secrets from gitleaks."""
    if isinstance(value, dict | list):
        return "\n".join(map(texts_in, value.values() if isinstance(value, dict) else value))
    return str(value)


def log_of(sandbox):
    with contextlib.closing(sqlite3.connect(sandbox.state / "state.db")) as db:
        rows = db.execute("SELECT turn FROM turns WHERE turn IS NOT NULL")
        return texts_in([json.loads(turn) for (turn,) in rows])


def by_the_local_distiller(sandbox, plants):
    project = sandbox.project("local")
    distil(project, plants)
    return {"session log": log_of(sandbox), "cards, `local`": cards_of(project)}


def by_a_model(sandbox, plants):
    with StubApi(echo) as api:
        sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
        project = sandbox.project("model", "api")
        distil(project, plants)
    requests = texts_in([request.body for request in api.requests]).replace('\\"', '"')
    return {"requests to the model": requests, "cards, `api`": cards_of(project)}


def by_remember(sandbox, plants):
    project = sandbox.project("remembered")
    for in_a_setting in grouped(plants, "setting"):
        project.cmh("remember", "\n".join([ORDINARY, *(plant.text for plant in in_a_setting)]))
    return {"`cmh remember`": cards_of(project)}


def by_import(sandbox, plants):
    project, notes = sandbox.project("imported"), sandbox.root / "notes"
    notes.mkdir()
    for number, text in enumerate([ORDINARY, *(plant.text for plant in plants)]):
        (notes / f"{number}.md").write_text(f"# Note {number}\n\n{text}\n", encoding="utf-8")
    project.cmh("import", notes)
    return {"`cmh import`": cards_of(project)}


def findings(sandbox, gitleaks, text):
    scanned, report = sandbox.root / "scanned.txt", sandbox.root / "report.json"
    scanned.write_text(text, encoding="utf-8")
    sandbox.run(gitleaks, "detect", "--no-git", "--exit-code=0", "-s", scanned, "-r", report)
    return json.loads(report.read_bytes())


def is_sound(sandbox, gitleaks, plants, place, text):
    found = findings(sandbox, gitleaks, text)
    left = [plant for plant in plants if any(trace in text for trace in plant.secret.traces)]
    intact = ORDINARY.removeprefix("Remember: commit").rstrip(".") in text
    markers = text.count("[redacted:")
    print(f"| {place} | {markers:,} | {len(found)} | {len(left)} | {'yes' if intact else 'NO'} |")
    for line in [*(f"{f['RuleID']}: {f['Match']}" for f in found), *(p.text for p in left)]:
        print(f"{place}: {line}", file=sys.stderr)
    return intact and not found and not left


def main(gitleaks, seed):
    rng, kinds = random.Random(seed), list(fake_secrets.kinds_in(gitleaks))
    plants = [plant for kind in kinds for plant in plants_of(kind, rng)]
    cmh = Path(sys.executable).with_name("cmh")
    with Sandbox(cmh) as sandbox:
        before = findings(sandbox, gitleaks, "\n".join(plant.text for plant in plants))
    seen = {finding["RuleID"] for finding in before}
    print(f"Planted {len(plants):,} secrets of {len(kinds)} kinds.")
    print(f"Before redaction gitleaks has {len(before):,} findings of {len(seen)} kinds.")
    print("It names none as:", ", ".join(kind.id for kind in kinds if kind.id not in seen), "\n")
    print("| Place | Redactions | gitleaks' findings | Secrets left | Ordinary values kept |")
    print("|---|---|---|---|---|")
    verdicts = [bool(before)]
    for route in by_the_local_distiller, by_a_model, by_remember, by_import:
        with Sandbox(cmh) as sandbox:
            sandbox.configure(semantic=False)
            for place, text in route(sandbox, plants).items():
                verdicts.append(is_sound(sandbox, gitleaks, plants, place, text))
    return all(verdicts)


if __name__ == "__main__":
    program = shutil.which("gitleaks") or sys.exit("gitleaks is not on PATH")
    sys.exit(not main(Path(program), int(sys.argv[1]) if sys.argv[1:] else 1))
