from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from chessexp.players.loading import load_player
from chessexp.serving.web import second_opinion
from tests.serving.serving_support import PATIENCE, BoardPage, calibrated_player, chromium, served

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched, pytest.MonkeyPatch.context() as patch:
        patch.setattr(second_opinion, "REVIEW_NODES", 3000)
        yield launched


@pytest.fixture(scope="package")
def url(model_path):
    with served(load_player(model_path)) as address:
        yield address


@pytest.fixture(scope="package")
def calibrated_url():
    with served(calibrated_player()) as address:
        yield address


@contextmanager
def watched_windows(browser):
    """Yield a function that opens a window, and a list of errors and outside requests."""
    contexts, problems = [], []

    def note_request(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            problems.append(request.url)

    def open_window(**options):
        context = browser.new_context(**{"reduced_motion": "reduce"} | options)
        context.set_default_timeout(1000 * PATIENCE)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        context.on("request", note_request)
        contexts.append(context)
        return context

    yield open_window, problems
    for context in contexts:
        context.close()


@pytest.fixture
def window(browser):
    with watched_windows(browser) as (open_window, problems):
        yield open_window
    assert problems == []


@pytest.fixture(scope="package")
def kept_pages(browser):
    """One page for each screen: opening a window costs more than most tests do."""
    with watched_windows(browser) as (open_window, problems):
        yield {name: open_window(**screen).new_page() for name, screen in SCREENS.items()}, problems


def fresh_tab(kept_pages, screen, url):
    pages, problems = kept_pages
    page = pages[screen]
    problems.clear()
    page.set_viewport_size(SCREENS[screen]["viewport"])
    yield BoardPage(page, url)
    page.unroute_all(behavior="ignoreErrors")
    page.goto(f"{url}static/icon.svg")  # where no script stores the game again
    page.evaluate("sessionStorage.clear(); localStorage.clear()")
    assert problems == []


@pytest.fixture
def tab(kept_pages, url):
    """A desktop's tab, against an untrained model."""
    yield from fresh_tab(kept_pages, "desktop", url)


@pytest.fixture(params=SCREENS)
def each_tab(request, kept_pages, calibrated_url):
    """A desktop's tab and then a phone's, against a real model that has strengths."""
    yield from fresh_tab(kept_pages, request.param, calibrated_url)
