"""The command that writes lists for every item or every shopper."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.cli.reading import Reading, reads_files
from sidecart.streams.errors import SidecartError
from sidecart.streams.wall_clock import now_ms

if TYPE_CHECKING:
    from sidecart.streams.engine.recommendation import Recommendation

commands = Typer()
SUFFIXES = (".csv", ".parquet", ".jsonl", ".ndjson")
PROGRESS_EVERY = 1000


@commands.command()
@reads_files
def export(
    per: Annotated[Literal["item", "user"], Option(help="A list for every item, or for every shopper.")],
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .csv, .parquet or .jsonl.")],
    reading: Reading,
    model: options.Model = None,
    broker: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Take today's stock, rules and shoppers from this Kafka.")
    ] = None,
    history: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Take shoppers and the catalogue from files. Repeatable.")
    ] = None,
    placement: options.Placement = None,
    intent: options.Intent = None,
    count: options.Count = None,
    repeats: options.Repeats = None,
    min_chance: Annotated[float | None, Option(min=0, max=1, help="Leave out items with a lower chance.")] = None,
    details: Annotated[bool, Option("--details", help="Add each item's title, brand, price, image and link.")] = False,
    at: Annotated[str | None, Option(metavar="TIME", help="Make the lists for this time, such as a send date.")] = None,
    version: options.Version = None,
    rules: options.Rules = None,
    run: options.Run = None,
    config: options.Config = None,
) -> None:
    """Write a fresh list for every item or every shopper, for static pages and e-mail."""
    if out.suffix.lower() not in SUFFIXES or out.is_dir():
        raise SidecartError(f"--out must be a file that ends in {', '.join(SUFFIXES)}, not {out}")
    options.check_inputs(history or (), out)

    from sidecart.streams.cli.progress import countdown
    from sidecart.streams.engine.lists import NO_MODEL
    from sidecart.streams.events.files import read_events
    from sidecart.streams.merchandising.policies import ListOptions
    from sidecart.streams.offline.export import ListExport
    from sidecart.streams.offline.list_files import ListFile
    from sidecart.streams.offline.simulate import Simulation, set_rules
    from sidecart.streams.operate import snapshot
    from sidecart.streams.operate.rules import file_rules, rules_in_force
    from sidecart.streams.settings import Settings

    chosen = {"intent": intent, "count": count, "repeats": repeats, "version": version, "rules": rules}
    settings = options.settings(config, model=model, broker=broker, run=run, input=reading, **chosen)
    moment, lists = options.moment(at, "--at"), snapshot.released_model(settings)
    if lists.version == NO_MODEL:
        raise SidecartError("there is no model at --model: run `sidecart train`")
    has_broker = broker or os.environ.get("SIDECART_BROKER") or settings.broker != Settings().broker
    live = has_broker or (per == "user" and not history)
    set_rules(lists, [rule for rule, _ in (rules_in_force if live else file_rules)(settings).values()], settings.model)
    # A flag beats the placement, where a setting would not.
    flags = ListOptions(settings.intent if intent else None, count, settings.repeats if repeats else None, min_chance)
    now = lists.model.recommender.now if moment is None else moment
    exporter = ListExport(lists, placement, flags, now, moment or now_ms(), settings.cart_days)

    from_files = Simulation(lists, None)
    from_files.recall(read_events(history or (), settings.input))
    if live:
        snapshot.add_live_catalogue(lists, settings)
    elif not history:
        echo("stock is as the model last knew it: --broker or --history gives today's", err=True)
    with ExitStack() as stack:
        if per == "item":
            item_ids = [product.item_id for product in lists.model.products()]
            total, answers = len(item_ids), exporter.for_items(item_ids)
        else:
            found = from_files.shoppers.everyone() if history else stack.enter_context(snapshot.live_shoppers(settings))
            total, answers = found[0], exporter.for_shoppers(found[1])
        progress = _Progress(total, stack.enter_context(countdown("lists")))
        file = ListFile(out, per, lists.model if details else None, settings.gateway.public_attributes)
        file.write(progress.passing(answers))
    echo(f"wrote {progress.written} lists to {out}, from model {lists.version}", err=True)


class _Progress:
    def __init__(self, total: int, show: Callable[[str, int], None]) -> None:
        self._total, self._show, self.written = total, show, 0

    def passing(self, answers: "Iterator[Recommendation | None]") -> "Iterator[Recommendation]":
        for number, listed in enumerate(answers):
            if number % PROGRESS_EVERY == 0:
                self._show("exporting", self._total - number)
            if listed:
                self.written += 1
                yield listed
        self._show("exporting", 0)
