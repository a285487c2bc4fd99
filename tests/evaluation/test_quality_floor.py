"""The default model, on four weeks of the demo's real grocery baskets."""

import pytest

import sidecart
from sidecart.streams.demo.journey import Journey, write


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    journey = Journey(days=28)
    log = write(
        tmp_path_factory.mktemp("journey") / "log.jsonl", journey.catalogue(), journey.purchases(0, journey.end)
    )
    return sidecart.evaluate(log, frozen=True)


def ndcg(part):
    return {name: scores.ndcg.mean for name, scores in part.methods.items()}


def test_the_lists_stay_above_their_floors_and_ahead_of_the_baselines(result):
    for part, floor in (
        (result.slices["complements"], 0.19),
        (result.intents["next"], 0.1),
        (result.intents["for_you"], 0.15),
    ):
        scores = ndcg(part)
        assert scores.pop("sidecart") > max(floor, *scores.values())
