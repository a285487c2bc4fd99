"""What tables mean."""

import gzip
import random

import polars as pl
import pytest

from sidecart.models.shop import Click, EngagementFact, Order, Product, RefundFact
from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Frame
from sidecart.streams.events.tables import delimited, spill
from tests.events.samples import T, clean, read

DAY = 86_400_000
RETAIL = """\
Invoice,StockCode,Description,Quantity,InvoiceDate,Price,Customer ID
501,007,Penne,2,2026-01-01 00:00:00,1.5,13085.0
502,85123A,Sauce,1,2026-01-02 00:00:00,3,
501,85123A,Sauce,1,2026-01-01 00:00:00,3,13085.0
501,007,Penne,1,2026-01-01 00:00:00,1.5,13085.0
C503,007,Penne,-1,2026-01-03 00:00:00,1.5,13085.0
504,009,damaged,-96,2026-01-03 00:00:00,0,
"""
RETAIL_EVENTS = [
    Event("13085", Order(T, "501", ("007", "85123A"), (3.0, 1.0), (1.5, 3.0))),
    Event("guest-502", Order(T + DAY, "502", ("85123A",), (1.0,), (3.0,))),
    Event("13085", RefundFact(T + 2 * DAY, "", "", ("007",))),
]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl", "csv.gz", "parquet.gz", "jsonl.gz"])
def test_order_lines_in_every_format(saved, tmp_path, suffix):
    table = pl.read_csv(RETAIL.encode(), schema_overrides={"Invoice": pl.String})
    plain = tmp_path / "plain"
    if suffix.startswith("parquet"):
        table.with_columns(pl.col("InvoiceDate").str.to_datetime()).write_parquet(plain)
    elif suffix.startswith("jsonl"):
        table.write_ndjson(plain)
    else:
        table.write_csv(plain, separator="\t" if suffix == "tsv" else ",")
    data = gzip.compress(plain.read_bytes()) if suffix.endswith("gz") else plain.read_bytes()
    assert clean(saved(data, f"orders.{suffix}")) == RETAIL_EVENTS


def test_titles_in_order_lines_describe_items_only_when_asked_and_never_over_a_catalogue(saved):
    lines, catalogue = saved(RETAIL), saved("sku,title\n007,Penne rigate\n", "items.csv")
    described = [Product("007", "Penne rigate"), Product("85123A", "Sauce", price=3.0)]
    assert clean(catalogue, lines, describe_items=True) == described + RETAIL_EVENTS


def test_returns_within_an_order_and_order_numbers_that_each_shopper_has(saved):
    table = "order,user,item,qty,status,ts\n1,a,x,1,paid,1\n1,a,y,1,Returned,1\n1,b,x,1,paid,2\n1,b,x,-1,paid,3\n"
    assert clean(saved(table)) == [
        Event("a", Order(1000, "1", ("x", "y"), (1.0, 1.0), (0.0, 0.0))),
        Event("a", RefundFact(1000, "", "1", ("y",))),
        Event("b", Order(2000, "1", ("x",), (1.0,), (0.0,))),
        Event("b", RefundFact(3000, "", "1", ("x",))),
    ]


def test_a_click_log_keeps_its_order_and_a_sessions_purchases_are_one_order(saved):
    log = """\
event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session
2026-01-01 00:00:09 UTC,view,1,2053013552326770905,food.dry_goods,acme,1.5,5,s1
2026-01-01 00:00:01 UTC,purchase,1,2053013552326770905,food.dry_goods,acme,1.5,5,s1
2026-01-01 00:00:02 UTC,remove_from_cart,2,1,,,3,,s2
2026-01-01 00:00:03 UTC,purchase,2,1,,,3,5,s1
2026-01-01 00:00:04 UTC,Add To Cart,2,1,,,3,6,s3
"""
    assert clean(saved(log), describe_items=True) == [
        Product("1", None, ("food", "dry_goods"), "acme", 1.5),
        Event("5", Click(T + 9000, "view", "1")),
        Event("guest-s2", Click(T + 2000, "uncart", "2")),
        Event("5", Order(T + 3000, f"5@{T + 3000}", ("1", "2"), (1.0, 1.0), (1.5, 3.0))),
        Event("6", Click(T + 4000, "cart", "2")),
    ]


def test_guests_who_share_an_id_are_kept_apart(saved):
    table = saved("order_id,customer_id,sku,ts\n1,0,x,1\n2,Guest,x,2\n")
    assert [event.user_id for event in clean(table)] == ["0", "guest-2"]
    assert [event.user_id for event in clean(table, guest_id=0)] == ["guest-1", "Guest"]


def test_ratings_and_whole_refunds(saved):
    ratings = saved("userId,itemId,rating,timestamp\n1,2,4.5,7\n")
    assert clean(ratings) == [Event("1", EngagementFact(7000, "", "2", "rating", 4.5))]
    refunds = saved("type,user_id,order_id,item_id,ts\nrefund,u,o1,,7\nrefund,u,o2,x,8\n")
    assert clean(refunds) == [
        Event("u", RefundFact(7000, "", "o1", ())),
        Event("u", RefundFact(8000, "", "o2", ("x",))),
    ]


