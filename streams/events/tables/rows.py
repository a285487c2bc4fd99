"""The rows of a log or an order export, checked and put in one form."""

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.settings import EVERY_ROW, ROW_TYPES, SKIP
from sidecart.streams.events.tables import cells, placeholders, shapes
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.export import OrderExport
from sidecart.streams.events.tables.names import plain
from sidecart.streams.events.tables.times import SERIAL_OF_1970
from sidecart.streams.events.tables.zones import zone_named
from sidecart.streams.events.words import GUEST, NEVER_PLACED, TYPE_WORDS, UNDONE

Kind = pl.Enum([*ROW_TYPES, SKIP])
# What became of an order: it stands, it was placed and then refunded or cancelled, or it was never placed.
Outcome = pl.Enum(["stands", "undone", "never placed"])
WORDS_IN_A_REMEDY = 10


def read_rows(chunk: Chunk, export: OrderExport, now: int, timed_by_headers: bool) -> pl.DataFrame:
    """A bad line of an order stays, marked so, since it may be the one that names the order's shopper and time.

    `timed_by_headers` says that another table, with a row for each order, has the orders' times.
    """
    kind = _kinds(chunk)
    chunk.skip(kind == SKIP, "of a type to skip")
    chunk.skip(chunk.any_of(export.not_an_item), "that are not for an item")
    in_order = kind.is_in(["purchase", "refund"]).fill_null(False)
    order_id = chunk.ids("order_id").set(~in_order, None)
    session_id = chunk.ids("session_id")
    user_id = _shoppers(chunk, export, order_id, session_id)

    item_id = chunk.item_ids()
    if item_id.null_count():
        itemless = item_id.is_null() & ~((kind == "refund") & order_id.is_not_null())
        chunk.skip(itemless & chunk.text("item_id").is_not_null(), "with a placeholder for the item")
        chunk.refuse("item_id", itemless, "is empty")
    quantity = chunk.numbers("quantity", in_order).fill_null(1.0)
    chunk.skip((kind == "purchase") & (quantity == 0), "with a quantity of 0")
    if export.refunds_have_own_number:  # Such a refund is a credit note: negative lines under a number of their own.
        is_refund = (kind == "refund").fill_null(False)
        quantity = (-quantity.abs()).zip_with(is_refund, quantity)
        kind = chunk.constant("purchase", Kind).zip_with(is_refund, kind)
    value = chunk.numbers("value", rated := kind == "engagement")
    chunk.refuse("value", rated & value.is_null(), "is missing from an engagement")
    signal = chunk.ids("signal")
    if "signal" not in chunk and plain(chunk.table.layout.name("value")) == "rating":
        signal = chunk.constant("rating", pl.String)

    rows = pl.DataFrame(
        {
            "line": chunk.lines,
            "kind": kind,
            "user_id": user_id,
            "ts": chunk.constant(None, pl.Int64)
            if timed_by_headers and "ts" not in chunk
            else _times(chunk, order_id, now),
            "event_id": chunk.ids("event_id"),
            "item_id": item_id,
            "dwell": chunk.numbers("dwell", ~in_order, least=0),
            "rec_id": chunk.ids("rec_id").set(in_order | rated, None),
            "signal": signal,
            "value": value,
            "order_id": order_id,
            "session_id": session_id,
            "quantity": quantity,
            "price": _unit_prices(chunk, in_order, quantity),
            "outcome": _outcomes(chunk, export),
        }
    )
    if not chunk.good.all():
        purchase = (kind == "purchase").fill_null(chunk.text("order_id").is_not_null()) & (quantity > 0)
        chunk.table.journal.rejected_purchase |= bool((purchase & chunk.rejected()).any())
    return rows.with_columns(good=chunk.good).filter(chunk.good | order_id.is_not_null())


def read_order_headers(chunk: Chunk, export: OrderExport, now: int) -> pl.DataFrame:
    """Each order as a line that is not kept but gives the others its shopper, time and status."""
    order_id = chunk.ids("order_id")
    chunk.refuse("order_id", order_id.is_null(), "is empty")
    timed = "ts" in chunk or chunk.table.settings.time_format == "row-order"
    rows = {
        "order_id": order_id,
        "user_id": _shoppers(chunk, export, order_id, chunk.ids("session_id")),
        "ts": _times(chunk, order_id, now) if timed else chunk.constant(None, pl.Int64),
        "outcome": _outcomes(chunk, export),
    }
    return pl.DataFrame(rows).with_columns(good=False).drop_nulls("order_id")


