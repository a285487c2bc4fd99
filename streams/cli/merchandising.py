"""Commands for rules and experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from sidecart.streams.cli import options

commands = Typer()
rules = Typer(help="Change the merchandising rules of the running workers.", no_args_is_help=True)
commands.add_typer(rules, name="rules")


@rules.command("set")
def set_rules(
    file: Annotated[Path, Argument(help="Rules as TOML or JSON.")],
    replace: Annotated[bool, Option("--replace", help="Delete every rule that is not in the file.")] = False,
    broker: options.Broker = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Add a file's rules to the rules topic, each in place of any with its id."""
    from sidecart.streams.merchandising.rules import read_rules
    from sidecart.streams.operate.rules import change_rules

    settings = options.settings(config, broker=broker, model=model)
    echo(f"changed {change_rules(settings, {rule.id: rule for rule in read_rules(file)}, replace)} rules")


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
    from sidecart.streams.operate.rules import current_rules

    for _, (rule, _) in sorted(current_rules(options.settings(config, broker=broker)).items()):
        options.print_json(rule)


@commands.command()
def experiment(
    since: Annotated[str | None, Option("--from", metavar="TIME", help="Count from here. [when it was set]")] = None,
    broker: options.Broker = None,
    rules: options.Rules = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show the running experiment's click and attach rates for each arm, with 95% intervals."""
    from sidecart.streams.merchandising.results import Estimate
    from sidecart.streams.operate.experiments import experiment_results

    def shown(estimate: Estimate | None, form: str) -> str:
        return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})" if estimate else "-"

    settings = options.settings(config, broker=broker, rules=rules)
    running, arms = experiment_results(settings, options.moment(since, "--from"))
    if json:
        options.print_json({"experiment": running.id, "arms": arms})
        return
    row = "{:16} {:>9} {:>12}  {:26} {:26} {}".format
    echo(row(running.id, "shoppers", "impressions", "click rate", "attach rate", "items per order"))
    for arm in arms:
        rates = shown(arm.click_rate, ".1%"), shown(arm.attach_rate, ".1%"), shown(arm.items_per_order, ".2f")
        echo(row(arm.arm, arm.shoppers, arm.impressions, *rates))
