"""What a clean run must give: the engine alone, one event at a time."""

import json
import time

import msgspec

from sidecart.streams.engine import codec
from sidecart.streams.engine.intake import Intake, Shoppers
from sidecart.streams.events.parse import parse
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.settings import Settings


def parsed(events):
    now = int(time.time() * 1000)
    return (entry for event in events for entry in parse(json.dumps(event).encode(), InputSettings(), now))


def state_of(shopper):
    """As stored, without the wall-clock stamp."""
    return codec.restate(shopper, 0)


def restored(user, head, history):
    return codec.unpack_shopper(user, codec.unpack_head(head), history)


def states_of(shoppers):
    blank = state_of(codec.unpack_shopper("", None, None))
    found = {codec.shopper_key(user): state_of(shopper) for user, shopper in shoppers.items()}
    return {key: state for key, state in found.items() if state != blank}


def clean_run(model, events):
    """The final state by key, and each shopper's last list."""
    simulation = Simulation.from_store(Settings(model=str(model), frozen=True))
    lists = dict(simulation.run(parsed(events)))
    as_json = {user: json.loads(msgspec.json.encode(rec)) for user, rec in lists.items() if rec}
    shoppers = Shoppers()
    intake = Intake(shoppers.__getitem__)
    for event in parsed(events):
        intake.apply(event)
    return states_of(shoppers), as_json
