"""The console, in a real browser."""

import json
import math
import re
import signal
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

from sidecart.models.patch import Patch
from sidecart.streams.gateway.console.disk import project
from sidecart.streams.gateway.console.health import VERSIONS, latest_versions
from sidecart.streams.store.versions import ModelStore, Provenance
from tests.support.browser import LAPTOP, MARKUP, PHONE, assert_accessible
from tests.support.events import cart, item, other, purchase, view
from tests.support.gateway import KEY, shown

DAY = 86_400_000
LONG = "Vegetables, shelf stable: tomatoes, stewed and diced with green chillies, 14.5 oz, " + "X" * 60
PLACEMENT = {
    "type": "placement",
    "id": "aisle",
    "count": 3,
    "rules": [{"type": "block", "id": "no-tonic", "items": ["tonic-3"]}],
}


@pytest.fixture(scope="module")
def console(gateway):
    """The gateway, with a placement, some awkward items, and the shoppers 167 and 1677."""
    shop = gateway.shop
    shop.send_raw([(shop.names.rules, "aisle", json.dumps(PLACEMENT))])
    shop.send(item("long-1", title=LONG, in_stock=False), item("markup-1", title=MARKUP, category=["food", MARKUP]))
    shop.send(purchase("1677", "a", ["milk-0", "buns-0"], -DAY), purchase("1677", "b", ["milk-0"], -DAY // 2))
    shop.send(cart("167", "chips-0"), cart("1677", "gin-3", event_id="e"))
    shop.until(lambda: all(gateway.call("/console/shopper", {"user_id": u}).body["cart"] for u in ("167", "1677")))
    yield gateway
    removed = [(shop.names.items, item_id, None) for item_id in ("long-1", "markup-1")]
    shop.send_raw([(shop.names.rules, "aisle", None), *removed])


@pytest.fixture
def visit(console, tabs):
    return lambda address="", device=LAPTOP: unlock(tabs.open(f"{console.url}/#{address}", device))


def unlock(page):
    page.get_by_label("This gateway has a key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#worker-count")).to_have_text("1 running")
    return page


def names(page, panel):
    return page.locator(f"#{panel} .name")


def alter(page, path, change):
    """Passes the gateway's answers to the page through `change`."""
    page.route(f"**/{path}", lambda route: route.fulfill(json=change(route.fetch().json())))


def test_the_disk_keeps_a_plane_that_is_hidden_among_many_dimensions():
    rng = np.random.default_rng(0)
    half = rng.uniform(-0.7, 0.7, (50, 2))
    flat = np.vstack([half, -half])
    hidden = flat @ np.linalg.qr(rng.normal(size=(32, 2))).Q.T
    points = project(hidden, hidden)
    assert points @ points.T == pytest.approx(flat @ flat.T)
    assert np.linalg.norm(project(np.vstack([np.eye(32), np.zeros(32)]), hidden), axis=1).max() < 1


def test_the_version_in_use_is_listed_however_many_came_after_it(tmp_path):
    store = ModelStore(str(tmp_path))
    store.create()
    for _ in range(VERSIONS + 2):
        store.write(Patch({"x": np.zeros(1)}, {}, True), None, Provenance("learner"))
    assert [release.version for release in latest_versions(store, in_use="v1")][-2:] == ["v3", "v1"]


def test_a_wrong_key_is_named_and_the_page_has_a_strict_policy(console, tabs):
    assert "default-src 'none'" in console.call("/").headers["Content-Security-Policy"]
    page = tabs.open(console.url)
    page.get_by_label("This gateway has a key").fill("not the kéy ✓")
    page.keyboard.press("Enter")
    expect(page.locator("#wrong-key")).to_have_text("That is not this gateway's key.")
    assert_accessible(page)


def test_the_shopper_and_the_cart_outlast_a_reload_and_back_and_a_double_click_removes_one_item(console, visit):
    page = visit()
    page.get_by_label("Shopper").press_sequentially("1677", delay=200)
    expect(page.locator("#about")).to_contain_text("A stranger")
    page.keyboard.press("Enter")
    expect(names(page, "cart")).to_have_text(["gin-3"])
    expect(names(page, "favourites")).to_have_text(["milk-0"])
    for item_id in ("pasta-1", "coffee-2"):
        page.get_by_label("Catalogue").fill(f"#{item_id}")
        expect(names(page, "found")).to_have_text([item_id])
        page.locator("#found").get_by_text("Add").click()

    page.reload()
    expect(names(unlock(page), "cart")).to_have_text(["gin-3", "pasta-1", "coffee-2"])
    expect(page.get_by_label("Shopper")).to_have_value("1677")
    page.get_by_label("Remove gin-3").dblclick()
    expect(names(page, "cart")).to_have_text(["pasta-1", "coffee-2"])
    page.get_by_text("Empty the cart").click()
    expect(names(page, "cart")).to_have_count(0)
    page.go_back()
    expect(names(page, "cart")).to_have_text(["pasta-1", "coffee-2"])
    assert console.list_for("1677", "e")["anchors"] == ["gin-3"], "the console must change nothing"


def test_a_placement_and_an_intent_change_the_list_and_any_item_is_explained(console, visit):
    page = visit("cart=gin-3&words=tonic-3")
    page.get_by_label("Placement").select_option("aisle")
    expect(page.locator("#placement-facts")).to_contain_text("up to 3 items")
    expect(names(page, "picks")).to_have_text(shown(console.ask(cart=["gin-3"], placement="aisle").body))
    page.locator("#found").get_by_text("Why?").click()
    expect(page.locator(".verdict")).to_have_text("It is not in the list. The rule no-tonic blocks it.")
    page.locator("#picks").get_by_text("Why?").nth(1).click()
    expect(page.locator(".verdict")).to_have_text("It is number 2 in the list.")
    expect(page.locator("#explanation .tag").first).to_contain_text(re.compile("Helps|Hurts"))
    assert_accessible(page)
    page.get_by_label("Intent").select_option("similar")
    expect(page.locator("#list-title")).to_have_text("Similar items")

    page.goto(f"{console.url}/#placement=deleted")
    expect(page.locator("#list-trouble")).to_contain_text("placement")
    expect(names(page, "picks")).to_have_count(0)


def test_a_search_says_where_it_stops_and_can_go_on(visit):
    page = visit()
    expect(page.locator("#found-count")).to_contain_text("These are the first 30")
    page.get_by_text("Show more").click()
    expect(page.locator("#found-count")).to_contain_text("items found")
    assert names(page, "found").count() >= 50


def test_the_keyboard_reaches_the_map_and_keeps_its_place_when_the_model_changes(visit):
    page = visit("cart=gin-3")
    focused = page.locator("#picks").get_by_text("Why?").first
    label = focused.get_attribute("aria-label")
    focused.focus()

    def new_model(preview):
        items = [pick | {"reason": "never_heard_of"} for pick in reversed(preview["list"]["items"])]
        return preview | {"list": preview["list"] | {"model": "v99", "items": items}}

    alter(page, "console/preview", new_model)
    expect(page.locator("#made-for")).to_contain_text("v99")
    expect(page.locator("#picks .reason").first).to_have_text("Never heard of")
    expect(page.locator("#picks").get_by_label(label)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#why")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#picks").get_by_label(label)).to_be_focused()

    for key in ("Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    first = names(page, "picks").first.inner_text()
    expect(page.locator("#selected")).to_contain_text(f"{first}Number 1 in the list")
    page.keyboard.press("Enter")
    expect(names(page, "cart")).to_have_text(["gin-3", first])
    page.unroute_all(behavior="ignoreErrors")


def test_on_a_phone_names_are_whole_and_stay_text_and_a_tap_on_the_map_only_names_an_item(visit):
    page = visit("cart=long-1&cart=gin-3&words=co+BOLD", PHONE)
    expect(names(page, "found")).to_have_text([MARKUP])
    page.locator("#found").get_by_text("Add").tap()
    expect(page.locator("#notice")).to_contain_text(f"Added {MARKUP}")
    expect(page.locator("#notice")).to_be_in_viewport(ratio=1)
    expect(names(page, "cart")).to_have_text([f"{LONG} sold out", "gin-3", MARKUP])
    expect(page.locator("#picks")).to_have_attribute("aria-busy", "false")

    places = page.locator("#disk :is(.anchor, .pick)").evaluate_all(
        "marks => marks.map(mark => mark.transform.baseVal[0].matrix).map(({e, f}) => [e, f])"
    )
    assert min(math.dist(*pair) for pair in combinations(places, 2)) >= 10, "the marks must not cover one another"
    page.locator("#disk .pick").first.tap()
    expect(page.locator("#selected")).to_contain_text("in the list")
    expect(names(page, "cart")).to_have_count(3)
    assert (page.locator("main img").count(), page.title()) == (0, "Sidecart console")
    assert_accessible(page)


def test_a_paused_gateway_shows_and_no_list_passes_for_another_shoppers(console, visit):
    page = visit("user=167")
    expect(page.locator("#made-for")).to_contain_text("shopper 167 ")
    console.child.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_label("Shopper").fill("1677")
        page.keyboard.press("Enter")
        expect(page.locator("#warnings")).to_contain_text("The gateway does not answer")
        expect(page.locator("#list-trouble")).to_have_text("The gateway does not answer.")
        expect(page.locator("#picks li, #cart li")).to_have_count(0)
        expect(page.locator("#model")).not_to_contain_text("v")
    finally:
        console.child.process.send_signal(signal.SIGCONT)
    expect(page.locator("#made-for")).to_contain_text("shopper 1677")
    expect(page.locator(".banner.bad:visible")).to_have_count(0)


def test_dead_letters_have_a_total_a_time_and_a_plain_cause_and_a_stopped_worker_is_a_warning(console, visit):
    shop = console.shop
    page = visit("view=system", PHONE)
    bad = [*["not JSON"] * 11, json.dumps({"type": "view", "user_id": MARKUP})]
    shop.send_raw([(shop.names.clicks, "u", value) for value in bad])
    expect(names(page, "letters").first).to_have_text("It lacks the field “item_id”.")
    total = len(list(shop.records(shop.names.dead_letters)))
    expect(page.locator("#letter-count")).to_contain_text(f"{total} rejected records")
    expect(page.locator("#letters li").first).to_contain_text(re.compile(r"\d:\d\d:\d\d.*<b>Bold</b>"))
    expect(page.locator("#versions")).to_contain_text("in use")

    alter(page, "console/status", lambda status: status | {"workers": {"members": 0, "lag": {}}})
    expect(page.locator("#warnings .bad")).to_contain_text("No worker is running")
    assert_accessible(page)
    page.unroute_all(behavior="ignoreErrors")


def test_the_report_charts_what_a_placement_earned_and_an_experiments_lift(console, visit):
    for day, user in ((-9, "charted1"), (-7, "charted2"), (-7, "charted3")):
        listed = console.ask(user_id=user, cart=["pasta-0"], placement="aisle").body
        ts, rec_id, first = day * DAY, listed["rec_id"], shown(listed)[0]
        console.post(other("impression", user, ts, rec_id=rec_id), view(user, first, ts + 1, rec_id=rec_id))
    console.post(purchase(user, "o", [], ts + 2) | {"items": [{"item_id": first, "price": 4.5}]})
    arms = [{"arm": "off", "shoppers": 900, "lift": None}, {"arm": "on", "shoppers": 900}]
    arms[1]["lift"] = {"conversion": {"value": 0.05, "low": 0.01, "high": 0.09}}

    page = visit(device=PHONE)
    experiment = {"experiment": "trial", "control": "off", "arms": arms}
    alter(page, "v1/report?*", lambda report: report | {"experiment": experiment})
    page.get_by_role("link", name="Report").tap()
    card = page.locator("#report section", has_text="aisle")
    expect(card.locator("figcaption b")).to_contain_text(["3", "3", "33%", "4.50"])
    bars = card.get_by_role("img", name="Impressions").locator("rect")
    assert bars.evaluate_all("bars => bars.map(bar => bar.textContent)") == ["Dec 23: 1", "Dec 25: 2"]
    assert bars.nth(1).bounding_box()["height"] == pytest.approx(2 * bars.first.bounding_box()["height"], abs=0.1)
    expect(page.locator(".lifts")).to_contain_text("Conversion+5% (+1% to +9%)")
    card.get_by_text("The numbers").tap()
    assert_accessible(page)
