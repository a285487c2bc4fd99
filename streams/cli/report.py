"""Commands that say what the lists have earned."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.cli.reading import Reading, reads_files

if TYPE_CHECKING:
    from sidecart.streams.merchandising.intervals import Estimate
    from sidecart.streams.merchandising.report import Earnings, PlacementReport
    from sidecart.streams.merchandising.results import ExperimentResult

commands = Typer()


@commands.command()
@reads_files
def report(
    reading: Reading,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]", help="Read these, in place of Kafka.")] = None,
    first: Annotated[str | None, Option("--from", metavar="DATE|TIME", help="[all that there is]")] = None,
    last: Annotated[str | None, Option("--to", metavar="DATE|TIME", help="A date includes its whole day.")] = None,
    broker: options.Broker = None,
    rules: options.Rules = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show what each placement earned each day, and the running experiment's results. Days are those of --timezone."""
    from sidecart.streams.operate.report import Period, report_on_files, report_on_topics

    settings = options.settings(config, broker=broker, rules=rules, input=reading)
    period = Period.of(first, last, settings.input.timezone)
    if files:
        from sidecart.streams.events.files import read_events

        made = report_on_files(settings, read_events(files, settings.input), period)
    else:
        made = report_on_topics(settings, period)
    if json:
        options.print_json(made)
        return
    echo("\n".join(_placement_lines(made.placements)))
    if made.experiment:
        echo("\n".join(["", *_experiment_lines(made.experiment)]))


@commands.command()
def experiment(
    since: Annotated[str | None, Option("--from", metavar="TIME", help="Count from here. [when it was set]")] = None,
    broker: options.Broker = None,
    rules: options.Rules = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show the running experiment's figures for each arm, and their lift over the control, with 95% intervals."""
    from sidecart.streams.operate.report import running_experiment

    result = running_experiment(options.settings(config, broker=broker, rules=rules), options.moment(since, "--from"))
    if json:
        options.print_json(result)
    else:
        echo("\n".join(_experiment_lines(result)))


def _placement_lines(placements: "list[PlacementReport]") -> Iterator[str]:
    if not placements:
        yield "No list was shown. Send an impression with its rec_id when one is, and put the rec_id on its clicks."
        return
    names = [found.placement or "(none)" for found in placements]
    width = max(map(len, ["placement", *names]))
    row = partial("{:{width}}  {:10} {:>12} {:>8} {:>11} {:>12} {:>13} {:>7}".format, width=width)

    def cells(earned: "Earnings") -> tuple[str, ...]:
        counts = f"{earned.impressions:,}", f"{earned.clicks:,}"
        filler = "-" if earned.filler_share is None else f"{earned.filler_share:.0%}"
        return *counts, f"{earned.click_rate:.1%}", f"{earned.attach_rate:.1%}", f"{earned.revenue:,.2f}", filler

    yield row("placement", "day", "impressions", "clicks", "click rate", "attach rate", "revenue", "filler")
    for name, found in zip(names, placements, strict=True):
        yield from (row(name, str(day.day), *cells(day)) for day in found.days)
        yield row(name, "total", *cells(found.total))


def _experiment_lines(result: "ExperimentResult") -> Iterator[str]:
    from sidecart.streams.merchandising.results import RATES, Figures

    def shown(estimate: "Estimate | None", form: str) -> str:
        return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})" if estimate else "-"

    yield f"Experiment {result.experiment}, with 95% intervals. Lift is over the arm {result.control}."
    for arm in result.arms:
        yield f"{arm.arm}: {arm.shoppers:,} shoppers, {arm.impressions:,} impressions"
        for name in Figures.__struct_fields__:
            figure = shown(getattr(arm, name), ".1%" if name in RATES else ",.2f")
            lift = f"lift {shown(getattr(arm.lift, name), '+.1%')}" if arm.lift else ""
            yield f"  {name.replace('_', ' '):20} {figure:32} {lift}".rstrip()
