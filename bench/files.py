"""Reading each file format, and publishing, against the obvious way to do the same.

    python -m bench.files read [--rows N]      CPU seconds for each format, in one thread
    python -m bench.files memory [--rows N]    time and peak memory at N and at 10 N shuffled order lines
    python -m bench.files publish --broker HOST:PORT [--rows N]

The obvious readers (json.loads; pandas, then a loop) build the same events as ours, but check nothing.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
import uuid
from collections import deque
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import polars as pl
from kafka import KafkaProducer

from sidecart.models.shop import Click, Order, Product
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import read_events, read_lines
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.kafka.publish import publish
from sidecart.streams.settings import load_settings

START = datetime(2025, 1, 1)
LINES_AN_ORDER = 8
PART_ROWS = 1_000_000
ALLOWED_MB = 900  # The reader's limit on data memory. Ten million lines are a larger file than that.
PEAK = """
import collections, pathlib, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]) << 20,) * 2)
from sidecart.streams.events.files import InputSettings, read_events
collections.deque(read_events([pathlib.Path(sys.argv[1])], InputSettings()), 0)
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{time.process_time():.1f} s, {int(peak) >> 10} MB at the peak")
"""


def ids(prefix, numbers):
    return pl.format(prefix + "{}", pl.Series(numbers))


def clicks(rows):
    random = np.random.default_rng(0)
    return pl.select(
        event_time=(START + pl.duration(seconds=pl.int_range(rows))).dt.strftime("%F %T"),
        event_type=pl.Series(random.choice(["view", "cart"], rows, p=[0.9, 0.1])),
        user_id=ids("u", random.zipf(1.1, rows) % 100_000),
        product_id=ids("p", random.zipf(1.1, rows) % 50_000),
    )


def order_lines(rows, shuffled=False):
    random = np.random.default_rng(0)
    order = random.integers(rows // LINES_AN_ORDER + 1, size=rows)
    order = order if shuffled else np.sort(order)
    return pl.select(
        order_id=ids("o", order),
        customer_id=ids("u", order * 7919 % 100_000),
        order_date=(START + pl.duration(seconds=pl.Series(order))).dt.strftime("%F %T"),
        sku=ids("p", random.integers(50_000, size=rows)),
        quantity=pl.Series(random.integers(1, 5, rows)),
        price=pl.Series(random.integers(50, 5000, rows) / 100),
    )


def catalogue(rows):
    number = np.arange(rows)
    return pl.select(
        sku=ids("p", number),
        title=ids("Whole wheat penne, 500 g, no. ", number),
        category=ids("Food > Dry goods > Shelf ", number % 300),
        brand=ids("Brand ", number % 1000),
        price=pl.Series(number % 5000 / 100),
        colour=ids("shade ", number % 20),
    )


def shopify_products(rows):
    """Four variants a product, of which only the first has the product's cells."""
    number = np.arange(rows)
    first = pl.Series(number % 4 == 0)
    shared = {
        "Title": ids("Wool hat no. ", number // 4),
        "Vendor": ids("Brand ", number // 4 % 1000),
        "Type": ids("Hats ", number // 4 % 300),
        "Option1 Name": pl.lit("Size"),
        "Status": pl.lit("active"),
    }
    own = {
        "Option1 Value": ids("size ", number % 4),
        "Variant SKU": ids("p", number),
        "Variant Inventory Qty": pl.Series(number % 7),
        "Variant Price": pl.Series(number % 5000 / 100),
    }
    return pl.select(
        Handle=ids("hat-", number // 4), **{name: pl.when(first).then(cell) for name, cell in shared.items()}, **own
    )


def segment_calls(log):
    return log.select(
        type=pl.lit("track"),
        event=pl.col("event_type").replace({"view": "Product Viewed", "cart": "Product Added"}),
        messageId=pl.format("m{}", pl.int_range(pl.len())),
        userId="user_id",
        timestamp=pl.col("event_time").str.replace(" ", "T") + "Z",
        context=pl.struct(ip=pl.lit("192.0.2.1"), locale=pl.lit("en-GB"), userAgent=pl.lit("Mozilla/5.0 " * 10)),
        properties=pl.struct("product_id", name=pl.lit("Whole wheat penne"), price=1.25, currency=pl.lit("EUR")),
    )


def save(table, path):
    if path.suffix == ".parquet":
        table.write_parquet(path)
    elif path.suffix == ".jsonl":
        table.write_ndjson(path)
    else:
        separator = "\t" if ".tsv" in path.suffixes else ","
        table.write_csv(path, separator=separator, compression="gzip" if path.suffix == ".gz" else "uncompressed")
    return path


def as_events(table, path):
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        file.writelines(raw + b"\n" for raw, _ in read_lines([table], InputSettings()))
    return path


def by_pandas(path, time_column=None):
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
    elif path.suffix == ".jsonl":
        table = pd.read_json(path, lines=True, dtype=False, precise_float=True)
    else:
        table = pd.read_csv(path, sep="\t" if ".tsv" in path.suffixes else ",")
    if time_column:
        table[time_column] = pd.to_datetime(table[time_column]).dt.as_unit("ms").astype("int64")
    return table.itertuples(index=False)


def order_of(ts, order_id, lines):
    merged = {}
    for item, quantity, price in lines:
        if item in merged:
            quantity, price = merged[item][0] + quantity, max(merged[item][1], price)
        merged[item] = quantity, price
    return Order(ts, order_id, tuple(merged), *zip(*merged.values(), strict=True))


def pandas_clicks(path):
    for row in by_pandas(path, "event_time"):
        yield Event(row.user_id, Click(row.event_time, row.event_type, row.product_id))


def pandas_orders(path):
    orders = {}
    for row in by_pandas(path, "order_date"):
        lines = orders.setdefault(row.order_id, (row.customer_id, row.order_date, []))[2]
        lines.append((row.sku, row.quantity, row.price))
    for order_id, (user_id, ts, lines) in orders.items():
        yield Event(user_id, order_of(ts, order_id, lines))


def pandas_catalogue(path):
    for row in by_pandas(path):
        category = tuple(row.category.split(" > "))
        yield Product(row.sku, row.title, category, row.brand, row.price, attributes={"colour": row.colour})


def pandas_shopify(path):
    for handle, title, vendor, kind, option, status, value, sku, stock, price in by_pandas(path):
        if isinstance(title, str):
            shared, option_name, active = (title, (kind,), vendor), option.lower(), status == "active"
        in_stock = active and stock > 0
        yield Product(sku, *shared, price, None, in_stock, handle, {option_name: value}, url=f"/products/{handle}")


def json_events(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        for event in map(json.loads, file):
            if event["type"] == "purchase":
                lines = ((line["item_id"], line["quantity"], line["price"]) for line in event["items"])
                yield Event(event["user_id"], order_of(event["ts"], event["order_id"], lines))
            else:
                yield Event(event["user_id"], Click(event["ts"], event["type"], event["item_id"]))


def json_segment(path):
    with path.open() as file:
        for call in map(json.loads, file):
            ts = int(datetime.fromisoformat(call["timestamp"]).timestamp() * 1000)
            kind = "view" if call["event"] == "Product Viewed" else "cart"
            yield Event(call["userId"], Click(ts, kind, call["properties"]["product_id"], call["messageId"]))


def cpu_seconds(read):
    started = time.process_time()
    deque(read(), 0)
    return time.process_time() - started


def time_reading(folder, rows, only):
    log, lines = clicks(rows), order_lines(rows)
    cases = [
        (save(table, folder / f"{name}.{suffix}"), obvious)
        for name, table, obvious in (("clicks", log, pandas_clicks), ("order-lines", lines, pandas_orders))
        for suffix in ("csv", "csv.gz", "tsv", "parquet", "jsonl")
    ]
    cases += [
        (save(catalogue(rows), folder / "catalogue.csv"), pandas_catalogue),
        (save(shopify_products(rows), folder / "shopify-products.csv"), pandas_shopify),
        (as_events(folder / "clicks.csv", folder / "click-events.jsonl"), json_events),
        (as_events(folder / "clicks.csv", folder / "click-events.jsonl.gz"), json_events),
        (as_events(folder / "order-lines.csv", folder / "purchase-events.jsonl"), json_events),
        (save(segment_calls(log), folder / "segment.jsonl"), json_segment),
    ]
    print(f"{rows:,} rows{'Sidecart':>24}{'obvious':>10}{'ratio':>8}")
    for path, obvious in cases:
        if only not in path.name:
            continue
        readers = partial(read_events, [path], InputSettings()), partial(obvious, path)
        assert all(ours == theirs for ours, theirs in zip(*(read() for read in readers), strict=True)), path
        ours, theirs = np.min([[cpu_seconds(read) for read in readers] for _ in range(2)], axis=0)
        print(f"{path.name:<26}{ours:8.3f} s{theirs:8.3f} s{theirs / ours:8.1f}", flush=True)


def time_memory(folder, rows):
    """The file is written in parts of a million lines, each shuffled."""
    for size in (rows, 10 * rows):
        with (path := folder / "lines.csv").open("wb") as file:
            for part in range(0, size, PART_ROWS):
                lines = order_lines(min(PART_ROWS, size - part), shuffled=True)
                lines = lines.with_columns(
                    pl.col("order_id") + f"-{part // PART_ROWS}", note=pl.lit("Ring twice. " * 5)
                )
                lines.write_csv(file, include_header=not part)
        print(f"{size:,} lines, {path.stat().st_size >> 20} MB: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", PEAK, path, str(ALLOWED_MB)], check=True)


def time_publishing(folder, rows, broker):
    name = f"bench-{uuid.uuid4().hex[:8]}"
    topics = {f"{topic}_topic": f"{name}-{topic}" for topic in ("clicks", "purchases", "items")}
    settings = load_settings(broker=broker, **topics)

    def ours(path):
        publish(settings, read_lines([path], settings.input))

    def obvious(path):
        producer = KafkaProducer(bootstrap_servers=broker, linger_ms=5, batch_size=256 << 10)
        with closing(producer), path.open("rb") as file:
            for line in file:
                producer.send(settings.clicks_topic, line, json.loads(line)["user_id"].encode())
            producer.flush()

    publish(settings, [])
    for size in (100, rows):
        path = as_events(save(clicks(size), folder / "clicks.parquet"), folder / "events.jsonl")
        for label, send in (("Sidecart", ours), ("json and kafka-python", obvious)):
            started = time.perf_counter()
            send(path)
            seconds = time.perf_counter() - started
            print(f"{size:>9,} events  {label:<22}{seconds:7.2f} s {size / seconds:10,.0f} a second", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["read", "memory", "publish"])
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--only", default="", help="Read just the files with this in their names.")
    parser.add_argument("--broker", default="127.0.0.1:9092")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        if arguments.what == "read":
            time_reading(Path(name), arguments.rows, arguments.only)
        elif arguments.what == "memory":
            time_memory(Path(name), arguments.rows)
        else:
            time_publishing(Path(name), arguments.rows, arguments.broker)


if __name__ == "__main__":
    main()
