"""Lists out and events in, over HTTP."""

import gzip
import json
import time
from urllib.request import urlopen

import jsonschema
import pytest
from openapi_spec_validator import validate

from sidecart.streams.gateway.messages import BATCH_EVENTS, BODY_BYTES, CART_ITEMS
from tests.support.events import T0, cart, item, other, purchase, view
from tests.support.gateway import list_path, messages, shown


def records_of(shop, topic, user):
    return [record for record in shop.records(topic) if record.key() == user.encode()]


def test_posted_events_are_keyed_as_java_keys_them_and_come_back_as_the_published_list(gateway):
    shop, user = gateway.shop, "a/b {é}?"
    assert gateway.call(list_path(user)).status == 404
    answer = gateway.post(purchase(user, "o1", ["gin-0"]), cart(user, "pasta-0", 1, event_id="e1"))
    assert (answer.status, answer.body) == (200, {"accepted": 2})
    assert len(records_of(shop, shop.names.purchases, user)) == 1
    listed = gateway.list_for(user, "e1")
    assert (listed, shown(listed)[0][:5]) == (shop.lists()[user], "sauce")
    shop.send(view(user, "pasta-0", -1))
    ours, javas = records_of(shop, shop.names.clicks, user)
    assert ours.partition() == javas.partition()


def test_a_segment_batch_is_split_by_shopper_and_keeps_its_rec_id(gateway):
    properties = {"product_id": "gin-1", "rec_id": "r1"}
    call = {"type": "track", "event": "Product Added", "messageId": "m", "properties": properties}
    batch = {"batch": [call | {"userId": "seg1"}, call | {"userId": "seg2"}, {"type": "page"}]}
    answer = gateway.call("/v1/events", gzip.compress(json.dumps(batch).encode()), Content_Encoding="gzip")
    assert answer.body == {"accepted": 2}
    assert gateway.list_for("seg2", "m")["anchors"] == ["gin-1"]
    (record,) = records_of(gateway.shop, gateway.shop.names.clicks, "seg1")
    assert json.loads(record.value())["rec_id"] == "r1"


def test_a_large_segment_batch_is_taken_but_for_its_bad_call_and_a_device_hands_over_its_cart(gateway):
    def call(event, item, **who):
        return {"type": "track", "event": event, "properties": {"sku": item}, "anonymousId": "seg-device", **who}

    pages = [{"type": "page", "context": "x" * 10_000}] * 40
    calls = [call("Product Added", "gin-2"), call("Product Viewed", None), *pages]
    calls.append(call("Product Added", "gin-3", userId="seg3", messageId="m3"))
    answer = gateway.call("/v1/events", {"batch": calls})
    assert (answer.body["accepted"], "event 1 of the batch" in answer.body["rejected"][0]) == (2, True)
    latest = "/v1/users/seg3/recommendations"
    gateway.shop.until(lambda: gateway.call(latest).body.get("anchors") == ["gin-2", "gin-3"])


def test_a_token_can_not_take_over_another_id_by_calling_it_its_device(gateway):
    token = gateway.call("/v1/tokens", {"user_id": "seg4"}).body["token"]
    call = {
        "type": "track",
        "event": "Product Viewed",
        "userId": "seg4",
        "anonymousId": "seg5",
        "properties": {"sku": "a"},
    }
    assert gateway.call("/v1/events", call, token).body == {"accepted": 1}
    assert not records_of(gateway.shop, gateway.shop.names.clicks, "seg5")


GOOD = view("refused", "gin-0")
BAD_EVENTS = {
    "a missing field": ([GOOD, other("cart", "refused")], {}, 400, "event 1: Object missing required field `item_id`"),
    "a bad time": (GOOD | {"ts": "yesterday"}, {}, 400, "`ts`"),
    "not JSON": (b"\xff{", {}, 400, "JSON"),
    "too deep": (b"[" * 5000, {}, 400, "nests"),
    "too many": ([GOOD] * (BATCH_EVENTS + 1), {}, 413, "500 events"),
    "too large": (b" " * (BODY_BYTES + 1), {}, 413, "bytes"),
    "too large unpacked": (gzip.compress(b" " * 20 * BODY_BYTES), {"Content_Encoding": "gzip"}, 413, "bytes"),
    "a form": (GOOD, {"Content_Type": "text/plain"}, 415, "Content-Type"),
}


