"""The common shapes of tables from no particular platform."""

import datetime

import polars as pl
import pytest
import xlsxwriter

from sidecart.models.shop import Click, Order, Product, RefundFact
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import Frame
from sidecart.streams.events.stock import StockUpdate
from sidecart.streams.events.tables import delimited, spill
from tests.events.samples import T, clean, read

DAY = 86_400_000
HEADERS = (
    "id,customer_id,status,created_at\n1,ann,shipped,2026-01-01\n2,bob,cancelled,2026-01-02\n3,bob,failed,2026-01-03\n"
)
LINES = "order_id,sku,unit_price\n2,saw,9\n1,jug,4\n3,axe,7\n1,cup,2\n"
JOINED = [
    Event("ann", Order(T, "1", ("jug", "cup"), (1.0, 1.0), (4.0, 2.0))),
    Event("bob", Order(T + DAY, "2", ("saw",), (1.0,), (9.0,))),
    Event("bob", RefundFact(T + DAY, "", "2", ())),
]


def items(events):
    return [event.fact.items for event in events]


def test_orders_and_their_lines_in_two_files_in_either_order_in_memory_or_not(saved, monkeypatch):
    headers, lines = saved(HEADERS, "orders.csv"), saved(LINES, "lines.csv")
    assert clean(headers, lines) == clean(lines, headers) == JOINED
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1)
    more = saved("order_id,sku,unit_price\n1,lid,1\n", "more.csv")
    assert clean(headers, lines, more) == [*JOINED, Event("ann", Order(T, "1", ("lid",), (1.0,), (1.0,)))]


def test_lines_are_matched_by_the_order_column_that_they_have_and_one_with_no_order_is_reported(saved):
    headers = saved("order_id,order_number,customer_id,order_date\n1,N2,ann,2026-01-01\n2,1,bob,2026-01-01\n", "o.csv")
    events, problems = read(saved("order_number,sku\n1,jug\nN9,cup\n"), headers)
    assert ([event.user_id for event in events], problems) == (["bob"], ["line 3: no line of this order has a time"])


def test_lines_that_name_their_shopper_and_time_still_take_their_orders_status(saved):
    lines = saved("order_id,customer_id,ts,sku\n1,ann,1,jug\n3,bob,3,axe\n", "lines.csv")
    assert items(clean(saved(HEADERS), lines)) == [("jug",)]


def test_lines_whose_item_column_is_not_recognised_are_not_taken_for_orders(saved):
    with pytest.raises(SidecartError, match="the item's id"):
        read(
            saved("order_id,user_id,ts,Ware\n1,u,1,a\n1,u,1,b\n"), saved("order_id,user_id,ts,sku\n2,u,1,a\n", "b.csv")
        )


@pytest.mark.parametrize("table", [HEADERS, LINES])
def test_one_of_the_two_files_alone_asks_for_the_other(saved, table):
    with pytest.raises(SidecartError, match="name that file too"):
        read(saved(table))


BASKETS = {
    "ragged": "rye,dates,stock\ndates\nstock,rye\n",
    "remarks": "sep=,\n# Exported on Monday\nrye,dates,stock\ndates\nstock,rye\n",
    "padded": "rye;dates;stock\ndates;;\nstock;rye;\n",
    "numbered header": "0,1,2\nrye,dates,stock\ndates,,\nstock,rye,\n",
    "a column an item": "Item(s),Item 1,Item 2,Item 3\n3,rye,dates,stock\n1,dates,,\n2,stock,rye,\n",
    "one cell": 'order_id,items\n1,"rye, dates, stock"\n2,dates\n3,stock|rye\n',
    "lists": 'order_id,products\n1,"[\'rye\', \'dates\', \'stock\']"\n2,[\'dates\']\n3,"[""stock"",""rye""]"\n',
    "json": '{"items": ["rye", "dates", "stock"]}\n{"items": ["dates"]}\n{"items": ["stock", "rye"]}\n',
}


@pytest.mark.parametrize("form", BASKETS)
def test_one_basket_a_row(saved, form):
    events, _ = read(saved(BASKETS[form]))
    assert items(events) == [("rye", "dates", "stock"), ("dates",), ("stock", "rye")]
    assert len({event.user_id for event in events}) == 3


def test_baskets_of_numbers_of_one_size_and_in_two_files(saved):
    assert items(clean(saved("7 8 9\n8 7\n"))) == [("7", "8", "9"), ("8", "7")]
    first, second = saved("rye,figs\n", "a.csv"), saved("oil,rye\n", "b.csv")
    assert len({event.fact.id for event in clean(first, second, types="basket")}) == 2


def test_a_list_column_holds_an_orders_items_and_the_rows_total_is_no_price():
    table = pl.DataFrame({"user_id": [5], "order_id": [1], "ts": [T], "products": [[7, 8]], "total price": [30.0]})
    assert clean(Frame("orders", table)) == [Event("5", Order(T, "1", ("7", "8"), (1.0, 1.0), (0.0, 0.0)))]


