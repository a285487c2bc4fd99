"""The `sidecart` command. Each command imports what it needs when it runs, so that the others start fast."""

import gc
import os
import sys
from typing import Annotated

import typer

from sidecart.streams.cli import evaluate, export, files, gateway, merchandising, models, operate, report, streaming
from sidecart.streams.errors import SidecartError

app = typer.Typer(
    help="Personal, seconds-fresh recommendations of what goes with a shopper's cart.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (streaming, gateway, files, export, evaluate, operate, models, merchandising, report):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sidecart {version('sidecart')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # By default torch's and faiss's threads spin while they wait, which is ruinous on cores that others use too.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Events make many objects and no cycles. Young collections stay short, and full ones, which are slow, become rare.
    gc.set_threshold(5000, 1, 5000)
    try:
        app(prog_name="sidecart")
    except Exception as error:
        if os.environ.get("SIDECART_DEBUG"):
            raise
        foreseen = isinstance(error, SidecartError | OSError | ValueError)
        cause = str(error) if foreseen else f"{error!r} (SIDECART_DEBUG=1 shows where)"
        sys.exit(f"sidecart: {' '.join(cause.splitlines())}")
