"""Commands on the model store."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.errors import SidecartError

if TYPE_CHECKING:
    from sidecart.streams.store.versions import ModelStore

commands = Typer()
models = Typer(help="List, pin, roll back and prune model versions.", no_args_is_help=True)
commands.add_typer(models, name="models")


@models.command("list")
def list_versions(
    model: options.Model = None,
    last: Annotated[int, Option(min=1, help="How many of the newest to show.")] = 30,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show the versions, newest last."""
    from sidecart.streams.store.listing import listing

    for entry in listing(_open(config, model), last):
        if json:
            options.print_json(entry)
        else:
            score = "" if entry.score is None else f"NDCG@10 {entry.score:.3f}"
            facts = f"{entry.created:20}  {entry.origin:7}  {entry.kind:5} {entry.bytes / 1e6:8.2f} MB"
            echo(f"{entry.version:>8}  {facts}  {score:13}  {entry.status}".rstrip())


@models.command()
def pin(
    version: Annotated[str, Argument(metavar="vN")], model: options.Model = None, config: options.Config = None
) -> None:
    """Move every worker to this version, and keep it there. The learner carries on."""
    _pin(_open(config, model), version)


@models.command()
def unpin(model: options.Model = None, config: options.Config = None) -> None:
    """Let workers follow the learner again."""
    store = _open(config, model)
    store.pin(None)
    echo(f"workers follow the newest version{f', now {released.name}' if (released := store.released()) else ''}")


@models.command()
def rollback(
    model: options.Model = None,
    minutes: Annotated[float, Option(min=0, help="Go back at least this far.")] = 0,
    config: options.Config = None,
) -> None:
    """Pin a version from before the one in use."""
    store = _open(config, model)
    if current := store.released():
        before, until = current.provenance.same_as or current.number, current.created - minutes * 60
        for version in store.sound(held_back=False):
            # One from before a quarantine may have learned the very events that it sets aside.
            alike = version.provenance.quarantines == current.provenance.quarantines
            if alike and version.number < before and version.created <= until:
                _pin(store, version.name)
                return
    raise SidecartError("the model store has no earlier version to go back to")


@models.command()
def keep(
    version: Annotated[str, Argument(metavar="vN")],
    release: Annotated[bool, Option("--release", help="Let it be pruned again.")] = False,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Save a version from pruning, for an experiment's arm or a long replay."""
    store = _open(config, model)
    store.keep(found := store.named(version), not release)
    echo(f"{found.name} {'may' if release else 'will not'} be pruned")


@models.command()
def prune(
    model: options.Model = None,
    keep: Annotated[int | None, Option(min=1, help="Keep only so many of the newest. [as the learner does]")] = None,
    config: options.Config = None,
) -> None:
    """Remove old versions. The one in use always stays, with those that it rests on."""
    from sidecart.streams.store import pruning

    store = _open(config, model)
    removed = pruning.prune(store, keep)
    echo(f"removed {len(removed)} versions ({sum(v.size for v in removed) / 1e6:.1f} MB), kept {len(store.versions)}")


def _open(config: options.Config, model: str | None) -> "ModelStore":
    from sidecart.streams.store.versions import ModelStore

    store = ModelStore(options.settings(config, model=model).model)
    if not store.exists():
        raise SidecartError("there is no model store at --model")
    return store


def _pin(store: "ModelStore", name: str) -> None:
    from sidecart.streams.store.loading import route_to
    from sidecart.streams.store.versions import NOT_FINITE

    version = route_to(store, store.named(name)).version
    if version.provenance.held_back == NOT_FINITE:
        raise SidecartError(f"{version.name} can't be used: {NOT_FINITE}")
    store.pin(version)
    echo(f"pinned {version.name}; `sidecart models unpin` undoes this")
