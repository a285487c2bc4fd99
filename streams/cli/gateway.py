"""The gateway's command."""

from typing import Annotated

from typer import Option, Typer

from sidecart.streams.cli import options

commands = Typer()


@commands.command()
def gateway(
    broker: options.Broker = None,
    model: options.Model = None,
    state: options.State = None,
    host: Annotated[str | None, Option(help="Off loopback it needs SIDECART_GATEWAY_KEY. [127.0.0.1]")] = None,
    port: Annotated[int | None, Option(help="[8080]")] = None,
    origin: Annotated[list[str] | None, Option(metavar="URL", help="Let this site's pages call it. [none]")] = None,
    intent: options.Intent = None,
    repeats: options.Repeats = None,
    frozen: options.Frozen = None,
    version: options.Version = None,
    count: options.Count = None,
    rules: options.Rules = None,
    metrics_port: options.MetricsPort = None,
    run: options.Run = None,
    config: options.Config = None,
) -> None:
    """Serve lists, take events and show the console, over HTTP."""
    from sidecart.streams.gateway.server import serve

    own = {name: value for name, value in (("host", host), ("port", port), ("origins", origin)) if value is not None}
    lists = {"intent": intent, "repeats": repeats, "frozen": frozen, "version": version, "count": count, "rules": rules}
    places = {"broker": broker, "model": model, "state": state, "run": run}
    serve(options.settings(config, gateway=own, metrics_port=metrics_port, **places, **lists))
