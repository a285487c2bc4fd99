"""The rows of a log or an order export, checked and put in one form."""

import polars as pl

from sidecart.streams.events import limits
from sidecart.streams.events.dialects import ga4, segment
from sidecart.streams.events.settings import ROW_TYPES, SKIP
from sidecart.streams.events.tables.chunk import Chunk
from sidecart.streams.events.tables.columns import plain

Kind = pl.Enum([*ROW_TYPES, SKIP])
USUAL_WORDS = {
    "view": "view viewed views productview viewproduct itemview detail detailpageview click clicks clicked pv",
    "cart": "cart carts add added addedtocart addcart cartadd addtobasket",
    "uncart": "uncart remove removed removedfromcart cartremove removefrombasket",
    "purchase": "purchase purchased buy bought order orders ordered transaction sale",
    "refund": "refund refunded return returned",
    "engagement": "engagement rating rate",
}
TYPE_WORDS = {word: kind for kind, words in USUAL_WORDS.items() for word in words.split()} | {
    plain(name): kind for name, kind in (segment.TYPES | ga4.TYPES).items()
}
UNDONE = r"(?i)^(wc-)?(refunded|returned|cancell?ed|voided)$"  # An order's status.
GUEST = "guest-"


def read_rows(chunk: Chunk, now: int) -> pl.DataFrame:
    """A bad line of an order stays, marked so, since it may be the one that names the order's shopper and time."""
    kind = _kinds(chunk)
    chunk.skip(kind == SKIP, "of a type to skip")
    in_order = kind.is_in(["purchase", "refund"]).fill_null(False)
    order_id = chunk.ids("order_id").set(~in_order, None)
    session_id = chunk.ids("session_id")
    user_id = _shoppers(chunk, order_id, session_id)

    item_id = chunk.ids("item_id")
    whole_refund = (kind == "refund") & order_id.is_not_null()
    chunk.refuse("item_id", item_id.is_null() & ~whole_refund, "is empty")
    quantity = chunk.numbers("quantity", in_order).fill_null(1.0)
    chunk.skip((kind == "purchase") & (quantity == 0), "with a quantity of 0")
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
            "ts": _times(chunk, order_id, now),
            "event_id": chunk.ids("event_id"),
            "item_id": item_id,
            "dwell": chunk.numbers("dwell", ~in_order, least=0),
            "rec_id": chunk.ids("rec_id").set(in_order | rated, None),
            "signal": signal,
            "value": value,
            "order_id": order_id,
            "session_id": session_id,
            "quantity": quantity,
            "price": chunk.numbers("price", in_order),
            "undone": _undone(chunk),
        }
    )
    return rows.with_columns(good=chunk.good).filter(chunk.good | order_id.is_not_null())


def _kinds(chunk: Chunk) -> pl.Series:
    if row_type := chunk.table.layout.row_type:
        return chunk.constant(row_type, Kind)
    meanings = TYPE_WORDS | {plain(word): kind for word, kind in chunk.table.settings.types.items()}
    words = chunk.text("type").fill_null("")
    found = {word: meanings.get(plain(word)) for word in words.unique() if plain(word)}
    kind = words.replace_strict(found | {"": None}, default=None, return_dtype=pl.String).cast(Kind)
    chunk.refuse("type", kind.is_null(), "is not a known event type: give --type WORD=TYPE, or WORD=skip")
    return kind


def _shoppers(chunk: Chunk, order_id: pl.Series, session_id: pl.Series) -> pl.Series:
    """Null only in a line of an order, whose other lines may name the shopper."""
    user_id = chunk.ids("user_id")
    nobody = str(chunk.table.settings.guest_id)
    user_id = user_id.set(user_id.is_in([nobody, nobody.title(), nobody.upper()]), None)
    if "anonymous_id" in chunk:
        user_id = user_id.fill_null(chunk.ids("anonymous_id"))
    if "session_id" in chunk:
        user_id = user_id.fill_null(pl.select(guest(pl.lit(session_id))).to_series())
    chunk.refuse("user_id", user_id.is_null() & order_id.is_null(), "is empty, and the row has no order or session")
    return user_id


def guest(id_: pl.Expr) -> pl.Expr:
    return GUEST + id_.str.head(limits.ID_BYTES - len(GUEST))


def _times(chunk: Chunk, order_id: pl.Series, now: int) -> pl.Series:
    if chunk.table.settings.time_format == "row-order":
        return chunk.lines * 1000
    cells = chunk.raw("ts")
    if "clock" in chunk and cells.dtype == pl.String:
        date, clock = chunk.text("ts"), chunk.text("clock")
        apart = (clock.str.contains(r"^\d\d?:\d\d") & ~date.str.contains(":")).fill_null(False)
        cells = (date + " " + clock).zip_with(apart, date)
    ts = chunk.table.times.read(cells)
    if ts.null_count():
        empty = chunk.text("ts").is_null()
        chunk.refuse("ts", empty & order_id.is_null(), "is empty")
        chunk.refuse("ts", ts.is_null() & ~empty, "is not a time in a known form: see --time-format")
    chunk.refuse("ts", early := ts < 0, "is before 1970")
    chunk.refuse("ts", late := ts > now + limits.FUTURE_MS, "is more than a day in the future")
    return ts.set(early | late, None)


def _undone(chunk: Chunk) -> pl.Series:
    """Whether the line was refunded or cancelled. Null where it doesn't say: Shopify says so on the first line only."""
    undone = chunk.text("status").str.contains(UNDONE)
    if "cancelled" in chunk:
        undone = undone.set(chunk.text("cancelled").is_not_null(), True)
    return undone
