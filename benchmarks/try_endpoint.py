"""Run the `api` distiller against a real Messages API server, such as llama.cpp's.

    python benchmarks/try_endpoint.py CMH BASE_URL

Tells it one fact in each of a few sessions, and prints what became of each.
"""

from __future__ import annotations

import sys
from pathlib import Path

from rig.sandbox import Sandbox, Session

TOLD = [
    "The staging database is on port 6543",
    "Never run migrations on Fridays, because support is off at weekends",
    "We decided on Parquet for the nightly export, because the warehouse reads it",
    "Remember that invoices are numbered per tenant",
    "We still need retries for the Stripe webhook",
    "订单号是雪花算法生成的",
]


def main(cmh: str, base_url: str) -> None:
    with Sandbox(Path(cmh)) as sandbox:
        sandbox.configure(semantic=False)
        sandbox.env |= {"ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": base_url}
        for number, said in enumerate(TOLD):
            project = sandbox.project(f"shop-{number}", "api")
            session = Session(project)
            session.start()
            session.say(said)
            session.end()
            print(f"> {said}\n{project.cmh('process', '--pending', check=False)}", end="")
            pending = [path.read_text("utf-8") for path in sandbox.state.rglob("*.md")]
            cards = [*project.cards().values(), *sandbox.personal_cards(), *pending]
            for card in cards:
                print("  card:", " ".join(card.partition("\n---\n")[2].split()), flush=True)
            project.cmh("forget", "--all", "--yes")  # or its retries would hold up the next


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
