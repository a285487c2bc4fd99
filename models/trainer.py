"""What the learner runs: takes in events, and gives out model versions as patches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Self

import numpy as np
import torch
from msgspec.structs import replace

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.counting.counter import EventCounter
from sidecart.models.counting.graph import Graph
from sidecart.models.counting.orders import PERIOD_MS
from sidecart.models.counting.shortlists import update_shortlists
from sidecart.models.counting.sweep import sweep
from sidecart.models.guests import is_shared
from sidecart.models.learning.baskets import Basket
from sidecart.models.learning.ranker import Schedule, Weights, train_ranker
from sidecart.models.learning.sampler import CAPACITIES, Sampler
from sidecart.models.learning.satisfaction import SatisfactionUpdater
from sidecart.models.learning.spaces import Spaces
from sidecart.models.learning.threads import one_thread, side_by_side
from sidecart.models.patch import Patch
from sidecart.models.ranking.encoder import profile_buckets
from sidecart.models.ranking.weights import store_weights
from sidecart.models.ranking.workspace import EARLIER_VIEWS
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import DAY_MS, INTENTS, Click, Order, Past, Product, TrainingEvent, Visit
from sidecart.models.tables.history import NO_ORDERS, OrderRows, order_rows, pack
from sidecart.models.tables.layout import TOKENS
from sidecart.models.tables.model import Model, in_current_layout, settings_of

_FIT, _RETRAIN = Schedule(passes=4, most_steps=5000, rate=6e-3), Schedule(passes=4, most_steps=400, rate=1e-3)
_WARM_UP = 0.5  # The share of a log that `fit` trains the vectors on, before it begins to take the ranker's samples.
_STAGES, _REFRESHES = 3, 16  # After that: retrainings of the vectors, and refreshes between two of them.
_STAGE_ORDERS, _REFRESH_TRAINING_EVENTS = 1500, 20  # Fewer, in a log too short to give each of them this much.
_LIVE_SAMPLES, _LIVE_EACH = 400, 2  # At most, between two refreshes; and from one order.
_FIT_EACH, _SAMPLES = 10, sum(CAPACITIES.values())
_LIVE_ROOM = 0.2  # Of the samples that `fit` holds. A retraining starts from a trained ranker, and draws far fewer.


def _finish(steps: Iterator[None]) -> None:
    for _ in steps:
        pass


class Trainer:
    """Counts are exact, and survive `restore`. Training samples are held in memory only, and never enter a patch."""

    def __init__(self, settings: ModelSettings | None = None) -> None:
        self._model = model = Model(settings or ModelSettings())
        self._device = _device(model.settings.device)
        self._rng = np.random.default_rng(model.settings.seed)
        self._graph = Graph(model)
        self._catalogue = Catalogue(self._graph)
        self._counter = EventCounter(self._graph, self._catalogue)
        self._spaces = Spaces(model, self._catalogue, self._device, self._rng)
        self._satisfaction = SatisfactionUpdater(model)
        self._sampler = Sampler(self._catalogue, self._rng, _LIVE_ROOM)
        self._cache_key = object()
        self._described: list[Product] = []
        self._sampler.allowance, self._sampler.per_order = _LIVE_SAMPLES, _LIVE_EACH
        self._published = False

    @property
    def settings(self) -> ModelSettings:
        return self._model.settings

    @classmethod
    def restore(cls, patches: Iterable[Patch], device: str = "cpu") -> Self:
        """From a whole patch and the deltas after it. The whole patch's tensors are kept, and written to."""
        trainer = None
        for patch in map(in_current_layout, patches):
            if patch.whole:
                trainer = cls(replace(settings_of(patch), device=device))
            if trainer is None:
                break
            settings = trainer.settings
            trainer._model.load(patch)
            trainer._model.settings = settings
            trainer._spaces.load(patch.tensors, patch.whole)
            trainer._satisfaction.state.load(patch.tensors)
        if trainer is None:
            raise ValueError("a trainer can only be restored from a whole patch and its deltas")
        trainer._catalogue.reindex()
        trainer._graph.clock.reload()
        for ledger in trainer._counter.ledgers:
            ledger.reindex()
        trainer._sampler.load_weights()
        trainer._published = True
        return trainer

    def fit(
        self, products: Sequence[Product], training_events: Sequence[TrainingEvent], progress: Callable[[str], None]
    ) -> None:
        """Batch training, from training events in time order.

        The later part of the log is replayed as the learner would have met it, so the ranker learns from features
        that knew nothing of what came after them. It uses as many threads as torch is set to.
        """
        with one_thread() as threads:
            self._fit(products, training_events, progress, threads)

    def _fit(
        self,
        products: Sequence[Product],
        training_events: Sequence[TrainingEvent],
        progress: Callable[[str], None],
        threads: int,
    ) -> None:
        model, warm_up = self._model, int(_WARM_UP * len(training_events))
        progress(f"counting {len(training_events):,} events")
        self._described += products
        self._preview_orders([each.event for each in training_events if isinstance(each.event, Order)])
        self._sampler = Sampler(self._catalogue, self._rng, room=1)
        self.learn(training_events[:warm_up])
        self._update_shortlists()
        progress("training the Poincare vectors, the item graph and the user encoder")
        _finish(self._spaces.fit())

        orders = sum(isinstance(training_event.event, Order) for training_event in training_events[warm_up:])
        stages = min(orders // _STAGE_ORDERS + 1, _STAGES)
        refreshes = min((len(training_events) - warm_up) // (stages * _REFRESH_TRAINING_EVENTS) + 1, _REFRESHES)
        edges = np.linspace(warm_up, len(training_events), stages * refreshes + 1).astype(int).tolist()
        self._sampler.per_order = min(3 * _SAMPLES // (orders + 1) + 1, _FIT_EACH)
        for step in range(1, len(edges)):
            if (step - 1) % refreshes == 0:
                progress(f"replaying events from {edges[step - 1]:,} on")
            self._sampler.allowance = 2 * _SAMPLES // len(edges)
            self.learn(training_events[edges[step - 1] : edges[step]])
            self.refresh()
            if step % refreshes == 0:
                _finish(self._spaces.retrain())
        self._sampler.per_order = _LIVE_EACH
        progress("training the ranker")
        self._sampler.close_lists(np.inf)
        self._train_rankers(_FIT, threads)
        progress("finding neighbours")
        # A new item's trial begins when lists are served, however long the log.
        model.nodes.rows["listed_at"][model.nodes.rows["orders"] == 0] = model.shop.rows["now"][0]
        self._graph.stale.rows[:] = True
        self._update_shortlists()
        self._spaces.renew(np.arange(len(model.nodes)))

    def _preview_orders(self, orders: Sequence[Order]) -> None:
        """Types are learned before any order is counted. They go by sales, and by prices that only orders may have."""
        unpriced = {product.item_id for product in self._described if not product.price}
        self._catalogue.rows([product.item_id for product in self._described])
        self._catalogue.foresee_sales(item for order in orders for item in order.items)
        for order in orders:
            if any(order.prices) and not unpriced.isdisjoint(order.items):
                self._catalogue.note_prices(order.items, order.prices)
                unpriced.difference_update(order.items)

    def describe(self, product: Product) -> None:
        self._described.append(product)

    def set_item_vectors(self, item_ids: Sequence[str], vectors: np.ndarray) -> None:
        """The shop's own vectors, one row for each item and of any one width, such as embeddings of their pictures.

        The item encoder reads them in place of a sentence encoder's, so they place an item that has never sold.
        """
        if vectors.ndim != 2 or len(vectors) != len(item_ids) or not np.isfinite(vectors).all():
            raise ValueError(f"item vectors must be {len(item_ids)} rows of finite numbers, one for each item")
        if self.settings.titles:
            raise ValueError("item vectors take the place of the `titles` setting: give one or the other")
        self._apply_descriptions()
        self._spaces.vectors.set_own_vectors(np.array(self._catalogue.rows(item_ids), np.intp), vectors)

    def restock(self, item_id: str, in_stock: bool | None, price: float | None) -> None:
        """Changes an item's stock, price or both, and keeps the rest of what is known of it."""
        self._apply_descriptions()
        self._catalogue.restock(item_id, in_stock, price)

    def retire(self, item_id: str) -> None:
        self._apply_descriptions()
        self._catalogue.retire(item_id)

    def _apply_descriptions(self) -> None:
        if self._described:
            self._catalogue.describe(self._described)
            if self._spaces.extra:
                self._spaces.extra.describe(self._described)
            self._described = []

    def learn(self, training_events: Iterable[TrainingEvent]) -> None:
        """Counts events at once, in any order.

        One that has been learned is ignored. Lists change at the next `refresh`.
        """
        self._apply_descriptions()
        for training_event in training_events:
            event = training_event.event
            if isinstance(event, Click):
                if not self._learn_click(training_event.user_id, event, training_event.before):
                    continue
            elif not self._counter.admit(training_event.user_id, event):
                continue
            elif isinstance(event, Order) and event.items:
                self._learn_order(training_event.user_id, event, training_event.before)
            self._satisfaction.add(training_event)
            if self._spaces.extra:
                self._spaces.extra.add(training_event)
        self._counter.flush()

    def has_learned(self, user_id: str, order: Order) -> bool:
        return self._counter.has_admitted(user_id, order)

    def _learn_click(self, user_id: str, click: Click, before: Visit) -> bool:
        counted = self._counter.count_click(user_id, click, before)
        if counted and self._sampler.wants(click) and before.is_until(click.ts):
            self._sampler.click(user_id, click, before, self._order_rows(before.past))
        return counted

    def _learn_order(self, user_id: str, order: Order, before: Visit) -> None:
        rows, others = [*filter(None, dict.fromkeys(self._catalogue.products(order.items)))], before.past.orders
        if shared := is_shared(user_id, [other.ts for other in others]):
            before = Visit(order.ts, Past(caches={}))
        history = self._order_rows(before.past)
        # A late order is counted like any other, but makes no sample: its shopper's state already knows what came next.
        if before.is_until(order.ts) and not _is_repeat(order, others):
            self._sampler.order(user_id, order, before, history)
        self._catalogue.note_sale(order.items, order.prices)
        if shared:
            rows = self._counter.count_guest_order(user_id, order, rows, others)
        else:
            rows = self._counter.count_order(user_id, order, rows, history)
        earlier = [packed for packed, other in zip(history.packed, history.orders, strict=True) if other.ts <= order.ts]
        profile = tuple(profile_buckets(before.past.profile)) if before.past.profile else ()
        if rows:
            views = self._views_before(order, before)
            self._spaces.baskets.add(
                Basket(user_id, pack(order.ts, rows), tuple(earlier[1 - TOKENS :]), profile, views)
            )

    def _views_before(self, order: Order, before: Visit) -> tuple[int, ...]:
        """The rows of the latest things that the shopper looked at that day and did not buy."""
        viewed = (view for view in before.views[-2 * EARLIER_VIEWS :] if 0 <= order.ts - view.ts <= DAY_MS)
        row_of = self._model.names.rows.get
        return tuple(row_of(view.item_id, 0) for view in viewed if view.item_id not in order.items)[-EARLIER_VIEWS:]

    def _order_rows(self, past: Past) -> OrderRows:
        found = order_rows(past.orders, self._model.names, past.caches.get(self._cache_key, NO_ORDERS))
        past.caches[self._cache_key] = found
        return found

    def _update_shortlists(self) -> np.ndarray:
        """Returns the nodes that had changed."""
        self._apply_descriptions()
        self._satisfaction.refresh()
        stale = self._graph.stale
        if len(rows := np.flatnonzero(stale.rows)):
            update_shortlists(self._model, rows)
            stale.put(rows, False)
        return rows

    @one_thread()
    def refresh(self) -> None:
        """The fast step, which costs what is new: shortlists, Poincare vectors, and the vectors of new items."""
        if len(rows := self._update_shortlists()):
            self._spaces.refresh(rows)
        self._sampler.allowance = _LIVE_SAMPLES

    def retrain(self) -> None:
        """The slow step: the network and the ranker, for a bounded number of steps. Either is undone if worse."""
        self.refresh()
        with one_thread() as threads:
            _finish(self._spaces.retrain())
            self._train_rankers(_RETRAIN, threads)
            self._end_retraining()

    def retraining(self) -> Iterator[None]:
        """`retrain` a little at a time. Between its steps the trainer may learn, refresh and give out patches."""
        steps = self._retraining()
        while True:
            with one_thread():
                if next(steps, True):
                    return
            yield

    def _retraining(self) -> Iterator[None]:
        yield from self._spaces.retrain()
        for number, training in enumerate(self._ranker_trainings(_RETRAIN)):
            self._adopt_ranker(number, (yield from training))
        self._end_retraining()

    def _end_retraining(self) -> None:
        self._satisfaction.refresh()
        self._catalogue.review_types()
        if len(freed := sweep(self._graph)):
            self._catalogue.reindex()
            for holder in (self._sampler, self._spaces, self._satisfaction):
                holder.drop(freed)

    def _train_rankers(self, schedule: Schedule, threads: int) -> None:
        for number, weights in enumerate(side_by_side(list(self._ranker_trainings(schedule)), threads)):
            self._adopt_ranker(number, weights)

    def _ranker_trainings(self, schedule: Schedule) -> Iterator[Generator[None, None, Weights | None]]:
        for number, intent in enumerate(INTENTS) if self.settings.uses("ranker") else ():
            trained = self._model.ranker_layers.rows["last"][number].any()
            own = schedule if trained else _FIT._replace(most_steps=schedule.most_steps)
            samples, rng = self._sampler.samples[intent], self._rng.spawn(1)[0]
            yield train_ranker(self._model, number, samples, own, self._device, rng)

    def _adopt_ranker(self, intent: int, weights: Weights | None) -> None:
        if weights:
            store_weights(self._model, intent, *weights)
            self._sampler.load_weights()

    def forget(self, user_id: str) -> None:
        """Drops a shopper's samples and ledger entries. What they added to shared counts and weights stays."""
        self._counter.forget(user_id)
        self._sampler.forget(user_id)
        self._spaces.baskets.forget(user_id)
        self._satisfaction.forget(user_id)
        if self._spaces.extra:
            self._spaces.extra.forget(user_id)

    def tally(self) -> dict[str, float]:
        """What has been taken in. It does not depend on the order of the events."""
        shop = self._model.shop.rows[0]
        return {name: float(shop[name]) for name in ("orders", "lines", "refunds", "checksum")}

    def patch(self) -> Patch | None:
        """What has changed since the last patch or snapshot: everything, the first time."""
        patch = self._dump(whole=False) if self._published else self.snapshot()
        return patch if patch.tensors else None

    def snapshot(self) -> Patch:
        return deepcopy(self.view())

    def view(self) -> Patch:
        """A snapshot in the trainer's own memory: for writing out at once, before the trainer is used again."""
        return self._dump(whole=True)

    def _dump(self, whole: bool) -> Patch:
        self._apply_descriptions()
        self._satisfaction.refresh()
        self._spaces.vectors.read_titles()
        stale = self._graph.stale
        stale.changed |= stale.rows
        self._model.nodes.changed |= stale.rows
        self._published = True
        tensors = self._spaces.dump(whole) | self._satisfaction.state.dump(whole)
        patch = self._model.dump(whole)
        return patch._replace(tensors=patch.tensors | tensors)


def _is_repeat(order: Order, others: Sequence[Order]) -> bool:
    """Whether the shopper has just placed the same order. A bot would otherwise fill the ranker's samples."""
    return any(other.items == order.items and order.ts - other.ts < PERIOD_MS for other in others)


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"torch can't train on device {name!r}: {str(error).splitlines()[0]}") from error
