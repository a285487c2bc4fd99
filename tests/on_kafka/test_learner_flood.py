"""The learner under more clicks than it is set to take."""

import time

from sidecart.models.trainer import Trainer
from sidecart.streams.store.loading import route_to_newest
from sidecart.streams.store.versions import ModelStore
from tests.support.events import T0, purchase, view


def test_a_flood_is_learned_from_a_share_of_its_shoppers_and_every_order_counts_once(new_shop):
    shop, now = new_shop, round(time.time() * 1000) - T0
    shop.configure(learner_clicks_per_second=40)
    shop.create_topics()
    orders = [purchase(f"u{n}", "o", ["tea", "honey"], now) for n in range(50)]
    producer = shop.new_producer(**{"transactional.id": shop.names.group, "compression.type": "lz4"})
    producer.init_transactions()
    for item, end in (("aborted", producer.abort_transaction), ("tea", producer.commit_transaction)):
        producer.begin_transaction()
        shop.send(*(view(f"u{n}", item, now) for n in range(3000)), producer=producer)
        end()
    shop.send(*orders)
    shop.start("learner")
    shop.settle(learner=True)

    route = route_to_newest(ModelStore(shop.settings.model))
    model = Trainer.restore(route.patches)._model
    tea = model.nodes.rows[model.names.rows["tea"]]
    assert route.version.provenance.tally["orders"] == tea["orders"] == len(orders)
    assert 10 < tea["clicks"] < 1000
    assert "aborted" not in model.names.rows