def _kinds(chunk: Chunk) -> pl.Series:
    if row_type := chunk.table.layout.row_type:
        return chunk.constant(row_type, Kind)
    types = chunk.table.settings.types
    known = TYPE_WORDS | {
        plain(word): kind for word, kind in types.items() if plain(word) and kind in (*ROW_TYPES, SKIP)
    }
    otherwise = SKIP if types.get(EVERY_ROW) == SKIP else None
    words = chunk.text("type")
    kind = cells.meanings(words, lambda word: known.get(plain(word), otherwise), pl.String).cast(Kind)
    if kind.null_count():
        # Only a guess: rows of an order are purchases, and most other rows of a log are views.
        in_order = set(words.filter(chunk.text("order_id").is_not_null()))
        unknown = words.filter(kind.is_null()).drop_nulls().unique(maintain_order=True).head(WORDS_IN_A_REMEDY)
        remedy = {"types": {word: "purchase" if word in in_order else "view" for word in unknown}}
        chunk.refuse("type", kind.is_null(), "is not a known event type: give --type WORD=TYPE, or WORD=skip", remedy)
    return kind


def _shoppers(chunk: Chunk, export: OrderExport, order_id: pl.Series, session_id: pl.Series) -> pl.Series:
    """Null only in a line of an order, whose other lines may name the shopper."""
    nobody = str(chunk.table.settings.guest_id)
    guests = [nobody, nobody.title(), nobody.upper(), *filter(None, [export.guest_id])]
    user_id = chunk.without("user_id", chunk.ids("user_id"), guests)
    if "anonymous_id" in chunk:
        user_id = user_id.fill_null(chunk.ids("anonymous_id"))
    if "session_id" in chunk:
        user_id = user_id.fill_null(pl.select(guest(pl.lit(session_id))).to_series())
    chunk.refuse(
        "user_id", user_id.is_null() & order_id.is_null(), "names no shopper, and the row has no order or session"
    )
    return user_id


def guest(id_: pl.Expr) -> pl.Expr:
    return GUEST + id_.str.head(limits.ID_BYTES - len(GUEST))


def _unit_prices(chunk: Chunk, in_order: pl.Series, quantity: pl.Series) -> pl.Series:
    if "line_total" not in chunk:
        return chunk.numbers("price", in_order)
    price = (chunk.numbers("line_total", in_order) / quantity).abs().round(6)
    return price.set(~(price <= limits.MAGNITUDE).fill_null(False), None)


def _times(chunk: Chunk, order_id: pl.Series, now: int) -> pl.Series:
    table = chunk.table
    if table.settings.time_format == "row-order" or ("ts" not in chunk and shapes.is_bare_baskets(table.layout)):
        return chunk.lines * 1000
    moments = chunk.raw("ts")
    if "clock" in chunk and not moments.dtype.is_numeric():
        # A spreadsheet gives a date the time 00:00, and a time of day a date in 1899.
        date = chunk.text("ts").str.replace(r" 00:00:00(\.0+)?$", "")
        if (numbered := date.str.contains(r"^\d{5}$")).any():
            day = (date.cast(pl.Int32, strict=False) - SERIAL_OF_1970).set(~numbered.fill_null(False), None)
            date = day.cast(pl.Date).cast(pl.String).fill_null(date)
        clock = chunk.text("clock").str.replace(r"^1899-12-3[01] ", "")
        apart = (clock.str.contains(r"^\d\d?:\d\d") & ~date.str.contains(":")).fill_null(False)
        moments = (date + " " + clock).zip_with(apart, date) if apart.any() else moments
    ts = _in_their_zones(chunk, moments) if "timezone" in chunk else table.times.read(moments)
    if ts.null_count():
        empty = chunk.text("ts").is_null()
        chunk.refuse("ts", empty & order_id.is_null(), "is empty")
        chunk.refuse("ts", ts.is_null() & ~empty, "is not a time in a known form: see --time-format")
    chunk.refuse("ts", early := ts < 0, "is before 1970")
    chunk.refuse("ts", late := ts > now + limits.FUTURE_MS, "is more than a day in the future")
    return ts.set(early | late, None)


def _in_their_zones(chunk: Chunk, moments: pl.Series) -> pl.Series:
    ts, names = chunk.constant(None, pl.Int64), chunk.text("timezone").fill_null("")
    for name in names.unique(maintain_order=True):
        if not (zone := name and zone_named(name)) and name:
            chunk.table.journal.warn(f"the time zone {name!r} is not known, so that of --timezone is used")
        ts = chunk.table.times.read(moments, zone).zip_with(names == name, ts)
    return ts


def _outcomes(chunk: Chunk, export: OrderExport) -> pl.Series:
    """Null where the line does not say: Shopify says so on an order's first line only."""
    known = dict.fromkeys(f"{UNDONE} {export.undone}".split(), "undone")
    known |= dict.fromkeys(f"{NEVER_PLACED} {export.never_placed} wcpending".split(), "never placed")

    def outcome(status: str) -> str:
        return known.get(plain(status)) or known.get(plain(status.lower().removeprefix("wc-")), "stands")

    outcomes = cells.meanings(chunk.text("status"), outcome, pl.String)
    if "cancelled" in chunk:
        cancelled = chunk.text("cancelled")
        is_cancelled = cancelled.is_not_null() & ~cancelled.is_in(placeholders.WORDS)
        outcomes = outcomes.set(is_cancelled & outcomes.ne_missing("never placed"), "undone")
    return outcomes.cast(Outcome)
