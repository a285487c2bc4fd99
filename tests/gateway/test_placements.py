"""Placements, details, item lookup, batches and explanations, over HTTP."""

import json
import time
from urllib.request import urlopen

import pytest

from sidecart.streams.gateway.api import HEARTBEAT_SECONDS
from tests.support.events import T0, item, other, purchase, view
from tests.support.gateway import list_path, messages, shown

RULES = [
    {"type": "placement", "id": "small", "count": 3},
    {"type": "placement", "id": "home", "intent": "for_you"},
    {"type": "placement", "id": "thanks", "count": 2, "on": ["purchase"]},
    {"type": "placement", "id": "gift", "rules": [{"type": "pin", "id": "card", "items": ["card/1"]}]},
    {"type": "placement", "id": "over", "ends": "2026-02-01"},
]
CARD = {"title": "<b>Card</b>", "price": 2.5, "image_url": "https://shop.example/1.png", "url": "/card"}


@pytest.fixture(scope="module", autouse=True)
def _rules(gateway):
    shop = gateway.shop
    shop.send(item("card/1", **CARD, attributes={"margin": 0.4, "colour": "red"}))
    shop.send_raw([(shop.names.rules, rule["id"], json.dumps(rule)) for rule in RULES])
    yield
    shop.send_raw([*((shop.names.rules, rule["id"], None) for rule in RULES), (shop.names.items, "card/1", None)])


def test_a_request_names_a_placement_and_may_change_its_options(gateway):
    small = gateway.ask(item_id="gin-0", placement="small").body
    assert (small["placement"], len(small["items"])) == ("small", 3)
    rest = shown(gateway.ask(item_id="gin-0", placement="small", count=4, exclude=shown(small)).body)
    assert (len(rest), set(rest) & set(shown(small))) == (4, set())
    assert gateway.ask(item_id="gin-0", min_chance=1).body["items"] == []
    assert gateway.ask(gateway.token("regular2"), placement="home").body["intent"] == "for_you"
    assert [found["id"] for found in gateway.call("/v1/placements").body["placements"]] == sorted(
        r["id"] for r in RULES
    )
    for body, named in [
        ({"cart": [], "placement": "nowhere"}, "`placement`"),
        ({"intent": "similar"}, "`item_id`"),
        ({"cart": [], "intent": "best"}, "$.intent"),
        ({"cart": [], "count": 0}, "$.count"),
    ]:
        answer = gateway.ask(**body)
        assert (answer.status, named in answer.body["error"]) == (400, True)


def test_only_the_key_can_look_at_a_placement_outside_its_dates(gateway):
    asked = {"placement": "over", "item_id": "gin-0", "ts": T0}
    assert [len(gateway.ask(secret, **asked).body["items"]) for secret in (..., gateway.token("early"))] == [10, 0]


def test_a_stored_list_takes_a_count_and_a_view_leaves_the_post_purchase_list_alone(gateway):
    gateway.post(purchase("buyer", "o", ["pasta-0"], event_id="bought"), view("buyer", "gin-0", 1, event_id="viewed"))
    gateway.shop.settle()
    gateway.list_for("buyer", "viewed")
    path = list_path("buyer")
    thanks = gateway.shop.until(lambda: "items" in (found := gateway.call(f"{path}?placement=thanks").body) and found)
    assert (thanks["trigger"], thanks["anchors"], len(thanks["items"])) == ("bought", ["pasta-0"], 2)
    whole = gateway.call(path).body
    assert gateway.call(f"{path}?count=3&_=1").body["items"] == whole["items"][:3]
    assert len(gateway.call(f"{path}?count=15").body["items"]) == 15
    with gateway.open(f"{path}/stream?placement=thanks&details=true") as response:
        stream = messages(response)
        assert [line["title"] for line in next(stream)["items"]] == shown(thanks)
        gateway.post(purchase("buyer", "o2", ["chips-0"], 2))
        started = time.monotonic()
        assert next(found for found in stream if found["anchors"] == ["chips-0"])
        assert time.monotonic() - started < HEARTBEAT_SECONDS / 2, "it must not take a heartbeat to notice"
    for bad in ("?count=0", "?count=many", "?placement=nowhere", "/stream?placement=nowhere"):
        assert gateway.call(path + bad).status == 400