def test_a_column_called_items_may_hold_one_item_a_row(saved):
    table = saved('order_id,user_id,ts,Items\n1,u,1,"Tea, green"\n1,u,1,Bun\n')
    assert items(clean(table)) == [("Tea, green", "Bun")]


def test_objects_that_nest_their_events_or_lines_are_rows(saved):
    visit = {"session": 4, "events": [{"aid": 1, "ts": T, "type": "clicks"}, {"aid": 2, "ts": T, "type": "orders"}]}
    assert [type(event.fact) for event in clean(saved([visit], "a.jsonl"))] == [Click, Order]
    order = {"order_id": 1, "email": "a", "created_at": T, "line_items": [{"sku": "x", "quantity": 2}, {"sku": "y"}]}
    assert clean(saved([order], "b.jsonl")) == [Event("a", Order(T, "1", ("x", "y"), (2.0, 1.0), (0.0, 0.0)))]


@pytest.mark.parametrize("header", ["Member Number,Date,Item Description", "customer_id,t_dat,article_id"])
def test_a_shoppers_rows_of_one_date_are_an_order(saved, header):
    table = saved(f"{header}\n9,13-01-2026,rye\n8,13-01-2026,oil\n9,14-01-2026,oil\n9,13-01-2026,figs\n")
    events, (assumption,) = read(table)
    assert (items(events), "rows of one day" in assumption) == ([("oil",), ("rye", "figs"), ("oil",)], True)
    assert clean(table, types="purchase") == events


def test_rows_with_a_session_and_nothing_of_an_order_are_views_and_that_is_said(saved):
    events, (assumption,) = read(saved("session_id;user_id;item_id;eventdate\n1;NA;rye;2026-01-01\n"))
    assert (events, "read as views" in assumption) == ([Event("guest-1", Click(T, "view", "rye"))], True)


def test_text_that_was_damaged_before_it_went_into_a_typed_table_is_kept():
    assert clean(Frame("items", pl.DataFrame({"sku": ["a"], "title": ["Caf\ufffd"]}))) == [Product("a", "Caf\ufffd")]


def test_rows_with_a_time_of_day_and_no_type_are_not_guessed(saved):
    with pytest.raises(SidecartError, match="event type"):
        read(saved("user_id,item_id,date\n9,rye,2026-01-13 10:00\n"))


def test_one_days_file_takes_the_order_of_day_and_month_from_another(saved):
    days = [
        saved(f"user_id,sku,qty,date\nu,x,1,{date}\n", f"{n}.csv")
        for n, date in enumerate(["02/01/2026", "13/01/2026"])
    ]
    assert [event.fact.ts for event in clean(*days)] == [T + DAY, T + 12 * DAY]


@pytest.mark.parametrize(
    ("columns", "cells", "settings"),
    [
        ("Price Each", "2.5", {}),
        ("Sales", "10", {}),
        ("Amount", "$10.00", {}),
        ("Line total,Unit price", "9,2.5", {}),
        ("Summe,Price", "10,99", {"columns": "line_total=Summe"}),
    ],
)
def test_a_units_price_is_given_or_follows_from_the_lines_total(saved, columns, cells, settings):
    (event,) = clean(saved(f"order_id,user_id,ts,sku,qty,{columns}\n1,u,1,x,4,{cells}\n"), **settings)
    assert event.fact.prices == (2.5,)


@pytest.mark.parametrize("word", ["NA", "NONE", "undefined", "-"])
def test_a_placeholder_is_no_shopper_item_price_or_cancellation(saved, word):
    rows = f"1,{word},jug,{word},1,{word}\n2,{word},saw,1,2,\n2,{word},{word},1,2,\n3,41,{word},1,3,\n4,42,jug,1,4,\n"
    events = clean(saved("order_id,user_id,sku,price,ts,cancelled_at\n" + rows))
    assert [(event.user_id, event.fact.items) for event in events] == [
        ("guest-1", ("jug",)),
        ("guest-2", ("saw",)),
        ("42", ("jug",)),
    ]


def test_a_placeholder_word_is_an_id_among_codes_like_it_or_if_a_catalogue_lists_it(saved):
    orders = saved("order_id,user_id,sku,ts\n1,NA,NONE,1\n2,NB,jug,2\n3,C7,NONE,3\n")
    assert [event.user_id for event in clean(orders)] == ["NB"]
    *events, listed = clean(orders, saved("sku,title\nNONE,No-drip pourer\n", "items.csv"))
    assert ([event.user_id for event in events], listed.item_id) == (["NA", "NB", "C7"], "NONE")


