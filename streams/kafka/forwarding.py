"""Items that come on a topic of events.

Every process needs the whole catalogue, but only one lane reads each partition of such a topic. That lane forwards the
item to the catalogue's topic, in its own transaction, and there the item outlasts the other topic's retention.
"""

from contextlib import suppress

import msgspec

from sidecart.streams.kafka.records import Record

ORIGIN = "origin"  # A header: the topic, partition, offset and timestamp of the record that the item came in.
_decode_origin = msgspec.json.Decoder(tuple[str, int, int, int]).decode


def origin_header(record: Record) -> list[tuple[str, bytes]]:
    return [(ORIGIN, msgspec.json.encode((record.topic, record.partition, record.offset, record.timestamp)))]


class ForwardedItems:
    """How far each partition has been forwarded, as the catalogue's topic shows.

    A replay reads old records again. Were their items forwarded again, they would undo what the shop has said since.
    """

    def __init__(self) -> None:
        self._reached: dict[tuple[str, int], tuple[int, int]] = {}  # The highest offset, and the latest timestamp.

    def note(self, record: Record) -> None:
        for name, value in getattr(record, "headers", ()):
            if name == ORIGIN:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, TypeError):  # Some producer's own header.
                    topic, partition, offset, timestamp = _decode_origin(value)
                    highest, latest = self._reached.get((topic, partition), (offset, timestamp))
                    self._reached[topic, partition] = max(highest, offset), max(latest, timestamp)

    def __contains__(self, record: Record) -> bool:
        """A later timestamp shows that the offset has been used again, by a topic that was made anew or truncated."""
        highest, latest = self._reached.get((record.topic, record.partition), (-1, -1))
        return record.offset <= highest and record.timestamp <= latest
