from itertools import pairwise

import numpy as np
import pytest

from sidecart.models.satisfaction.inference import (
    EXTRAS,
    ITEM_BIAS,
    SCALE,
    USER_BIAS,
    Gaussians,
    Inference,
    Observations,
    affinity,
    score_moments,
)
from sidecart.models.satisfaction.model import Satisfaction
from sidecart.models.satisfaction.signals import SignalScaler

USERS, CAMPS, SIZE = 120, 4, 12


def outcomes(users=range(USERS)):
    """Each shopper buys half of their camp's items, and rates the even ones high and the odd ones low."""
    for user in users:
        for item in np.random.default_rng(user).permutation(SIZE)[: SIZE // 2]:
            yield f"u{user}", f"{user % CAMPS}/{item}"
            yield f"u{user}", f"{user % CAMPS}/{item}", "rating", 2 if item % 2 else 5


def share_offered_from_own_camp(model, users):
    offers = (
        item.startswith(f"{user % CAMPS}/")
        for user in users
        for item, _ in model.for_user(f"u{user}", 3, exclude={outcome[1] for outcome in outcomes([user])})
    )
    return np.mean(list(offers))


@pytest.fixture
def model():
    return Satisfaction(dimensions=6).fit(outcomes())


def prior(rng, count, constants):
    mean, variance = rng.normal(0, 0.1, (3 + EXTRAS, count)), np.ones((3 + EXTRAS, count))
    mean[constants], variance[constants] = 1, 0
    return Gaussians(mean, variance)


def divergence(posterior, prior):
    free = prior.variance > 0
    ratio = posterior.variance[free] / prior.variance[free]
    return np.sum(ratio - 1 - np.log(ratio) + (posterior.mean - prior.mean)[free] ** 2 / prior.variance[free]) / 2


def lower_bound(inference, priors, gamma, seen):
    """The evidence lower bound up to a constant, where the earlier residuals are (1, 1)."""
    sides = inference.users, inference.items
    f = mean, variance = affinity(*sides, seen.users, seen.items)
    xi = np.sqrt(mean**2 + variance)
    purchases = seen.bought_weight @ ((seen.bought - 0.5) * mean - np.logaddexp(xi / 2, -xi / 2))
    score, spread = score_moments(*sides, seen.users, seen.items, f)
    weight, error = 1 + seen.score_weight.sum(), 1 + seen.score_weight @ ((seen.score - score) ** 2 + spread)
    scores = -(weight * np.log(inference.noise) + error / inference.noise) / 2
    return gamma * purchases + (1 - gamma) * scores - sum(map(divergence, sides, priors))


@pytest.mark.parametrize("gamma", [0.0, 0.3, 0.75, 1.0])
def test_the_bound_never_falls(gamma):
    rng = np.random.default_rng(0)
    users, items = rng.integers(40, size=900), rng.integers(30, size=900)
    taste = (rng.normal(size=(40, 2))[users] * rng.normal(size=(30, 2))[items]).sum(axis=1)
    bought = (taste + rng.logistic(size=900) > 0).astype(float)
    seen = Observations(
        users, items, bought, rng.choice([0, 1.0], 900), taste + rng.normal(size=900), bought * rng.random(900)
    )
    priors = prior(rng, 40, [ITEM_BIAS]), prior(rng, 30, [USER_BIAS, SCALE])
    inference = Inference(*priors, gamma, (1.0, 1.0))
    bounds = [lower_bound(inference, priors, gamma, seen)]
    for _ in range(60):
        inference.sweep(seen)
        bounds.append(lower_bound(inference, priors, gamma, seen))
    assert all(later >= earlier - 1e-9 for earlier, later in pairwise(bounds))
    assert bounds[-1] > bounds[0] + 100


@pytest.mark.parametrize("scored_negatives", [False, True])
def test_it_learns_who_buys_what_and_what_is_liked(scored_negatives):
    model = Satisfaction(dimensions=6, scored_negatives=scored_negatives).fit(outcomes())
    assert share_offered_from_own_camp(model, range(USERS)) > 0.95
    scores = model.predict("u0", [f"0/{item}" for item in range(SIZE)]).score
    assert scores[::2].min() > scores[1::2].max()


def test_scored_negatives_lower_the_scores_of_what_a_shopper_passes_over(model):
    scored = Satisfaction(dimensions=6, scored_negatives=True).fit(outcomes())
    assert scored.predict("u0", ["1/0"]).score < model.predict("u0", ["1/0"]).score - 0.5


def test_at_gamma_one_scores_are_ignored():
    rated = Satisfaction(gamma=1, sweeps=5).fit(outcomes())
    unrated = Satisfaction(gamma=1, sweeps=5).fit(outcome for outcome in outcomes() if len(outcome) == 2)
    np.testing.assert_allclose(rated.predict("u0", rated.items).affinity, unrated.predict("u0", rated.items).affinity)


def test_doubt_shrinks_with_evidence(model):
    known, new_user, new_item = (model.predict(*pair) for pair in [("u0", ["0/0"]), ("new", ["0/0"]), ("u0", ["new"])])
    for stranger in (new_user, new_item):
        assert stranger.affinity_sd > known.affinity_sd > 0
        assert stranger.score_sd > known.score_sd > 0
    assert dict(model.for_user("u0", 100))["0/0"] == pytest.approx(known.probability[0])


def test_updates_learn_new_shoppers_and_follow_an_item_that_goes_bad(model):
    before = model.predict("u0", ["0/0"]).score
    for user in range(USERS, USERS + 60):
        model.update([*outcomes([user]), (f"u{user}", "0/0", "refund")])
    assert share_offered_from_own_camp(model, range(USERS, USERS + 60)) > 0.9
    assert model.predict("u0", ["0/0"]).score < before - 1


def test_amounts_are_judged_against_their_own_signal():
    scaler, amounts = SignalScaler(best_rating=5), np.array([10, 100, 1000])
    assert scaler.scores("hours", amounts) == pytest.approx(scaler.scores("plays", 1000 * amounts), abs=0.03)
    assert scaler.scores("rating", np.array([1, 3.5, 5])) == pytest.approx([-2.5, 0, 1.5])


def test_a_loaded_model_continues_as_the_original_does(model, tmp_path):
    model.update([("u1", "0/0", "hours", 3)]).save(tmp_path)
    loaded = Satisfaction.load(tmp_path)
    for each in (model, loaded):
        each.update([("u1", "new"), ("u1", "new", "hours", 30)])
    np.testing.assert_array_equal(model.predict("u1", model.items), loaded.predict("u1", loaded.items))


def test_bad_input_names_its_cause(model):
    for call, cause in [
        (lambda: model.update([("u0", "0/0", "hours", float("nan"))]), "finite"),
        (lambda: model.update([(7, "0/0")]), "ids are strings"),
        (lambda: model.update(["ab"]), "an outcome is"),
        (lambda: model.predict(["u0"], ["0/0", "0/1"]), "1 users but 2 items"),
        (lambda: Satisfaction(gamma=2), "gamma must be from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