def test_a_mapping_covers_other_names_and_words(saved):
    log = saved("Kunde;Artikel;Was;Wann\nu;x;Kauf;1\nu;x;Liste;2\nu;y;Blick;3\n")
    columns = {"user_id": "kunde", "item_id": "Artikel", "type": "Was", "ts": "Wann"}
    events, problems = read(log, columns=columns, types="kauf=purchase;Liste=skip")
    assert events == [Event("u", Order(1000, "u@1000", ("x",), (1.0,), (0.0,)))]
    assert problems == ["line 4: `Was` 'Blick' is not a known event type: give --type WORD=TYPE, or WORD=skip"]


def test_a_file_with_no_header_and_no_time(saved):
    events = clean(
        saved("1 7\n1 8\n"), columns="user_id=1;item_id=2", types="view", time_format="row-order", separator=" "
    )
    assert events == [Event("1", Click(1000, "view", "7")), Event("1", Click(2000, "view", "8"))]


def test_a_mapped_column_that_is_not_there_is_named(saved):
    _, problems = read(saved("order_id,who,sku,ts\n1,u,x,1\n"), columns={"user_id": "whom"})
    assert problems[0] == "there is no column 'whom'"
    assert "every order is a guest's" in problems[1]


@pytest.mark.parametrize(
    ("header", "remedy"),
    [
        ("user_id,thing,ts", "--column item_id="),
        ("Kunde,sku,price,date", "--column user_id="),
        ("order_id,sku,when", "--column ts="),
        ("user_id,item_id,ts", "--type view"),
    ],
)
def test_a_table_that_lacks_something_says_what_to_give(saved, header, remedy):
    with pytest.raises(SidecartError, match=remedy):
        read(saved(f"{header}\n"))


def test_a_catalogue_by_product_id_or_by_sku(saved):
    table = saved(
        "Product ID,SKU,Name,Department,Category,Brand,Price (EUR),Stock,Age Limit,Zip,Created at\n"
        "1,007,Red wine,Drink,Wine > Red,Acme,9.5,0,18,01234,\n"
        "2,008,Penne,,,,,in stock,,,\n"
        "3,009,Oil,,,,,perhaps,,,\n"
        "Total,Total,,,,,9.5,,,,\n"
    )
    wine = ("Red wine", ("Drink", "Wine", "Red"), "Acme", 9.5, None, False)
    products, problems = read(table)
    assert products[0] == Product("1", *wine, None, {"sku": "007", "age_limit": 18, "zip": "01234"})
    assert problems == ["line 4: `Stock` 'perhaps' is not yes, no or a count"]
    by_sku = [Product("007", *wine, "1", {"age_limit": 18, "zip": "01234"}), Product("008", "Penne", parent_id="2")]
    assert read(table, item_key="sku")[0] == by_sku


def test_lists_and_structs_in_a_parquet_catalogue(tmp_path):
    table = pl.DataFrame({"id": [7], "category": [["Food", "Pasta"]], "in_stock": [False], "box": [{"g": 500}]})
    table.write_parquet(path := tmp_path / "[all] items.parquet")
    assert clean(path) == [Product("7", None, ("Food", "Pasta"), in_stock=False, attributes={"box": '{"g":500}'})]


def test_an_order_past_the_limit_is_refused_whole(saved):
    lines = "".join(f"1,u,{item},1\n" for item in range(limits.ORDER_LINES + 1))
    events, problems = read(saved(f"order_id,user_id,sku,ts\n{lines}2,u,x,1\n3,u,x,\n"))
    assert [event.fact.id for event in events] == ["2"]
    assert sorted(problems) == [
        "line 2004: no line of this order has a time",
        "line 2: this order has more than 2000 lines",
    ]


@pytest.mark.parametrize("clicks", [False, True])
def test_spilling_to_disk_changes_nothing(saved, monkeypatch, clicks):
    chance = random.Random(0)
    rows = [
        f'{order},u{order % 9},"p{chance.randrange(40)}",{chance.choice([1, 1, 2, -1])},{order // 3},'
        + chance.choice(['"a\nb"', "c", "c", "c", '"d', "e,f"])
        + f",{chance.choice(['view', 'purchase', 'purchase'])}" * clicks
        for order in (chance.randrange(150) for _ in range(900))
    ]
    table = saved("\n".join(["order_id,user_id,sku,qty,ts,note" + ",type" * clicks, *rows]))
    in_memory = read(table)
    assert len(in_memory[0]) > 200
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1500)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 6000)
    sizes, pieces = [], spill.Spill.pieces
    monkeypatch.setattr(spill.Spill, "pieces", lambda self: (sizes.append(len(p)) or p for p in pieces(self)))
    assert read(table) == in_memory
    assert max(sizes) < 300


def test_a_data_frame_is_read_as_a_file_is_and_may_have_settings_of_its_own():
    orders = Frame("orders", pl.read_csv(RETAIL.encode(), schema_overrides={"Invoice": pl.String}))
    catalogue = Frame("catalogue", pl.DataFrame({"sku": ["007"]}))
    assert clean(catalogue, orders, files={"catalogue": {"types": "item"}}) == [Product("007"), *RETAIL_EVENTS]
