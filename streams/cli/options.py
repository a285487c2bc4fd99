"""Options that several commands share. None means "not given": see `settings.load_settings`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from sidecart.streams.errors import SidecartError

if TYPE_CHECKING:
    from sidecart.streams.settings import Settings

Config = Annotated[Path | None, Option(envvar="SIDECART_CONFIG", help="A TOML file of settings.")]
Broker = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka; commas between several. [127.0.0.1:9092]")]
Model = Annotated[str | None, Option(metavar="DIR", help="The model store: a folder or an fsspec URL. [model]")]
State = Annotated[str | None, Option(metavar="DIR", help="This process's own RocksDB folder. [state]")]
Run = Annotated[str | None, Option(metavar="NAME", help="Use the state and topics of the replay with this name.")]
Embedding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Add an item embedding: item2vec, deepwalk, node2vec, eges, bert4rec, poincare, lorentz or euclidean.",
    ),
]
Device = Annotated[str | None, Option(help="Where torch trains: cpu, cuda, mps, ... [cpu]")]
Repeats = Annotated[str | None, Option(metavar="auto|never", help="never: only items the shopper has not bought.")]
Intent = Annotated[
    str | None, Option(metavar="NAME", help="What lists are for: complements, next, for_you or similar. [complements]")
]
Placement = Annotated[str | None, Option(metavar="ID", help="The lists of this placement, in place of the main ones.")]
Frozen = Annotated[bool | None, Option("--frozen", help="Stay on the model version that it starts with.")]
Version = Annotated[str | None, Option(metavar="vN", help="Use this model version, frozen.")]
Rules = Annotated[str | None, Option(metavar="FILE", help="Merchandising rules, as TOML or JSON.")]
MetricsPort = Annotated[int | None, Option(metavar="PORT", help="Serve /metrics, /healthz and /readyz here.")]
Count = Annotated[int | None, Option(help="Items in a list. [10]")]
FILE_FORMATS = "JSON Lines, CSV, TSV, Parquet, a workbook or an XML feed."
Files = Annotated[list[Path], Argument(metavar="FILE...", help=FILE_FORMATS)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def settings(config: Path | None, **flags: Any) -> "Settings":
    from sidecart.streams import logs
    from sidecart.streams.settings import load_settings

    loaded = load_settings(config, **flags)
    logs.set_up(loaded.log_format)
    return loaded


def check_inputs(inputs: Iterable[Path], out: Path) -> None:
    """Before any slow work is done."""
    for source in inputs:
        if not source.exists():
            raise SidecartError(f"can't read {source}: there is no such file")
        if out.exists() and out.samefile(source):
            raise SidecartError(f"--out would overwrite the input {source}")


def print_json(value: object) -> None:
    import msgspec

    echo(msgspec.json.encode(value))


def moment(text: str | None, flag: str) -> int | None:
    from sidecart.streams.events.schema import BadEvent, milliseconds

    try:
        return None if text is None else milliseconds(text)
    except BadEvent as error:
        raise SidecartError(str(error).replace("`ts`", flag)) from None