def test_a_bad_post_is_refused_whole_with_the_cause(gateway):
    for case, (body, headers, status, named) in BAD_EVENTS.items():
        answer = gateway.call("/v1/events", body, **headers)
        assert (case, answer.status, named in answer.body["error"]) == (case, status, True)
    assert not records_of(gateway.shop, gateway.shop.names.clicks, "refused")


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ({}, "`item_id` and `cart`"),
        ({"item_id": "a", "cart": []}, "`item_id` and `cart`"),
        ({"cart": ["a"] * (CART_ITEMS + 1)}, "$.cart"),
        ({"item_id": "é" * 100}, "`item_id`"),
        ({"item_id": "a", "user": "u"}, "`user`"),
        ({"item_id": "a", "ts": "2999-01-01T00:00:00Z"}, "`ts`"),
    ],
)
def test_a_bad_question_names_its_field(gateway, question, named):
    answer = gateway.ask(**question)
    assert (answer.status, named in answer.body["error"]) == (400, True)


def test_a_question_gets_the_list_that_the_event_would_bring_and_changes_nothing(gateway):
    assert shown(gateway.ask(item_id="chips-0").body)[0].startswith("salsa")
    gateway.shop.settle()  # Events of earlier tests may still be changing states.
    before = gateway.shop.states()
    asked = [gateway.ask(cart=["pasta-0"], user_id=user, ts=T0).body for user in ("regular0", "regular1")]
    assert shown(asked[0]) != shown(asked[1])
    assert gateway.shop.states() == before
    gateway.post(cart("regular1", "pasta-0", event_id="real"))
    assert gateway.list_for("regular1", "real")["items"] == asked[1]["items"]


def test_after_an_erasure_a_question_gets_a_strangers_list(gateway):
    def items(**who):
        return gateway.ask(cart=["pasta-0"], ts=T0, **who).body["items"]

    assert items(user_id="regular6") != items()
    gateway.post(other("erase", "regular6"))
    gateway.shop.until(lambda: items(user_id="regular6") == items())


def test_a_holdout_gets_an_empty_list_and_a_stranger_is_in_no_arm(gateway):
    shop = gateway.shop
    arms = [{"name": name, "share": 1, "holdout": True} for name in "ab"]
    shop.send_raw([(shop.names.rules, "x", json.dumps({"type": "experiment", "id": "x", "arms": arms}))])
    try:
        held, stranger = gateway.ask(gateway.token("held"), item_id="gin-0").body, gateway.ask(item_id="gin-0").body
    finally:
        shop.send_raw([(shop.names.rules, "x", None)])
    assert (held["experiment"], held["items"]) == ("x", [])
    assert ("experiment" in stranger, len(stranger["items"])) == (False, 10)


def test_what_has_just_sold_out_is_on_no_list_and_lists_stay_full(gateway):
    gateway.post(view("waiting", "coffee-2", event_id="e"))
    best = shown(gateway.list_for("waiting", "e"))[0]
    gateway.shop.send(item(best, in_stock=False))
    for listed in (gateway.call(list_path("waiting")).body, gateway.ask(item_id="coffee-2").body):
        assert (best in shown(listed), len(listed["items"])) == (False, 10)
    gateway.post(item(best))
    assert best in shown(gateway.ask(item_id="coffee-2").body)


def test_a_stream_follows_the_shopper_until_they_are_erased(gateway):
    with gateway.open(f"{list_path('streamed')}/stream?token={gateway.token('streamed')}", secret=None) as response:
        assert response.headers.get_content_type() == "text/event-stream"
        stream = messages(response)
        assert next(stream)["tombstone"]
        gateway.post(view("someone-else", "gin-0"), cart("streamed", "hotdog-0", event_id="e"))
        assert next(stream)["anchors"] == ["hotdog-0"]
        gateway.post(other("erase", "streamed", 1))
        assert next(stream)["tombstone"]
    assert gateway.call(list_path("streamed")).status == 404
    gateway.shop.until(lambda: not gateway.call("/console/shopper", {"user_id": "streamed"}).body["cart"])


def test_the_openapi_description_is_valid_and_fits_what_is_sent_and_answered(gateway):
    described = gateway.call("/openapi.json", secret=None).body
    validate(described)
    bodies = {
        "/v1/events": [view("described", "gin-0"), item("gin-0")],
        "/v1/recommendations": {"cart": ["gin-0", 7]},
        "/v1/tokens": {"user_id": "u"},
    }
    for path, body in bodies.items():
        operation = described["paths"][path]["post"]
        answers = [gateway.call(path, body), gateway.call(path, {})]
        parts = [(operation["responses"][str(answer.status)], answer.body) for answer in answers]
        for part, value in [(operation["requestBody"], body), *parts]:
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": described["components"]})


def test_requests_are_counted_by_operation_and_never_by_shopper(gateway):
    gateway.call(list_path("counted"))
    with urlopen(f"http://127.0.0.1:{gateway.metrics_port}/metrics") as response:
        lines = response.read().decode().splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert float(values['sidecart_gateway_requests_total{operation="latest",status="404"}']) >= 1
    assert time.time() - float(values["sidecart_gateway_synced_timestamp_seconds"]) < 60
    assert not any("counted" in name for name in values)
