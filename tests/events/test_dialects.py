import json

import polars as pl
import pytest

from sidecart.models.shop import Click, EngagementFact, Order, RefundFact
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event, MergeFact
from sidecart.streams.events.files import read_lines
from sidecart.streams.events.parse import parse
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.settings import InputSettings
from tests.events.samples import FOREIGN, LINES, OWN, PRODUCTS, T, clean, exported, parsed, request, track

DEVICE = "123.456"
ORDER = Order(T, "o1", ("pasta", "sauce"), (2.0, 1.0), (1.5, 0.0))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("Product Viewed", "view"), ("ProductViewed", "view"), ("product_removed", "uncart")),
        *(("Product Added", "cart"), ("Added Product", "cart"), ("Wishlist Product Added to Cart", "cart")),
    ],
)
def test_segment_clicks(name, kind):
    assert parsed(track(name, **PRODUCTS[0])) == [Event("u1", Click(T, kind, "7", "m1"))]


@pytest.mark.parametrize(("item_key", "items"), [(None, ("7", "8")), ("sku", ("PASTA", "SAUCE"))])
def test_segment_orders_by_product_id_or_sku(item_key, items):
    order = Order(T, "o1", items, (2.0, 1.0), (1.5, 0.0), "m1")
    assert parsed(FOREIGN["Order Completed"], item_key=item_key) == [Event("u1", order)]
    refund = track("Order Refunded", order_id="o1", products=PRODUCTS[:1])
    assert parsed(refund, item_key=item_key) == [Event("u1", RefundFact(T, "m1", "o1", items[:1]))]


def test_a_chosen_key_is_never_swapped_for_the_other():
    only_sku = track("Product Added", sku="PASTA", price="1.50")
    assert parsed(only_sku)[0].fact.item_id == "PASTA"
    with pytest.raises(BadEvent, match="`product_id`"):
        parsed(only_sku, item_key="product_id")
    with pytest.raises(BadEvent, match="`sku`"):
        parsed(track("Product Added", product_id="7"), item_key="sku")


def test_segment_identity():
    assert parsed(FOREIGN["Product Added"] | {"userId": None, "anonymousId": "a1"})[0].user_id == "a1"
    merge = [Event("a1", MergeFact(T, "u1"))]
    assert parsed(FOREIGN["alias"]) == merge
    identify = {"type": "identify", "anonymousId": "a1", "receivedAt": "2026-01-01T00:00:00Z", "traits": {"a": 1}}
    assert parsed(identify | {"userId": "u1", "event": None}) == [Event("a1", MergeFact(T, "u1", "login"))]
    assert parsed(identify) == []


def test_a_bad_call_costs_a_batch_only_that_call():
    good = [FOREIGN["alias"], {"type": "page"}, track("Order Cancelled", order_id="o1")]
    bad = [track("Order Completed", order_id="o2"), 7, FOREIGN["Product Added"] | {"timestamp": "2999-01-01T00:00:00Z"}]
    faults = []
    events = parse(json.dumps({"batch": [*bad, *good]}).encode(), InputSettings(), T, on_fault=faults.append)
    assert events == [Event("a1", MergeFact(T, "u1")), Event("u1", RefundFact(T, "m1", "o1", ()))]
    assert faults == [
        "event 0 of the batch: a completed order needs `properties.products` (and 2 more); its other events were taken"
    ]
    with pytest.raises(BadEvent, match=r"properties\.products"):
        parsed({"batch": bad})


def test_a_segment_batch_may_be_larger_than_other_records_but_no_call_in_it(saved):
    call = FOREIGN["Product Added"] | {"context": "x" * 10_000}
    assert len(clean(saved([{"batch": [call] * 48}], "calls.jsonl"))) == 48
    with pytest.raises(BadEvent, match="call is larger"):
        parsed({"batch": [call | {"context": "x" * limits.RECORD_BYTES}]})
    with pytest.raises(BadEvent, match="record is larger"):
        parsed(OWN["cart"] | {"batch": [call] * 48})


@pytest.mark.parametrize("properties", [{"productId": "7", "sku": "S"}, {"product_id": 7.0}, {"id": 7, "price": "n/a"}])
def test_a_click_needs_only_its_item_however_that_is_spelled(properties):
    assert parsed(track("Product Viewed", **properties)) == [Event("u1", Click(T, "view", "7", "m1"))]


