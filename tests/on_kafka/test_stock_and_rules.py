"""An item outlives its stock updates, and rules hold for lists that were made before them."""

import json
import shutil

from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.operate.letters import Letter, resend
from sidecart.streams.settings import Settings
from tests.on_kafka.test_losses import set_config
from tests.streams.test_stock import AGE_FILTER, update
from tests.support.events import ITEMS, cart, item, other, purchase
from tests.support.gateway import Gateway, list_path, messages, shown

RECORD_FIRST_TRAINING_EVENT = """
import pathlib
from sidecart.models.trainer import Trainer
described, describe, learn = set(), Trainer.describe, Trainer.learn
def counting(self, product):
    described.add(product.item_id)
    describe(self, product)
def noting(self, training_events, *more, **options):
    if training_events and not NOTE.exists():
        NOTE.write_text(str(len(described)))
    return learn(self, training_events, *more, **options)
Trainer.describe, Trainer.learn = counting, noting
"""


def set_rule(shop, rule_id, rule):
    shop.send_raw([(shop.names.rules, rule_id, json.dumps({"id": rule_id, **rule}))])


def test_an_entry_outlives_its_stock_updates_through_compaction_and_a_wiped_state(shop):
    def entries_left():
        shop.send(*(update(f"roll-{n}", price=1) for n in range(12)))  # Only a closed segment is compacted.
        return [record for record in shop.records(items) if record.key() == b"tonic-0" and b"title" in record.value()]

    items, bulk = shop.names.items, [item(f"bulk-{n}", attributes={"text": "x" * 8000}) for n in range(200)]
    set_rule(shop, "age", AGE_FILTER)
    set_rule(shop, "no-sauce", {"type": "block", "categories": ["sauce"]})
    shop.send(*bulk, *map(item, ITEMS), item("tonic-0", attributes={"min_age": 18}))
    shop.send(*(update(item_id, in_stock=state) for state in (False, True) for item_id in ("tonic-0", "sauce-0")))
    shop.send_raw([(items, json.dumps("tonic-1"), None)])
    shop.send(update("tonic-1", in_stock=True))
    worker = shop.start("worker")  # The first to see any of these.
    shop.until(lambda: b"tonic-0" in shop.latest(shop.names.catalogue))
    shop.stop(worker, kill=True)
    shutil.rmtree(shop.folder / "worker")
    set_config(shop, items, min_compaction_lag_ms=0, segment_ms=100, min_cleanable_dirty_ratio=0)
    shop.until(lambda: not entries_left())

    for user, age in (("teen", 15), ("adult", 30)):
        shop.send(other("profile", user, attributes={"age": age}), cart(user, "pasta-0"))
        shop.send(cart(user, "gin-0", 1, event_id="e"))
    shop.send(purchase("v", "o", ["gin-0", "tonic-0"]))
    shop.start("worker")
    note, learned = shop.folder / "described", shop.folder / "learned"
    shop.start(
        "learner", model=learned, fault=RECORD_FIRST_TRAINING_EVENT.replace("NOTE", f"pathlib.Path({str(note)!r})")
    )
    teen, adult = (set(shown(shop.list_for(user, "e"))) for user in ("teen", "adult"))
    assert ("tonic-0" in teen, "tonic-0" in adult) == (False, True)
    assert not {"sauce-0", "tonic-1"} & (teen | adult)
    shop.settle(learner=True)
    model = Simulation.from_store(Settings(model=str(learned), frozen=True)).lists.model.recommender
    assert model.product("tonic-0").category == ("food", "tonic", "tonic")
    assert int(note.read_text()) == len(bulk) + len(ITEMS) - 1, "the whole catalogue came before the first event"


def test_a_mended_dead_letter_undoes_nothing_that_was_said_of_its_item_since(new_shop):
    shop, reports = new_shop, []
    shop.create_topics()
    shop.send(update("gin-0", in_stock=False))
    letters = [
        Letter(number, "", shop.names.items, 0, 0, 1000, json.dumps(event))
        for number, event in enumerate([item("gin-0"), update("gin-0", in_stock=True)])
    ]
    assert [resend(shop.settings, letters, reports.append) for _ in range(2)] == [1, 0]
    assert json.loads(shop.latest(shop.names.items)[b"gin-0"]) == item("gin-0", in_stock=False)
    assert len(reports) == 3


def test_what_a_rule_or_a_changed_item_forbids_leaves_stored_lists_on_the_gateway_and_the_topic(shop):
    def on_topic():
        return shown(shop.lists()["u"])

    (file := shop.folder / "rules.toml").write_text("")
    set_rule(shop, "age", AGE_FILTER)
    worker, gateway = shop.start("worker", "--rules", file), Gateway(shop)
    shop.send(cart("u", "pasta-0", event_id="e"))
    recalled = shown(gateway.wait().list_for("u", "e"))[0]
    shop.stop(worker)
    with gateway.open(f"{list_path('u')}/stream") as response:
        stream = messages(response)
        assert recalled in shown(next(stream))
        set_rule(shop, "recall", {"type": "block", "items": [recalled]})
        for listed in (gateway.call(list_path("u")).body, next(stream)):
            assert (recalled in shown(listed), len(shown(listed))) == (False, 10)

    shop.start("worker", "--rules", file)
    shop.until(lambda: recalled not in on_topic())
    first, second, third, *_ = on_topic()
    set_rule(shop, "another", {"type": "block", "items": [first]})
    shop.until(lambda: first not in on_topic())
    shop.send(item(second, attributes={"min_age": 18}))
    assert second not in shown(gateway.call(list_path("u")).body)
    shop.until(lambda: second not in on_topic())
    file.write_text(f'[[rules]]\ntype = "block"\nid = "file"\nitems = ["{third}"]')
    shop.until(lambda: third not in on_topic())
    assert len(on_topic()) == 10
