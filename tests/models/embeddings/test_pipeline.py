"""Each embedding model, chosen by name, behind `Trainer` and `Recommender`."""

from typing import get_args

import numpy as np
import pytest

from sidecart.models.embeddings import family
from sidecart.models.recommender import Recommender
from sidecart.models.settings import Embedding, ModelSettings
from sidecart.models.shop import Order, Past, Query, TrainingEvent, Visit
from sidecart.models.trainer import Trainer

AISLES = 10
OTHER_SOURCES = ("pairs", "kinds", "history", "visit", "poincare", "graph", "ranker")


def orders(baskets, first=0):
    for n, items in enumerate(baskets, first):
        yield TrainingEvent(
            f"u{n}", Order(n, f"o{n}", tuple(items), (1,) * len(items), (1,) * len(items)), Visit(n, Past())
        )


def history(count):
    """Items 0 and 3 of an aisle keep the same company but never meet, so no count links them."""
    rng = np.random.default_rng(0)
    baskets = (rng.permutation([1, 2, rng.choice([0, 3])]) for _ in range(count))
    return list(orders([f"{n % AISLES}/{item}" for item in basket] for n, basket in enumerate(baskets)))


def offered(patches, anchor):
    recommender = Recommender()
    for patch in patches:
        recommender.apply(patch)
    picks = recommender.recommend([Query((anchor,), Visit(0, Past()))], count=4 * AISLES)[0]
    return {pick.item_id for pick in picks if pick.reason == "embedding_neighbour"}


def test_the_setting_offers_the_whole_family():
    assert get_args(Embedding) == ("", *family.NAMES)


@pytest.mark.parametrize("name", family.NAMES)
def test_the_learner_refreshes_it_across_a_restart_and_workers_offer_its_neighbours(name):
    # Neighbours get a small share of the candidates, and a whole aisle has to fit in it.
    settings = ModelSettings(
        embedding=name, embedding_settings={"dimensions": 16}, without=OTHER_SOURCES, candidates=128
    )
    trainer = Trainer(settings)
    training_events = history(600)
    for start in range(0, len(training_events), 40):
        trainer.learn(training_events[start : start + 40])
        trainer.refresh()
    trainer = Trainer.restore([trainer.patch()])
    patches = [trainer.snapshot()]
    assert trainer.patch() is None
    assert "3/3" in offered(patches, "3/0")
    for turn in range(6):
        trainer.learn(orders([["3/1", "new", "3/2"], ["3/2", "3/1", "new"]] * 2, 1000 + 10 * turn))
        trainer.refresh()
        patches.append(trainer.patch())
    assert offered(patches, "new") >= {"3/0", "3/3"}


def test_as_input_alone_it_shapes_the_item_encoder_and_offers_nothing():
    def trained(seed):
        settings = ModelSettings(
            embedding="item2vec", embedding_as=("input",), embedding_settings={"seed": seed}, without=("ranker",)
        )
        trainer = Trainer(settings)
        trainer.fit([], history(150), print)
        return trainer.snapshot()

    one, other = trained(1), trained(2)
    assert not np.array_equal(one.tensors["vectors/values"], other.tensors["vectors/values"])
    assert not offered([one], "3/0")


def test_a_poincare_embedding_supplies_the_recommenders_own_poincare_vectors():
    trainer = Trainer(ModelSettings(embedding="poincare", embedding_settings={"dimensions": 5}))
    trainer.learn(history(100))
    trainer.refresh()
    recommender, patch = Recommender(), trainer.snapshot()
    recommender.apply(patch)
    (point,) = recommender.poincare(["0/1"])
    assert point[:5].all()
    assert not point[5:].any()
    assert point[:5].tolist() in patch.tensors["learner/embedding/vectors/values"].tolist()


def test_a_bad_setting_is_named():
    with pytest.raises(ValueError, match="unknown field `p`"):
        Trainer(ModelSettings(embedding="item2vec", embedding_settings={"p": 2}))
