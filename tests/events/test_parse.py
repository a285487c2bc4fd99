import json
import random
from copy import deepcopy
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sidecart.models.shop import Click, Order, Product
from sidecart.streams.cli import app
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event, RepartitionRecord
from sidecart.streams.events.schema import BadEvent
from tests.events.samples import FOREIGN, OWN, T, parsed
from tests.support.reference import restored, state_of

RECORDS = OWN | FOREIGN
MARKS = ("event_name", "event_params")
GONE = object()
ODD_VALUES = [
    *(GONE, None, True, 0, -1, 1.5, -0.0, 1e13, 1e308, 2**63, -(2**63) - 1, 10**400),
    *("", " ", "nan", "inf", "-5", "1e999", "9" * 5000, "\0", "é" * 100, "\ud800", "0001-01-01T00:00:00+23:59"),
    *([], [[]], [None], [{}], ["a"], {}, {"a": {"b": 1}}, {"a": 2**64}, {"a": [10**30]}),
]


def assert_storable(entries):
    for entry in entries:
        if isinstance(entry, Product):
            assert msgspec.json.decode(msgspec.json.encode(entry), type=Product) == entry
            continue
        assert entry.user_id
        record = RepartitionRecord(entry.user_id, (entry.fact,))
        packed = msgspec.msgpack.decode(
            codec.body(codec.pack(codec.pack_repartitioned(record))), type=codec.PackedRepartitionRecord
        )
        assert codec.unpack_repartitioned(packed) == record
        shoppers = Shoppers()
        Intake(shoppers.__getitem__).apply(entry)
        for user_id, shopper in shoppers.items():
            stored = restored(user_id, *state_of(shopper))
            assert list(stored.facts()) == list(shopper.facts())


def outcome(record):
    """The reason for refusing the record, or None once what it gave has proved storable."""
    try:
        entries = parsed(record)
    except BadEvent as error:
        reason = str(error)
        assert 0 < len(reason.encode()) < 2500
        return reason
    assert_storable(entries)
    return None


def paths_in(value, path=()):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key), part
        yield from paths_in(part, (*path, key))


