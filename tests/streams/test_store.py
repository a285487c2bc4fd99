"""The model store, in a folder, in memory and on S3."""

import os
import shutil
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import zstandard

from sidecart.models.patch import Patch
from sidecart.streams.errors import SidecartError
from sidecart.streams.store import tensors as tensor_files
from sidecart.streams.store import unpacked
from sidecart.streams.store.files import StoreUnavailable
from sidecart.streams.store.listing import listing
from sidecart.streams.store.loading import route_to, route_to_newest, route_to_released
from sidecart.streams.store.pruning import prune
from sidecart.streams.store.versions import FORMAT, ModelStore, Provenance, Superseded


@pytest.fixture(params=["folder", "memory", "s3"])
def url(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").url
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


def torn(data):
    return data[: len(data) // 2]


def altered(data):
    return data[:-4] + (b"2" if data[-4:-3] == b"1" else b"1") + data[-3:]


@pytest.mark.parametrize("damage", [torn, altered])
@pytest.mark.parametrize("part", ["manifest", "tensors"])
def test_a_torn_or_altered_version_and_those_on_top_of_it_are_never_loaded(url, part, damage):
    store = filled(url, True, False, False)
    name = "versions/000002.json" if part == "manifest" else store.versions[2].serving.path
    store.files.replace(name, damage(store.files.read(name)))
    store = ModelStore(url)
    assert steps(route_to_released(store)) == steps(route_to_newest(store)) == [1]
    assert [entry.status.partition(":")[0] for entry in listing(store, 9)] == ["in use", "damaged", "damaged"]
    assert (add(store).number, steps(route_to_released(store))) == (4, [1, 4])


def test_a_store_with_only_damaged_versions_is_not_taken_for_an_empty_one(url):
    store = filled(url, True)
    store.files.remove(store.versions[1].serving.path)
    with pytest.raises(SidecartError, match="every version"):
        route_to_released(ModelStore(url))


def test_of_two_writers_the_second_is_told_and_overwrites_nothing(url):
    first, second = filled(url, True), ModelStore(url)
    written = add(first)
    with pytest.raises(Superseded):
        add(second)
    assert route_to_released(ModelStore(url)).version == written


def test_of_two_writers_that_race_on_a_disk_exactly_one_wins(tmp_path):
    writers, together = [ModelStore(str(tmp_path)) for _ in range(2)], threading.Barrier(2)

    def wins(store):
        create = store.files.create
        store.files.create = lambda name, content: (together.wait(), create(name, content))
        won = []
        for number in range(200):
            store.last_number = number
            try:
                won.append(store.write(Patch({}, {}, True), None, Provenance("train")).number)
            except Superseded:
                continue
        return won

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(wins, writers)
    finally:
        sys.setswitchinterval(interval)
    assert sorted(first + second) == list(range(1, 201))
    assert not ModelStore(str(tmp_path)).damaged


def test_a_write_that_is_sent_twice_is_not_taken_for_a_lost_race(url, monkeypatch):
    store = filled(url, True)
    create = store.files.create

    def create_manifests_twice(name, content):
        for _ in range(2 if name.startswith("versions/") else 1):
            create(name, content)

    monkeypatch.setattr(store.files, "create", create_manifests_twice)
    add(store)
    assert steps(route_to_released(ModelStore(url))) == [1, 2]


@pytest.mark.parametrize("versions_in_next", [1, 2, 4])
def test_a_reader_of_a_swapped_store_loads_the_new_model_whole(tmp_path, versions_in_next):
    filled(str(tmp_path / "model"), True, False)
    incoming = filled(str(tmp_path / "next"), True, *[False] * (versions_in_next - 1))
    reader = ModelStore(str(tmp_path / "model"))
    start = reader.released()
    (tmp_path / "model").rename(tmp_path / "old")
    (tmp_path / "next").rename(tmp_path / "model")
    reader.poll()
    route = route_to_released(reader, start)
    assert route.version == incoming.versions[versions_in_next]
    assert steps(route) == list(range(1, versions_in_next + 1))


def test_deltas_do_not_land_on_another_model_that_is_copied_over_their_parent(tmp_path):
    reader, incoming = filled(str(tmp_path / "model"), True, False, False), filled(str(tmp_path / "next"), True)
    start = reader.released()
    shutil.copytree(tmp_path / "next", tmp_path / "model", dirs_exist_ok=True)
    reader.relist()
    for store in (reader, ModelStore(str(tmp_path / "model"))):
        assert route_to_released(store, start).version == incoming.versions[1]


def test_a_version_whose_tensors_arrive_after_its_manifest_is_used_in_the_end(tmp_path):
    store = filled(str(tmp_path), True, False)
    late = Path(store.files.path(store.versions[2].serving.path))
    late.rename(tmp_path / "on its way")
    assert steps(route_to_released(store)) == [1]
    (tmp_path / "on its way").rename(late)
    store.recheck()
    assert steps(route_to_released(store)) == [1, 2]


def test_on_s3_a_new_version_and_a_pin_show_at_the_next_poll_which_is_three_small_reads(s3):
    writer, reader = filled(s3.url, True), ModelStore(s3.url)
    start = route_to_released(reader).version
    s3.requests.clear()
    reader.poll()
    assert steps(route_to_released(reader, start)) == []
    assert s3.requests == ["GET"] * 3
    add(writer)
    reader.poll()
    assert steps(route_to_released(reader, start)) == [2]
    writer.pin(start)
    assert reader.released() == start


def test_an_outage_of_s3_is_not_taken_for_damage_or_for_an_empty_store(s3):
    store = filled(s3.url, True, False)
    with s3.outage():
        for attempt in (
            store.poll,
            store.relist,
            store.exists,
            lambda: store.read(store.versions[2]),
            lambda: add(store),
        ):
            with pytest.raises(StoreUnavailable, match="s3://"):
                attempt()
    assert (add(store).number, steps(route_to_released(store))) == (3, [1, 2, 3])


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
    store.files.create("versions/000002.json", b'{"format": %d}' % (FORMAT + 1))
    with pytest.raises(SidecartError, match="upgrade"):
        ModelStore(url)


def test_a_store_that_can_not_be_written_to_is_refused_before_any_work(tmp_path):
    store, user = filled(str(tmp_path), True), os.getresuid()
    store.create()
    tmp_path.chmod(0o555)
    os.setresuid(user[0] or 65534, *user[1:])  # Root may write anywhere.
    try:
        with pytest.raises(SidecartError, match="is read-only for user") as refusal:
            store.create()
    finally:
        os.setresuid(*user)
        tmp_path.chmod(0o700)
    assert not isinstance(refusal.value, StoreUnavailable), "or the learner would keep trying"


def test_tensors_are_stored_compressed_in_a_form_that_the_usual_tools_open(tmp_path):
    store, sparse = ModelStore(str(tmp_path)), np.eye(500, dtype=np.float32)
    version = store.write(Patch({"x": sparse}, {}, True), None, Provenance("train"))
    content = (tmp_path / version.serving.path).read_bytes()
    assert len(content) < sparse.nbytes / 100
    np.testing.assert_array_equal(safetensors.numpy.load(zstandard.decompress(content))["x"], sparse)


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """Makes every version a large one, and lists the unpacked copies."""
    monkeypatch.setattr(tensor_files, "LARGE_BYTES", 0)
    monkeypatch.setattr(unpacked, "FOLDER", tmp_path / "unpacked")
    return lambda: list(unpacked.FOLDER.glob("*.safetensors"))


def test_readers_of_a_large_version_share_one_copy_which_goes_when_the_last_is_done(url, copies):
    store = filled(url, True)
    first = store.read(store.released())
    made = [path.stat().st_ino for path in copies()]
    second = store.read(store.released())
    assert [path.stat().st_ino for path in copies()] == made != []
    del first
    assert (len(copies()), second.tensors["x"][0]) == (1, 1)
    del second
    assert copies() == []


@pytest.mark.parametrize("content", [b"", b"cut short"])
def test_a_torn_copy_is_made_again_and_leftovers_are_removed(tmp_path, copies, content):
    store = filled(str(tmp_path / "model"), True)
    unpacked.FOLDER.mkdir()
    (copy := unpacked.FOLDER / f"{store.released().serving.unpacked_checksum}.safetensors").write_bytes(content)
    (unpacked.FOLDER / "leftover.safetensors").touch()
    patch = store.read(store.released())
    assert (patch.tensors["x"][0], copies()) == (1, [copy])


def test_a_large_version_is_served_even_where_no_copy_can_be_made(tmp_path, copies, caplog):
    unpacked.FOLDER.touch()
    assert steps(route_to_released(filled(str(tmp_path / "model"), True))) == [1]
    assert "keeps a copy of its own" in caplog.text


def test_a_large_version_is_mapped_and_writing_to_it_leaves_the_file_alone(tmp_path, copies):
    kinds = ("bool", "uint8", "int16", "int64", "float16", "float32")
    tensors = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in kinds} | {"empty": np.zeros((0, 4))}
    tensors |= {"scalar": np.array(2.5), "odd": np.ones(3, np.float32), "strided": np.arange(9)[::2]}
    store = ModelStore(str(tmp_path))
    version = store.write(Patch(tensors, {}, True), None, Provenance("train"))
    first = store.read(version).tensors
    assert not first["float32"].flags.owndata
    assert all(tensor.ctypes.data % 8 == 0 for tensor in first.values() if tensor.size)
    assert first.keys() == tensors.keys()
    first["float32"][:] = 9
    for name, tensor in store.read(version).tensors.items():
        np.testing.assert_array_equal(tensor, tensors[name], strict=True)
