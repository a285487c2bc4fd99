"""The operator's commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, echo

from sidecart.streams.cli import options, quarantine
from sidecart.streams.errors import SidecartError

if TYPE_CHECKING:
    from sidecart.streams.settings import Settings

commands = Typer()
letters = Typer(help="List the records that could not be read, or send them again.", no_args_is_help=True)
commands.add_typer(letters, name="dead-letters")
commands.add_typer(quarantine.commands, name="quarantine")

USERS_SHOWN = 5


@commands.command()
def replay(
    broker: options.Broker = None,
    model: options.Model = None,
    state: Annotated[str, Option(metavar="DIR", help="The replay's own folder; reuse it to resume.")] = "replay",
    name: Annotated[str | None, Option(help="Ends the names of its topics. [replay-<date>-<time>]")] = None,
    since: Annotated[str | None, Option("--from", metavar="TIME", help="Start here. [the beginning]")] = None,
    offset: Annotated[
        list[str] | None, Option(metavar="TOPIC:PARTITION:OFFSET", help="Start a partition here.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Stop before this. [the end, as of now]")] = None,
    version: options.Version = None,
    learn: Annotated[bool, Option("--learn", help="First learn a model anew, into --model. [STATE/model]")] = False,
    intent: options.Intent = None,
    repeats: options.Repeats = None,
    count: options.Count = None,
    rules: options.Rules = None,
    config: options.Config = None,
) -> None:
    """Reprocess the topics into fresh state and an output topic of its own. Times are RFC 3339 or epoch."""
    from sidecart.streams.cli.progress import countdown
    from sidecart.streams.kafka.topics import Names
    from sidecart.streams.operate import replay as replaying

    model = model or (f"{state}/model" if learn else None)
    lists = {"version": version, "intent": intent, "repeats": repeats, "count": count, "rules": rules}
    settings = options.settings(config, broker=broker, model=model, state=state, run=name, **lists)
    request = replaying.ReplayRequest(
        options.moment(since, "--from"), tuple(offset or ()), options.moment(until, "--until"), learn
    )
    with countdown() as progress:
        done = replaying.replay(settings, request, progress)
    echo(f"replay {done.run} is complete, in the topic {Names.of(done).output}")


@commands.command()
def diff(
    first: Annotated[str, Argument(help="A topic, or a file from `simulate` or `tail`.")],
    second: Annotated[str, Argument(help="Another.")],
    broker: options.Broker = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Compare each shopper's last list in two outputs. Exits with 1 if any differs."""
    from sidecart.streams.operate.outputs import compare, last_lists

    settings = options.settings(config, broker=broker)
    a, b = last_lists(settings, first), last_lists(settings, second)
    found = compare(a, b)
    if json:
        options.print_json(found)
    else:
        echo(f"same: {found.same}, different: {len(found.different)}, ", nl=False)
        echo(f"only in the first: {len(found.only_first)}, only in the second: {len(found.only_second)}")
        if found.overlap is not None:
            echo(f"lists that differ have {found.overlap:.0%} of their items in common")
        for user_id in found.different[:USERS_SHOWN]:
            echo(repr(user_id))
            for sign, listed in (("-", a[user_id]), ("+", b[user_id])):
                echo(f"  {sign} {listed.trigger!r}, with {list(listed.anchors)}: {listed.item_ids}")
    if found.different or found.only_first or found.only_second:
        raise Exit(1)


@commands.command()
def status(
    broker: options.Broker = None,
    model: options.Model = None,
    run: options.Run = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show lag, the model's age and the number of dead letters."""
    from sidecart.streams.operate import status as checking

    found = checking.status(_in_service(config, broker=broker, model=model, run=run))
    if json:
        options.print_json(found)
        return
    for name, group in (("workers", found.workers), ("learner", found.learner)):
        by_topic = ", ".join(f"{topic} {lag}" for topic, lag in group.lag.items())
        echo(f"{name}: {group.members} running, lag {sum(group.lag.values())} ({by_topic})")
    if found.model:
        pinned = ", pinned" if found.model.pinned else ""
        held = f"; newer ones are held back: {found.model.held_back}" if found.model.held_back else ""
        echo(f"model: {found.model.version}, {found.model.age_seconds:.0f} s old{pinned}{held}")
    else:
        echo("model: the store at --model has no version")
    echo(f"dead letters: {found.dead_letters}")


@commands.command()
def user(
    user_id: Annotated[str, Argument(metavar="ID")],
    broker: options.Broker = None,
    run: options.Run = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show what is stored about a shopper, and why their last list is as it is."""
    from sidecart.streams.operate.shoppers import in_words, look_up, stored

    settings = _in_service(config, broker=broker, run=run)
    shopper, recommendation = look_up(settings, user_id)
    if json:
        options.print_json(stored(shopper, settings.cart_days) | {"recommendation": recommendation})
    else:
        echo("\n".join(in_words(shopper, recommendation, settings.cart_days)))


@commands.command()
def topics(run: options.Run = None, config: options.Config = None) -> None:
    """Print the topics to create beforehand, where Sidecart may not create them."""
    from sidecart.streams.kafka.topics import Names

    settings = options.settings(config, run=run)
    names = Names.of(settings)
    for topic in (topic for topic in names.worker_topics if topic not in names.shop_topics):
        configs = "".join(f" --config {key}={value}" for key, value in names.config(topic).items())
        echo(f"--topic {topic} --partitions {names.partitions(topic, settings.partitions)}{configs}")


@letters.command("list")
def list_letters(
    broker: options.Broker = None, run: options.Run = None, json: options.Json = False, config: options.Config = None
) -> None:
    """Print each dead letter's number, origin, reason and value."""
    from sidecart.streams.operate.letters import dead_letters

    for letter in dead_letters(_in_service(config, broker=broker, run=run)):
        if json:
            options.print_json(letter)
        else:
            origin = f"{letter.topic}:{letter.partition}:{letter.offset}"
            echo(f"{letter.number}  {origin}  {letter.reason!r}  {letter.value[:200]!r}")


@letters.command()
def resend(
    numbers: Annotated[list[int] | None, Argument(metavar="[NUMBER]...", help="Only these. [all]")] = None,
    file: Annotated[Path | None, Option(help="The output of `list --json`, with the values mended.")] = None,
    broker: options.Broker = None,
    run: options.Run = None,
    config: options.Config = None,
) -> None:
    """Send dead letters to their topics again, if they can now be read."""
    from sidecart.streams.operate import letters as post

    settings = _in_service(config, broker=broker, run=run)
    found = list(post.read_letters(file)) if file else post.dead_letters(settings)
    if unknown := set(numbers or ()) - {letter.number for letter in found}:
        raise SidecartError(f"there is no dead letter {min(unknown)}")
    problems: list[str] = []
    sent = post.resend(
        settings, [letter for letter in found if not numbers or letter.number in numbers], problems.append
    )
    echo(f"resent {sent} events")
    if problems:
        print(*problems, sep="\n", file=sys.stderr)
        raise SidecartError(f"{len(problems)} letters were not sent: mend them, and use --file")


def _in_service(config: Path | None, **flags: str | None) -> "Settings":
    from sidecart.streams.operate.status import in_service

    return in_service(options.settings(config, **flags))
