"""Lines into orders and refunds."""

import polars as pl
from polars import col

from sidecart.streams.events import limits
from sidecart.streams.events.journal import Journal
from sidecart.streams.events.tables.rows import Kind, guest

NO_ITEMS = pl.lit([], pl.List(pl.String))


def keyed(lines: pl.DataFrame) -> pl.DataFrame:
    """Without an order id, an order is what a shopper bought in one session or, failing that, at one time."""
    if lines["order_id"].null_count():
        order = col("order_id").fill_null(pl.format("{}\n{}", "user_id", col("session_id").fill_null(col("ts"))))
    else:
        order = col("order_id")
    return lines.with_columns(order=order).with_columns(place=col("order").hash())


def assemble(lines: pl.DataFrame, journal: Journal) -> pl.DataFrame:
    """`lines` holds every line of its orders, in the file's order within each."""
    lines = _complete(lines, journal)
    if (never_placed := lines["outcome"] == "never placed").any():
        journal.skip("of orders that failed or were never placed", int(never_placed.sum()))
        lines = lines.filter(~never_placed)
    lines = lines.with_columns(undone=col("outcome") == "undone")
    bought = (col("kind") == "purchase") & (col("quantity") > 0)
    orders = _gather(lines.filter(bought), ["order", "user_id"], journal)
    events = [orders.with_columns(kind=pl.lit("purchase", Kind))]

    if (undone := orders.filter(col("undone").list.any())).height:
        gone = undone.explode("items", "undone").filter("undone").group_by("line").agg(gone="items")
        items = pl.when(col("undone").list.all()).then(NO_ITEMS).otherwise("gone")
        refunds = undone.join(gone, on="line").with_columns(items=items, event_id=pl.lit(None, pl.String))
        events.append(refunds.drop("gone").with_columns(kind=pl.lit("refund", Kind)))

    if (returned := lines.filter(~bought)).height:
        # Negative lines with a number of their own are a credit note, which doesn't say what order it undoes.
        of_order = (col("kind") == "refund") | col("order").is_in(orders["order"].implode())
        returned = returned.with_columns(order_id=pl.when(of_order).then("order_id"))
        traceable = returned.filter(col("order_id").is_not_null() | ~col("anonymous"))
        journal.skip("returned by no known shopper", returned.height - traceable.height)
        refunds = _gather(traceable, ["order", "user_id", "ts"], journal)
        events.append(refunds.with_columns(col("items").list.drop_nulls(), kind=pl.lit("refund", Kind)))

    made_up = pl.when(col("kind") == "purchase").then(pl.format("{}@{}", col("user_id").str.head(24), "ts"))
    return pl.concat(events).with_columns(col("order_id").fill_null(made_up)).drop("order", "undone")


def _complete(lines: pl.DataFrame, journal: Journal) -> pl.DataFrame:
    """Give every line the shopper, time and status that an export may write just once an order."""
    lines = lines.with_columns(
        col(name).fill_null((col(name) if name == "outcome" else col(name).drop_nulls()).first().over("order"))
        for name in ("user_id", "ts", "outcome")
        if 0 < lines[name].null_count() < lines.height
    ).filter("good")
    for line in lines.filter(col("ts").is_null())["line"].sort():
        journal.reject(line, "no line of this order has a time")
        journal.rejected_purchase = True
    return lines.drop_nulls("ts").with_columns(
        col("user_id").fill_null(guest(col("order_id"))),
        col("outcome").fill_null("stands"),
        anonymous=col("user_id").is_null(),
    )


def _gather(lines: pl.DataFrame, keys: list[str], journal: Journal) -> pl.DataFrame:
    """One row an event, with its lines as lists."""
    # An order with no id of its own may stretch over a session, and is complete only at its last line.
    numbered = col("order_id").first().is_not_null()
    events = lines.group_by(keys).agg(
        col("order_id", "event_id").first(),
        "undone",
        line=pl.when(numbered).then(col("line").min()).otherwise(col("line").max()),
        time=pl.when(numbered).then(col("ts").min()).otherwise(col("ts").max()),
        items="item_id",
        quantities="quantity",
        prices=col("price").fill_null(0.0).clip(0.0),
    )
    too_long = col("items").list.len() > limits.ORDER_LINES
    for line in events.filter(too_long)["line"].sort():
        journal.reject(line, f"this order has more than {limits.ORDER_LINES} lines")
        journal.rejected_purchase = True
    return events.filter(~too_long).drop("ts", strict=False).rename({"time": "ts"})
