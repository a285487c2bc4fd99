"""A real broker, and a shop's producers, frontends and operator on it.

Records go through librdkafka here, a client that shares no code with the product's.
"""

import json
import os
import subprocess
import time
import uuid
from contextlib import closing

import confluent_kafka
import kafka
from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from sidecart.streams.demo.processes import COMMAND, Child
from sidecart.streams.engine import codec
from sidecart.streams.kafka import positions, topics
from sidecart.streams.kafka.broker import free_port
from sidecart.streams.kafka.client import administer
from sidecart.streams.kafka.groups import group_status
from sidecart.streams.settings import load_settings
from tests.support.reference import restored, states_of

PATIENCE = int(os.environ.get("PATIENCE", 120))  # Seconds to wait for anything.
QUIET = {"log_level": 0, "error_cb": lambda error: None}


def sidecart(*arguments, env=None, ok=True, timeout=PATIENCE + 60):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=env, timeout=timeout)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


class Broker:
    def __init__(self, folder, *overrides):
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.overrides = ["log.cleaner.backoff.ms=200", "auto.create.topics.enable=false", *overrides]
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        settings = [f"--set={override.replace('{address}', self.address)}" for override in self.overrides]
        arguments = ["broker", "--port", str(self.port), "--data", str(self.folder / "data"), *settings]
        self.child = Child(arguments, self.folder / "broker.log")
        self.child.wait_for_port(self.port)

    def restart(self):
        self.child.kill()
        self.start()


