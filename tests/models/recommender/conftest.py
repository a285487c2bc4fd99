import random

import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Click, EngagementFact, Order, Past, Product, Query, RefundFact, TrainingEvent, Visit
from sidecart.models.trainer import Trainer

HOUR = 3_600_000
PAIRS = {"pasta": "sauce", "chips": "salsa", "coffee": "filters", "cereal": "milk", "hotdog": "buns", "gin": "tonic"}


class Shop:
    """Events in time order, a trainer that hears them, and a recommender that follows its patches."""

    def __init__(self, **settings):
        self.trainer, self.recommender = Trainer(ModelSettings(**settings)), Recommender()
        self.now, self.training_events, self.patches, self.products = 1_700_000_000_000, [], [], []
        self.orders, self.clicks, self.caches, self.heard = {}, {}, {}, 0
        self.refunds, self.ratings = {}, {}

    def visit(self, user, cart=()):
        clicks = self.clicks.get(user, ())
        views, moves = (tuple(c for c in clicks if (c.kind == "view") == viewing) for viewing in (True, False))
        orders, refunds, ratings = (log.get(user, ()) for log in (self.orders, self.refunds, self.ratings))
        past = Past(orders, refunds, caches=self.caches.setdefault(user, {}), engagements=ratings)
        return Visit(self.now, past, views, moves, tuple(cart))

    def refund(self, user, item):
        self.refunds[user] = (*self.refunds.get(user, ()), RefundFact(self.now, "r", self.orders[user][-1].id, (item,)))

    def rate(self, user, item, stars):
        self.ratings[user] = (*self.ratings.get(user, ()), EngagementFact(self.now, "e", item, "rating", stars))

    def buy(self, user, *items, after=60_000, ts=None):
        self.now += after
        order = Order(ts or self.now, f"o{len(self.training_events)}", items, (1.0,) * len(items), (0.0,) * len(items))
        self.training_events.append(TrainingEvent(user, order, self.visit(user)))
        self.orders[user] = (*self.orders.get(user, ())[-199:], order)

    def click(self, user, kind, item, cart=()):
        self.now += 5000
        self.training_events.append(TrainingEvent(user, click := Click(self.now, kind, item), self.visit(user, cart)))
        self.clicks[user] = (*self.clicks.get(user, ()), click)

    def describe(self, item, kind=None, **fields):
        kind = kind or item.partition("-")[0]
        self.products.append(Product(item, **{"title": item, "category": ("food", kind, kind), **fields}))
        self.trainer.describe(self.products[-1])

    def groceries(self, orders=500):
        """Each regular keeps to one of each kind's four items, and nearly everyone buys bananas."""
        rng = random.Random(0)
        for item in ["bananas", *(f"{kind}-{n}" for pair in PAIRS.items() for kind in pair for n in range(4))]:
            self.describe(item)
        for _ in range(orders):
            who, firsts = rng.randrange(60), rng.sample(list(PAIRS), rng.randint(1, 2))
            seconds = [f"{PAIRS[first]}-{who % 4}" for first in firsts if rng.random() < 0.8]
            bananas = ["bananas"] * (rng.random() < 0.9)
            self.buy(
                f"regular{who}",
                *(f"{first}-{rng.randrange(4)}" for first in firsts),
                *seconds,
                *bananas,
                after=4 * HOUR,
            )
        return self

    def refresh(self, retrain=False):
        self.trainer.learn(self.training_events[self.heard :])
        self.trainer.retrain() if retrain else self.trainer.refresh()
        return self.publish()

    def fit(self):
        self.trainer.fit(self.products, self.training_events, lambda step: None)
        return self.publish()

    def publish(self):
        self.heard = len(self.training_events)
        if patch := self.trainer.patch():
            self.patches.append(patch)
            self.recommender.apply(patch._replace(tensors={name: t.copy() for name, t in patch.tensors.items()}))
        return self

    def picks(self, *anchors, user="stranger", cart=(), **options):
        return self.recommender.recommend([Query(anchors, self.visit(user, cart))], **options)[0]

    def shown(self, *anchors, **options):
        return [pick.item_id for pick in self.picks(*anchors, **options)]


@pytest.fixture
def make_shop():
    return Shop


@pytest.fixture
def empty():
    return Shop()


@pytest.fixture
def counted():
    """Nothing trained: lists come from the counts and the prior."""
    return Shop().groceries().refresh()


@pytest.fixture(scope="session")
def fitted():
    return Shop().groceries().fit()


@pytest.fixture
def learned(fitted):
    """A copy of `fitted` that a test may change."""
    shop = Shop()
    shop.now, shop.training_events, shop.orders = fitted.now, fitted.training_events.copy(), fitted.orders.copy()
    whole = fitted.patches[0]
    shop.trainer = Trainer.restore([whole._replace(tensors={name: t.copy() for name, t in whole.tensors.items()})])
    shop.patches.append(whole)
    shop.recommender.apply(shop.trainer.snapshot())
    return shop.publish()


@pytest.fixture(params=["counted", "learned"])
def grocer(request):
    return request.getfixturevalue(request.param)