def test_details_and_lookups_show_a_token_only_the_public_attributes(gateway):
    token = gateway.token("browser")
    for secret, attributes in ((gateway.key, {"margin": 0.4, "colour": "red"}), (token, {"colour": "red"})):
        asked = {"placement": "gift", "item_id": "gin-0", "details": True}
        several = gateway.call("/v1/items?id=nothing&id=card/1", secret=secret).body
        for found in (
            gateway.ask(secret, **asked).body["items"][0],
            gateway.call("/v1/recommendations/batch", {"requests": [asked]}, secret).body["lists"][0]["items"][0],
            gateway.call("/v1/items/card%2F1", secret=secret).body,
            *several["items"],
        ):
            assert found | CARD | {"item_id": "card/1", "attributes": attributes} == found
        assert (len(several["items"]), several["missing"]) == (1, ["nothing"])
    assert [gateway.call(path).status for path in ("/v1/items/nothing", "/v1/items")] == [404, 400]
    for path, body in (("/v1/explanations", {"cart": []}), ("/v1/placements", None), ("/v1/report", None)):
        assert gateway.call(path, body, token).status == 403


def test_a_batch_answers_in_order_and_can_keep_a_page_from_repeating_an_item(gateway):
    def batch(*requests, secret=..., **more):
        return gateway.call("/v1/recommendations/batch", {"requests": requests, **more}, secret)

    asked = [{"item_id": anchor, "placement": "small", "ts": T0} for anchor in ("gin-0", "gin-1", "chips-0")]
    assert batch(*asked).body["lists"] == [gateway.ask(**each).body for each in asked]
    assert len({item_id for found in batch(*asked, distinct=True).body["lists"] for item_id in shown(found)}) == 9
    assert batch(asked[0], {"cart": [], "placement": "nowhere"}).body["error"].startswith("request 1: `placement`")
    assert batch(asked[0] | {"user_id": "another"}, secret=gateway.token("browser")).status == 403
    assert batch(*asked * 17).status == 400


def test_explanations_say_why_one_item_is_there_and_another_is_not(gateway):
    asked = {"placement": "gift", "cart": ["gin-0"], "ts": T0}
    whole = gateway.call("/v1/explanations", asked).body
    assert whole["recommendation"] == gateway.ask(**asked).body
    assert [found["rank"] for found in whole["explanations"]] == list(range(1, 11))
    card, gin = gateway.call("/v1/explanations", asked | {"about": ["card/1", "gin-0"]}).body["explanations"]
    assert (card["rule"], gin["rank"], "cart" in gin["kept_out"]) == ("card", None, True)


def test_what_a_placement_earns_reaches_the_report_and_its_fillers_the_metrics(gateway):
    listed = gateway.ask(token := gateway.token("earner"), placement="small", item_id="unheard-of").body
    rec_id, bought = listed["rec_id"], shown(listed)[0]
    gateway.post(other("impression", "earner", rec_id=rec_id), view("earner", bought, 1, rec_id=rec_id), secret=token)
    gateway.post(purchase("earner", "o", [], 2) | {"items": [{"item_id": bought, "price": 4.5}]})
    report = gateway.call("/v1/report?from=2025-12-31&timezone=America/Chicago").body
    (day,) = next(found["days"] for found in report["placements"] if found["placement"] == "small")
    fillers = [line["reason"] for line in listed["items"]].count("popular")
    assert (day["day"], day["impressions"], day["attach_rate"], day["revenue"]) == ("2025-12-31", 1, 1, 4.5)
    assert day["filler_share"] == fillers / 3 > 0
    assert gateway.call("/v1/report?from=soon").status == 400
    with urlopen(f"http://127.0.0.1:{gateway.metrics_port}/metrics") as response:
        values = dict(line.rsplit(" ", 1) for line in response.read().decode().splitlines())
    assert float(values['sidecart_filler_items_total{intent="complements",placement="small"}']) >= fillers
