"""python -m bench.streaming [PART...]: the worker and the learner on a real broker, beside the baselines."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.streaming import commands, formats, gateway, latency, learner, scale, storage, throughput
from bench.streaming.rig import Rig
from tests.support.shop import Broker

PARTS = {
    "throughput": throughput.one_core,
    "unbroken": throughput.unbroken_visits,
    "rules": throughput.under_rules,
    "formats": formats.formats,
    "latency": latency.latency,
    "learner": learner.capacity,
    "recovery": throughput.recovery,
    "two-workers": throughput.two_workers,
    "storage": storage.storage,
    "scale": scale.scale,
    "memory": learner.memory,
    "commands": commands.commands,
    "gateway": gateway.gateway,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS), help=", ".join(PARTS))
parser.add_argument("--models", type=Path, help="A folder in which to keep the trained models between runs.")
options = parser.parse_args()

with TemporaryDirectory(prefix="sidecart-bench-") as temporary:
    folder = Path(temporary)
    broker = Broker(folder / "kafka")
    try:
        rig = Rig(folder, broker, (options.models or folder) / "journey")
        for part in options.parts:
            PARTS[part](rig)
    finally:
        broker.child.kill()
