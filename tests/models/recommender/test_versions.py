"""Patches, restarts, and what may not change an answer."""

import random
import subprocess
import sys

import numpy as np
import pytest

from sidecart.models.learning.threads import side_by_side
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import EngagementFact, Past, Query, TrainingEvent, Visit
from sidecart.models.trainer import Trainer

DAY = 86_400_000
COUNTS = ("nodes/values", "links/values", "partners/values", "shortlists/values")


def traffic(shop, seed, orders=40):
    rng = random.Random(seed)
    for _ in range(orders):
        user = f"regular{rng.randrange(8)}"
        items = {f"{rng.choice(['pasta', 'sauce', 'gin', 'new'])}-{rng.randrange(6 + seed)}" for _ in range(4)}
        shop.click(user, "view", min(items))
        shop.buy(user, *sorted(items), after=DAY // 8)


def test_an_answer_is_the_same_by_deltas_or_snapshot_alone_or_in_a_batch_with_a_warm_memo_or_none(learned):
    for turn in range(5):
        traffic(learned, turn)
        warm = [Query(("pasta-1", "new-5"), learned.visit(f"regular{n}")) for n in range(8)]
        learned.recommender.recommend(warm)
        if turn == 1:
            learned.describe("sauce-0", kind="tonic")
        answers = learned.refresh(retrain=turn == 3).recommender.recommend(warm)
        whole, afresh = learned.trainer.snapshot(), Recommender()
        afresh.apply(whole._replace(tensors={k: v for k, v in whole.tensors.items() if not k.startswith(LEARNER_ONLY)}))
        for query, answer in zip(warm, answers, strict=True):
            cold = Visit(query.visit.now, Past(query.visit.past.orders), query.visit.views)
            assert afresh.recommend([Query(query.anchors, cold)]) == [answer]


def test_a_rating_renews_what_is_cached_only_of_shoppers_who_have_given_feedback(learned, monkeypatch):
    learned.rate("regular1", "gin-0", 5)
    queries = [Query(("pasta-1",), learned.visit(user)) for user in ("regular0", "regular1")]
    learned.refresh().recommender.recommend(queries)
    ranker, renewed = learned.recommender._ranker, []
    summarise = ranker.user_features
    monkeypatch.setattr(ranker, "user_features", lambda past, rows: renewed.append(past) or summarise(past, rows))
    rating = EngagementFact(learned.now, "e", "gin-0", "rating", 1)
    learned.training_events.append(TrainingEvent("regular2", rating, learned.visit("regular2")))
    learned.refresh().recommender.recommend(queries)
    assert renewed == [queries[1].visit.past]


def test_entries_outlast_whole_versions_and_give_way_to_later_ones(empty):
    empty.describe("gin-0", title="Gin")
    empty.describe("gin-1", title="Sloe gin")
    empty.recommender.apply(empty.trainer.snapshot())
    empty.describe("gin-0", title="Dry gin")
    empty.describe("gin-2", title="Pink gin")
    for patch in (empty.trainer.patch, empty.trainer.snapshot):
        empty.recommender.apply(patch())
        assert [empty.recommender.product(f"gin-{n}").title for n in range(3)] == ["Dry gin", "Sloe gin", "Pink gin"]


def test_a_restart_changes_no_count_and_no_weight(counted):
    traffic(counted, 1)
    counted.refresh(retrain=True)
    traffic(counted, 2)
    counted.trainer.learn(counted.training_events[counted.heard :])
    restored = Trainer.restore(counted.publish().patches)  # From a patch taken before a refresh.
    was, now = counted.trainer.snapshot().tensors, restored.snapshot().tensors
    assert was.keys() == now.keys()
    assert [name for name in was if not np.array_equal(was[name], now[name])] == []
    traffic(counted, 3)
    restored.learn(counted.training_events[counted.heard :])
    restored.refresh()
    was, now = counted.refresh().trainer.snapshot().tensors, restored.snapshot().tensors
    assert all(np.array_equal(was[name], now[name]) for name in COUNTS)


def test_an_order_that_comes_again_is_ignored_and_the_tally_ignores_sequence(learned):
    learned.trainer.learn(learned.training_events)
    learned.trainer.refresh()
    assert learned.trainer.patch() is None
    backwards, short = Trainer(), Trainer()
    backwards.learn(learned.training_events[::-1])
    short.learn(learned.training_events[1:])
    assert backwards.tally() == learned.trainer.tally()
    assert (backwards.tally()["orders"], short.tally()["orders"]) == (500, 499)
    assert short.tally()["checksum"] != backwards.tally()["checksum"]


def test_a_delta_holds_what_is_new_and_not_the_catalogue(empty):
    for n in range(20_000):
        empty.describe(f"item{n}", kind=f"kind{n % 100}")
    empty.refresh().buy("u", "item1", "item2")
    whole, delta = (sum(t.nbytes for t in patch.tensors.values()) for patch in empty.refresh().patches)
    assert delta < 20_000 < whole / 500


def test_training_is_repeatable_on_any_number_of_threads(make_shop, fitted, monkeypatch):
    monkeypatch.setattr("sidecart.models.trainer.side_by_side", lambda jobs, threads: side_by_side(jobs, threads + 2))
    again, first = make_shop().groceries().fit().patches[0].tensors, fitted.patches[0].tensors
    assert all(np.array_equal(first[name], again[name]) for name in first)


def test_no_patch_names_a_shopper(fitted):
    assert not any(b"regular" in tensor.tobytes() for tensor in fitted.patches[0].tensors.values())


def test_an_unknown_layout_is_refused(fitted):
    with pytest.raises(ValueError, match="layout 999"):
        Recommender().apply(fitted.patches[0]._replace(meta={"layout": 999}))


@pytest.mark.parametrize("bad", [{"candidates": 5}, {"without": ("luck",)}, {"variety": -1}, {"device": "abacus"}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Trainer(ModelSettings(**bad))


def test_a_worker_needs_neither_torch_nor_faiss():
    check = "import sys, sidecart.models.recommender; sys.exit('torch' in sys.modules or 'faiss' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
