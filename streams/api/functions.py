"""`sidecart.fit`, `sidecart.load` and `sidecart.evaluate`.

Each takes `config`, the path of a settings file, and any setting as a keyword, which beats that file and the
SIDECART_* variables as a flag does: `count=5`, `rules="rules.toml"`, `learning={"seed": 1}`, `input={...}`.

Whatever trains is imported inside the function that needs it, so that a model that only serves never imports torch.
"""

from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from sidecart.streams.api.item_vectors import read_item_vectors
from sidecart.streams.api.tables import InputTables, Tables, log
from sidecart.streams.api.trained_model import MOST_PROBES, TrainedModel
from sidecart.streams.errors import SidecartError
from sidecart.streams.merchandising.rules import read_rules
from sidecart.streams.offline.simulate import Simulation
from sidecart.streams.offline.training_events import training_events_from
from sidecart.streams.settings import Settings, load_settings
from sidecart.streams.store.loading import route_to, route_to_released
from sidecart.streams.store.versions import ModelStore

if TYPE_CHECKING:
    from sidecart.streams.evaluation.report import Evaluation

UNSAVED = "unsaved"  # In place of a version's name.


def fit(
    events: Tables,
    catalogue: Tables = None,
    *,
    item_vectors: Any = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainedModel:
    """Trains a model, as `sidecart train` does, and gives it the shoppers and the catalogue that it was trained on.

    `events` (orders, and any clicks, refunds and ratings) and `catalogue` are each a polars or pandas frame, a path, or
    a list of those. Their columns are recognised as `sidecart check` would recognise them in a file.
    `item_vectors` are the shop's own: a mapping of id to vector, or a frame with the ids in its first column.
    """
    from sidecart.streams.offline.train import train

    chosen = _settings(config, settings)
    if chosen.rules:
        read_rules(Path(chosen.rules))  # A mistake in them should not cost a whole training to find.
    tables, vectors = InputTables(events, catalogue, chosen.input), read_item_vectors(item_vectors, chosen.learning)
    trainer = train(tables.read(training=True), chosen.learning, log.info, chosen.cart_days, item_vectors=vectors)
    engine = Simulation.from_patches(chosen, UNSAVED, [trainer.snapshot()], trainer)
    return TrainedModel(engine, chosen, tables.read(report=log.debug))  # Its bad rows have just been reported.


def load(
    model: str | Path,
    history: Tables = None,
    catalogue: Tables = None,
    *,
    config: str | Path | None = None,
    **settings: Any,
) -> TrainedModel:
    """Opens the version of a model store that workers would use, or the one named by `version="v3"`.

    A store holds no shoppers, and of the catalogue only what the model needs. Give `history` for personal lists, and
    `catalogue` for today's stock and for rules on attributes. Neither is learned from.
    """
    chosen = _settings(config, settings | {"model": model})
    store = ModelStore(chosen.model)
    if not store.exists() or not (route := route_to_released(store, name=chosen.version)):
        raise SidecartError(f"there is no model in {model}: write one with `save` or `sidecart train`")
    # Read now, though only `update`, `save` and `evaluate` need it: a running learner may prune the version.
    for_training = route_to(store, route.version, learning=True).patches
    engine = Simulation.from_patches(chosen, route.version.name, route.patches, None)
    return TrainedModel(engine, chosen, InputTables(history, catalogue, chosen.input).read(), for_training)


def evaluate(
    events: Tables,
    catalogue: Tables = None,
    *,
    test_share: float = 0.15,
    probes: int = MOST_PROBES,
    config: str | Path | None = None,
    **settings: Any,
) -> "Evaluation":
    """Trains on the earlier events and scores the last `test_share`, as `sidecart evaluate` does. Print the result.

    At most `probes` lists are scored. The model goes on learning during the test, unless `frozen=True`.
    """
    from sidecart.streams.evaluation.holdout import EvaluationPlan, evaluate_log

    if not 0.01 <= test_share <= 0.9:
        raise SidecartError(f"test_share must be from 0.01 to 0.9, not {test_share}")
    chosen = _settings(config, settings)
    products, training_events = training_events_from(
        InputTables(events, catalogue, chosen.input).read(training=True), log.warning, chosen.cart_days
    )
    plan = EvaluationPlan(chosen.count, chosen.frozen, probes, chosen.intent)
    return evaluate_log(products, training_events, chosen.learning, test_share, plan, log.info)


def _settings(config: str | Path | None, given: dict[str, Any]) -> Settings:
    flags = {name: str(value) if isinstance(value, PurePath) else value for name, value in given.items()}
    return load_settings(Path(config) if config else None, **flags)
