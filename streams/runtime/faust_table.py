"""The shoppers as a Faust table: its store, and the manager that recovers it lane by lane."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import faust
from faust.stores import rocksdb
from faust.tables import TableManager
from rocksdict import Rdict

from sidecart.models.shop import Scalar
from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.topics import Layout, partition_of
from sidecart.streams.runtime import rocks
from sidecart.streams.runtime.folder import occupy
from sidecart.streams.runtime.lane import RESTORED, Lane, all_steps
from sidecart.streams.runtime.table import Erasures, ShopperTable
from sidecart.streams.runtime.transport import current_lane

# Shared out among the lanes. Faust's own default is a cache of 2 GB for each.
WRITE_BUFFER_BYTES, BLOCK_CACHE_BYTES = 64 << 20, 128 << 20


class ShopperSnapshot(NamedTuple):
    """What a shop's agent gets from the table. Each sequence holds item ids, oldest first."""

    cart: tuple[str, ...]
    views: tuple[str, ...]
    orders: tuple[tuple[str, ...], ...]
    profile: dict[str, Scalar]


class ShopperStore(rocksdb.Store):
    """Faust's RocksDB store, with a `ShopperTable` over each partition that holds changes back until their commit."""

    app: Any

    def size_for(self, lanes: int) -> None:
        """Call this before any partition is opened."""
        self._lanes = lanes
        self.rocksdb_options = rocksdb.RocksDBOptions(
            write_buffer_size=WRITE_BUFFER_BYTES // lanes,
            block_cache_size=BLOCK_CACHE_BYTES // lanes,
            max_open_files=256,
            bloom_filter_size=10,
        )

    def partition(self, number: int) -> Rdict:
        return self._db_for_partition(number)

    def partitions_on_disk(self) -> dict[int, Rdict]:
        return {n: self.partition(n) for n in range(self._lanes) if self.partition_path(n).exists()}

    def __contains__(self, user_id: Any) -> bool:
        return self._lane_of(user_id).shoppers.get(user_id) is not None

    def __getitem__(self, user_id: str) -> ShopperSnapshot:
        if (shopper := self._lane_of(user_id).shoppers.get(user_id)) is None:
            raise KeyError(user_id)
        latest = shopper.latest()
        return ShopperSnapshot(
            cart=shopper.cart_at(latest.ts, self.app.settings.cart_days) if latest else (),
            views=tuple(view.item_id for view in shopper.views),
            orders=tuple(order.items for order in shopper.orders),
            profile=dict(shopper.profile.attributes) if shopper.profile else {},
        )

    def reset_state(self) -> None:
        """For `faust reset`, which must not delete the files of a running worker."""
        with occupy(self.app.folder):
            super().reset_state()

    def _lane_of(self, user_id: str) -> Lane:
        """Another lane is refused even if this worker holds it, or an agent would break when a second worker joined."""
        lane = current_lane("read the shoppers")
        if partition_of(user_id, lane.lane_count) != lane.number:
            raise SidecartError("that shopper is in another lane than the event in hand: read them from `app.events`")
        return lane

    def _dbs_for_actives(self) -> NoReturn:
        raise SidecartError("shoppers are read one at a time, by id")


class FaustShoppers(faust.Table):
    data: ShopperStore

    def _new_store(self) -> ShopperStore:
        return ShopperStore("rocksdb://", self.app, self, table_name=self.name)

    def on_key_set(self, key: Any, value: Any = None) -> NoReturn:
        raise SidecartError("shoppers change only through events: send one")

    on_key_del = on_key_set


class LaneRecovery(TableManager):
    """Takes the place of Faust's recovery, which reads the changelog before it has fenced the last owner."""

    mundane_level = "debug"
    app: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.lanes: dict[int, Lane] = {}

    def add(self, table: Any) -> Any:
        if not isinstance(table, FaustShoppers) or self.data:
            raise SidecartError(f"the table {table.name} would be in no transaction: send its changes to a topic")
        return super().add(table)

    async def on_start(self) -> None:
        """Nothing is recovered until the group has assigned lanes."""

    async def on_stop(self) -> None:
        await self.release()

    async def wait_until_recovery_completed(self) -> bool:
        return False  # That is, the app has not been stopped.

    async def recover(
        self, held: list[int], layout: Layout, erasures: Erasures, on_progress: Callable[[], None]
    ) -> None:
        """Take these lanes over, and bring their partitions of the table up to the end of the changelog."""
        settings, store = self.app.settings, self.app.shoppers.data
        for number in held:
            db = store.partition(number)
            shoppers = ShopperTable(
                db, settings.idle_days, erasures, len(held), settings.archive_days, packs_orders=True
            )
            self.lanes[number] = Lane(number, db, settings, layout, shoppers)
        for number, db in store.partitions_on_disk().items():
            if number not in held and db.get(RESTORED):  # Erasures would no longer reach this copy.
                await asyncio.to_thread(rocks.clear, db)
        await all_steps(*(lane.open(self.app.session.subscription, on_progress) for lane in self.lanes.values()))

    async def release(self) -> None:
        """Give the lanes up. Whatever is not committed is dropped."""
        lanes, self.lanes = self.lanes, {}
        for lane in lanes.values():
            await lane.outbox.close()
