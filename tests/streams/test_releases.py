"""What the learner lets through to the workers."""

import shutil

import numpy as np
import pytest

from sidecart.models.recommender import Recommender
from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Order, Past, Query, Visit
from sidecart.models.trainer import Trainer
from sidecart.streams.offline.lessons import lessons_from
from sidecart.streams.runtime import releases as module
from sidecart.streams.runtime.gate import probe
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
from sidecart.streams.store import versions
from sidecart.streams.store.loading import route_to_released
from sidecart.streams.store.versions import NOT_FINITE, ModelStore
from tests.support import events
from tests.support.reference import parsed

LESSONS = lessons_from(parsed(events.history()))[1]
RECENT = [
    probe(lesson.user_id, lesson.event, lesson.before) for lesson in LESSONS[-60:] if isinstance(lesson.event, Order)
]


@pytest.fixture
def releases(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "model")
    return Releases(Settings(model=str(tmp_path / "model")))


def refreshed(releases, name):
    releases.learn(lessons_from(parsed([events.purchase(name, name, ["gin-0", name])]))[1])
    return releases.prepare()


def in_use(tmp_path):
    return ModelStore(str(tmp_path / "model")).released().name


def test_an_ordinary_refresh_is_scored_and_released(releases, tmp_path):
    releases.publish(refreshed(releases, "limes"), {}, RECENT)
    assert (in_use(tmp_path), releases.head.parent) == ("v2", 1)
    assert releases.head.provenance.score > 0.3


def test_a_worse_version_is_held_back_and_a_sound_one_after_it_is_released(releases, tmp_path):
    ignorant = Trainer(ModelSettings())
    ignorant.learn(lessons_from(parsed([events.purchase("u", "o", ["a", "b"])]))[1])
    ignorant.refresh()
    releases.publish(ignorant.snapshot(), {}, RECENT)
    assert in_use(tmp_path) == "v1"
    assert "fell from" in releases.head.provenance.held_back
    releases.publish(releases.trainer.snapshot(), {}, RECENT)
    assert in_use(tmp_path) == "v3"


def test_nothing_that_rests_on_a_version_that_is_not_finite_is_released(releases, tmp_path):
    patch = refreshed(releases, "limes")
    next(t for name, t in patch.tensors.items() if name.startswith("poincare/") and t.dtype.kind == "f").flat[0] = (
        np.nan
    )
    releases.publish(patch, {}, [])
    assert (in_use(tmp_path), releases.head.provenance.held_back) == ("v1", NOT_FINITE)
    releases.publish(refreshed(releases, "ice"), {}, [])
    assert (in_use(tmp_path), releases.head.parent) == ("v3", None)


def test_a_new_pairing_is_released_in_the_middle_of_a_retraining_which_then_finishes(releases, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_SPELL", 1e-6)
    releases.learn(lessons_from(parsed(events.purchase(f"u{n}", "o", ["gin-0", "tonic-0"]) for n in range(300)))[1])
    releases._retrain_due = 0
    releases.train()
    interim = refreshed(releases, "limes").tensors
    assert "names/text" in interim
    assert not [name for name in interim if name.startswith(("encoder/", "learner/network/"))]
    assert "encoder/values" in releases.prepare(last=True).tensors


def test_a_worker_takes_up_the_mapped_restatement_with_the_same_lists_and_stock(releases, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "MAPPED_BYTES", 0)
    store, follower = ModelStore(str(tmp_path / "model")), Recommender()
    start = route_to_released(store)
    follower.apply(*start.patches)
    follower.stock("tonic-0", None)
    for name, longest in (("limes", 1), ("ice", 300)):
        monkeypatch.setattr(module, "LONGEST_CHAIN", longest)
        releases.publish(refreshed(releases, name), {}, [])
    store.poll()
    patches = route_to_released(store, start.version).patches
    assert [(patch.whole, patch.restates) for patch in patches] == [(False, False), (True, True), (False, False)]
    follower.prepare(patches)
    for patch in patches:
        follower.apply(patch)
    newcomer = Recommender()
    newcomer.stock("tonic-0", None)
    for patch in route_to_released(store).patches:
        newcomer.apply(patch)
    queries = [Query((anchor,), Visit(events.T0, Past())) for anchor in ("gin-0", "limes", "ice")]
    assert follower.recommend(queries) == newcomer.recommend(queries)
    assert "tonic-0" not in [pick.item_id for pick in follower.recommend(queries)[0]]
    assert np.shares_memory(follower._model.vectors.rows, patches[1].tensors["vectors/values"])
