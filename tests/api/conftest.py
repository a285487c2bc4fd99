from datetime import UTC, datetime

import polars as pl
import pytest

import sidecart
from tests.support import events


@pytest.fixture(scope="session")
def order_lines():
    """The tests' usual shop as a shop would export it: a row for each line of an order, under its own headings."""
    purchases = (event for event in events.history() if event["type"] == "purchase")
    rows = [
        (order["order_id"], order["user_id"], line["item_id"], datetime.fromtimestamp(order["ts"] / 1000, UTC))
        for order in purchases
        for line in order["items"]
    ]
    return pl.DataFrame(rows, ["Order ID", "Customer ID", "SKU", "Order Date"], orient="row")


@pytest.fixture(scope="session")
def products():
    rows = [(item, item, " > ".join(events.item(item)["category"])) for item in events.ITEMS]
    return pl.DataFrame(rows, ["SKU", "Title", "Category"], orient="row")


@pytest.fixture
def model(trained, order_lines, products):
    return sidecart.load(trained, history=order_lines, catalogue=products)
