"""What the learner lets through to the workers."""

import shutil

import numpy as np
import pytest

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Order
from sidecart.models.trainer import Trainer
from sidecart.streams.offline.lessons import lessons_from
from sidecart.streams.runtime.gate import probe
from sidecart.streams.runtime.releases import Releases
from sidecart.streams.settings import Settings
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
