"""Each batch command as a user runs it, from start to exit, on a shop and on one ten times its size."""

import time
from itertools import islice

import psutil

from bench.streaming.rig import ONE_THREAD, Rig, cpu_seconds, report
from bench.streaming.world import START_MS, World
from sidecart.streams.demo import journey
from sidecart.streams.demo.processes import COMMAND
from tests.support.shop import Shop

SHOPS = {World(5_000, 5_000): 50_000, World(50_000, 50_000): 500_000}  # With the events in their history.
LIVE_SHARE = 5  # There is a fifth as much to simulate.


def commands(rig: Rig) -> None:
    for world, size in SHOPS.items():
        with rig.shop() as shop:
            events, out = world.events(3, 4, START_MS), shop.folder / "out.jsonl"
            history = journey.write(shop.folder / "history.jsonl", world.catalogue(), islice(events, size))
            live = journey.write(shop.folder / "live.jsonl", islice(events, size // LIVE_SHARE))
            shop.configure(model=str(shop.folder / "own"))
            simulate = "simulate", live, "--history", history, "--out", out
            for name, arguments in {
                "--help": ["--help"],
                "check": ["check", history],
                "train": ["train", history],
                "simulate --frozen": [*simulate, "--frozen"],
                "simulate": simulate,
                "evaluate": ["evaluate", history],
                "publish": ["publish", history],
                "replay": ["replay", "--name", "bench", "--state", shop.folder / "replay"],
            }.items():
                report(f"{name}, {size:,} events", **_cost(shop, arguments))


def _cost(shop: Shop, arguments: list) -> dict[str, float]:
    started, log = time.monotonic(), shop.folder / "command.log"
    env = {name: value for name, value in shop.env().items() if name not in ONE_THREAD}  # As a user would run it.
    with log.open("w") as output:
        process, peak = psutil.Popen([*COMMAND, *map(str, arguments)], env=env, stdout=output, stderr=output), 0
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    figures = {"seconds": time.monotonic() - started, "cpu": cpu_seconds(process), "gb": peak / 1e9}
    assert process.wait() == 0, log.read_text()
    return figures
