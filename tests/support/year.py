"""A grocer's year with the learner on, and the things that ordinarily go wrong in one.

The learner, its gate, the model store and a worker's model are the real ones. A list stands in for the topics.
"""

import asyncio
import itertools
import random
import shutil

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Product
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.engine.items import teach_item
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.offline.train import save, train
from sidecart.streams.runtime.model_follower import ModelFollower
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
from sidecart.streams.store.versions import ModelStore, Superseded
from tests.support.events import cart, other, purchase, view
from tests.support.learning import HOUR, MINUTE, day, picks
from tests.support.reference import parsed

TAXONOMY = {
    "pasta": "Food > Food Items > Pasta & Noodles",
    "wine": "Food > Beverages > Alcoholic Beverages > Wine",
    "coffee": "Food > Beverages > Coffee",
    "filters": "Home & Garden > Kitchen & Dining > Kitchen Appliance Accessories > Coffee Filters",
    "cereal": "Food > Food Items > Grains, Rice & Cereal > Cereal & Granola",
    "milk": "Food > Beverages > Milk",
    "sausages": "Food > Food Items > Meat, Seafood & Eggs > Meat",
    "charcoal": "Home & Garden > Fireplace & Wood Stove Accessories > Firewood & Fuel",
    "torch": "Hardware > Tools > Flashlights & Headlamps",
    "batteries": "Electronics > Electronics Accessories > Power > Batteries",
    "shampoo": "Health & Beauty > Personal Care > Hair Care > Shampoo & Conditioner",
    "towel": "Home & Garden > Linens & Bedding > Towels > Bath Towels & Washcloths",
    "nappies": "Baby & Toddler > Diapering > Diapers",
    "cream": "Health & Beauty > Personal Care > Cosmetics > Skin Care",
    "bananas": "Food > Food Items > Fruits & Vegetables > Fresh & Frozen Fruits",
    "soap": "Home & Garden > Household Supplies > Household Cleaning Supplies",
    "candles": "Home & Garden > Decor > Home Fragrances > Candles",  # Never sold.
    "tea": "Food > Beverages > Tea & Infusions",
    "honey": "Food > Food Items > Condiments & Sauces > Honey",
}
PLANTED = {
    "pasta": "wine",
    "coffee": "filters",
    "cereal": "milk",
    "sausages": "charcoal",
    "torch": "batteries",
    "shampoo": "towel",
    "nappies": "cream",
}
STAPLES = ("bananas", "soap")  # In many orders, whatever else is.
NEW_PAIRING = {"tea": "honey"}  # These two kinds are launched in the last week.
BRANDS, SHOPPERS, WEEKLY_ORDERS = 3, 300, 100


def items_of(*kinds):
    return [f"{kind}-{brand}" for kind in kinds for brand in range(BRANDS)]


def kind_of(item_id):
    return item_id.partition("-")[0]


class Topics:
    """What has been sent: shoppers' events in order of arrival, and each item's latest entry or None."""

    def __init__(self):
        self.events, self.catalogue = [], {}


class Learner:
    """Drives `Releases` as runtime/learner.py does. `positions` has, by version id, how many events went into it."""

    def __init__(self, settings, topics, positions):
        self.releases, self.topics, self.positions = Releases(settings), topics, positions
        self.position = positions.get(self.releases.head.id, 0)
        self.shoppers, self.taught = Shoppers(), {}
        context = Intake(self.shoppers.__getitem__)
        for event in topics.events[: self.position]:
            context.apply(event)

    def read(self):
        for item_id, entry in self.topics.catalogue.items():
            if (item_id, entry) not in self.taught.items():
                teach_item(self.releases.trainer, item_id, entry)
        self.taught = dict(self.topics.catalogue)
        intake = Intake(self.shoppers.__getitem__, training_events=[])
        for event in self.topics.events[self.position :]:
            intake.apply(event)
        self.releases.learn(intake.training_events)
        for shopper in intake.erased:
            self.releases.forget(shopper.user_id)
        self.position = len(self.topics.events)

    def publish(self, retrain):
        if patch := self.releases.prepare(last=retrain):
            self.releases.publish(patch, {}, [])
            self.positions[self.releases.head.id] = self.position


