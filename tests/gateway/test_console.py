"""The console, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from sidecart.streams.gateway.console.disk import project
from tests.support.events import cart, item
from tests.support.gateway import KEY, shown
from tests.support.shop import PATIENCE

CHROMIUM = shutil.which("chromium")
MARKUP = '<img src=x onerror="document.title=1"> <b>Bold</b> & Co'


def test_the_disk_keeps_a_plane_that_is_hidden_among_many_dimensions():
    rng = np.random.default_rng(0)
    half = rng.uniform(-0.7, 0.7, (50, 2))
    flat = np.vstack([half, -half])
    hidden = flat @ np.linalg.qr(rng.normal(size=(32, 2))).Q.T
    points = project(hidden, hidden)
    assert points @ points.T == pytest.approx(flat @ flat.T)
    assert np.linalg.norm(project(np.vstack([np.eye(32), np.zeros(32)]), hidden), axis=1).max() < 1


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH: apt install chromium")
def test_an_operator_fills_a_cart_as_a_shopper_and_titles_stay_text(gateway):
    shop, errors = gateway.shop, []
    shop.send(
        item("cereal-3", title=MARKUP, category=["food", "cereal", MARKUP]), item("milk-3", title=f"Milk {MARKUP}")
    )
    shop.send(cart("regular3", "gin-3", event_id="e"))
    shop.send_raw([(shop.names.clicks, "u", '{"type": "<b>click</b>"}')])
    shop.until(lambda: gateway.call("/console/shopper", {"user_id": "regular3"}).body["cart"])
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "401" in message.text or errors.append(message.text))
        assert "default-src 'none'" in page.goto(gateway.url).headers["content-security-policy"]
        page.locator("#key").fill(KEY)
        page.get_by_text("Open the console").click()

        page.get_by_label("User id").fill("regular3")
        expect(page.locator("#picks li").first).to_contain_text("tonic-3")
        page.get_by_label("Search").fill("co BOLD cereal")
        expect(page.locator("#found .name")).to_have_text([MARKUP])
        page.locator("#found button").click()
        page.locator("#cart button", has_text="gin-3").click()
        expect(page.locator("#cart button")).to_have_text([MARKUP])
        expect(page.locator("#picks .name").first).to_have_text(f"Milk {MARKUP}")
        expect(page.locator("#picks .detail").first).to_have_text(f"with {MARKUP}")
        expect(page.locator("#disk .anchor")).to_have_text([MARKUP])
        expect(page.locator("#disk .pick")).to_have_count(10)

        expect(page.locator("#letters")).to_contain_text("<b>click</b>")
        expect(page.locator("#versions")).to_contain_text("in use")
        expect(page.locator("#workers")).to_contain_text("1 running")
        assert (page.locator("main img, #picks b, #letters b").count(), page.title()) == (0, "Sidecart console")
    assert errors == []
    assert shown(gateway.list_for("regular3", "e"))[0] == "tonic-3", "the console must change nothing"
