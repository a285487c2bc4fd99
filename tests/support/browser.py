"""Headless Chromium, and a shop's site for it to visit."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from axe_playwright_python.sync_playwright import Axe

from tests.support.shop import PATIENCE

CHROMIUM = shutil.which("chromium")
# Nothing but loopback can be reached, by a page or by the browser itself.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}
MARKUP = '<img src=x onerror="document.title=1"> <b>Bold</b> & Co'

_CUT_OFF = """width => [...document.body.querySelectorAll("*")]
    .filter(e => e.checkVisibility() && !e.closest("svg, select, .table") && e.tagName !== "INPUT")
    .filter(e => e.getBoundingClientRect().right > width + 1 || (e.clientWidth && e.scrollWidth > e.clientWidth + 1))
    .map(e => e.outerHTML.slice(0, 120))"""


class Site(ThreadingHTTPServer):
    """Serves the files in `folder`, from another origin than the gateway's."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Tabs:
    def __init__(self, browser):
        self._browser, self.errors = browser, []

    def open(self, url, device=LAPTOP):
        page = self._browser.new_page(locale="en-US", timezone_id="UTC", **device)
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and self.errors.append(message.text))
        page.goto(url)
        return page

    def close(self):
        for context in self._browser.contexts:
            context.close()


def assert_accessible(page):
    """axe-core finds no violation, and no text is cut off or runs off the screen."""
    found = Axe().run(page)
    assert found.violations_count == 0, found.generate_report()
    assert page.evaluate(_CUT_OFF, page.viewport_size["width"]) == []
