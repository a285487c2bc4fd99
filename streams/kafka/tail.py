"""Following the recommendations."""

from collections.abc import Iterator

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka import positions
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.reader import read_batches
from sidecart.streams.kafka.topics import Names, ensure, partition_of, partitions_of, placement_topics
from sidecart.streams.settings import Settings


def tail(
    settings: Settings,
    user_id: str | None = None,
    from_start: bool = True,
    follow: bool = True,
    placement: str | None = None,
) -> Iterator[tuple[str, bytes | None]]:
    """Each record's user id and its JSON, or None for a tombstone."""
    names = Names.of(settings)
    topic = names.placement(placement) if placement else names.output
    with administer(settings) as admin:
        if placement and placement not in placement_topics(admin, names.output):
            raise SidecartError(f"there is no topic {topic}: a placement is streamed once it has `on`")
        layout = ensure(admin, settings, [topic])
        partitions = partitions_of(layout, [topic])
        if user_id is not None:
            partitions = [partitions[partition_of(user_id, len(partitions))]]
        starts = {} if from_start else positions.ends(admin, partitions)
    for records in read_batches(settings, partitions, starts, follow):
        for record in records:
            key = (record.key or b"").decode(errors="replace")
            if user_id in (None, key):
                yield key, record.value
