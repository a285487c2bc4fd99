"""Every shopper's last list and stored state, copied from Kafka into RocksDB.

The keys are the changelog's, with one more suffix for the list. It is only a copy: when in doubt, it starts again.
"""

import asyncio
import logging
import struct
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from aiokafka import ConsumerRecord, TopicPartition
from msgspec import Struct
from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict

from sidecart.models.shop import DAY_MS
from sidecart.streams.engine import codec
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.kafka.positions import Bookmark, Positions, bookmark, resume
from sidecart.streams.kafka.topics import Layout, Names
from sidecart.streams.runtime import rocks

log = logging.getLogger(__name__)

LIST = b"l"
PROGRESS = b"progress 2"  # A copy in an earlier layout has none, and so is made again.
ORIGIN = struct.Struct(">iq")  # Before each list: the partition and the timestamp of its record.
# Kafka keeps a tombstone for a day by default. A copy that was away for longer may have missed an erasure's.
TRUSTED_SECONDS = DAY_MS / 1000 / 2
CACHE_BYTES = 64 << 20
WRITE_BUFFER_BYTES = 32 << 20


class Progress(Struct, array_like=True):
    bookmark: Bookmark
    synced: float  # It lacks nothing from before this time, or else it was empty then.


class Mirror:
    def __init__(
        self, folder: Path, names: Names, layout: Callable[[], Layout], on_change: Callable[[bytes], None]
    ) -> None:
        """`on_change` gets the key of each shopper whose list or state has changed. Either may arrive first."""
        self.topics = names.output, names.changelog, names.erasures
        self.lists_read = 0
        self._layout, self._on_change = layout, on_change
        self._db = Rdict(str(folder), _options())
        stored = self._db.get(PROGRESS)
        self._progress = msgspec.msgpack.decode(codec.body(stored), type=Progress) if stored else Progress({}, 0)
        self._positions: Positions = {}
        self._followed: Layout = {}
        # An erasure is read apart from the records that carry it out: they may come at any time up to the next sync.
        self._erasing, self._last_erasure = False, 0.0

    def list_of(self, user_id: str) -> bytes | None:
        stored = self._db.get(codec.shopper_key(user_id) + LIST)
        return stored[ORIGIN.size :] if stored else None

    def shopper(self, user_id: str) -> Shopper:
        key = codec.shopper_key(user_id)
        head = codec.unpack_head(self._db.get(key + codec.HEAD))
        return codec.unpack_shopper(user_id, head, self._db.get(key + codec.PAST))

    def starts(self) -> Bookmark:
        """Where to carry on reading."""
        self._followed = {topic: found for topic, found in self._layout().items() if topic in self.topics}
        self._positions = resume(self._progress.bookmark, self._followed)
        same_topics = {tp.topic for tp in self._positions} == set(self._progress.bookmark)
        if not same_topics or time.time() - self._progress.synced > TRUSTED_SECONDS:
            log.info("copying the lists and the shoppers' state from the start")
            rocks.clear(self._db)
            self._positions, self._progress = {}, Progress({}, time.time())
        return self._progress.bookmark

    def apply(self, records: Iterable[ConsumerRecord]) -> None:
        changes: rocks.Changes = {}
        listed: dict[tuple[bytes, int], ConsumerRecord] = {}
        last: dict[tuple[str, int], int] = {}
        output, changelog, _ = self.topics
        for record in records:
            last[record.topic, record.partition] = record.offset
            if record.topic == output:
                listed[record.key, record.partition] = record
                self.lists_read += 1
            elif record.topic == changelog:
                if codec.kind_of(record.key) != codec.ARCHIVE:
                    changes[record.key] = record.value
            else:
                self._erasing, self._last_erasure = True, time.time()
        if not last:
            return
        for record in filter(lambda record: record.key, listed.values()):
            key = codec.shopper_key(record.key.decode(errors="replace")) + LIST
            if _supersedes(record, changes[key] if key in changes else self._db.get(key)):
                changes[key] = record.value and ORIGIN.pack(record.partition, record.timestamp) + record.value
        self._positions |= {TopicPartition(*place): offset + 1 for place, offset in last.items()}
        self._progress.bookmark = bookmark(self._positions, self._followed)
        self._write(changes)
        for shopper_key in {key[: codec.KEY_BYTES] for key in changes}:
            self._on_change(shopper_key)

    def note_synced(self, moment: float) -> None:
        self._progress.synced = moment
        self._write({})
        self._erasing &= self._last_erasure >= moment

    async def scrub(self) -> None:
        await asyncio.to_thread(rocks.scrub, self._db)

    def close(self) -> None:
        self._db.close()

    def _write(self, changes: rocks.Changes) -> None:
        rocks.write(self._db, changes | {PROGRESS: codec.pack(self._progress)}, self._erasing)


def _supersedes(record: ConsumerRecord, stored: bytes | None) -> bool:
    """Once the topic has grown, a shopper has records in two partitions, which are read in any order."""
    if not stored:
        return True
    partition, timestamp = ORIGIN.unpack_from(stored)
    return partition == record.partition or timestamp <= record.timestamp


def _options() -> Options:
    """Indexes and filters share the block cache, so that memory is the same for any number of shoppers."""
    blocks = BlockBasedOptions()
    blocks.set_block_cache(Cache(CACHE_BYTES))
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_bloom_filter(10, False)
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_max_open_files(256)
    return options
