import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.ui import running_ui

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("KLAUS_REQUIRE_BROWSER") else pytest.skip)("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser):
    """Gives a tab that has shown the token. Fails if a script fails, the policy is violated or more is fetched."""

    @contextmanager
    def tab_at(ui, *, expects_refusals=False):
        def note(message):
            if message.type == "error" and not (expects_refusals and message.text.startswith("Failed to load")):
                trouble.append(message.text)

        trouble = []
        context = browser.new_context(base_url=ui.base, permissions=["clipboard-read", "clipboard-write"])
        tab = context.new_page()
        tab.on("pageerror", lambda error: trouble.append(error.message))
        tab.on("console", note)
        tab.on("request", lambda request: request.url.startswith((ui.base, "file:")) or trouble.append(request.url))
        tab.goto(ui.url)
        try:
            yield tab
        finally:
            context.close()
        assert trouble == []

    return tab_at


@pytest.fixture
def ui(project):
    with running_ui(project) as running:
        yield running


@pytest.fixture
def page(visit, ui):
    with visit(ui) as tab:
        yield tab
