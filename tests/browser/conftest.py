import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    assert program, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a server's page. A script error, or a request to any other host, fails the test."""
    context, faults = browser.new_context(viewport={"width": 1200, "height": 760}, locale="en"), []
    context.set_default_timeout(10_000)

    def on_dialog(dialog):
        if dialog.type != "beforeunload":  # The browser's own question about unsaved marks.
            faults.append(dialog.message)
        dialog.accept()

    def open_page(server, address=None):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", on_dialog)
        page.on("request", lambda each: server.root in each.url or faults.append(each.url))
        page.goto(address or server.address)
        return page

    yield open_page
    context.close()
    assert not faults
