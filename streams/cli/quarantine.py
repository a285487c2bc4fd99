"""Commands that undo a bad producer."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.errors import SidecartError
from sidecart.streams.wall_clock import now_ms

if TYPE_CHECKING:
    from sidecart.streams.settings import Settings

commands = Typer(help="Set aside a bad producer's events, or take them back.", no_args_is_help=True)


@commands.command()
def add(
    since: Annotated[str, Option("--from", metavar="TIME", help="Events whose ts is this or later.")],
    until: Annotated[str | None, Option(metavar="TIME", help="And is before this. [now]")] = None,
    topic: Annotated[str | None, Option(metavar="clicks|purchases", help="Only this topic's types of event.")] = None,
    user: Annotated[list[str] | None, Option(metavar="ID", help="Only this shopper's; may be repeated.")] = None,
    item: Annotated[list[str] | None, Option(metavar="ID", help="Only those with this item; may be repeated.")] = None,
    broker: options.Broker = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Take events out of shoppers' state and out of the model, and keep them out. Times are RFC 3339 or epoch."""
    from sidecart.streams.engine.quarantine import Quarantine
    from sidecart.streams.operate import quarantines

    settings = options.settings(config, broker=broker, model=model)
    kinds: dict[str | None, Any] = {None: "all", "clicks": "clicks", "purchases": "purchases"}
    kinds = {settings.clicks_topic: "clicks", settings.purchases_topic: "purchases"} | kinds
    if topic not in kinds:
        raise SidecartError("--topic must be clicks or purchases: to mend the catalogue, send the right entries")
    start, end = options.moment(since, "--from") or 0, options.moment(until, "--until")
    end = now_ms() if end is None else end
    wanted = Quarantine(start, end, kinds[topic], items=tuple(sorted(set(item or ()))))
    echo(f"added quarantine {quarantines.add(settings, wanted, user or ()).id}")
    _rewind(settings)


@commands.command("list")
def list_quarantines(broker: options.Broker = None, json: options.Json = False, config: options.Config = None) -> None:
    """Show the quarantines in force."""
    from msgspec.structs import asdict

    from sidecart.streams.operate.quarantines import in_force
    from sidecart.streams.operate.shoppers import as_rfc3339

    for found in in_force(options.settings(config, broker=broker)):
        if json:
            options.print_json({"id": found.id, **asdict(found)})
        else:
            shoppers = f"{len(found.shoppers)} shopper ids" if found.shoppers else "all shoppers"
            items = f"items {list(found.items)}" if found.items else "all items"
            period = f"{as_rfc3339(found.since)} to {as_rfc3339(found.until)}"
            echo(f"{found.id}  {period}  {found.topic} events, {shoppers}, {items}")


@commands.command()
def lift(
    quarantine_id: Annotated[str, Argument(metavar="ID")],
    broker: options.Broker = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Put a quarantine's events back, in shoppers' state and in the model."""
    from sidecart.streams.operate import quarantines

    settings = options.settings(config, broker=broker, model=model)
    quarantines.lift(settings, quarantine_id)
    echo(f"lifted quarantine {quarantine_id}")
    _rewind(settings)


def _rewind(settings: "Settings") -> None:
    from sidecart.streams.operate.quarantines import rewind_model
    from sidecart.streams.store.versions import ModelStore

    rewound, store = rewind_model(settings), ModelStore(settings.model)
    if not store.last_number:
        echo("the store at --model has no version: the learner will take its own store back")
    elif rewound and rewound.base:
        echo(f"model {rewound.copy.name} is a copy of {rewound.base.name}, and the learner reads on from there")
    elif rewound:
        echo(f"no version is old enough, so model {rewound.copy.name} is empty, and the learner starts anew")
    if store.last_number:
        echo("if the files given to `sidecart train` had these events, train again: it follows the quarantines")
    if pinned := store.pinned():
        echo(f"workers stay on {pinned.name} until `sidecart models unpin`")
