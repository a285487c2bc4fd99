"""The worker's CPU for each event, when the same events come in a shop's own JSON or in Avro."""

import json
from itertools import islice
from statistics import median

from bench.streaming.rig import Rig, report, running
from bench.streaming.throughput import drain
from sidecart.streams.demo.journey import Json
from tests.support.own_records import COLUMNS, TYPES, theirs
from tests.support.registry import Registry
from tests.support.serializers import avro

EVENTS, ROUNDS = 60_000, 3


def formats(rig: Rig) -> None:
    """The forms take turns, so that a change in the machine's load falls on all of them."""
    registry = Registry()
    in_avro = avro(registry)
    mapping = {"input_columns": _as_variable(COLUMNS), "input_types": _as_variable(TYPES)}
    events = list(islice(rig.clicks(), EVENTS))
    forms = {
        "native": ([json.dumps(event) for event in events], {}),
        "mapped JSON": ([json.dumps(theirs(event)) for event in events], mapping),
        "Avro": ([in_avro(theirs(event)) for event in events], mapping | {"schema_registry": registry.url}),
    }
    cpu: dict[str, list[float]] = {name: [] for name in forms}
    for _ in range(ROUNDS):
        for name, (values, settings) in forms.items():
            cpu[name].append(_cpu_for_each(rig, events, values, settings))
    registry.stop()
    for name, rounds in cpu.items():
        ratios = [own / native for own, native in zip(rounds, cpu["native"], strict=True)]
        report(f"formats {name}", cpu_us=median(rounds), over_native=median(ratios), worst=max(ratios))


def _cpu_for_each(rig: Rig, events: list[Json], values: list, settings: dict[str, str]) -> float:
    with rig.shop() as shop:
        rig.remember(shop)
        shop.send_raw((*shop.address(event), value) for event, value in zip(events, values, strict=True))
        shop.values |= settings
        with running(shop, "worker") as worker:
            return drain(shop, len(events), worker)[1]


def _as_variable(pairs: dict[str, str]) -> str:
    return ";".join(f"{key}={value}" for key, value in pairs.items())
