"""Two workers and the learner under a seeded series of faults. The seed fixes events and faults, but not timing."""

import random
import shutil
import signal
import time

from kafka.admin import ConfigResource

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.trainer import Trainer
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.versions import ModelStore
from tests.support.events import PAIRS, purchase, traffic
from tests.support.learning import picks
from tests.support.reference import clean_run, parsed
from tests.support.shop import PATIENCE

EVENTS_PER_SHOPPER = 25  # Well within the state's bounds, so that a lost event can't be hidden by later ones.
WORKERS = ("worker-a", "worker-b")
NEW_PAIRING = {"tea": "honey"}
ENOUGH_ORDERS = 200  # For every pairing to show.


class Storm:
    def __init__(self, shop, seed):
        self.shop, self.seed, self.rng = shop, seed, random.Random(seed)
        self.running, self.unreadable = {}, 0
        self.learned = shop.folder / "learned"
        self.faults = [
            *(self.kill_worker, self.kill_learner, self.restart_broker, self.pause_worker, self.wipe_worker),
            *(self.wipe_learner, self.recreate_topic, self.leave_and_join, self.pause_learner, self.stall_broker),
            *(self.abort_transaction, self.kill_everything),
        ]

    def run(self, count, faults):
        """Gives the differences from a clean run, and the pairings that the learner's model failed to serve."""
        shop, started = self.shop, time.monotonic()
        events = traffic(self.seed, count, count // EVENTS_PER_SHOPPER)
        shop.configure(connect_seconds=PATIENCE)  # A process may start just as the broker goes down.
        shop.create_topics()
        with shop.admin() as admin:
            eager = {"segment.ms": "2000", "min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "0"}
            admin.alter_configs([ConfigResource("TOPIC", shop.names.changelog, eager)])
        for name in (*WORKERS, "learner"):
            self.start(name)
        plan = [self.faults[n % len(self.faults)] for n in range(faults)]
        self.rng.shuffle(plan)
        problems = []
        for number, fault in enumerate(plan):
            part = events[number * count // faults : (number + 1) * count // faults]
            shop.until(lambda: shop.group().members == len(WORKERS))
            self.send(part)
            time.sleep(self.rng.uniform(0, 1))
            print(f"{time.monotonic() - started:4.0f} s, fault {number + 1}: {fault.__name__}", flush=True)
            fault()
            self.send(self.rng.sample(part, len(part) // 20))  # Redelivery.
            if self.orders_released() >= ENOUGH_ORDERS:
                problems += self.unserved(PAIRS, f"after fault {number + 1}")
        late = [
            purchase(f"newcomer{n}", "o", [f"{kind}-{n % 4}" for kind in pair], 10 * count + n)
            for pair in NEW_PAIRING.items()
            for n in range(60)
        ]
        self.send(late)
        shop.settle(patience=1200)
        shop.settle(learner=True, patience=1200)
        return problems + self.unserved(PAIRS | NEW_PAIRING, "at the end") + self.compare(events + late, faults)

    def orders_released(self):
        version = ModelStore(str(self.learned)).released()
        return version.provenance.tally["orders"] if version else 0

    def unserved(self, pairings, when):
        """Asks the version that the learner has released, since the storm's own workers are frozen."""
        route = route_to_released(ModelStore(str(self.learned)))
        recommender, problems = Recommender(), []
        for patch in route.patches:
            recommender.apply(patch)
        for kind, partner in pairings.items():
            for anchor in (f"{kind}-{n}" for n in range(4)):
                listed = [pick.item_id for pick in picks(recommender, anchor, count=3)]
                if not listed or not listed[0].startswith(partner):
                    problems.append(f"{when}, model {route.version.name} answers {anchor} with {listed}")
        return problems

    def compare(self, events, faults):
        shop, problems = self.shop, []
        states, lists = clean_run(shop.settings.model, events)
        for what, found, due in (("state", shop.states(), states), ("last list", shop.lists(), lists)):
            wrong = [key for key in found.keys() | due.keys() if found.get(key) != due.get(key)]
            problems += [f"the {what} of {len(wrong)} shoppers differs, such as {wrong[0]!r}"] if wrong else []
        if (letters := sum(1 for _ in shop.records(shop.names.dead_letters))) != self.unreadable:
            problems.append(f"{letters} dead letters for {self.unreadable} unreadable records")
        trainer = Trainer(ModelSettings())
        trainer.learn(
            training_events_from(parsed(event for event in events if event["type"] in ("purchase", "refund")))[1]
        )
        trainer.refresh()
        if (tally := next(ModelStore(str(self.learned)).sound()).provenance.tally) != trainer.tally():
            problems.append(f"the learner counted {tally}, and a clean run {trainer.tally()}")
        print(
            f"{len(events)} events, {faults} faults: compared {len(states)} shoppers and {tally['orders']:.0f} orders"
        )
        return problems

    def send(self, events):
        """As a Java producer, as librdkafka, or with no key; and one record that can't be read."""
        shop, style = self.shop, self.rng.choice(("java", "java", "crc32", "keyless"))
        producer = shop.new_producer(partitioner="murmur2_random" if style == "java" else "consistent_random")
        shop.send_raw([(shop.names.clicks, None, b"{broken")], producer)
        shop.send(*events, producer=producer, keyed=style != "keyless")
        self.unreadable += 1

    def start(self, name):
        if name == "learner":
            self.running[name] = self.shop.start("learner", model=self.learned)
        else:
            self.running[name] = self.shop.start("worker", "--frozen", state=name)

    def restart(self, name, kill=True, wipe=False):
        self.shop.stop(self.running[name], kill)
        if wipe:
            shutil.rmtree(self.shop.folder / name, ignore_errors=True)
        self.start(name)

    def pause(self, child, seconds):
        child.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        child.process.send_signal(signal.SIGCONT)

    def kill_worker(self):
        self.restart(self.rng.choice(WORKERS))

    def wipe_worker(self):
        self.restart(self.rng.choice(WORKERS), wipe=True)

    def leave_and_join(self):
        self.restart(self.rng.choice(WORKERS), kill=False)

    def pause_worker(self):
        self.pause(self.running[self.rng.choice(WORKERS)], self.shop.settings.session_seconds + 3)

    def kill_learner(self):
        self.restart("learner")

    def wipe_learner(self):
        self.restart("learner", wipe=True)

    def pause_learner(self):
        self.pause(self.running["learner"], self.shop.settings.session_seconds + 1)

    def stall_broker(self):
        self.pause(self.shop.broker.child, 3)

    def restart_broker(self):
        self.shop.broker.restart()

    def kill_everything(self):
        for name in list(self.running):
            self.restart(name)

    def abort_transaction(self):
        producer = self.shop.new_producer(**{"transactional.id": f"{self.shop.names.group}-till"})
        producer.init_transactions(120)
        producer.begin_transaction()
        self.shop.send(*traffic(self.seed + 1, 500, 100), producer=producer)
        producer.abort_transaction(120)

    def recreate_topic(self):
        """What nobody has read when a topic is deleted is gone, so this waits for the readers."""
        self.shop.settle(patience=1200)
        self.shop.settle(learner=True, patience=1200)
        self.shop.recreate(self.shop.names.purchases)
