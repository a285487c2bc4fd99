"""`sidecart check --topic`: what Sidecart makes of a topic's latest records, and a mapping that may do better."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from aiokafka import ConsumerRecord
from msgspec import Struct
from msgspec.structs import replace

from sidecart.models.shop import Order, Product
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import Event, event_type
from sidecart.streams.events.journal import MOST_FAULTS, kind_of_fault
from sidecart.streams.events.mapping.proposal import paths_of, propose
from sidecart.streams.events.parse import open_envelopes
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import Retired, StockUpdate
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.decoder import FRAMED
from sidecart.streams.kafka.reader import read_batches
from sidecart.streams.kafka.records import Record, read_entries, read_item
from sidecart.streams.kafka.topics import Names, describe, partitions_of
from sidecart.streams.settings import Settings

SAMPLE_RECORDS = 2000
FAULTS_SHOWN, COLUMNS_SHOWN = 10, 60
SHOWN_TYPES = ("view", "cart", "purchase", "refund", "engagement", "item", "stock update")  # With an example each.


class TopicFault(Struct):
    reason: str
    first: str  # The partition and offset of the first record that has it.
    count: int = 0


class SampleReading(Struct):
    """What one set of settings makes of the sample."""

    read: dict[str, int]  # Events and items, by type.
    skipped: int
    rejected: int
    faults: list[TopicFault]
    examples: dict[str, msgspec.Raw]  # For each type, the first entry.
    lone_lines: int  # Purchases that are one line of an order: see `ShopperEventReader`.


class TopicFindings(Struct):
    topic: str
    sampled: int
    formats: dict[str, int]
    columns: list[str]
    is_input: bool  # Whether workers with these settings read the topic.
    now: SampleReading
    proposal: dict[str, dict[str, str]] | None = None  # `columns` and `types`, if they would read more.
    with_proposal: SampleReading | None = None


def check_topic(settings: Settings, topic: str) -> TopicFindings:
    """It joins no group, and creates and writes nothing."""
    return examine(settings, topic, _latest_records(settings, topic))


def examine(settings: Settings, topic: str, records: Sequence[Record]) -> TopicFindings:
    is_input = topic in Names.of(settings).sources
    given = settings.input.topics.get(topic, {})
    as_input = settings if is_input else _with_mapping(settings, topic, given)
    formats: Counter[str] = Counter()
    rows = []
    for record in records:
        layers = ["tombstone" if record.value is None else "not readable"]
        with suppress(BadEvent):
            if record.value is not None:
                opened = open_envelopes(settings.record_decoder.as_json(record.value))
                layers = ["Schema Registry" if record.value[:1] == FRAMED else "JSON", *opened.envelopes]
                rows += [opened.row] if opened.row else []
        formats[" + ".join(layers)] += 1
    findings = TopicFindings(topic, len(records), dict(formats), paths_of(rows), is_input, _read(as_input, records))
    if rows and findings.now.rejected:
        proposal = propose(rows, settings.input.for_topic(topic))
        reading = _read(_with_mapping(settings, topic, given | proposal), records)
        if reading.read and reading.rejected < findings.now.rejected:
            findings.proposal, findings.with_proposal = proposal, reading
    return findings


def in_words(findings: TopicFindings) -> Iterator[str]:
    yield f"{findings.topic}: the latest {findings.sampled:,} records"
    yield f"  format:    {_counted(findings.formats)}"
    yield f"  columns:   {_printable(', '.join(findings.columns[:COLUMNS_SHOWN]))}"
    yield from _reading_in_words(findings.now)
    table = f"[input.topics.{_quoted(findings.topic)}]"
    if findings.proposal and findings.with_proposal:
        yield "\nThese settings are a guess from the names. Check them, above all each type that is skipped:\n"
        for name, pairs in findings.proposal.items():
            yield f"{table[:-1]}.{name}]"
            yield from (f"{key if name == 'columns' else _quoted(key)} = {_quoted(pairs[key])}" for key in pairs)
            yield ""
        yield "With them:"
        yield from _reading_in_words(findings.with_proposal)
    elif findings.now.rejected and findings.columns:
        yield f"\nThe names suggest no settings that read more. Give `columns` and `types` under {table}."
    elif not (findings.is_input or findings.now.rejected):
        yield f"\nFor workers to read this topic, add this line to the settings:\n\n{table}"


def _latest_records(settings: Settings, topic: str) -> list[ConsumerRecord]:
    with administer(settings) as admin:
        if not (partitions := partitions_of(describe(admin, [topic]), [topic])):
            raise SidecartError(f"Kafka has no topic {topic}")
        beginnings, ends = positions.beginnings(admin, partitions), positions.ends(admin, partitions)
    share = max(SAMPLE_RECORDS // len(partitions), 1)
    starts = {tp: max(beginnings[tp], ends[tp] - share) for tp in partitions}
    # Without a registry the reader holds nothing back, so one that is away is an error here and not a wait.
    batches = read_batches(replace(settings, schema_registry=None), partitions, starts)
    records = [record for batch in batches for record in batch]
    if not records:
        raise SidecartError(f"the topic {topic} has no records to look at")
    return records


def _with_mapping(settings: Settings, topic: str, mapping: dict) -> Settings:
    return replace(settings, input=replace(settings.input, topics=settings.input.topics | {topic: mapping}))


def _read(settings: Settings, records: Sequence[Record]) -> SampleReading:
    read: Counter[str] = Counter()
    faults: dict[str, TopicFault] = {}
    examples, skipped, lone_lines = {}, 0, 0
    for record in records:
        try:
            entries = read_entries(record, settings)
            if record.topic == Names.of(settings).items:
                read_item(record, settings)
        except BadEvent as error:
            kind, reason = kind_of_fault(str(error)), str(error)
            if kind not in faults and len(faults) >= MOST_FAULTS:
                kind = reason = "other reasons"
            faults.setdefault(kind, TopicFault(reason, f"{record.partition}:{record.offset}")).count += 1
            continue
        skipped += not entries
        for entry in entries:
            read[kind := _type_of(entry)] += 1
            if isinstance(entry, Event) and isinstance(order := entry.fact, Order):
                lone_lines += order.id.endswith(f"/{order.items[0]}")
            if kind not in examples and kind in SHOWN_TYPES:
                examples[kind] = msgspec.Raw(encode(entry))
    commonest = sorted(faults.values(), key=lambda fault: -fault.count)
    return SampleReading(dict(read), skipped, sum(fault.count for fault in commonest), commonest, examples, lone_lines)


def _type_of(entry: Event | Product) -> str:
    if isinstance(entry, Product):
        return "deleted item" if type(entry) is Retired else "stock update" if type(entry) is StockUpdate else "item"
    return event_type(entry.fact)


def _reading_in_words(reading: SampleReading) -> Iterator[str]:
    yield f"  read:      {_counted(reading.read) or 'nothing'}"
    yield f"  skipped:   {reading.skipped:,}"
    yield f"  rejected:  {reading.rejected:,}"
    for fault in reading.faults[:FAULTS_SHOWN]:
        yield f"    {fault.count:,}, first at {fault.first}: {_printable(fault.reason)}"
    if reading.lone_lines:
        yield (
            f"  warning:   {reading.lone_lines:,} records are single lines of orders. Each counts as an order of its "
            "own, which hides what was bought together: send each order as one record"
        )
    for example in reading.examples.values():
        yield f"  example:   {_printable(bytes(example).decode()[:300])}"


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common())


def _quoted(text: str) -> str:
    """As a TOML string, whose escapes are JSON's."""
    return msgspec.json.encode(text).decode().replace("\x7f", "\\u007f")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