def test_an_order_keeps_its_usable_lines_and_values():
    lines = [{"productId": "a", "price": "$4.50", "quantity": "2"}, {"name": "Tip"}, {"sku": "b", "price": ""}]
    order = Order(T, "c9", ("a", "b"), (2.0, 1.0), (4.5, 0.0), "m1")
    assert parsed(track("Order Completed", checkout_id="c9", products=lines)) == [Event("u1", order)]
    with pytest.raises(BadEvent, match="`product_id`"):  # It must not become a refund of the whole order.
        parsed(track("Order Refunded", order_id="c9", products=[{"name": "Tip"}]))


def test_a_review_is_an_engagement_if_it_has_a_rating():
    assert parsed(track("Product Reviewed", sku="a", rating="4")) == [
        Event("u1", EngagementFact(T, "m1", "a", "rating", 4))
    ]
    assert parsed(track("Product Reviewed", sku="a", review_body="Fine")) == []


@pytest.mark.parametrize(
    "record",
    [
        {"type": "page", "name": "Home", "anonymousId": "a1"},
        track("Plan Chosen", price="per month", products=3),
        request(("page_view", {"items": "none"})),
        exported("session_start"),
        exported("view_item", LINES, user_pseudo_id=None),
    ],
)
def test_events_of_no_use_are_no_error(record):
    assert parsed(record) == []


def test_a_measurement_protocol_request():
    record = request(
        ("add_to_cart", {"items": LINES}),
        ("remove_from_cart", {"items": [{"item_name": "Penne"}]}),
        ("purchase", {"transaction_id": "o1", "items": LINES}),
        ("refund", {"transaction_id": "o1"}),
    )
    record["events"][-1]["timestamp_micros"] = (T + 5) * 1000
    carts = Click(T, "cart", "pasta"), Click(T, "cart", "sauce"), Click(T, "uncart", "Penne")
    assert parsed(record) == [Event(DEVICE, fact) for fact in (*carts, ORDER, RefundFact(T + 5, "", "o1", ()))]


def test_a_click_keeps_the_id_of_the_list_that_led_to_it(saved):
    params = [{"key": "rec_id", "value": {"string_value": "r"}}]
    records = [
        OWN["view"],
        track("Product Viewed", sku="a", rec_id="r"),
        request(("view_item", {"items": LINES[:1], "rec_id": "r"})),
        exported("view_item", LINES[:1], event_params=params),
    ]
    table = saved("user_id,item_id,type,ts,rec_id\nu,a,view,1,r\n")
    lines = read_lines([saved(records, "events.jsonl"), table], InputSettings())
    assert [(event.rec_id, parsed(raw)[0].rec_id) for raw, event in lines] == [("r", "r")] * 5


def test_a_request_with_a_login_and_no_time():
    record = FOREIGN["request"] | {"timestamp_micros": None}
    assert parsed(record, default_ts=T) == [
        Event(DEVICE, MergeFact(T, "u1", "past")),
        Event("u1", ORDER),
        Event(DEVICE, MergeFact(T, "u1", "login")),
    ]


def test_bigquery_rows_as_json_and_as_parquet(saved, tmp_path):
    items = [{"item_id": "pasta", "quantity": "2", "price": 1.5}, {"item_id": "sauce", "quantity": None, "price": None}]
    rows = [
        exported("purchase", items, ecommerce={"transaction_id": "o1"}, user_id="u1"),
        exported("page_view", ecommerce=None),
        exported("view_item", items[:1], ecommerce={"transaction_id": "(not set)"}),
    ]
    expected = [Event(DEVICE, MergeFact(T, "u1", "past")), Event("u1", ORDER), Event(DEVICE, Click(T, "view", "pasta"))]
    assert clean(saved(rows, "events.json")) == expected
    pl.DataFrame(rows).cast({"event_timestamp": pl.Int64}).write_parquet(tmp_path / "events.parquet")
    assert clean(tmp_path / "events.parquet") == expected


def test_an_exported_transaction_id_may_be_among_the_parameters():
    assert parsed(FOREIGN["export"]) == [Event(DEVICE, RefundFact(T, "", "55", ("pasta", "sauce")))]


@pytest.mark.parametrize(
    ("record", "field"),
    [
        (request(("purchase", {"items": LINES})), "transaction_id"),
        (request(("view_item", {})), "items"),
        (request(("view_item", {"items": LINES}), client_id=None), "client_id"),
        (exported("add_to_cart", [{"item_id": "(not set)"}]), "item_id"),
        (track("Product Added", sku=["a"]), r"\$\.properties\.sku"),
        (track("Product Added", sku="a") | {"timestamp": "yesterday"}, "timestamp"),
    ],
)
def test_a_fault_is_named_in_the_trackers_own_words(record, field):
    with pytest.raises(BadEvent, match=field):
        parsed(record)
