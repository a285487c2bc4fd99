"""The `sidecart` command. Each command imports what it needs when it runs, so that the others start fast."""

from typing import Annotated

import typer

from sidecart.streams.cli import evaluate, export, files, gateway, merchandising, models, operate, report, streaming
from sidecart.streams.command import run_command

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
    run_command(lambda: app(prog_name="sidecart"))