def changed(record, path, value):
    holder = record = deepcopy(record)
    for key in path[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return record


@settings(max_examples=300)
@given(st.binary() | st.text('{}[]":,\\0-e.tu \n').map(str.encode))
def test_arbitrary_bytes_are_refused(raw):
    assert outcome(raw)


@pytest.mark.parametrize("name", RECORDS)
def test_damaged_bytes_give_events_or_a_reason(name):
    raw, chance = json.dumps(RECORDS[name]).encode(), random.Random(name)
    assert outcome(raw) is None
    outcomes = set()
    for _ in range(500):
        start = chance.randrange(len(raw))
        patch = chance.choice([b"", chance.randbytes(1), b'"', b"\\", b"9" * 30, b"\xff", b"{", raw[: start % 20]])
        outcomes.add(outcome(raw[:start] + patch + raw[start + chance.randrange(3) :]) is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", RECORDS)
def test_an_odd_value_is_storable_or_its_field_is_named(name):
    record = RECORDS[name]
    for path, part in paths_in(record):
        for value in ODD_VALUES:
            reason = outcome(changed(record, path, value))
            if not reason or value == "\ud800":  # Half a surrogate pair is not JSON, and is named by its byte.
                continue
            names = [key for key in path if isinstance(key, str)]
            if name in FOREIGN and (isinstance(part, dict | list) or path[0] in MARKS):
                names.append("`")  # What is then missing is named.
            assert any(key in reason for key in names), (path, value, reason)


@pytest.mark.parametrize(
    ("ts", "expected"),
    [
        *((ts, T) for ts in (T // 1000, T, T * 1000, float(T), str(T), str(T // 1000), str(T * 1000))),
        *((ts, T + 123) for ts in (T / 1000 + 0.123, f"{T // 1000}.123", T * 1000 + 123_999, T + 123.9)),
        *((f"2026-01-01{clock}", T) for clock in ("T00:00:00Z", "t00:00:00z", " 00:00:00+00:00", "T00:00:00-00:00")),
        *((f"2026-01-01T00:00:00.{fraction}Z", T + 123) for fraction in ("123", "123456", "123456789")),
        ("2026-01-01T05:30:00+05:30", T),
        ("2025-12-31T19:00:00-0500", T),
        ("2026-01-01T00:00:00.5Z", T + 500),
        (0, 0),
        (5, 5000),
    ],
)
def test_time_spellings(ts, expected):
    assert parsed(OWN["cart"] | {"ts": ts}) == [Event("u1", Click(expected, "cart", "pasta", "e1"))]


@pytest.mark.parametrize(
    ("ts", "reason"),
    [
        ("2026-01-01T00:00:00", "no time zone"),
        ("2026-01-01", "no time zone"),
        ("01/02/2026", "not RFC 3339"),
        ("2026-02-30T00:00:00Z", "not RFC 3339"),
        ("1969-12-31T23:59:59Z", "before 1970"),
        ("2099-01-01T00:00:00Z", "future"),
        (-1, "not epoch"),
        (T * 10**6, "not epoch"),
        (None, "no `ts`"),
    ],
)
def test_bad_times(ts, reason):
    assert reason in (said := outcome(OWN["cart"] | {"ts": ts}))
    assert "`ts`" in said


def test_time_defaults_to_the_records():
    assert parsed(changed(OWN["cart"], ("ts",), GONE), default_ts=7)[0].fact.ts == 7


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def padded(size):
    return OWN["cart"] | {"pad": "x" * (size - len(json.dumps(OWN["cart"] | {"pad": ""})))}


def sized(name, field, make):
    return lambda size: OWN[name] | {field: make(size)}


def two_byte_id(size):
    return "é" * (size // 2) + "x" * (size % 2)


ID_FIELDS = {"user_id": "cart", "event_id": "cart", "item_id": "cart", "order_id": "purchase", "into": "merge"}
ID_FIELDS |= {"rec_id": "impression", "signal": "engagement", "parent_id": "item"}
LIMITED = [
    ("RECORD_BYTES", "record is larger", padded),
    ("BATCH_BYTES", "record is larger", lambda size: json.dumps(FOREIGN["batch"]).encode().ljust(size)),
    ("NESTING", "nests", sized("cart", "unknown", lambda depth: nested(depth - 1))),
    *(("ID_BYTES", field, sized(name, field, two_byte_id)) for field, name in ID_FIELDS.items()),
    ("ID_BYTES", "item_id", sized("purchase", "items", lambda size: [{"item_id": two_byte_id(size)}])),
    *(
        ("ORDER_LINES", "items", sized(name, "items", lambda size: [{"item_id": n} for n in range(size)]))
        for name in ("purchase", "refund")
    ),
    *(("TEXT_CHARACTERS", field, sized("item", field, lambda size: "é" * size)) for field in ("title", "brand")),
    ("CATEGORY_LEVELS", "category", sized("item", "category", lambda size: ["a"] * size)),
    ("OTHER_CATEGORIES", "other_categories", sized("item", "other_categories", lambda size: [["a"]] * size)),
    *(
        ("ATTRIBUTES", "attributes", sized(name, "attributes", lambda size: dict.fromkeys(range(size), 1)))
        for name in ("item", "profile")
    ),
    ("PROFILE_BYTES", "attributes", sized("profile", "attributes", lambda size: {"a": "x" * (size - len('{"a":""}'))})),
    *(("MAGNITUDE", field, sized(name, field, float)) for name, field in (("view", "dwell"), ("engagement", "value"))),
    *(("MAGNITUDE", field, sized("item", field, float)) for field in ("price", "rating")),
    *(
        ("MAGNITUDE", field, sized("purchase", "items", lambda size, field=field: [{"item_id": "a", field: size}]))
        for field in ("price", "quantity")
    ),
    ("FUTURE_MS", "`ts`", sized("cart", "ts", lambda ahead: T + ahead)),
]


@pytest.mark.parametrize(("limit", "named", "record_of"), LIMITED)
def test_a_limit_is_allowed_and_one_more_is_not(limit, named, record_of):
    most = getattr(limits, limit)
    assert outcome(record_of(most)) is None
    assert named in outcome(record_of(most + 1))


def test_every_limit_is_tested():
    assert {limit for limit, *_ in LIMITED} == {name for name in vars(limits) if name.isupper()}


def test_brackets_in_strings_are_not_nesting_and_endless_nesting_is_refused():
    assert outcome(OWN["item"] | {"title": '\\"[{' * 100}) is None
    assert "nests" in outcome(b'{"type":"cart","x":' + b"[" * 100_000)
    assert "nests" in outcome(OWN["cart"] | {"before": "]]\\", "x": nested(limits.NESTING), "after": ""})


def test_integer_ids_unknown_fields_and_repeated_lines():
    lines = [{"item_id": 7, "price": 2}, {"item_id": "8", "price": -1}, {"item_id": "7", "quantity": 2, "price": 3}]
    record = {"type": "purchase", "user_id": 5, "order_id": 6, "ts": T, "items": lines, "coupon": {"code": "X"}}
    assert parsed(record) == [Event("5", Order(T, "6", ("7", "8"), (3.0, 1.0), (3.0, 0.0)))]


def test_the_published_schema_is_current():
    published = (Path(__file__).parents[2] / "docs/schema.json").read_text()
    assert CliRunner().invoke(app, ["schema"]).stdout == published, "run: sidecart schema > docs/schema.json"
