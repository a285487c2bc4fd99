"""CPU time for each list, through each interface that needs no broker: python -m bench.interfaces ORDERS_FILE [MODEL]

Without a model store it first trains on the file. The first items of the latest orders are put back in their shoppers'
carts, and each way of asking is compared with the engine's own batch call. Starting up is not counted.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import sidecart
from bench.report import cpu_seconds, print_table
from sidecart.models.shop import DAY_MS
from sidecart.streams.engine.intake import Request
from sidecart.streams.engine.queries import cart_query
from sidecart.streams.merchandising.policies import NO_OPTIONS
from sidecart.streams.offline.export import ListExport
from sidecart.streams.offline.list_files import ListFile

LISTS, ITEMS_PER_CART = 2048, 3
TURNS = 3  # The ways take turns and keep their best, since a shared machine's speed drifts.
CHEAP_AND_VARIED = [{"id": "cheap", "type": "price", "at_most": 2}, {"id": "varied", "type": "cap", "most": 2}]
PLACEMENTS = [
    {"id": "plain", "type": "placement"},
    {"id": "ruled", "type": "placement", "rules": CHEAP_AND_VARIED},
]


def ways(model: sidecart.TrainedModel, folder: Path) -> dict[str, Callable[[], object]]:
    """Each makes `LISTS` lists."""
    lists = model._engine.lists
    now, everyone = lists.model.recommender.now + DAY_MS, model._engine.shoppers.everyone()[1]
    shoppers = list(islice(cycle(filter(lambda shopper: shopper.orders, everyone)), LISTS))
    users, carts = [each.user_id for each in shoppers], [each.orders[-1].items[:ITEMS_PER_CART] for each in shoppers]
    items = [product.item_id for product in islice(cycle(lists.model.products()), LISTS)]
    requests = [Request(each.user_id, cart_query(each, now, cart)) for each, cart in zip(shoppers, carts, strict=True)]
    exporter, many = ListExport(lists, None, NO_OPTIONS, now, now, 30), partial(model.recommend_many, carts, users)

    def export(per: str, name: str, details: bool = False) -> None:
        made = exporter.for_items(items) if per == "item" else exporter.for_shoppers(shoppers)
        ListFile(folder / name, per, lists.model if details else None, ()).write(made)

    return {
        "The engine, in batches": lambda: list(lists.answer_each(requests)),
        "`recommend_many`": partial(many, ts=now),
        "`recommend`, a cart at a time": lambda: list(map(partial(model.recommend, ts=now), carts, users)),
        "`recommend_many` with `exclude`": partial(many, ts=now, exclude=items[:20]),
        "`recommend_many` for a placement": partial(many, ts=now, placement="plain"),
        "The same, with two rules": partial(many, ts=now, placement="ruled"),
        "Export for shoppers, as JSON Lines": partial(export, "user", "lists.jsonl"),
        "The same, with `--details`": partial(export, "user", "lists.jsonl", True),
        "Export for items, as JSON Lines": partial(export, "item", "lists.jsonl"),
        "Export for items, as CSV with `--details`": partial(export, "item", "lists.csv", True),
        "Export for items, as Parquet": partial(export, "item", "lists.parquet"),
    }


def main(folder: Path, history: str, store: str | None = None) -> None:
    if store is None:
        sidecart.fit(history).save(store := str(folder / "model"))
    (rules := folder / "rules.json").write_text(json.dumps({"rules": PLACEMENTS}))
    calls = ways(sidecart.load(store, history, rules=rules), folder)
    turns = [list(map(cpu_seconds, calls.values())) for _ in range(TURNS)]
    best = list(map(min, zip(*turns, strict=True)))
    rows = ([way, f"{1e6 * time / LISTS:.0f}", f"{time / best[0]:.2f}"] for way, time in zip(calls, best, strict=True))
    print_table(["Through", "Microseconds a list", "Ratio"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
