"""What every embedding model must do, on a shop whose baskets never leave their aisle."""

import json
from copy import deepcopy
from functools import cache

import numpy as np
import pytest

from sidecart.models.embeddings import family
from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.sequences import Sequences

AISLES, SIZE = 12, 6
QUICK = {"bert4rec": {"epochs": 8, "batch": 256, "layers": 1, "length": 8}}

pytestmark = pytest.mark.parametrize("name", family.NAMES)


def settings(name):
    return {"dimensions": 16, **QUICK.get(name, {})}


@cache
def basket_rows(count=600, aisles=AISLES, seed=0):
    rng = np.random.default_rng(seed)
    return [(n % aisles * SIZE + rng.permutation(SIZE)[:4]).tolist() for n in range(count)]


def baskets(**shape):
    return [[f"{row // SIZE}/{row % SIZE}" for row in basket] for basket in basket_rows(**shape)]


def aisle(item):
    return item.split("/")[0]


def share_in_own_aisle(model):
    items = model.items
    found = model.nearest_each(items, SIZE - 1)
    return np.mean([aisle(near.item_id) == aisle(item) for item, row in zip(items, found, strict=True) for near in row])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def directory(name):
        path = tmp_path_factory.mktemp(name)
        Embedding(name, **settings(name)).fit(baskets()).save(path)
        return path

    return directory


@pytest.fixture
def model(name, saved):
    return Embedding.load(saved(name))


def test_neighbours_come_from_the_same_aisle_nearest_first(model):
    assert share_in_own_aisle(model) > 0.95
    found = model.nearest("3/1", 1000)
    assert {near.item_id for near in found} == set(model.items) - {"3/1"}
    assert [near.distance for near in found] == pytest.approx(sorted(model.distance("3/1", item) for item, _ in found))


def test_next_items_complete_the_aisle(model):
    first, unknown = model.next_items([["2/0", "2/1", "never seen", "2/2"], ["never seen"]], 3)
    assert (set(first), unknown) == ({"2/3", "2/4", "2/5"}, [])


def test_updates_alone_learn_from_nothing(name):
    model, stream = Embedding(name, **settings(name)), baskets(count=900)
    for start in range(0, len(stream), 30):
        model.update(stream[start : start + 30])
    assert share_in_own_aisle(model) > 0.9


def test_a_new_item_joins_its_aisle_and_the_rest_stay(model):
    for seed in range(8):
        model.update([[*basket[:2], "0/new", *basket[2:]] for basket in baskets(count=3, aisles=1, seed=seed)])
    assert {aisle(near.item_id) for near in model.nearest("0/new", 3)} == {"0"}
    assert share_in_own_aisle(model) > 0.9


def test_shoppers_land_among_their_items_and_are_never_offered(name):
    users = [f"{n % AISLES}/0" for n in range(600)]  # The same strings as items' ids.
    model = Embedding(name, **settings(name)).fit(baskets(), users)
    assert {aisle(near.item_id) for near in model.for_user("4/0", 4)} == {"4"}
    assert len(model.for_user("4/0", 1000)) == AISLES * SIZE
    assert not np.array_equal(model.user_vector("4/0"), model.vector("4/0"))


def test_a_loaded_model_continues_as_the_original_does(name, model):
    original = Embedding(name, **settings(name)).fit(baskets())
    for each in (original, model):
        each.update([["1/1", "new", "1/2"]])
    assert original.nearest("new") == model.nearest("new")


def test_patches_carry_only_what_changed_and_resume_exactly(name):
    shape = settings(name) | ({"epochs": 1, "batch": 4096} if name == "bert4rec" else {"epochs": 1})
    source, copy = family.create(name, **shape), family.create(name, **shape)
    source.fit(Sequences.of(basket_rows(count=2000, aisles=500)))
    copy.load(deepcopy(source.dump(whole=True)), whole=True)
    before = source.vectors.copy()
    changed = source.update(Sequences.of([[0, 1, 3005]]))
    patch = source.dump(whole=False)
    assert set(np.flatnonzero((source.vectors[:3000] != before).any(axis=1))) | {3005} == set(changed)
    assert max(len(rows) for key, rows in patch.items() if key.endswith("/rows")) < 200
    copy.load(patch, whole=False)
    for each in (source, copy):
        each.update(Sequences.of(basket_rows(count=50, seed=1)))
    assert np.array_equal(source.vectors, copy.vectors)


def test_nothing_to_learn_changes_nothing(name, tmp_path):
    model = Embedding(name, **settings(name)).fit([]).update([]).fit([[], ["alone"]]).update([["alone"]])
    model.save(tmp_path)
    assert Embedding.load(tmp_path).items == []
    assert model.next_items([["alone"]]) == [[]]


def test_bad_input_names_its_cause(name, model):
    for call, cause in [
        (lambda: model.nearest("nothing"), "not learned the item 'nothing'"),
        (lambda: model.for_user("nobody"), "not learned the user"),
        (lambda: model.nearest("0/0", 0), "k must be positive"),
        (lambda: model.update(["pasta"]), "not the string"),
        (lambda: model.update([[1, 2]]), "ids are strings"),
        (lambda: model.update([["a", "b"]], users=[]), "1 sequences but 0 users"),
        (lambda: Embedding(name, dimensions=0), "dimensions must be positive"),
        (lambda: Embedding(name, rate=float("nan")), "rate must be positive"),
        (lambda: Embedding(name, dimension=8), "unknown field `dimension`"),
        (lambda: Embedding(name + "s"), "choose from"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_damaged_or_newer_files_are_refused(model, tmp_path):
    with pytest.raises(ValueError, match="does not hold"):
        Embedding.load(tmp_path)
    model.save(tmp_path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(ValueError, match="damaged"):
        Embedding.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ValueError, match="format 3"):
        Embedding.load(tmp_path)
