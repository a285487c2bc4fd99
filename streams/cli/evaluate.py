"""Scoring the model on a shop's own log."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.cli.reading import Reading, reads_files
from sidecart.streams.errors import SidecartError

commands = Typer()
_PLOTS = (".png", ".svg", ".pdf")


@commands.command()
@reads_files
def evaluate(
    files: options.Files,
    reading: Reading,
    test_share: Annotated[float, Option(min=0.01, max=0.9, help="The latest part of the log, to test on.")] = 0.15,
    probes: Annotated[int, Option(min=1, help="Score at most this many lists, drawn at random.")] = 20_000,
    without: Annotated[list[str] | None, Option(metavar="SIGNAL", help="Leave a signal out. Repeatable.")] = None,
    frozen: Annotated[bool | None, Option("--frozen", help="Learn nothing during the test.")] = None,
    intent: options.Intent = None,
    count: options.Count = None,
    json: options.Json = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw the result: .png, .svg or .pdf.")] = None,
    embedding: options.Embedding = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Train on the earlier part of a log and score the rest, beside usual items, counts and best sellers."""
    if plot and (plot.suffix.lower() not in _PLOTS or not plot.parent.is_dir()):
        raise SidecartError(f"--plot must be a {', '.join(_PLOTS)} file in a folder that exists, not {plot}")
    if plot and not find_spec("matplotlib"):
        raise SidecartError("--plot needs the extra: pip install 'sidecart[plot]'")

    from msgspec.structs import replace
    from rich.console import Console

    from sidecart.streams.evaluation import report
    from sidecart.streams.evaluation.holdout import EvaluationPlan, evaluate_log
    from sidecart.streams.events.files import read_events
    from sidecart.streams.offline.training_events import training_events_from

    settings = options.settings(config, frozen=frozen, intent=intent, count=count, input=reading)
    learning = settings.learning
    try:
        learning = replace(learning, without=(*learning.without, *(without or ())), device=device or learning.device)
        learning = replace(learning, embedding=embedding or learning.embedding)
    except ValueError as error:
        raise SidecartError(str(error)) from error
    products, training_events = training_events_from(
        read_events(files, settings.input.describing()), cart_days=settings.cart_days
    )
    plan = EvaluationPlan(settings.count, settings.frozen, probes, settings.intent)
    result = evaluate_log(products, training_events, learning, test_share, plan, lambda step: echo(step, err=True))
    if json:
        options.print_json(result)
    else:
        Console(highlight=False).print(report.table(result))
    if plot:
        report.plot(result, plot)
