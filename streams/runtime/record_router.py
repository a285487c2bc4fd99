"""What a lane does with each record: apply it, pass it to the lane of its shopper, or make it a dead letter."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial

import msgspec
from aiokafka import ConsumerRecord

from sidecart.models.shop import Product
from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake, Request
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.encode import encode
from sidecart.streams.events.facts import RepartitionRecord
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.forwarding import ForwardedItems, origin_header
from sidecart.streams.kafka.records import (
    DEAD_HEADER_BYTES,
    Record,
    SourceRecord,
    read_entries,
    read_item,
    read_rule,
)
from sidecart.streams.kafka.topics import Names, partition_of
from sidecart.streams.merchandising.rules import BadRule
from sidecart.streams.runtime.lane import Lane
from sidecart.streams.settings import Settings

# The repartition topic holds source records that came to the wrong lane, and what merges and erasures pass on.
Relayed = tuple[SourceRecord, None] | tuple[None, codec.PackedRepartitionRecord]
_decode_relayed = msgspec.msgpack.Decoder(tuple[SourceRecord | None, codec.PackedRepartitionRecord | None]).decode


class RecordRouter:
    def __init__(
        self,
        lane: Lane,
        settings: Settings,
        names: Names,
        requests: list[Request],
        streamed: Mapping[str, Collection[str]],
        intake: type[Intake] = Intake,
    ) -> None:
        self._lane, self._settings, self._names = lane, settings, names
        self._outgoing: list[RepartitionRecord] = []
        self._forwarded: ForwardedItems | None = None
        self.intake = intake(
            lane.shoppers.find,
            requests,
            outgoing=self._outgoing,
            cart_days=settings.cart_days,
            quarantines=lane.review.quarantines,
            streamed=streamed,
        )

    def take_in(self, records: Iterable[ConsumerRecord], forwarded: ForwardedItems | None) -> None:
        """Items on topics of events are forwarded to the catalogue's, unless they have been or `forwarded` is None."""
        self._forwarded = forwarded
        for record in records:
            self._apply(record, relayed=False)
        self.send_on()

    def receive(self, records: Iterable[ConsumerRecord]) -> None:
        """Records of the repartition topic."""
        for record in records:
            self._receive(record)
        self.send_on()

    def check(self, records: Iterable[ConsumerRecord]) -> None:
        """Refuse bad items and rules. Good ones need nothing from a lane, since every process follows all of them."""
        for record in records:
            try:
                if record.topic == self._names.items:
                    read_item(record, self._settings)
                else:
                    read_rule(record)
            except (BadEvent, BadRule) as error:
                self._lane.refuse(record, str(error))

    def send_on(self) -> None:
        """Put the repartition records and erasures that `intake` has gathered in the lane's outbox. Call it once."""
        lane = self._lane
        for facts in self._outgoing:
            for part in codec.pack_repartitioned_in_parts(facts):
                self._relay(partition_of(facts.user_id, lane.lane_count), (None, part))
        for shopper in self.intake.erased:
            lane.outbox.put(self._names.erasures, 0, codec.shopper_key(shopper.user_id), b"%d" % shopper.erased)
            lane.shoppers.note_erasure()

    def _apply(self, record: Record, relayed: bool) -> None:
        """The user id in the value decides the lane, whatever the record's key and partition."""
        try:
            # A batch with good and bad calls gets one dead letter, from the lane that read it first.
            entries = read_entries(record, self._settings, None if relayed else partial(self._lane.refuse, record))
        except BadEvent as error:
            self._lane.refuse(record, str(error))
            return
        elsewhere = set()
        for event in entries:
            if isinstance(event, Product):
                self._forward(record, event)
                continue
            if (home := partition_of(event.user_id, self._lane.lane_count)) != self._lane.number:
                elsewhere.add(home)
                continue
            try:
                self.intake.apply(event)
            except BadEvent as error:
                self._lane.refuse(record, str(error))
        for home in () if relayed else elsewhere:
            # As JSON, so that the other lane needs nothing from the schema registry.
            value = record.value and self._settings.record_decoder.as_json(record.value)
            self._relay(
                home, (SourceRecord(record.topic, record.partition, record.offset, record.timestamp, None, value), None)
            )

    def _forward(self, record: Record, item: Product) -> None:
        if self._forwarded is None or record in self._forwarded:
            return
        outbox, topic = self._lane.outbox, self._names.items
        value = self._settings.record_decoder.value_for(topic, encode(item), item)
        if len(value or b"") + DEAD_HEADER_BYTES > outbox.layout[topic].max_bytes:
            self._lane.refuse(record, f"the item is larger than max.message.bytes of the topic {topic}")
        else:
            partition = partition_of(item.item_id, outbox.layout[topic].partitions)
            outbox.put(topic, partition, item.item_id.encode(), value, origin_header(record))

    def _receive(self, record: ConsumerRecord) -> None:
        try:
            source, facts = _decode_relayed(codec.body(record.value or b"\0"))
        except (msgspec.DecodeError, SidecartError):
            self._lane.refuse(record, "only workers of this version or an earlier one may write to this topic")
            return
        if source:
            self._apply(source, relayed=True)
        elif facts:
            self.intake.receive(codec.unpack_repartitioned(facts))

    def _relay(self, lane: int, relayed: Relayed) -> None:
        self._lane.outbox.put(self._names.repartition, lane, None, codec.pack(relayed))
