"""Commands that read events from files."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, echo

from sidecart.streams.cli import options
from sidecart.streams.cli.reading import Reading, reads_files
from sidecart.streams.errors import SidecartError
from sidecart.streams.wall_clock import now_ms

if TYPE_CHECKING:
    from sidecart.streams.settings import Settings

commands = Typer()
Strict = Annotated[bool, Option("--strict", help="Fail if any line is rejected.")]
ERRORS_SHOWN = 3


@commands.command()
@reads_files
def train(
    files: options.Files,
    reading: Reading,
    model: options.Model = None,
    embedding: options.Embedding = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Train from past events and write a model version."""
    from msgspec.structs import replace

    from sidecart.streams.events.files import read_events
    from sidecart.streams.offline import train as training
    from sidecart.streams.store.quarantines import quarantines_of
    from sidecart.streams.store.versions import ModelStore

    settings = options.settings(config, model=model, input=reading)
    store = ModelStore(settings.model)
    store.check_writable()  # Now, and not after the training.
    chosen = {"device": device, "embedding": embedding}
    learning = replace(settings.learning, **{name: value for name, value in chosen.items() if value})
    if quarantines := quarantines_of(next(store.sound(), None)):
        echo(f"leaving out the events of quarantine {', '.join(found.id for found in quarantines)}", err=True)
    log = read_events(files, settings.input.describing())
    trainer = training.train(log, learning, lambda step: echo(step, err=True), settings.cart_days, quarantines)
    echo(f"wrote model version {training.save(trainer, store, quarantines).name}")


@commands.command()
@reads_files
def simulate(
    file: Annotated[Path, Argument(help="The events to answer.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the recommendations.")],
    reading: Reading,
    history: Annotated[list[Path] | None, Option(metavar="FILE", help="Earlier events and the catalogue.")] = None,
    model: options.Model = None,
    intent: options.Intent = None,
    repeats: options.Repeats = None,
    frozen: options.Frozen = None,
    version: options.Version = None,
    count: options.Count = None,
    rules: options.Rules = None,
    placement: options.Placement = None,
    config: options.Config = None,
) -> None:
    """Run a file through the workers' engine, learning as it goes. The model store is left unchanged."""
    from sidecart.streams.events.files import read_events
    from sidecart.streams.offline.simulate import Simulation, write_answers

    lists = {"intent": intent, "repeats": repeats, "frozen": frozen, "version": version, "count": count, "rules": rules}
    settings = options.settings(config, model=model, input=reading, **lists)
    options.check_inputs((file, *(history or ())), out)
    simulation = Simulation.from_store(settings)
    if placement:
        simulation.follow_placement(placement)
    simulation.recall(read_events(history or (), settings.input))
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as lines:
        written = write_answers(simulation.run(read_events([file], settings.input)), lines)
    echo(f"wrote {written} recommendations to {out}", err=True)


@commands.command()
@reads_files
def publish(
    files: options.Files, reading: Reading, broker: options.Broker = None, config: options.Config = None
) -> None:
    """Send the events in files to their topics."""
    from sidecart.streams.events.files import read_lines
    from sidecart.streams.kafka.publish import publish

    settings = options.settings(config, broker=broker, input=reading)
    sent = publish(settings, read_lines(files, settings.input, default_ts=now_ms()))
    echo(f"published {sent.total()} events" + "".join(f", {count} to {topic}" for topic, count in sent.items()))


@commands.command()
@reads_files
def check(
    reading: Reading,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help=options.FILE_FORMATS)] = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="Sample this Kafka topic, and propose a mapping.")] = None,
    broker: options.Broker = None,
    strict: Strict = False,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Say whether there is enough to learn from, how files are understood, and what is rejected and why."""
    import msgspec

    from sidecart.streams.events.check import report, run
    from sidecart.streams.events.settings import as_flags

    if bool(files) == bool(topic):
        raise SidecartError("name the files to check, or else a topic with --topic")
    if not files:
        _check_topic(options.settings(config, broker=broker, input=reading), str(topic), strict, json)
        return

    def command_with(remedy: Reading) -> str:
        given = shlex.join(["sidecart", "check", *map(str, files), *(["--config", str(config)] if config else [])])
        return " ".join(filter(None, [given, as_flags(reading), as_flags(remedy)]))

    settings = options.settings(config, input=reading)
    findings = run.check(files, settings.input, settings.learning, command_with)
    echo(msgspec.json.encode(findings) if json else "\n".join(report.in_words(findings)))
    if errors := [file.error for file in findings.files if file.error]:
        more = f"; and {len(errors) - ERRORS_SHOWN:,} more" * (len(errors) > ERRORS_SHOWN)
        raise SidecartError(
            "; ".join(errors[:ERRORS_SHOWN]) + more + (f". This works: {findings.command}" if findings.command else "")
        )
    if strict and (rejected := sum(file.rejected for file in findings.files)):
        raise SidecartError(f"rejected lines: {rejected}")


def _check_topic(settings: "Settings", topic: str, strict: bool, json: bool) -> None:
    from sidecart.streams.operate import topic_check

    findings = topic_check.check_topic(settings, topic)
    if json:
        options.print_json(findings)
    else:
        echo("\n".join(topic_check.in_words(findings)))
    if strict and findings.now.rejected:
        raise SidecartError(f"rejected records: {findings.now.rejected}")


@commands.command()
@reads_files
def convert(
    files: options.Files,
    reading: Reading,
    strict: Strict = False,
    json: Annotated[bool, Option("--json", help="Changes nothing: the output is always JSON Lines.")] = False,
    config: options.Config = None,
) -> None:
    """Print what the files are read as: Sidecart's own events, one on each line."""
    from contextlib import closing

    from sidecart.streams.events.files import FileReader, to_stderr

    rejected = 0
    with closing(FileReader(files, options.settings(config, input=reading).input, to_stderr)) as reader:
        for part in reader.all_parts():
            for batch in part.batches:
                echo(b"".join(line + b"\n" for line, _ in batch.lines()), nl=False)
            rejected += sum(fault.count for fault in part.journal.faults.values())
    if strict and rejected:
        raise SidecartError(f"rejected lines: {rejected}")


@commands.command()
def schema() -> None:
    """Print the JSON Schema of events and recommendations."""
    import msgspec

    from sidecart.streams.engine.recommendation import Recommendation
    from sidecart.streams.events.schema import Message

    (event, _), definitions = msgspec.json.schema_components([Message, Recommendation])
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **event, "$defs": definitions}
    echo(msgspec.json.format(msgspec.json.encode(document)))
