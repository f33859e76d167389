import re
import runpy

import pytest
from conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_commands_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_commands.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_benchmarks_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    linked = [page.parent / target for target in re.findall(r"\]\(([\w./-]+)[#)]", text)]
    scripts = [ROOT / name for name in re.findall(r"benchmarks/\w+\.py", text)]
    assert [path for path in linked + scripts if not path.exists()] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sections_that_a_page_links_to_exist(page):
    links = re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text(encoding="utf-8"))
    missing = [
        f"{target}#{anchor}"
        for target, anchor in links
        if anchor not in anchors_of(page.parent / target if target else page)
    ]
    assert missing == []
