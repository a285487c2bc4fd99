"""CPU time for each list, through Python and through `simulate --frozen`: python -m bench.python_api ORDERS_FILE

It trains on the file, and then puts the first items of its latest orders back in their shoppers' carts. Both ways
answer the same carts, from a model that has just been loaded. Starting up is not counted.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import sidecart
from bench.embeddings.report import cpu_seconds, print_table
from sidecart.models.shop import Order, Product
from sidecart.streams.events.files import read_events
from sidecart.streams.offline.simulate import Simulation, write_answers
from sidecart.streams.settings import Settings

LISTS, ITEMS_PER_CART = 10_000, 3
TURNS = 3  # The two ways take turns and keep their best, since a shared machine's speed drifts.


def write_cart_events(log: list, path: Path) -> int:
    """Returns their time: a day after the last order."""
    orders = [event for event in log if not isinstance(event, Product) and isinstance(event.fact, Order)]
    orders.sort(key=lambda event: event.fact.ts)
    latest, ts = {event.user_id: event.fact for event in orders}, orders[-1].fact.ts + 86_400_000
    carted = [(user_id, item) for user_id, order in latest.items() for item in order.items[:ITEMS_PER_CART]][-LISTS:]
    events = ({"type": "cart", "user_id": user, "item_id": item, "ts": ts + n} for n, (user, item) in enumerate(carted))
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return ts


def simulated(settings: Settings, log: list, live: Path, out: Path) -> float:
    simulation = Simulation.from_store(settings)
    simulation.recall(log)
    with out.open("wb") as lines:
        return cpu_seconds(write_answers, simulation.run(read_events([live], settings.input)), lines)


def main(history: Path, folder: Path) -> None:
    settings, live, out = Settings(model=str(folder / "model"), frozen=True), folder / "live.jsonl", folder / "out"
    sidecart.fit(history).save(settings.model)
    log = list(read_events([history], settings.input))
    ts, turns = write_cart_events(log, live), []
    for _ in range(TURNS):
        by_simulation = simulated(settings, log, live, out)
        answers = list(map(json.loads, out.read_text().splitlines()))
        carts, users = [answer["anchors"] for answer in answers], [answer["user_id"] for answer in answers]
        at_once = cpu_seconds(sidecart.load(settings.model, history).recommend_many, carts, users, ts=ts)
        recommend = sidecart.load(settings.model, history).recommend
        one_by_one = cpu_seconds(list, (recommend(cart, user, ts=ts) for cart, user in zip(carts, users, strict=True)))
        turns.append((by_simulation, at_once, one_by_one))
    best = [min(seconds) for seconds in zip(*turns, strict=True)]
    ways = zip(("`simulate --frozen`", "`recommend_many`", "`recommend`"), best, strict=True)
    rows = ([way, f"{1e6 * seconds / len(carts):.0f}", f"{seconds / best[0]:.2f}"] for way, seconds in ways)
    print_table([f"{len(carts):,} lists", "Microseconds each", "Ratio"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