class Shop:
    """Its topics and groups have names of their own, so that many shops can share one broker."""

    def __init__(self, broker, folder, **settings):
        self.broker, self.folder, self.children = broker, folder, []
        name = f"shop{uuid.uuid4().hex[:8]}"
        kinds = ("clicks", "purchases", "items", "rules", "recommendations", "dead_letters")
        self.values = {f"{kind}_topic": f"{name}-{kind}" for kind in kinds}
        self.configure(group=name, broker=broker.address, model=str(folder / "model"), session_seconds=4, **settings)
        self.producer = self.new_producer(partitioner="murmur2_random")

    def configure(self, **settings):
        self.values |= settings
        self.settings = load_settings(**self.values)
        self.names = topics.Names.of(self.settings)

    def env(self, **settings):
        values = {**self.values, **settings}
        return os.environ | {f"SIDECART_{name.upper()}": str(value) for name, value in values.items()}

    def admin(self):
        return administer(self.settings)

    def create_topics(self):
        with self.admin() as admin:
            topics.ensure(admin, self.settings, self.names.worker_topics)

    def recreate(self, topic):
        with self.admin() as admin:
            admin.delete_topics([topic])
            self.until(lambda: not topics.describe(admin, [topic]))
            topics.ensure(admin, self.settings, [topic])
        self.producer = self.new_producer(partitioner="murmur2_random")

    def drop_source_records(self):
        """What Kafka's retention does after a week."""
        with self.admin() as admin:
            names = [self.names.clicks, self.names.purchases]
            ends = positions.ends(admin, topics.partitions_of(topics.describe(admin, names), names))
            admin.delete_records({kafka.TopicPartition(*tp): end for tp, end in ends.items()})

    def grow(self, topic, partitions):
        with self.admin() as admin:
            admin.create_partitions({topic: partitions})
            self.until(lambda: topics.describe(admin, [topic])[topic].partitions == partitions)

    def start(self, command, *arguments, state=None, fault=None, **settings):
        state = state or command
        settings["state"] = self.folder / state
        env = self.faulty(fault, **settings) if fault else self.env(**settings)
        self.children.append(Child([command, *map(str, arguments)], self.folder / f"{state}.log", env))
        return self.children[-1]

    def stop(self, child, kill=False):
        self.children.remove(child)
        return child.kill() if kill else child.stop()

    def exit_code(self, child):
        self.children.remove(child)
        try:
            return child.process.wait(PATIENCE)
        finally:
            child.kill()

    def run(self, *arguments, ok=True, **settings):
        return sidecart(*arguments, env=self.env(**settings), ok=ok)

    def faulty(self, code, **settings):
        """The environment of a process that runs this code first."""
        (self.folder / "sitecustomize.py").write_text(code)
        path = os.pathsep.join(filter(None, [str(self.folder), os.environ.get("PYTHONPATH")]))
        return self.env(**settings) | {"PYTHONPATH": path}

    def close(self):
        for child in self.children:
            child.kill()
        for log in self.folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-1500:]}")

    def new_producer(self, **config):
        defaults = {"bootstrap.servers": self.broker.address, "enable.idempotence": True, "linger.ms": 2}
        # With more, librdkafka can report as delivered a first batch that a new partition has refused.
        defaults["max.in.flight"] = 1
        return confluent_kafka.Producer({**defaults, "reconnect.backoff.max.ms": 500, **QUIET, **config})

    def address(self, event):
        if event["type"] == "item":
            return self.names.items, event["item_id"]
        bought = event["type"] in ("purchase", "refund", "engagement")
        return self.names.purchases if bought else self.names.clicks, event["user_id"]

    def send(self, *events, producer=None, keyed=True):
        records = [(*self.address(event), json.dumps(event)) for event in events]
        self.send_raw([(topic, key if keyed else None, value) for topic, key, value in records], producer)

    def send_raw(self, records, producer=None):
        producer, errors = self.producer if producer is None else producer, []
        for count, (topic, key, value) in enumerate(records, 1):
            producer.produce(topic, value, key, on_delivery=lambda error, _: error and errors.append(error))
            if count % 50_000 == 0:
                producer.flush(PATIENCE)
        assert producer.flush(PATIENCE) == 0
        assert not errors

    def records(self, topic, isolation="read_committed"):
        config = {"bootstrap.servers": self.broker.address, "group.id": "unused", "enable.auto.commit": False}
        config |= {"enable.partition.eof": True, "isolation.level": isolation, "fetch.wait.max.ms": 10}
        with closing(confluent_kafka.Consumer(config | QUIET | {"fetch.queue.backoff.ms": 10})) as consumer:
            unfinished = set(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
            while unfinished:
                for record in consumer.consume(1000, 0.02):
                    if not record.error():
                        yield record
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(record.partition())

    def latest(self, topic, isolation="read_committed"):
        """The topic as it will be once compacted."""
        found = {record.key(): record.value() for record in self.records(topic, isolation)}
        return {key: value for key, value in found.items() if value is not None}

    def lists(self, topic=None):
        return {key.decode(): json.loads(value) for key, value in self.latest(topic or self.names.output).items()}

    def states(self):
        stored, found = self.latest(self.names.changelog), {}
        for key, value in stored.items():
            if key[codec.KEY_BYTES :] == codec.HEAD:
                user = codec.unpack_head(value).user_id or ""
                shopper = restored(user, value, stored.get(key[:-1] + codec.PAST))
                found |= {key[:-1]: state for state in states_of({user: shopper}).values()}
        return found

    def until(self, condition, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not (result := condition()):
            for child in self.children:
                child.check()
            assert time.monotonic() < deadline, "it did not happen in time"
            time.sleep(0.1)
        return result

    def list_for(self, user, trigger):
        return self.until(lambda: (found := self.lists().get(user)) and found["trigger"] == trigger and found)

    def group(self, learner=False):
        names = self.names
        group, read = (names.learner_group, names.sources) if learner else (names.group, names.worker_reads)
        with self.admin() as admin:
            return group_status(admin, group, topics.describe(admin, read), read)

    def settle(self, learner=False, patience=PATIENCE):
        """Until all that was sent is committed. Repartitioned records may show only at a second look."""

        def idle():
            return not any(self.group(learner).lag.values())

        self.until(lambda: idle() and (time.sleep(0.6) or idle()), patience)
