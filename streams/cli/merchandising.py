"""Commands for rules, of which placements and experiments are two kinds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Abort, Argument, Option, Typer, confirm, echo

from sidecart.streams.cli import options
from sidecart.streams.errors import SidecartError

commands = Typer()
rules = Typer(help="Change the merchandising rules of the running workers.", no_args_is_help=True)
commands.add_typer(rules, name="rules")


@rules.command("set")
def set_rules(
    file: Annotated[Path, Argument(help="Rules as TOML or JSON.")],
    replace: Annotated[bool, Option("--replace", help="Delete every rule that is not in the file.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask about rules that match no item.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how many items each rule matches.")] = False,
    broker: options.Broker = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Add a file's rules to the rules topic, each in place of any with its id, and say what each matches."""
    from sidecart.streams.merchandising.matches import count_matches
    from sidecart.streams.merchandising.rules import AnyRule, read_rules
    from sidecart.streams.operate.rules import change_rules
    from sidecart.streams.operate.snapshot import add_live_catalogue, released_model

    def review(changed: Mapping[str, AnyRule | None]) -> None:
        add_live_catalogue(lists := released_model(settings), settings)
        products = list(lists.model.products())
        counted = count_matches(given, products)
        for found in counted:
            anchors = "" if found.anchors is None else f", in the lists of {found.anchors:,} anchors"
            echo(f"{found.name}: matches {found.items:,} of {len(products):,} items{anchors}")
        idle = [found.name for found in counted if found.matches_nothing and found.owner in changed]
        if idle and not (yes or dry_run or _confirmed(f"Nothing matches {', '.join(idle)}. Set the rules anyway?")):
            cause = "check the spelling" if products else "neither Kafka nor --model has a catalogue yet"
            raise SidecartError(f"no rule was set, since nothing matches {', '.join(idle)}: {cause}, or give --yes")

    settings, given = options.settings(config, broker=broker, model=model), read_rules(file)
    count = change_rules(settings, {rule.id: rule for rule in given}, replace, review, dry_run)
    echo(f"{'would change' if dry_run else 'changed'} {count} rules")


def _confirmed(question: str) -> bool:
    try:
        return confirm(question, err=True)
    except Abort:  # There is nobody to ask, as in a script.
        echo(err=True)
        return False


@rules.command()
def delete(
    ids: Annotated[list[str], Argument(metavar="ID...")], broker: options.Broker = None, config: options.Config = None
) -> None:
    """Take rules out of force."""
    from sidecart.streams.operate.rules import change_rules

    echo(f"deleted {change_rules(options.settings(config, broker=broker), dict.fromkeys(ids))} rules")


@rules.command("list")
def list_rules(broker: options.Broker = None, config: options.Config = None) -> None:
    """Print the rules in the rules topic, one JSON object a line."""
    from sidecart.streams.operate.rules import topic_rules

    for _, (rule, _) in sorted(topic_rules(options.settings(config, broker=broker)).items()):
        options.print_json(rule)
