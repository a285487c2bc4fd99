"""The model store, in a folder and at an fsspec URL."""

import uuid

import numpy as np
import pytest
from safetensors.numpy import load_file

from sidecart.models.patch import Patch
from sidecart.streams.errors import SidecartError
from sidecart.streams.store import versions
from sidecart.streams.store.listing import listing
from sidecart.streams.store.loading import route_to, route_to_newest, route_to_released
from sidecart.streams.store.pruning import prune
from sidecart.streams.store.versions import ModelStore, Provenance, Superseded


@pytest.fixture(params=["folder", "memory"])
def url(request, tmp_path):
    return str(tmp_path / "model [1]") if request.param == "folder" else f"memory://{uuid.uuid4().hex}"


def add(store, whole=False, **provenance):
    tensors = {"x": np.array([store.last_number + 1.0]), "learner/y": np.zeros(3)}
    return store.write(Patch(tensors, {}, whole), next(store.sound(), None), Provenance("learner", **provenance))


def filled(url, *whole):
    store = ModelStore(url)
    for flag in whole:
        add(store, flag)
    return store


def steps(route):
    return [int(patch.tensors["x"][0]) for patch in route.patches]


def test_a_reader_gets_the_chain_once_and_then_only_what_is_new(url):
    writer, reader = filled(url, True, False), ModelStore(url)
    first = route_to_released(reader)
    assert (steps(first), list(first.patches[0].tensors)) == ([1, 2], ["x"])
    add(writer)
    add(writer, whole=True, same_as=3)
    add(writer)
    reader.poll()
    assert steps(route_to_released(reader, first.version)) == [3, 5]
    assert steps(route_to_released(reader)) == [4, 5]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-4] + b"1" + data[-3:]])
@pytest.mark.parametrize("part", ["manifest", "tensors"])
def test_a_torn_or_altered_version_and_those_on_top_of_it_are_never_loaded(url, part, damage):
    store = filled(url, True, False, False)
    path = f"{store.root}/" + (
        "versions/000002.json" if part == "manifest" else f"tensors/{store.versions[2].serving.file}"
    )
    store.fs.pipe_file(path, damage(store.fs.cat_file(path)))
    store = ModelStore(url)
    assert steps(route_to_released(store)) == steps(route_to_newest(store)) == [1]
    assert [entry.status.partition(":")[0] for entry in listing(store, 9)] == ["in use", "damaged", "damaged"]
    assert (add(store).number, steps(route_to_released(store))) == (4, [1, 4])


def test_a_store_with_only_damaged_versions_is_not_taken_for_an_empty_one(url):
    store = filled(url, True)
    store.fs.rm_file(f"{store.root}/tensors/{store.versions[1].serving.file}")
    with pytest.raises(SidecartError, match="every version"):
        route_to_released(ModelStore(url))


def test_of_two_writers_the_second_is_told_and_overwrites_nothing(url):
    first, second = filled(url, True), ModelStore(url)
    written = add(first)
    with pytest.raises(Superseded):
        add(second)
    assert route_to_released(ModelStore(url)).version == written


def test_workers_get_the_pinned_version_or_the_newest_not_held_back_and_the_learner_the_newest(url):
    store = filled(url, True, False)
    add(store, held_back="worse")
    assert (store.released().number, route_to_newest(store).version.number) == (2, 3)
    store.pin(store.named("v1"))
    assert ModelStore(url).released().number == 1


def test_pruning_spares_the_newest_the_pinned_and_the_kept_with_all_that_they_rest_on(url):
    store = filled(url, True, False, False, True, True, False, True, False)
    store.pin(store.named("v2"))
    store.keep(store.named("v5"))
    assert [version.number for version in prune(store, newest=1)] == [6, 4, 3]
    store = ModelStore(url)
    assert [steps(route_to(store, version)) for version in store.versions.values()] == [[1], [1, 2], [5], [7], [7, 8]]


def test_a_version_from_a_later_release_is_refused(url):
    store = filled(url, True)
    store.fs.pipe_file(f"{store.root}/versions/000002.json", b'{"format": 2}')
    with pytest.raises(SidecartError, match="upgrade"):
        ModelStore(url)


def test_a_large_version_is_mapped_and_writing_to_it_leaves_the_file_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "MAPPED_BYTES", 0)
    kinds = ("bool", "uint8", "int16", "int64", "float16", "float32")
    tensors = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in kinds} | {"empty": np.zeros((0, 4))}
    store = ModelStore(str(tmp_path))
    version = store.write(Patch(tensors, {}, True), None, Provenance("train"))
    first = store.read(version).tensors
    assert not first["float32"].flags.owndata
    first["float32"][:] = 9
    for name, tensor in store.read(version).tensors.items():
        np.testing.assert_array_equal(tensor, tensors[name], strict=True)


def test_the_safetensors_library_reads_what_is_written(tmp_path):
    tensors = {"odd": np.arange(3, dtype=np.uint8), "scalar": np.array(2.5), "flags": np.array([True, False])}
    version = ModelStore(str(tmp_path)).write(Patch(tensors, {}, True), None, Provenance("train"))
    loaded = load_file(tmp_path / "tensors" / version.serving.file)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(loaded[name], tensor, strict=True)
