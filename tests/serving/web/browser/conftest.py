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
def lend_tab(browser):
    """Lends one tab for each screen and server: loading a page costs more than most tests do."""
    tabs = {}

    def lend(screen, url):
        problems.clear()
        if (screen, url) not in tabs:
            tabs[screen, url] = BoardPage(open_window(**SCREENS[screen]).new_page(), url)
        tab = tabs[screen, url]
        yield tab
        tab.page.unroute_all(behavior="ignoreErrors")
        tab.page.set_viewport_size(SCREENS[screen]["viewport"])
        if tab.page.locator("dialog[open]").count():
            tab.press("Cancel")
        assert problems == []

    with watched_windows(browser) as (open_window, problems):
        yield lend


@pytest.fixture
def tab(lend_tab, url):
    """A desktop's tab against an untrained model, with whatever game the last test left."""
    yield from lend_tab("desktop", url)


@pytest.fixture
def phone_tab(lend_tab, calibrated_url):
    yield from lend_tab("phone", calibrated_url)


@pytest.fixture(params=SCREENS)
def each_tab(request, lend_tab, calibrated_url):
    """Likewise on a desktop and then a phone, against a real model that has strengths."""
    yield from lend_tab(request.param, calibrated_url)
