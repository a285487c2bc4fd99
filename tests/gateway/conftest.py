import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sidecart.streams.kafka.broker import free_port
from tests.support import events
from tests.support.browser import CHROMIUM, FLAGS, Site, Tabs
from tests.support.gateway import Gateway
from tests.support.shop import PATIENCE, Shop


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    """It ends with the module, since no other test can run an event loop while Playwright has one."""
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH: apt install chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def tabs(browser):
    """A test fails if any of its pages had an uncaught error or broke its content security policy."""
    tabs = Tabs(browser)
    yield tabs
    tabs.close()
    assert tabs.errors == []


@pytest.fixture(scope="package")
def gateway(broker, trained, site, tmp_path_factory):
    """With a key, beside a worker that knows `events.history()`. Tests share it, so each has its own shoppers."""
    shop = Shop(broker, tmp_path_factory.mktemp("gateway"))
    try:
        shutil.copytree(trained, shop.settings.model)
        shop.create_topics()
        shop.send(*events.history())
        shop.start("worker")
        origins = f"https://shop.example,{site.url}"
        limits = {"gateway_origins": origins, "gateway_streams": 12, "metrics_port": free_port()}
        gateway = Gateway(shop, gateway_public_attributes="colour,size", **limits)
        gateway.metrics_port = limits["metrics_port"]
        shop.settle()
        yield gateway.wait()
    finally:
        shop.close()
