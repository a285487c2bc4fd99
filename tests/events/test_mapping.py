"""Records with a shop's own field names, and in Kafka Connect's and Debezium's envelopes."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.files import read_lines
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.gateway.posting import read_posted
from sidecart.streams.kafka.records import SourceRecord, read_entries
from sidecart.streams.operate import topic_check
from sidecart.streams.runtime.time_merge import TimeMerge
from sidecart.streams.settings import load_settings
from tests.support.own_records import COLUMNS, MAPPING, TS, TYPES, change, read, theirs, with_schema

CART = {"type": "cart", "user_id": "u", "ts": TS, "event_id": "e", "item_id": "gin"}
LINES = [{"item_id": "gin", "quantity": 2, "price": 9.5}, {"item_id": "lime", "quantity": 1, "price": 0.5}]
ORDER = {"type": "purchase", "user_id": "u", "ts": TS, "event_id": "p", "order_id": "o", "items": LINES}
GIN = {"type": "item", "item_id": "7", "title": "Gin", "category": ["Drinks", "Spirits"], "price": 19.99}
GIN_ROW = {"id": 7, "name": "Gin", "category": "Drinks > Spirits", "price": 19.99}
SEGMENT = {"type": "track", "event": "Product Added", "userId": "u", "messageId": "e", "timestamp": TS}
SEGMENT |= {"properties": {"product_id": "gin"}}


def mapped(**settings):
    return load_settings(input=settings)


@pytest.mark.parametrize("event", [CART, ORDER])
@pytest.mark.parametrize("wrap", [dict, with_schema, lambda row: with_schema(change("c", row))])
def test_a_mapped_record_is_the_event_that_it_stands_for(event, wrap):
    assert read(mapped(**MAPPING), wrap(theirs(event))) == [event]


@pytest.mark.parametrize("prefix", ["payload.after.", "after.", ""])
def test_a_path_may_start_outside_the_envelopes_or_inside_them(prefix):
    columns = {"user_id": f"{prefix}who.id", "item_id": f"{prefix}what", "ts": "source.ts_ms"}
    record = with_schema(change("c", {"who": {"id": "u"}, "what": "gin", "event_id": "e"}))
    assert read(mapped(columns=columns, types={"*": "cart"}), record) == [CART]


@pytest.mark.parametrize(
    "columns",
    [
        {"items": "basket.rows", "item_id": "code", "quantity": "n", "price": "each"},
        {"item_id": "basket.rows.code", "quantity": "basket.rows.n", "price": "basket.rows.each"},
        {"item_id": "basket.rows[].code", "quantity": "basket.rows[].n", "price": "basket.rows[].each"},
        {"items": "basket.rows", "item_id": "product.code", "quantity": "n", "line_total": "total"},
    ],
)
@pytest.mark.parametrize("stored", [list, json.dumps])
def test_order_lines_are_found_however_their_path_is_written(columns, stored):
    rows = [{"code": "gin", "n": 2, "each": "9.50", "total": 19}, {"code": "lime", "n": "1", "each": 0.5, "total": 0.5}]
    rows += [{"code": None, "n": 1, "each": 2}, {"code": "ice", "n": 0}]
    record = {"customer_id": "u", "event_id": "p", "OrderNo": "o", "created_at": TS, "basket": {"rows": stored(rows)}}
    assert read(mapped(columns=columns), record) == [ORDER]


def test_an_orders_status_returns_and_guests_count_as_in_a_table():
    def kinds(**fields):
        found = read(mapped(topics="orders"), {"order_id": "o", "items": ["gin"]} | fields, "orders")
        return [(event["type"], event["user_id"]) for event in found]

    assert kinds(status="paid") == [("purchase", "guest-o")]
    assert kinds(status="Refunded", customer_id=7) == [("purchase", "7"), ("refund", "7")]
    assert kinds(status="failed") == []
    assert kinds(items=[{"sku": "gin", "qty": -1}], anonymous_id="a") == [("refund", "a")]


def test_the_lines_of_an_order_that_come_as_a_record_each_are_not_duplicates():
    records = [{"order_id": "o" * 128, "user_id": "u", "sku": sku} for sku in ("gin", "lime")]
    first, second = (read(mapped(topics="lines"), record, "lines")[0] for record in records)
    assert first["order_id"] != second["order_id"]
    assert [line["item_id"] for line in first["items"] + second["items"]] == ["gin", "lime"]


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        (TS // 1000, {}),
        (TS * 1_000_000, {}),
        (str(TS * 1000), {}),
        ("2026-01-01T01:00:00+01:00", {"timezone": "Asia/Tokyo"}),
        ("2026-01-01 09:00:00", {"timezone": "Asia/Tokyo"}),
        ("31/12/2025 19:00", {"time_format": "day-first", "timezone": "America/New_York"}),
        ("Jan 1 2026", {"time_format": "%b %d %Y"}),
        ({"$date": TS}, {}),
    ],
)
def test_a_time_is_read_in_the_forms_that_programs_write(written, settings):
    assert read(mapped(**MAPPING, **settings), theirs(CART | {"ts": written})) == [CART]


@pytest.mark.parametrize(
    ("event", "changes", "reason"),
    [
        (CART, {"meta": {"name": "Liked"}}, "`meta.name` 'Liked' is not a known event type"),
        (CART, {"customer": {"id": ["u"]}}, "`customer.id` is not an id"),
        (CART, {"customer": None}, "`customer.id` names no shopper"),
        (CART, {"product": {}}, "has no `product.sku"),
        (CART | {"ts": "soon"}, {}, "`meta.at` 'soon' is not a time"),
        (
            ORDER,
            {"order": {"number": "o", "lines": [{"sku": "a", "each": "B88="}]}},
            "`order.lines.each` 'B88=' is not",
        ),
        (ORDER, {"order": {"number": "o", "lines": [{"sku": "a"}] * 2001}}, "more than 2000 lines"),
        (ORDER, {"order": {"number": "o", "lines": []}}, "no lines"),
    ],
)
def test_a_bad_record_is_refused_under_the_shops_own_name_for_the_field(event, changes, reason):
    with pytest.raises(BadEvent, match=reason):
        read(mapped(**MAPPING), theirs(event) | changes)


def test_types_are_skipped_one_by_one_or_all_that_are_not_known():
    liked = {"meta": {"name": "Liked"}}
    assert read(mapped(**MAPPING), {"meta": {"name": "heartbeat"}}) == []
    assert read(mapped(types={"cart": "skip"}), CART) == []
    rest_skipped = mapped(columns=COLUMNS, types=TYPES | {"*": "skip"})
    assert (read(rest_skipped, liked), read(rest_skipped, theirs(CART))) == ([], [CART])


@pytest.mark.parametrize("record", [CART, SEGMENT, with_schema(CART), with_schema(SEGMENT)])
def test_settings_that_were_written_for_a_table_leave_other_records_alone(record):
    settings = mapped(columns={"user_id": "Kunde", "ts": "timestamp"}, types={"*": "purchase"})
    assert read(settings, record) == read(mapped(), record) == [CART]


def test_an_event_that_sidecart_has_translated_is_not_mapped_again():
    settings = mapped(types={"detail": "view", "view": "skip"})
    [posted] = read_posted(json.dumps(CART | {"type": "detail"}).encode(), settings.input, print)
    sent = settings.record_decoder.value_for("clicks", posted.value, posted.entry)
    assert read(settings, sent) == [CART | {"type": "view"}]


def test_each_topic_has_the_general_mapping_under_its_own():
    settings = mapped(columns={"user_id": "who"}, topics={"a": {"types": {"*": "view"}}, "b": {"types": {"*": "cart"}}})
    assert [read(settings, {"who": 1, "sku": "gin"}, topic)[0]["type"] for topic in "ab"] == ["view", "cart"]
    with pytest.raises(SidecartError, match=r"topics\.a: columns: 'nonsense'"):
        mapped(topics={"a": {"columns": {"nonsense": "x"}}})


def test_a_login_a_profile_and_an_erasure_can_be_mapped():
    types = {"SignedIn": "merge", "Traits": "profile", "Forget": "erase"}
    settings = mapped(columns={"type": "what", "user_id": "who", "attributes": "traits"}, types=types)
    records = [{"what": word, "who": "u", "anonymous_id": "phone", "traits": {"tier": 2}} for word in types]
    sources = (SourceRecord("clicks", 0, 0, TS, None, json.dumps(record).encode()) for record in records)
    [merge], [profile], [erase] = (read_entries(source, settings) for source in sources)
    assert (merge.user_id, merge.fact.into, profile.fact.attributes) == ("phone", "u", {"tier": 2})
    assert (erase.user_id, type(erase.fact).__name__) == ("u", "EraseFact")


@pytest.mark.parametrize("topic", ["items", "clicks"])
def test_debeziums_changes_to_a_product_table_need_no_settings(topic):
    row = GIN_ROW | {"Age Limit": 18, "stock": 0}
    assert read(mapped(), change("r", row), topic) == [GIN | {"in_stock": False, "attributes": {"age_limit": 18}}]
    assert read(mapped(), change("d", row), topic) == [{"retired": "7"}]
    assert read(mapped(), row | {"__deleted": "true"}, topic) == [{"retired": "7"}]
    assert read(mapped(), {"op": "t", "source": {}}, topic) == []


def test_a_products_own_type_is_an_attribute_and_no_event_type():
    settings = mapped(types={"*": "skip"}, topics={"products": {"types": {"*": "item"}}, "more": {}})
    assert read(settings, GIN_ROW | {"type": "cart"}, "products") == [GIN | {"attributes": {"type": "cart"}}]
    assert read(settings, change("c", GIN_ROW), "more") == [GIN]


@pytest.mark.parametrize(("row", "item_id"), [(GIN_ROW, "7"), (GIN_ROW | {"SKU": "gin"}, "gin")])
def test_a_flat_product_row_is_read_beside_a_mapping_for_nested_events(row, item_id):
    [item] = read(mapped(**MAPPING), change("c", row), "items")
    assert item.items() >= (GIN | {"item_id": item_id}).items()


@pytest.mark.parametrize("columns", [{}, {"item_id": "sku"}])
def test_an_order_lines_own_id_is_not_taken_for_an_items(columns):
    lines = [{"id": 1, "sku": "gin"}, {"id": 2, "sku": None, "title": "Tip"}]
    [order] = read(mapped(topics="orders", columns=columns), {"order_id": "o", "line_items": lines}, "orders")
    assert [line["item_id"] for line in order["items"]] == ["gin"]


def test_an_inventory_row_changes_only_the_stock():
    row = {"sku": "gin", "qty": 0, "warehouse": "north", "updated_at": TS}
    assert read(mapped(), change("u", row), "items") == [{"type": "item", "item_id": "gin", "in_stock": False}]


def test_connects_decimals_are_read_by_their_scale():
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    record = with_schema(change("c", GIN_ROW | {"price": "B88="}), {"field": "after", "fields": [price]})
    assert read(mapped(), record, "items") == [GIN]
    assert read(mapped(), change("c", GIN_ROW | {"price": {"scale": 2, "value": "B88="}}), "items") == [GIN]


def test_only_a_delete_that_names_an_item_retires_one():
    by_sku = {"columns": {"item_id": "sku"}, "types": {"*": "item"}}
    settings = mapped(topics={"products": by_sku, "orders": {}})
    assert read(settings, None, "products", b'{"sku": "gin"}') == [{"retired": "gin"}]
    with pytest.raises(BadEvent, match="key must be the `sku`"):
        read(settings, None, "products", b'{"id": 7}')
    assert read(settings, None, "orders", b'{"id": 7}') == []
    assert read(settings, change("d", {"order_id": 7, "customer_id": 1, "items": ["gin"]}), "orders") == []


def test_files_and_the_gateway_read_a_record_as_a_worker_does(tmp_path):
    settings, records = mapped(**MAPPING), [json.dumps(theirs(event)) for event in (CART, ORDER)]
    (file := tmp_path / "dump.jsonl").write_text("\n".join(records))
    assert [json.loads(line) for line, _ in read_lines([file], settings.input)] == [CART, ORDER]
    posted = read_posted(f"[{','.join(records)}]".encode(), settings.input, print)
    assert [json.loads(each.value) for each in posted] == [CART, ORDER]
    file.write_text("\n".join(json.dumps(change(op, GIN_ROW)) for op in "cd"))
    gone = {"type": "item", "item_id": "7", "in_stock": False}
    assert [json.loads(encode(entry)) for _, entry in read_lines([file], mapped().input)] == [GIN, gone]


def test_a_backlog_of_mapped_topics_is_merged_by_the_events_own_times():
    def backlog(topic, *times):
        values = (json.dumps(theirs(CART | {"ts": TS + ms})).encode() for ms in times)
        return [SourceRecord(topic, 0, ms, TS, None, value) for ms, value in zip(times, values, strict=True)]

    fetched = {("a", 0): backlog("a", 1, 4), ("b", 0): backlog("b", 2, 3)}
    time_merge = TimeMerge(mapped(**MAPPING, topics="a,b").record_decoder.time_of)
    assert [record.offset for record in time_merge.ready(fetched, [])] == [1, 2, 3, 4]


KEY_NAMES = """meta name at customer id product sku order lines qty each type title category price stock op after before
schema payload scale value items attributes into status ts user_id item_id __deleted $date"""
KEYS = st.sampled_from(KEY_NAMES.split())
WORDS = st.sampled_from([*TYPES, "item", "profile", "merge", "engagement", "refund", "c", "d", "", "[1]", "{", "1-"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.sampled_from([theirs(CART), theirs(ORDER), GIN_ROW, CART]), st.dictionaries(KEYS, JSON), st.booleans())
def test_any_record_is_read_or_refused_and_never_stops_a_worker(base, changes, is_mapped):
    settings = mapped(**MAPPING) if is_mapped else mapped(topics="clicks")
    for record in (base | changes, change("u", base | changes), with_schema(changes)):
        for topic in ("clicks", "items"):
            with suppress(BadEvent):
                source = SourceRecord(topic, 0, 0, TS, None, json.dumps(record).encode())
                assert isinstance(settings.record_decoder.time_of(source), int)
                assert isinstance(read_entries(source, settings), list)


def test_check_proposes_settings_with_which_the_whole_sample_is_read(tmp_path):
    changed = {"meta": {"name": "ProductUpdated"}, "product": {"sku": "7", "title": "Gin"}}
    shown = {"meta": {"name": "ProductViewed", "at": TS}, "customer": {"id": "u"}, "product": {"sku": "gin"}}
    records = [theirs(CART), theirs(ORDER), changed, shown, {"meta": {"name": 'Ping "me"'}}]
    sample = [
        SourceRecord("web", 0, n, TS, None, json.dumps(with_schema(each)).encode()) for n, each in enumerate(records)
    ]
    findings = topic_check.examine(mapped(), "web", sample)
    assert (findings.formats, findings.now.rejected) == ({"JSON + Kafka Connect": 5}, 5)
    assert findings.with_proposal.read == {"cart": 1, "purchase": 1, "item": 1, "view": 1}
    printed = "\n".join(topic_check.in_words(findings))
    settings = mapped(**tomllib.loads(printed[printed.index("[input") : printed.index("With them")])["input"])
    assert read(settings, records[0], "web")[0].items() >= {"user_id": "u", "item_id": "gin", "ts": TS}.items()
    assert [line["quantity"] for line in read(settings, records[1], "web")[0]["items"]] == [2, 1]
    assert read(settings, records[-1], "web") == []


def test_check_lists_the_columns_where_it_has_no_guess_and_warns_of_orders_in_pieces():
    def printed(record):
        sample = [SourceRecord("web", 0, 0, TS, None, json.dumps(record).encode())]
        return "\n".join(topic_check.in_words(topic_check.examine(mapped(), "web", sample)))

    unknown = printed({"Kunde": "u", "Zeilen": [{"Artikel": "gin"}]})
    assert "Kunde, Zeilen.Artikel" in unknown
    assert "suggest no settings" in unknown
    assert "1 records are single lines" in printed({"order_id": "o", "user_id": "u", "sku": "gin"})


def test_the_manuals_example_is_read_with_the_manuals_settings():
    page = (Path(__file__).parents[2] / "docs/own-records.md").read_text()
    records, settings = (re.search(f"```{language}\n(.*?)```", page, re.S)[1] for language in ("json", "toml"))
    [cart], [order] = (
        read(mapped(**tomllib.loads(settings)["input"]), line.encode(), "web.activity") for line in records.splitlines()
    )
    assert (cart["type"], cart["item_id"], order["order_id"], order["items"][0]["quantity"]) == ("cart", "gin", "o1", 2)