class Year:
    def __init__(self, folder, seed):
        self.rng, self.folder, self.store = random.Random(seed), folder, folder / "model"
        self.settings, self.topics, self.positions = Settings(model=str(self.store)), Topics(), {}
        self.today, self.order_ids, self.sent, self.taxonomy = 0, itertools.count(), [], dict(TAXONOMY)
        self.lists = ListMaker(10, "auto")
        self.describe(items_of(*PLANTED, *PLANTED.values(), *STAPLES, "candles"))
        self.send(self.trade(-28, 28, 4 * WEEKLY_ORDERS))
        self.train_into(self.store)
        shutil.copytree(self.store, folder / "backup")
        self.follower = ModelFollower(self.settings, self.lists)
        self.restart_learner()
        self.mishaps = [
            *(self.wrong_dates, self.runaway_browser, self.backfill, self.resend, self.publish_sorted_by_customer),
            *(self.sell_out, self.retire_and_restore, self.rename_categories, self.closed_for_a_month, self.sale_day),
            *(self.guest_checkout, self.shared_till, self.ordering_bot, self.crawler, self.erasures),
            *(self.restart_learner, self.kill_learner, self.delete_store, self.restore_backup),
        ]

    def run(self, weeks=48):
        """Gives what was wrong with the lists, week by week. Every mishap happens at least once.

        A swap trains a model, which costs as much as a season of the rest, so it happens just once.
        """
        plan = [self.swap_store, *self.mishaps, *self.rng.choices(self.mishaps, k=weeks // 5)]
        plan += [self.nothing] * (weeks - len(plan))
        self.rng.shuffle(plan)
        problems = []
        for week, mishap in enumerate(plan, 1):
            mishap()
            self.settle()
            problems += [f"week {week}, at {mishap.__name__}: {problem}" for problem in self.check(PLANTED)]
            self.send(self.trade(self.today, 7, WEEKLY_ORDERS))
            self.today += 7
            self.settle(retrain=week % 12 == 0)
            problems += [f"week {week}, after {mishap.__name__}: {problem}" for problem in self.check(PLANTED)]
            self.describe(self.topics.catalogue)  # The weekly feed, which brings back what was sold out.
            if week % 8 == 4:
                shutil.rmtree(self.folder / "backup")
                shutil.copytree(self.store, self.folder / "backup")
        self.describe(items_of(*NEW_PAIRING, *NEW_PAIRING.values()))
        for today in range(self.today, self.today + 4):
            self.send([*self.trade(today, 1, WEEKLY_ORDERS // 7), *self.trade(today, 1, 10, NEW_PAIRING)])
            self.settle()
        return problems + [f"at the end: {problem}" for problem in self.check(PLANTED | NEW_PAIRING)]

    def check(self, pairings):
        """An anchor's list starts with its partner's kind, and holds nothing that is not on sale."""
        on_sale = {item_id for item_id, entry in self.topics.catalogue.items() if entry and entry.in_stock}
        for kind, partner in pairings.items():
            for anchor in items_of(kind):
                listed = [pick.item_id for pick in picks(self.lists.model.recommender, anchor)]
                if on_sale & set(items_of(partner)) and [*map(kind_of, listed[:1])] != [partner]:
                    yield f"{anchor} gets {listed[:3]}"
                if unsellable := set(listed) - on_sale:
                    yield f"{anchor} gets {sorted(unsellable)}, which can't be bought"

    def orders_sent(self):
        return len({(event["user_id"], event["order_id"]) for event in self.sent if event["type"] == "purchase"})

    def trade(self, first_day, days, orders, pairings=PLANTED, user=None):
        """Shoppers compare two brands, put their own in the cart, and mostly buy its partner too."""
        rng, events = self.rng, []
        for n in range(orders):
            who, ts = rng.randrange(SHOPPERS), day(first_day + days * n / orders)
            shopper, basket = user or f"shopper{who}", []
            for kind in rng.sample(list(pairings), min(rng.randint(1, 2), len(pairings))):
                basket.append(f"{kind}-{who % BRANDS}")
                if rng.random() < 0.8:
                    basket.append(rng.choice(items_of(pairings[kind])))
            basket += [rng.choice(items_of(staple)) for staple in STAPLES if rng.random() < 0.4]
            if rng.random() < 0.5:
                compared = rng.choice(items_of(kind_of(basket[0])))
                events += [view(shopper, compared, ts - 3 * MINUTE), view(shopper, basket[0], ts - 2 * MINUTE)]
                events.append(cart(shopper, basket[0], ts - MINUTE, event_id=f"cart-{ts}"))
            if basket := [
                item_id for item_id in basket if (entry := self.topics.catalogue[item_id]) and entry.in_stock
            ]:
                events.append(purchase(shopper, order_id := f"o{next(self.order_ids)}", basket, ts))
                if rng.random() < 0.02:
                    events.append(other("refund", shopper, ts + HOUR, order_id=order_id))
        return events

    def send(self, events):
        events = list(events)
        self.sent += events
        self.topics.events += parsed(events)

    def describe(self, item_ids, in_stock=True):
        for item_id in list(item_ids):
            path = tuple(self.taxonomy[kind_of(item_id)].split(" > "))
            self.set_entry(item_id, Product(item_id, item_id, path, brand=f"brand{item_id[-1]}", in_stock=in_stock))

    def set_entry(self, item_id, entry):
        self.topics.catalogue[item_id] = entry
        self.lists.stock(item_id, entry)

    def settle(self, retrain=False):
        """Until the learner has published all that was sent, and the worker has followed."""
        self.learner.read()
        try:
            self.learner.publish(retrain)
        except Superseded:
            self.restart_learner()
            self.learner.read()
            self.learner.publish(retrain)
        asyncio.run(self.follower.poll())

    def train_into(self, store):
        """On an export of the latest events. A learner then reads the topics from their start."""
        log = [*filter(None, self.topics.catalogue.values()), *self.topics.events[-800:]]
        save(train(log, ModelSettings(), lambda step: None), ModelStore(str(store)))

    def some_items(self, share):
        return self.rng.sample(list(self.topics.catalogue), int(share * len(self.topics.catalogue)))

    def nothing(self):
        pass

    def wrong_dates(self):
        """A till whose clock is years out, one way and then the other."""
        for first_day in (self.today - 2900, self.today + 2000):
            self.send(self.trade(first_day, 1, 10, user="wrong-clock"))

    def runaway_browser(self):
        self.send(view("token", f"made-up-{n}", day(self.today + n)) for n in range(440))

    def backfill(self):
        self.send(self.trade(-450, 420, 5 * WEEKLY_ORDERS))

    def resend(self):
        self.send(self.rng.sample(self.sent, 800))

    def publish_sorted_by_customer(self):
        self.send(sorted(self.sent[-1500:], key=lambda event: event["user_id"]))

    def sell_out(self):
        self.describe(self.some_items(0.3), in_stock=False)

    def retire_and_restore(self):
        for item_id in (retired := self.some_items(0.5)):
            self.set_entry(item_id, None)
        self.settle()
        self.describe(retired)

    def rename_categories(self):
        """The new entries reach the learner in several parts."""
        self.taxonomy = {kind: f"{path} {self.today}" for kind, path in self.taxonomy.items()}
        for _ in range(2):
            self.describe(self.some_items(0.4))
            self.settle()
        self.describe(self.topics.catalogue)

    def closed_for_a_month(self):
        self.today += 30

    def sale_day(self):
        self.send(self.trade(self.today, 0.01, 3 * WEEKLY_ORDERS))

    def guest_checkout(self):
        self.send(self.trade(self.today - 7, 7, WEEKLY_ORDERS, user="guest"))

    def shared_till(self):
        self.send(self.trade(self.today - 7, 7, 2 * WEEKLY_ORDERS, user="till-7"))

    def ordering_bot(self):
        basket = [self.rng.choice(items_of(kind)) for kind in self.rng.sample(list(PLANTED), 2)]
        bot, ts = f"bot{self.today}", day(self.today)
        self.send(purchase(bot, f"o{n}", basket, ts + 1000 * n) for n in range(500))

    def crawler(self):
        pages = self.rng.choices(list(self.topics.catalogue), k=1000)
        self.send(view(f"crawler{self.today}", page, day(self.today) + 500 * n) for n, page in enumerate(pages))

    def erasures(self):
        for leaver in (f"leaver{self.today}-{n}" for n in range(10)):
            self.send([*self.trade(self.today - 7, 6, 3, user=leaver), other("erase", leaver, day(self.today))])

    def restart_learner(self):
        self.learner = Learner(self.settings, self.topics, self.positions)

    def kill_learner(self):
        """It has learned events that it never publishes."""
        self.send(self.trade(self.today - 1, 1, 30))
        self.learner.read()
        self.restart_learner()

    def delete_store(self):
        shutil.rmtree(self.store)
        self.send(self.trade(self.today - 1, 1, 5))

    def restore_backup(self):
        shutil.rmtree(self.store)
        shutil.copytree(self.folder / "backup", self.store)

    def swap_store(self):
        self.train_into(self.folder / "next")
        shutil.rmtree(self.store)
        (self.folder / "next").rename(self.store)
