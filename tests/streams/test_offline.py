"""Training from a log that does not fit in memory."""

from sidecart.models.settings import ModelSettings
from sidecart.streams.offline import spill, train
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.runtime import table
from tests.support.events import cart, history, other, purchase, traffic
from tests.support.reference import parsed


def test_spilling_to_disk_changes_no_training_event(monkeypatch):
    in_memory = training_events_from(parsed(traffic(3, 3000, 50)))
    monkeypatch.setattr(spill, "RUN_EVENTS", 700)
    monkeypatch.setattr(spill, "BLOCK_EVENTS", 64)
    monkeypatch.setattr(spill, "EVENTS_BETWEEN_WRITES", 100)
    monkeypatch.setattr(table, "CACHE_BYTES", 0)
    assert training_events_from(parsed(traffic(3, 3000, 50))) == in_memory
    assert len(in_memory[1]) > 2000


def test_a_spilled_timeline_keeps_the_order_of_equal_times_and_can_be_read_again(monkeypatch):
    monkeypatch.setattr(spill, "RUN_EVENTS", 20)
    monkeypatch.setattr(spill, "BLOCK_EVENTS", 4)
    events = list(parsed(cart(f"u{n}", "a", n * 7 % 5) for n in range(130)))
    timeline = spill.Timeline()
    for event in events:
        timeline.add(event)
    assert list(timeline) == list(timeline) == sorted(events, key=lambda event: event.fact.ts)


def test_what_an_erasure_covers_is_not_learned_even_under_a_merged_id():
    log = [
        purchase("guest", "o", "ab", 1),
        other("merge", "guest", 2, into="u"),
        other("erase", "u", 3),
        cart("u", "c", 4),
    ]
    assert [training_event.event.item_id for training_event in training_events_from(parsed(log))[1]] == ["c"]


def test_events_older_than_those_held_are_still_counted(monkeypatch):
    monkeypatch.setattr(train, "MOST_TRAINING_EVENTS", 50)
    assert train.train(parsed(history(200)), ModelSettings(), print).tally()["orders"] == 200
