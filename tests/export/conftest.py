"""Pages in a headless browser. A test fails on a console message, a dialog or a request."""

import pytest


# Playwright keeps an event loop running, which no async test of another module may meet.
@pytest.fixture(scope="module")
def browser():
    from benchmarks.viewer.browser import chromium

    with chromium() as started:
        yield started


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def show(browser, tmp_path):
    pages, complaints = [], []

    def open_page(result, width=1440, height=860, html=None, **options):
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(html or result.to_html(), encoding="utf-8")
        page = browser.new_page(
            viewport={"width": width, "height": height}, offline=True, **options
        )
        pages.append(page)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: complaints.append(event))
        page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent))
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector(".card")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
