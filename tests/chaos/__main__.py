"""python -m tests.chaos: many events through many faults, compared shopper by shopper with a clean run."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.chaos.storm import Storm
from tests.support import events
from tests.support.shop import Broker, Shop, sidecart

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--faults", type=int, default=36)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

with TemporaryDirectory(prefix="sidecart-chaos-") as temporary:
    folder = Path(temporary)
    sidecart("train", events.write(folder / "history.jsonl", events.history()), "--model", folder / "model")
    broker = Broker(folder / "kafka")
    shop = Shop(broker, folder)
    try:
        problems = Storm(shop, options.seed).run(options.events, options.faults)
    finally:
        shop.close()
        broker.child.kill()
print(*problems or ["none lost, doubled or different, and every pairing served"], sep="\n")
sys.exit(bool(problems))
