"""The model that `sidecart.fit` and `sidecart.load` return."""

import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sidecart.models.patch import Patch
from sidecart.models.shop import Intent, Order, Pick, Product, Repeats
from sidecart.streams.api.arguments import Moment, ShopId, cart_of, id_of, list_options, listed, time_of
from sidecart.streams.api.item_vectors import read_item_vectors
from sidecart.streams.api.tables import InputTables, Tables, log
from sidecart.streams.engine.explanation import Explainer, Explanation
from sidecart.streams.engine.intake import Request, latest_request
from sidecart.streams.engine.queries import cart_query, view_query
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.merchandising.policies import ListOptions
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.offline.spill import Timeline
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore

if TYPE_CHECKING:
    from sidecart.models.trainer import Trainer
    from sidecart.streams.evaluation.report import Evaluation

MOST_PROBES = 20_000


class TrainedModel:
    """A model with its shoppers, catalogue and rules. Its lists are those that a worker would make from the same.

    Get one from `sidecart.fit` or `sidecart.load`. It is not thread-safe.
    """

    def __init__(
        self,
        engine: Simulation,
        settings: Settings,
        history: Iterable[Event | Product],
        for_training: Sequence[Patch] = (),
    ) -> None:
        """An engine with no trainer gets one from `for_training`, when one is first needed."""
        self._engine, self._settings, self._for_training = engine, settings, for_training
        self._events = Timeline()  # All that it was given. `evaluate` counts its baselines from them.
        self._latest_ts: int | None = None
        self._stranger = Shopper("")
        engine.report = log.warning
        engine.recall(self._noted(history))

    def recommend(
        self,
        cart: Iterable[ShopId] | None = None,
        user_id: ShopId | None = None,
        *,
        item_id: ShopId | None = None,
        intent: Intent | None = None,
        placement: str | None = None,
        count: int | None = None,
        repeats: Repeats | None = None,
        min_chance: float | None = None,
        exclude: Iterable[ShopId] = (),
        ts: Moment | None = None,
    ) -> list[Pick]:
        """What goes with this `cart` (oldest item first), or with the `item_id` on a product page, best first.

        With neither, it is the list that answers the shopper's latest event. Each item has `item_id`, `score`,
        `chance`, `reason` and `because`. `intent`, `count`, `repeats` and `min_chance` default to those of the
        `placement` or the settings, and `ts` to the end of the events that the model has learned. Asking changes
        nothing.
        """
        options = list_options(count, repeats, intent, min_chance, exclude)
        return self._answer([self._request(cart, user_id, item_id, time_of(ts), placement)], options)[0]

    def recommend_many(
        self,
        carts: Iterable[Iterable[ShopId]],
        user_ids: Iterable[ShopId | None] | None = None,
        *,
        intent: Intent | None = None,
        placement: str | None = None,
        count: int | None = None,
        repeats: Repeats | None = None,
        min_chance: float | None = None,
        exclude: Iterable[ShopId] = (),
        ts: Moment | None = None,
    ) -> list[list[Pick]]:
        """What `recommend` gives for each cart, but faster. `user_ids` has one id for each, or None for a stranger."""
        carts, now = listed(carts, "carts", '[["pasta"], ["gin", "limes"]]'), time_of(ts)
        users = [None] * len(carts) if user_ids is None else listed(user_ids, "user_ids", '["u1", None]')
        if len(users) != len(carts):
            raise SidecartError(f"there are {len(carts)} carts but {len(users)} user_ids")
        requests = (self._request(cart, user, None, now, placement) for cart, user in zip(carts, users, strict=True))
        return self._answer(requests, list_options(count, repeats, intent, min_chance, exclude))

    def explain(
        self,
        item: ShopId,
        cart: Iterable[ShopId] | None = None,
        user_id: ShopId | None = None,
        *,
        item_id: ShopId | None = None,
        intent: Intent | None = None,
        placement: str | None = None,
        count: int | None = None,
        repeats: Repeats | None = None,
        min_chance: float | None = None,
        exclude: Iterable[ShopId] = (),
        ts: Moment | None = None,
    ) -> Explanation:
        """Why `item` is where it is in the list that `recommend` gives for the other arguments, or what kept it out."""
        options = list_options(count, repeats, intent, min_chance, exclude)
        request = self._request(cart, user_id, item_id, time_of(ts), placement)
        return Explainer(self._engine.lists, request, options).explain(id_of(item, "item"))

    def update(self, events: Tables = None, catalogue: Tables = None, *, item_vectors: Any = None) -> Self:
        """Learns more events, and takes in new or changed items, as the learner and the workers would.

        Events that it has had before are skipped. If a table can't be read, nothing is changed.
        """
        from sidecart.streams.offline.train import teach_vectors

        trainer, products, timeline = self._trainer(), [], Timeline()
        vectors = read_item_vectors(item_vectors, trainer.settings)
        for entry in InputTables(events, catalogue, self._settings.input).read():
            if isinstance(entry, Product):
                products.append(entry)
            else:
                timeline.add(entry)
        self._engine.learn(self._noted(chain(products, timeline)))
        if vectors:  # Last, since only now does the model know every item.
            teach_vectors(trainer, vectors, lambda item: bool(self._engine.lists.model.recommender.product(item)))
            self._engine.learn(())
        return self

    def evaluate(
        self, events: Tables, *, intent: Intent | None = None, count: int | None = None, probes: int = MOST_PROBES
    ) -> "Evaluation":
        """Scores the model as it is on events later than all that it has had, beside three baselines. Print the result.

        The model learns nothing from them. As in `sidecart evaluate`, rules are not applied.
        """
        from sidecart.streams.evaluation.holdout import EvaluationPlan, evaluate_from

        list_options(count, intent=intent)
        _, training_events = training_events_from(
            chain(self._events, InputTables(events, None, self._settings.input).read()),
            log.debug,
            self._settings.cart_days,
        )
        split = bisect_right(
            training_events, max(self._now, self._latest_ts or 0), key=lambda training_event: training_event.event.ts
        )
        if split == len(training_events):
            raise SidecartError(
                "there is nothing to evaluate on: no event is later than those that the model has had. "
                "To train and test on one log, use sidecart.evaluate"
            )
        learned = (training_event.event for training_event in training_events)
        sold = {item for order in learned if isinstance(order, Order) for item in order.items}
        products = list(map(self._engine.lists.model.product, sold))
        plan = EvaluationPlan(count or self._settings.count, True, probes, intent or self._settings.intent)
        return evaluate_from(products, training_events, split, lambda _: self._trainer(), plan, log.info)

    def save(self, model: str | Path) -> str:
        """Writes a new version to this model store, as `sidecart train` does, and returns its name, such as "v1".

        Workers that follow the store will take it up. It holds no shopper, and no rule.
        """
        from sidecart.streams.offline.train import save

        return save(self._trainer(), ModelStore(str(model))).name

    @property
    def _now(self) -> int:
        return self._engine.lists.model.recommender.now

    def _trainer(self) -> "Trainer":
        if self._engine.trainer is None:
            from sidecart.models.trainer import Trainer  # It brings torch, which serving does not need.

            self._engine.trainer = Trainer.restore(self._for_training, self._settings.learning.device)
            self._for_training = ()
        return self._engine.trainer

    def _noted(self, entries: Iterable[Event | Product]) -> Iterator[Event | Product]:
        """Passes entries on, and keeps the events among them."""
        for entry in entries:
            if isinstance(entry, Event):
                self._events.add(entry)
                self._latest_ts = max(self._latest_ts or 0, entry.fact.ts)
            yield entry

    def _shopper(self, user_id: ShopId | None) -> Shopper:
        if user_id is None:
            return self._stranger
        if self._latest_ts is None:
            message = "this model knows no shopper, so its lists are not personal: give sidecart.load a history"
            warnings.warn(message, stacklevel=2)
        self._engine.shoppers.between_events()  # Or every shopper who was ever asked about would stay in memory.
        return self._engine.shoppers.find(id_of(user_id, "user_id"))

    def _request(
        self,
        cart: Iterable[ShopId] | None,
        user_id: ShopId | None,
        item_id: ShopId | None,
        ts: int | None,
        placement: str | None,
    ) -> Request:
        if cart is not None and item_id is not None:
            raise SidecartError("give a cart or an item_id, not both")
        shopper, now = self._shopper(user_id), self._now if ts is None else ts
        cart_days = self._settings.cart_days
        if item_id is not None:
            query = view_query(shopper, now, id_of(item_id, "item_id"), cart_days)
        elif cart is not None:
            query = cart_query(shopper, now, cart_of(cart), cart_days)
        else:
            types = self._engine.lists.answered_events(placement)
            if (request := latest_request(shopper, cart_days, placement, types)).query:
                return request
            query = cart_query(shopper, now, None, cart_days)
        return Request(shopper.user_id, query, None, placement)

    def _answer(self, requests: Iterable[Request], options: ListOptions) -> list[list[Pick]]:
        return [made.items if made else [] for made in self._engine.lists.answer_each(requests, options)]
