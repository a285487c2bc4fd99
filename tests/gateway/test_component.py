"""The web component, on a shop's page at another origin than the gateway's."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import LAPTOP, MARKUP, PHONE, assert_accessible
from tests.support.events import item
from tests.support.gateway import shown

ITEMS = [
    item("tile-1", title=MARKUP, price=2.5, url="product.html", image_url="picture.svg"),
    item("tile-2", title="Unbroken" * 12, url="javascript:document.title=1", image_url="data:image/png;base64,"),
]
PINS = [{"type": "pin", "id": f"tile{n}", "items": [f"tile-{n}"], "position": n} for n in (1, 2)]
RULES = [
    {"type": "placement", "id": "tiles", "count": 4, "rules": PINS},
    {"type": "placement", "id": "ended", "ends": "2026-02-01"},
]
PAGE = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Shop</title>
<script src="{gateway}/v1/sidecart-list.js" defer></script><main><h1>Shop</h1>{body}</main></html>"""


@pytest.fixture(scope="module", autouse=True)
def _catalogue(gateway, site):
    shop = gateway.shop
    (site.folder / "product.html").write_text("<title>Product</title>")
    (site.folder / "picture.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    shop.send(*ITEMS)
    shop.send_raw([(shop.names.rules, rule["id"], json.dumps(rule)) for rule in RULES])
    yield
    shop.send_raw([(shop.names.rules, rule["id"], None) for rule in RULES])
    shop.send_raw([(shop.names.items, entry["item_id"], None) for entry in ITEMS])


@pytest.fixture
def visit(gateway, site, tabs):
    def open_page(user, body, device=LAPTOP):
        body = body.replace("<sidecart-list", f'<sidecart-list token="{gateway.token(user)}"')
        (site.folder / f"{user}.html").write_text(PAGE.format(gateway=gateway.url, body=body))
        return tabs.open(f"{site.url}/{user}.html", device)

    return open_page


def reported(gateway, user, count=0):
    """The user's events on Kafka, once there are so many."""

    def enough():
        records = gateway.shop.records(gateway.shop.names.clicks)
        events[:] = [json.loads(record.value()) for record in records if record.key() == user.encode()]
        return len(events) >= count

    events = []
    gateway.shop.until(enough)
    return events


@pytest.mark.parametrize(("user", "device"), [("on-laptop", LAPTOP), ("on-phone", PHONE)])
def test_a_list_stays_text_and_reports_one_impression_once_seen_and_a_click_that_leaves(gateway, visit, user, device):
    tiles = '<sidecart-list placement="tiles" item-id="gin-0" currency="EUR"><h2>With it</h2></sidecart-list>'
    page = visit(user, f'<div style="height: 200vh"></div>{tiles}', device)
    cards = page.locator("sidecart-list li")
    expect(cards).to_have_count(4)
    expect(cards.first).to_have_text(f"{MARKUP}€2.50")
    assert [page.locator(f"sidecart-list {tag}").count() for tag in ("a", "img", "b")] == [1, 1, 0]
    assert_accessible(page)
    assert reported(gateway, user) == []

    page.keyboard.press("Tab")
    expect(cards.first.get_by_role("link")).to_be_in_viewport()
    assert [event["type"] for event in reported(gateway, user, 1)] == ["impression"]
    page.keyboard.press("Enter")
    expect(page).to_have_title("Product")
    impression, click = reported(gateway, user, 2)
    assert (click["type"], click["item_id"], click["rec_id"]) == ("view", "tile-1", impression["rec_id"])


def test_a_page_of_lists_is_one_request_and_a_list_follows_its_attributes(gateway, visit):
    page = visit("dozen", '<sidecart-list item-id="gin-0" count="2" distinct></sidecart-list>' * 12)
    titles = page.locator("[part=title]")
    expect(titles).to_have_count(24)
    assert len(set(titles.all_inner_texts())) == 24
    assert page.evaluate("performance.getEntriesByType('resource').filter(r => /batch/.test(r.name)).length") == 1

    first = page.locator("sidecart-list").first
    first.evaluate("list => list.setAttribute('item-id', 'pasta-0')")
    expect(first.locator("[part=title]")).to_have_text(shown(gateway.ask(item_id="pasta-0", count=2).body))


def test_an_empty_or_refused_list_shows_nothing_and_spares_the_others(gateway, visit):
    lists = (
        f'<sidecart-list id="{name}" placement="{name}"><h2>{name}</h2></sidecart-list>'
        for name in ("ended", "deleted", "tiles")
    )
    listen = "<script>addEventListener('sidecart-error', event => document.title = event.detail.status)</script>"
    page = visit("spared", listen + "".join(lists))
    expect(page.locator("#tiles li")).to_have_count(4)
    expect(page).to_have_title("400")
    expect(page.locator("sidecart-list[empty]")).to_have_count(2)
    expect(page.locator("h2:visible")).to_have_text(["tiles"])
    assert sorted(event["rec_id"].partition("~")[2] for event in reported(gateway, "spared", 2)) == ["ended", "tiles"]