def test_stock_counts_withdrawals_and_category_numbers(saved):
    table = "ProductID,ProductName,CategoryID,UnitsInStock,Discontinued,Status\n"
    table += "1,Rye,3,5,0,active\n2,Oil,3,0,0,active\n3,Figs,8,5,1,active\n4,Salt,8,5,0,draft\n"
    found = [(product.category, product.in_stock) for product in clean(saved(table))]
    assert found == [(("3",), True), (("3",), False), (("8",), False), (("8",), False)]


@pytest.mark.parametrize("count", ["(2)", "2-", "\N{MINUS SIGN}2", "'-2", "0.0"])
def test_stock_that_is_used_up_however_it_is_written(saved, count):
    assert [product.in_stock for product in clean(saved(f"sku;title;stock\na;A;{count}\nb;B;1,200\n"))] == [False, True]


def test_a_quantity_is_stock_only_if_it_is_a_count(saved):
    assert [product.in_stock for product in clean(saved("sku,title,qty\na,A,0\nb,B,2\n"))] == [False, True]
    assert clean(saved("sku,title,quantity\na,A,500 g\n")) == [Product("a", "A", attributes={"quantity": "500 g"})]


def test_a_table_of_only_stock_and_prices_changes_only_those(saved):
    updates = [StockUpdate.of("a", False, None), StockUpdate.of("b", None, 2.0)]
    assert clean(saved("sku,stock,price\na,0,\nb,,2\nc,,\n")) == updates


def test_variants_take_what_they_lack_from_their_parent_and_0_is_no_parent(saved):
    table = "id,parent_id,title,category,min_age,active\n2,1,,,,1\n1,0,Ale,Beer,18,0\n3,0,Nuts,,,1\n4,0,,Crisps,,1\n"
    variant, _, nuts, crisps = clean(saved(table))
    assert variant == Product("2", "Ale", ("Beer",), None, None, None, False, "1", {"min_age": 18, "active": 1})
    assert (nuts.parent_id, nuts.category, crisps.title) == (None, (), None)


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("category", "Gifts > Boxes, Drink > Rum", ["Gifts/Boxes", "Drink/Rum"]),
        ("category", "Gifts > Boxes | Drink > Rum", ["Gifts/Boxes", "Drink/Rum"]),
        ("category", '["Gifts > Boxes", "Drink > Rum"]', ["Gifts/Boxes", "Drink/Rum"]),
        ("category", "Gifts > Boxes, Drink & Snacks", ["Gifts/Boxes", "Drink & Snacks"]),
        ("categories", "Sale, Toys; Drink", ["Sale", "Toys", "Drink"]),
        ("categories", "Food, Beverages & Tobacco > Soups", ["Food, Beverages & Tobacco/Soups"]),
        ("category", "Home > Kitchen, Dining & Bar > Cups", ["Home/Kitchen, Dining & Bar/Cups"]),
        ("category", "Nuts, salted", ["Nuts, salted"]),
        ("category", "Drink|Rum", ["Drink/Rum"]),
    ],
)
def test_several_categories_in_a_cell(column, cell, expected):
    product, _ = clean(Frame("items", pl.DataFrame({"sku": ["a", "b"], column: [cell, "Drink & Snacks > Nuts"]})))
    assert ["/".join(path) for path in product.categories] == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, ["east", "west"]) for cell in ("east,west", "east|west", "east; west", "['east', 'west']")),
        *((cell, cell) for cell in ("Bath, Somerset", "1,5 kg", "1,200")),
    ],
)
def test_several_values_in_a_cell(cell, expected):
    product, _ = clean(Frame("items", pl.DataFrame({"sku": ["a", "b"], "title": "A", "area": [cell, "east"]})))
    assert product.attributes == {"area": expected}


def test_a_workbooks_sheets_are_tables_with_typed_cells_and_its_notes_are_passed_over(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "shop.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Made on Monday", "by Kim"])
        book.add_worksheet("Empty")
        orders, lines = book.add_worksheet("Orders"), book.add_worksheet("Lines")
        orders.write(0, 0, "Orders, January")
        orders.write_row(2, 1, ["Order ID", "Customer ID", "Date", "Time"])
        orders.write_row(3, 1, [1, 1234567890123])
        orders.write_datetime(3, 3, datetime.date(2026, 1, 1), book.add_format({"num_format": "dd/mm/yy"}))
        orders.write_datetime(3, 4, datetime.time(0, 1), book.add_format({"num_format": "hh:mm"}))
        for row, cells in enumerate([["Order ID", "SKU", "Price"], [1, "007", 1.125], [1, 8, "dear"]]):
            lines.write_row(row, 0, cells)
    events, problems = read(path)
    assert events == [Event("1234567890123", Order(T + 60_000, "1", ("007",), (1.0,), (1.125,)))]
    assert problems == [
        "the sheet 'Notes' has no events or items, and is passed over",
        "row 3: `Price` 'dear' is not a number",
    ]
