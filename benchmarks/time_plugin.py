"""Time the prompt hook as the settings run it and as the plugin does, in turn. Keywords only.

python benchmarks/time_plugin.py CMH SET_FOLDER
"""

import sys
from pathlib import Path
from statistics import median

from rig.sandbox import Sandbox, Session, read_jsonl, warm_up

AS_PLUGIN = {"CLAUDE_PLUGIN_DATA": "/plugins/data/mem-hooks-claude-mem-hooks"}


def measure(cmh: Path, folder: Path) -> dict[str, float]:
    times: dict[str, list[float]] = {"settings_ms": [], "plugin_ms": []}
    with Sandbox(cmh) as sandbox:
        sandbox.configure(semantic=False)
        project = sandbox.project("timed")
        for n, card in enumerate(read_jsonl(folder / "cards.jsonl")):
            project.write_card(f"c{n}.md", f"# {card['title']}\n\n{card['text']}\n")
        client = warm_up(project).client
        claims = sandbox.home / ".local/share/claude-mem-hooks/plugin/claims"
        claims.parent.mkdir()
        served = dict.fromkeys(times, 0)
        for n, query in enumerate(read_jsonl(folder / "queries.jsonl")):
            for kind in sorted(times, reverse=bool(n % 2)):
                session = Session(project, client)
                if kind == "plugin_ms":
                    claims.touch()  # as the plugin's set-up leaves it
                    session.env = AS_PLUGIN
                outcome = session.prompt(query["query"])
                claims.unlink(missing_ok=True)
                times[kind].append(outcome.seconds)
                served[kind] += bool(outcome.context)
    if not all(served.values()):
        raise RuntimeError(f"this timed no recall: {served}")
    return {kind: round(1000 * median(seconds), 1) for kind, seconds in times.items()}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(measure(Path(sys.argv[1]), Path(sys.argv[2])))
