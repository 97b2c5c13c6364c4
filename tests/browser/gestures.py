"""Helpers that use the annotation page as a person would: keys, clicks and drags."""

from playwright.sync_api import expect

import fewlabel


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("body[aria-busy]")).to_have_count(0)


def click(page, target):
    (page.locator(target) if isinstance(target, str) else target).click()
    expect(page.locator("body[aria-busy]")).to_have_count(0, timeout=30_000)


def add_type(page, name):
    page.click("#add-type")
    page.keyboard.insert_text(name)
    press(page, "Enter")
    expect(page.locator(".types")).to_contain_text(name)


def token(page, number):
    return page.locator(f'[data-token="{number}"]').first


def drag(page, first, last):
    token(page, first).hover()
    page.mouse.down()
    token(page, last).hover()
    page.mouse.up()


def download(page, name):
    click(page, "[data-tab=files]")
    with page.expect_download() as started:
        page.click(f'[data-export="{name}"]')
    return started.value.path()


def saved_spans(folder):
    return [[span[:3] for span in each.spans or ()] for each in fewlabel.read(folder)]


def open_document(page):
    click(page, "[data-tab=documents]")
    click(page, page.get_by_role("button", name="Open").first)


def hurry(page):
    """Shorten the pause after each answer, for a test that gives many."""
    page.evaluate(
        "() => { const wait = setTimeout;"
        " window.setTimeout = (work, ms) => wait(work, ms <= 250 ? 0 : ms) }"
    )
