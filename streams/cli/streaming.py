"""Commands that run the stream."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.command import keep_to_one_core

commands = Typer()


@commands.command()
def demo(
    stay: Annotated[bool, Option("--stay", help="Then keep running, and open the console in a browser.")] = False,
    days: Annotated[int, Option(min=7, max=365, help="How much of the year to use.")] = 21,
) -> None:
    """Run everything on real grocery baskets, in a temporary folder, and print what it recommends."""
    from sidecart.streams import logs
    from sidecart.streams.demo.run import run_demo

    logs.set_up("text")
    run_demo(days, stay)


@commands.command()
def broker(
    port: Annotated[int, Option(min=1, max=65535, envvar="SIDECART_PORT")] = 9092,
    data: Annotated[Path, Option(metavar="DIR", envvar="SIDECART_DATA", help="Where it keeps topics.")] = Path("kafka"),
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A Kafka property.")] = None,
) -> None:
    """Run a one-node Apache Kafka on loopback, in the foreground."""
    from sidecart.streams.kafka.broker import become_broker

    become_broker(port, data, overrides or ())


@commands.command()
def worker(
    broker: options.Broker = None,
    model: options.Model = None,
    state: options.State = None,
    intent: options.Intent = None,
    repeats: options.Repeats = None,
    frozen: options.Frozen = None,
    version: options.Version = None,
    count: options.Count = None,
    rules: options.Rules = None,
    metrics_port: options.MetricsPort = None,
    run: options.Run = None,
    output: Annotated[str | None, Option(metavar="TOPIC", help="Publish here, in place of the run's topic.")] = None,
    config: options.Config = None,
) -> None:
    """Run a worker: events in, recommendations out. Creates missing topics."""
    from sidecart.streams.runtime.apps import WorkerApp

    lists = {"intent": intent, "repeats": repeats, "frozen": frozen, "version": version, "count": count, "rules": rules}
    settings = options.settings(
        config, broker=broker, model=model, state=state, run=run, output=output, metrics_port=metrics_port, **lists
    )
    WorkerApp(settings).run()


@commands.command()
def learner(
    broker: options.Broker = None,
    model: options.Model = None,
    state: options.State = None,
    metrics_port: options.MetricsPort = None,
    run: options.Run = None,
    config: options.Config = None,
) -> None:
    """Run the learner, which keeps the model fresh from the live topics."""
    keep_to_one_core()
    from sidecart.streams.runtime.apps import LearnerApp

    settings = options.settings(config, broker=broker, model=model, state=state, run=run, metrics_port=metrics_port)
    LearnerApp(settings).run()


@commands.command()
def tail(
    broker: options.Broker = None,
    user: Annotated[str | None, Option(metavar="ID", help="Only this shopper's lists.")] = None,
    new: Annotated[bool, Option("--new", help="Skip the lists already in the topic.")] = False,
    follow: Annotated[bool, Option(help="Wait for more lists at the end of the topic.")] = True,
    placement: options.Placement = None,
    run: options.Run = None,
    config: options.Config = None,
) -> None:
    """Print recommendations, one JSON object a line."""
    from sidecart.streams.engine.recommendation import tombstone_line
    from sidecart.streams.kafka.tail import tail

    for user_id, line in tail(options.settings(config, broker=broker, run=run), user, not new, follow, placement):
        echo(line or tombstone_line(user_id))
