"""The live catalogue, from the records of the items topic and the saved states."""

import json
from functools import reduce
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecart.models.shop import Product
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.events.stock import StockUpdate, updated
from sidecart.streams.kafka.catalogue import LiveCatalogue
from sidecart.streams.kafka.records import Retired, SourceRecord, read_item, read_rule
from sidecart.streams.kafka.rules import TopicRules
from sidecart.streams.settings import Settings

SETTINGS = Settings()
SAID = st.sampled_from(
    [None, {"title": "old"}, {"title": "new", "price": 9}, {"in_stock": True}, {"in_stock": False}, {"price": 1}]
)


def record(offset, fields, partition=0, timestamp=None, key=b"gin"):
    value = None if fields is None else json.dumps({"type": "item", "item_id": "gin", **fields}).encode()
    return SourceRecord("items", partition, offset, offset if timestamp is None else timestamp, key, value)


def reading(*records):
    catalogue = LiveCatalogue(SETTINGS)
    for each in records:
        catalogue.apply(each)
    return catalogue


def saved(catalogue):
    return [SourceRecord("sidecart-catalogue", 0, 0, 0, key, value) for key, value in catalogue.take_unsaved(10)]


def gin(catalogue):
    return catalogue.state("gin").product("gin")


def in_order(records):
    def step(known, said):
        stays_deleted = isinstance(known, Retired) and isinstance(said, StockUpdate)
        return known if stays_deleted else said if isinstance(said, Retired) else updated(known, said)

    known = reduce(step, (read_item(each, SETTINGS) for each in records), None)
    return None if isinstance(known, Retired) else known


@given(st.lists(st.tuples(SAID, st.integers(0, 1)), min_size=1, max_size=7), st.data())
def test_compaction_of_what_was_saved_and_the_order_of_reading_change_nothing(history, data):
    records = [record(offset, fields, partition) for offset, (fields, partition) in enumerate(history)]
    seen = data.draw(st.integers(0, len(records)), label="records that a worker has saved")
    left = []
    for partition in (0, 1):
        own = [each for each in records if each.partition == partition]
        droppable = sum(each.offset < seen for each in own)
        left.append(own[data.draw(st.integers(0, droppable)) :])
    for parts in permutations([saved(reading(*records[:seen])), *left]):
        catalogue = reading(*(each for part in parts for each in part))
        assert gin(catalogue) == in_order(records)
        assert bool(saved(catalogue)) == (seen < len(records))


def test_offsets_decide_in_a_partition_unless_they_were_used_again():
    slow_clock = reading(record(0, {"title": "gin"}, timestamp=100), record(1, {"in_stock": False}, timestamp=50))
    assert gin(slow_clock) == Product("gin", "gin", in_stock=False)
    copy, after_truncation = saved(slow_clock), record(0, {"in_stock": True}, timestamp=200)
    assert gin(reading(*copy, after_truncation)) == gin(reading(after_truncation, *copy)) == Product("gin", "gin")


def test_a_state_is_saved_again_after_a_rollback_or_when_an_older_one_lands_on_it():
    old, new = record(0, {"title": "old"}), record(1, {"title": "new"})
    catalogue = reading(old, new)
    (copy,) = saved(catalogue)
    assert saved(catalogue) == []
    catalogue.save_failed()
    assert saved(catalogue) == [copy]
    for each in (copy, *saved(reading(old))):
        catalogue.apply(each)
    assert saved(catalogue) == [copy]


def test_a_restarted_learner_is_told_only_of_the_items_that_its_model_lacks():
    catalogue = reading(record(0, {"title": "gin"}), record(5, {"price": 2}))
    for position, changes in ((5, [("gin", Product("gin", "gin", price=2))]), (6, [])):
        catalogue.rewind_changes({("items", 0): position})
        assert catalogue.take_changes() == changes


@pytest.mark.parametrize(
    ("key", "item_id"),
    [
        (b"gin", "gin"),
        (b'"gin"', "gin"),
        (b"007", "007"),
        (b'{"id": 7}', "7"),
        (b'{"shop": 1, "item_id": "gin"}', "gin"),
        (b'{"schema": {"type": "string"}, "payload": "gin"}', "gin"),
        (b'{"schema": {"type": "struct"}, "payload": {"sku": "gin"}}', "gin"),
        (b"{3F2504E0-4F89}", "{3F2504E0-4F89}"),
    ],
)
def test_a_tombstone_names_its_item_as_text_or_as_kafka_connect_does(key, item_id):
    assert read_item(record(0, None, key=key), SETTINGS) == Retired(item_id)


@pytest.mark.parametrize("key", [b'{"shop": 1, "sku": "gin"}', b"\0\0\0\0\1\6gin", b"\xff"])
def test_a_tombstone_whose_key_names_no_item_is_refused(key):
    with pytest.raises(BadEvent, match="key"):
        read_item(record(0, None, key=key), SETTINGS)


def test_a_rule_that_two_producers_put_in_different_partitions_goes_by_the_later_record():
    block = b'{"type": "block", "id": "r", "items": ["gin"]}'
    for records in permutations(
        [SourceRecord("rules", 0, 9, 10, b"r", None), SourceRecord("rules", 3, 0, 20, b'"r"', block)]
    ):
        rules = TopicRules()
        for each in records:
            rules.apply(each)
        assert list(rules.in_force()) == ["r"]


def test_a_rule_outlives_the_compaction_of_a_bad_record_with_its_id_but_not_its_deletion():
    def rules_after(*records):
        rules = TopicRules()
        for each in records:
            rules.apply(each)
        return rules

    good = SourceRecord("rules", 0, 0, 10, b"r", b'{"type": "block", "id": "r", "items": ["gin"]}')
    bad = SourceRecord("rules", 0, 1, 20, b"r", b'{"type": "block", "id": "r", "itmes": ["gin", "rum"]}')
    ((partition, key, value),) = rules_after(good, bad).take_unsaved()
    kept = SourceRecord("rules", partition, 2, 30, key, value)
    assert read_rule(kept)[1] is None, "it is no dead letter"
    assert rules_after(bad, kept).in_force() == rules_after(good).in_force() != {}
    assert list(rules_after(good, bad, kept).take_unsaved()) == []
    assert (
        rules_after(kept).in_force()
        == rules_after(bad, SourceRecord("rules", 0, 2, 25, b"r", None), kept).in_force()
        == {}
    )


def test_an_entry_that_is_read_from_both_topics_is_held_once():
    entry = record(0, {"title": "Gin", "category": ["drinks"]})
    catalogue = reading(*saved(reading(entry)))
    first = gin(catalogue)
    catalogue.apply(entry)
    assert gin(catalogue) is first
