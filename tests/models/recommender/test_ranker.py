"""The ranker's sources and weights, and its two forms: torch's for training and numba's for serving."""

import numpy as np
import pytest
import torch

from sidecart.models.learning.chance import fit_logistic
from sidecart.models.learning.ranker import TrainableRanker
from sidecart.models.ranking.declare import FEATURES, SOURCES
from sidecart.models.ranking.weights import feature_weights, trained_features
from sidecart.models.shop import INTENTS, Query

DAY = 86_400_000


def scored(shop, *anchors, user="stranger", intent="complements"):
    ranker = shop.recommender._ranker
    ranker.rank([Query(anchors, shop.visit(user))], 10, False, intent)
    return ranker.last_scored()


@pytest.mark.parametrize("intent", ["complements", "next"])
def test_torch_and_numba_give_the_same_scores_and_chances(learned, intent):
    model = learned.recommender._model
    model.shop.rows["long_orders"] = 0  # Or the learned score would make some way for nearness.
    learned.recommender._ranker.load_weights()
    found = scored(learned, "pasta-0", "gin-1", user="regular1", intent=intent)
    features = found.features * trained_features(())
    network = TrainableRanker(model, INTENTS.index(intent), torch.tensor(features))
    assert network.last.any()
    scores, hidden = (each.detach().numpy() for each in network(torch.tensor(features)))
    served = learned.recommender._ranker.score(features)
    assert scores - scores[0] == pytest.approx(served - served[0], abs=1e-3)
    weights, layers = network.export()
    log_odds = found.features.clip(weights["low"], weights["high"]) @ weights["to_chance"]
    log_odds += hidden @ layers["to_chance"] + layers["chance_bias"]
    chances = dict(zip((model.names.names[row] for row in found.rows), 1 / (1 + np.exp(-log_odds)), strict=True))
    picks = learned.picks("pasta-0", "gin-1", user="regular1", intent=intent)
    assert [pick.chance for pick in picks] == pytest.approx([chances[pick.item_id] for pick in picks], rel=0.05)


def test_the_logistic_fit_finds_the_true_weights():
    rng, true = np.random.default_rng(0), torch.tensor([1.5, -0.5, -3.0])
    inputs = torch.tensor(np.column_stack([rng.normal(size=(40_000, 2)), np.ones(40_000)]), dtype=torch.float32)
    bought = (torch.tensor(rng.random(40_000)) < (inputs @ true).sigmoid()).float()
    assert fit_logistic(inputs, bought, torch.ones(40_000), torch.zeros(3)).tolist() == pytest.approx(true, abs=0.1)


def test_weights_are_found_by_name_and_a_new_feature_starts_at_zero(learned):
    model = learned.recommender._model
    before, number = feature_weights(model, 0), [feature.name for feature in FEATURES].index("own_rate")
    stored = model.feature_weights.rows
    stored["name"][stored["name"] == b"own_rate"] = b"since_removed"
    stored[:] = stored[::-1].copy()
    after = feature_weights(model, 0)
    assert before["hidden"][number].any()
    assert (after["direct"][number], after["hidden"][number].any()) == (0, False)
    assert np.array_equal(np.delete(before, number), np.delete(after, number))


def offered(shop, *anchors, **query):
    """By source, the items that it was the first to offer."""
    found, names = scored(shop, *anchors, **query), shop.recommender._model.names.names
    return {source.name: [names[row] for row in found.rows[found.sources == n]] for n, source in enumerate(SOURCES)}


def test_the_sources_of_a_known_shoppers_list(counted):
    counted.now += 10 * DAY
    assert offered(counted, "pasta-0", user="regular1")["own_complements"][0] == "sauce-1"
    assert offered(counted, "pasta-0", user="regular1", intent="next")["own_items"][0] == "bananas"
    counted.buy("newcomer", "gin-0")
    assert offered(counted, user="newcomer", intent="for_you")["partners_of_own_items"][0].startswith("tonic")


def test_the_sources_of_a_strangers_list(counted):
    assert sorted(offered(counted, "pasta-0")["best_of_partner_types"][:4]) == [f"sauce-{n}" for n in range(4)]
    assert sorted(offered(counted, "pasta-0", intent="similar")["best_of_same_type"]) == [
        f"pasta-{n}" for n in (1, 2, 3)
    ]
    assert offered(counted)["best_sellers"][0] == "bananas"


def test_the_sources_of_a_shop_with_clicks_and_no_catalogue(empty):
    for n in range(12):
        for item in ("phone", "rival"):
            empty.click(f"u{n}", "view", item)
        empty.buy(f"u{n}", ("phone", "rival")[n % 2], "case")
        empty.buy(f"v{n}", "kettle", "descaler")
    empty.now += 30 * DAY
    for n in range(6):
        empty.buy(f"w{n}", "phone", "novelty")
    empty.refresh().click("browser", "view", "kettle")
    found = offered(empty, "phone", user="browser")
    assert (found["rising_items"], found["item_partners"]) == (["novelty"], ["case"])
    assert (found["recent_views"], found["partners_of_views"]) == (["kettle"], ["descaler"])
    assert offered(empty, "phone", intent="similar")["rivals"] == ["rival"]


@pytest.mark.parametrize(
    ("source", "field", "intent"),
    [
        ("graph_neighbours", "graph", "complements"),
        ("poincare_neighbours", "poincare", "complements"),
        ("embedding_neighbours", "embedding", "complements"),
        ("lookalikes", "similar", "similar"),
    ],
)
def test_an_anchors_stored_neighbours_are_offered(empty, source, field, intent):
    for n, item in enumerate(["anchor", "neighbour"]):
        empty.buy(f"u{n}", item)
    model = empty.refresh().recommender._model
    model.neighbours.rows[:] = 0
    model.neighbours.rows[field][model.names.rows["anchor"], 0] = model.names.rows["neighbour"]
    assert offered(empty, "anchor", intent=intent)[source] == ["neighbour"]
