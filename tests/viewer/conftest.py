"""A browser, and a viewer with the sample cards."""

import pytest
from conftest import IN_CI
from playwright.sync_api import expect

from viewer.browser import BROWSER, Viewer, launched_browser
from viewer.sample_cards import add_sample_cards

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")  # not for the session: Playwright keeps an event loop running
def browser():
    if not BROWSER:
        (pytest.fail if IN_CI else pytest.skip)("no Chromium or Chrome on PATH; see .ci/browser")
    with launched_browser() as browser:
        yield browser


@pytest.fixture
def viewer(repo):
    add_sample_cards(repo)
    with Viewer(repo) as viewer:
        yield viewer


@pytest.fixture(scope="module")
def window(browser):
    """Opening a window takes as long as a test. Each viewer has its own port, and so its own
    storage in the browser."""
    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(60_000)
        context.new_page()  # the window closes with its last tab
        yield context


@pytest.fixture
def page(window, viewer):
    """Fails the test on a script error, or on a request that leaves the viewer."""
    faults = []
    with window.new_page() as page:
        page.route(
            lambda url: not url.startswith(viewer.address),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(f"{viewer.link}&view=cards")
        expect(page.locator(".row")).to_have_count(9)
        expect(page.locator("nav small.cards")).to_have_text("9")
        yield page
    assert not faults
