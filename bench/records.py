"""CPU time to read one Kafka record in each form that a shop may have, with no broker: python -m bench.records"""

import json
from collections.abc import Callable

from bench.report import cpu_seconds, print_table
from sidecart.streams.kafka.records import SourceRecord, read_entries
from sidecart.streams.settings import Settings, load_settings
from tests.support.events import cart, purchase
from tests.support.own_records import MAPPING, TS, change, theirs, with_schema
from tests.support.registry import Registry
from tests.support.serializers import avro, protobuf

TURNS, LINES_A_TURN = 5, 4000
CONNECT_FIELDS = [{"type": "string", "optional": True, "field": f"column_{n}"} for n in range(50)]


def order(lines: int) -> dict:
    items = [{"item_id": f"sku-{n}", "quantity": 2, "price": 1.5} for n in range(lines)]
    return purchase("u1", "o1", [], event_id="e1") | {"items": items}


def microseconds(settings: Settings, value: bytes, repeats: int) -> float:
    record = SourceRecord("clicks", 0, 0, TS, None, value)
    assert len(read_entries(record, settings)) == 1
    return 1e6 * cpu_seconds(lambda: [read_entries(record, settings) for _ in range(repeats)]) / repeats


def main(registry: Registry) -> None:
    native, mapped = load_settings(), load_settings(input=MAPPING, schema_registry=registry.url)
    in_avro, in_protobuf = avro(registry), protobuf(registry)

    def in_debezium(event: dict) -> bytes:
        return json.dumps(with_schema(change("c", theirs(event)), *CONNECT_FIELDS)).encode()

    forms: dict[str, tuple[Settings, Callable[[dict], bytes]]] = {
        "Sidecart's own JSON": (native, lambda event: json.dumps(event).encode()),
        "Nested JSON, through a mapping": (mapped, lambda event: json.dumps(theirs(event)).encode()),
        "The same from Debezium, with a Connect schema": (mapped, in_debezium),
        "The same in Avro": (mapped, lambda event: in_avro(theirs(event))),
        "The same in Protobuf": (mapped, lambda event: in_protobuf(theirs(event | {"ts": "2026-01-01T00:00:00Z"}))),
    }
    events = {"A click": cart("u1", "sku-1", event_id="e1"), "10 lines": order(10), "1,000 lines": order(1000)}
    columns = []
    for event in events.values():
        repeats = LINES_A_TURN // len(event.get("items", [event]))
        turns = [[microseconds(each, write(event), repeats) for each, write in forms.values()] for _ in range(TURNS)]
        best = list(map(min, zip(*turns, strict=True)))
        columns.append([f"{time:,.1f} ({time / best[0]:.1f}x)" for time in best])
    print_table(["Microseconds for", *events], zip(forms, *columns, strict=True))


if __name__ == "__main__":
    main(registry := Registry())
    registry.stop()
