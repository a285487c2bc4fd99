"""Events through the engine into a trainer, and what a worker then holds. No broker and no store.

This is the only place where the counting tests look inside a model. They see items' counts, by id.
"""

import random
from copy import deepcopy

import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import DAY_MS, Past, Product, Query, Visit
from sidecart.models.trainer import Trainer
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.offline.training_events import training_events_from
from tests.support.events import purchase
from tests.support.reference import parsed

MINUTE, HOUR = 60_000, 3_600_000
PAIR_SHOP_DAYS = 20
PAIRINGS = {f"a{n}": f"b{n}" for n in range(100)}

_SUMS = ("orders", "shoppers", "repeats", "log_gaps", "squared_log_gaps", "order_lines", "clicks", "satisfaction")
_HALF_LIVES = {"sales_2d": 2, "sales_12d": 12, "sales_60d": 60, "clicks_2d": 2, "clicks_12d": 12}
_LINK_SUMS = ("orders", "shoppers", "close", "viewed", "after")


def day(number):
    """A `ts` for tests.support.events. Day 0 is years ago, since an event from the future is refused."""
    return round((number - 3000) * DAY_MS)


def paired_orders(count, first_day, days, pairings=PAIRINGS, name="recent"):
    """Evenly spaced orders that take the pairings in turn, from shoppers who order three times on average."""
    rng, pairs = random.Random(name), list(pairings.items())
    return [
        purchase(
            f"{name}-shopper{rng.randrange(count // 3)}",
            f"{name}{n}",
            pairs[n % len(pairs)],
            day(first_day + days * n / count),
        )
        for n in range(count)
    ]


def pair_shop_orders():
    """Item aN is always bought with bN. There is no catalogue, and the orders end on day 0."""
    return paired_orders(3000, -PAIR_SHOP_DAYS, PAIR_SHOP_DAYS)


def picks(recommender, *anchors, count=10):
    """The list for a stranger, at the time where the model's log ends."""
    return recommender.recommend([Query(anchors, Visit(recommender.now, Past()))], count)[0]


def unserved(recommender, pairings):
    """The anchors whose list does not start with their partner, each with what it does start with."""
    firsts = {anchor: [pick.item_id for pick in picks(recommender, anchor)[:1]] for anchor in pairings}
    return {anchor: first for anchor, first in firsts.items() if first != [pairings[anchor]]}


def about(counts):
    """For comparing counts that may differ by rounding."""
    return pytest.approx(counts, rel=2e-3, abs=2e-3)


class LearningShop:
    """A learner's shopper state and trainer, and a recommender that follows the trainer's patches."""

    def __init__(self, **settings):
        self.trainer, self.recommender = Trainer(ModelSettings(**settings)), Recommender()
        self.shoppers, self.patches = Shoppers(), []

    def send(self, events):
        """In the order given, as the learner reads them from the topics."""
        intake = Intake(self.shoppers.__getitem__, training_events=[])
        for entry in parsed(events):
            if isinstance(entry, Product):
                if intake.training_events:  # Entries that follow one another reach the model together.
                    self.trainer.learn(intake.training_events)
                    intake.training_events.clear()
                self.trainer.describe(entry)
            else:
                intake.apply(entry)
        self.trainer.learn(intake.training_events)
        for shopper in intake.erased:
            self.trainer.forget(shopper.user_id)
        return self.refresh()

    def train(self, events):
        """As `sidecart train` reads files: in time order, and leaving the learner with no shopper state."""
        self.trainer.fit(*training_events_from(parsed(events)), lambda step: None)
        return self.refresh().restart(keep_state=False)

    def refresh(self):
        self.trainer.refresh()
        if patch := self.trainer.patch():
            self.patches.append(deepcopy(patch))
            self.recommender.apply(patch)
        return self

    def retrain(self):
        self.trainer.retrain()
        return self.refresh()

    def restart(self, keep_state=True):
        self.trainer = Trainer.restore(deepcopy(self.patches))
        self.shoppers = self.shoppers if keep_state else Shoppers()
        return self

    def copy(self):
        other = LearningShop()
        other.patches, other.shoppers = self.patches.copy(), deepcopy(self.shoppers)
        for patch in deepcopy(self.patches):
            other.recommender.apply(patch)
        return other.restart()

    def listed(self, *anchors, count=10):
        return [pick.item_id for pick in picks(self.recommender, *anchors, count=count)]

    def unserved(self, pairings=PAIRINGS):
        return unserved(self.recommender, pairings)

    def counts(self, *fields):
        """These counts, or all, as they stand now. Those that are zero are included.

        An item's is under (item, field), and a pair's under (item, partner, field).
        """
        model = self.recommender._model
        names, shop, found = model.names.names, model.shop.rows[0], {}
        for item, node in zip(names, model.nodes.rows, strict=False):
            if not isinstance(item, str) or node["level"]:
                continue
            found |= {(item, field): float(node[field]) for field in _SUMS}
            for field, half_life in _HALF_LIVES.items():
                found[item, field] = float(node[field]) * 2 ** ((float(node["decayed_to"]) - shop["now"]) / half_life)
            for slot in range(node["link_start"], node["link_start"] + node["link_slots"]):
                if partner := names[model.partners.rows[slot]]:
                    link = model.links.rows[slot]
                    found |= {(item, partner, field): float(link[field]) for field in _LINK_SUMS}
                    found[item, partner, "recent"] = float(link["recent"]) * shop["landmark_decay"]
        return {key: value for key, value in found.items() if not fields or key[-1] in fields}
