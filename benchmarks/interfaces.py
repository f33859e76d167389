"""Timings of the interfaces that are not a hook or a single command. Each is in seconds."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import corpus

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from viewer.browser import Viewer, launched_browser

FIRST_PAGE = "body:has(.row):has(#choices select)"
PYTHON_PROGRAM = """
import json, statistics, sys, time
from claude_mem_hooks import Memory
memory, times = Memory(), []
for prompt in json.loads(sys.argv[1]):
    started = time.perf_counter()
    memory.recall(prompt)
    times.append(time.perf_counter() - started)
print(statistics.median(times))
"""


def python_recall(project, prompts):
    program = (sys.executable, "-c", PYTHON_PROGRAM, json.dumps(prompts))
    return float(project.sandbox.run(*program, cwd=project.path))


def mcp_search(project, prompts):
    argv, pipe = [project.sandbox.cmh, "mcp"], subprocess.PIPE
    options = {"cwd": project.path, "env": project.sandbox.env, "text": True, "bufsize": 1}
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, **options) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin)

        peer = {"name": "benchmark", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": peer}
        send(id=0, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        times = []
        for number, prompt in enumerate(prompts, 1):
            started = time.perf_counter()
            call = {"name": "search", "arguments": {"query": prompt}}
            send(id=number, method="tools/call", params=call)
            assert not json.loads(server.stdout.readline())["result"].get("isError")
            times.append(time.perf_counter() - started)
    return median(times)


def viewer_first_page(project, prompts):
    """From opening a new viewer's link in Chromium until cards and filters are drawn."""
    # The page's own clock, frame by frame: Playwright's waiting backs off to half a second.
    drawn = "(selector) => document.querySelector(selector) && performance.now()"
    times = []
    with launched_browser() as browser:
        for _ in range(3):
            with Viewer(project) as viewer, browser.new_context() as context:
                page = context.new_page()
                page.goto(viewer.link, wait_until="commit")
                shown = page.wait_for_function(drawn, arg=FIRST_PAGE, timeout=600_000)
                times.append(shown.json_value() / 1000)
    return median(times)


def viewer_twenty_drafts(project, prompts):
    """Ten shared, five kept and five dropped by key, each as soon as it is drawn."""
    for _ in range(20):
        number = random.randrange(10**6, 10**9)
        project.write_card(f"drafts/{number}.md", corpus.card(number))
    is_another = "(id) => document.querySelector('#detail').dataset.id !== id"
    with launched_browser() as browser, Viewer(project) as viewer:
        page = browser.new_page()
        page.goto(viewer.link)
        page.wait_for_selector("#detail h2", timeout=600_000)
        started = time.perf_counter()
        for key in "sspd" * 5:
            shown = page.get_attribute("#detail", "data-id")
            page.keyboard.press(key)
            page.wait_for_function(is_another, arg=shown, timeout=600_000)
        return time.perf_counter() - started


TIMINGS = {
    "`Memory.recall`": python_recall,
    "MCP search": mcp_search,
    "viewer's first page": viewer_first_page,
    "twenty drafts in the viewer": viewer_twenty_drafts,
}
