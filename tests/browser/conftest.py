"""The app in real Chromium.

    def test_it(app):
        app.open("who-shares-a-mean", norm="layer")
        app.choose("norm", "Group norm")
        assert "8 elements" in app.board("sets").point(0)

A test fails if the page shows a fault, throws, or asks for anything beyond its own server.
"""

import sys
from pathlib import Path

import pytest

from normviz.store import Store
from normviz.store.learners import OWNER
from normviz.ui.kit.policy import VisitorPolicy
from tests.browser.driver import App, Server, find_chromium
from tests.support import need, need_module

SERVE = "from normviz.server.start import serve; serve(0, False)"


@pytest.fixture(scope="session")
def browser():
    api = need_module("playwright.sync_api")
    with api.sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=find_chromium())
        except api.Error:
            need(False, "Chromium: install it, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all of a worker's tests."""
    with Server([sys.executable, "-c", SERVE], tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def start_server(tmp_path):
    """start_server(command=None, env={}) gives a fresh server. It must print its address.

    A test's servers share a data folder, as one that is restarted would.
    """
    started = []

    def start(command=None, env=None):
        folder = Path(tmp_path, f"server-{len(started)}")
        folder.mkdir()
        env = {"NORMVIZ_DATA_DIR": str(tmp_path / "data")} | (env or {})
        started.append(Server(command or [sys.executable, "-c", SERVE], folder, env))
        return started[-1]

    yield start
    for running in started:
        running.stop()


@pytest.fixture
def visit(browser):
    """visit(server, phone=False, dark=False) gives a new visitor's App."""
    apps = []

    def new(server, **options):
        apps.append(App(browser, server.url, **options))
        return apps[-1]

    yield new
    problems = [problem for app in apps for problem in app.close()]
    assert not problems


@pytest.fixture
def app(visit, server):
    """A visitor who has voted on nothing and solved nothing."""
    store = Store(server.data / VisitorPolicy.store_name)
    store.learners.forget(OWNER)
    store.database.close()
    return visit(server)
