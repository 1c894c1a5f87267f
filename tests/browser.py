"""Headless Chromium for tests of pages: `with browser.opened(url) as visit:`."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright

# Chromium must make no request of its own, and resolve no name but the loopback's.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)  # console errors and uncaught exceptions
    outside: list[str] = field(default_factory=list)  # requests that were not for the page's own origin


@contextmanager
def opened(url, width=1280, height=900, **options):
    """Open `url`. `options` are those of Playwright's `new_page`. Skips the test without Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=QUIET)
        try:
            visit = Visit(chromium.new_page(viewport={"width": width, "height": height}, **options))
            _watch(visit, url)
            visit.page.goto(url)
            yield visit
        finally:
            chromium.close()


def _watch(visit, url):
    def note_request(request):
        asked, home = urlsplit(request.url), urlsplit(url)
        own = asked.path == home.path if home.scheme == "file" else asked[:2] == home[:2]
        if not own and asked.scheme not in ("data", "blob"):
            visit.outside.append(request.url)

    visit.page.on("request", note_request)
    visit.page.on("console", lambda message: message.type == "error" and visit.errors.append(message.text))
    visit.page.on("pageerror", lambda error: visit.errors.append(str(error)))
