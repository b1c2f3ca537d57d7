"""The `streambls` command. Each command is a module that imports heavy things only when it runs."""

import sys
from collections.abc import Callable

import typer

from streambls_services.cli.options import with_settings_flags
from streambls_services.errors import UserError
from streambls_services.transport.errors import TransportError

COMMANDS: list[Callable[..., None]] = [
    # One line for each command, in the order that --help shows them.
]


def build_app() -> typer.Typer:
    # Plain help and plain tracebacks: rich is slow to import, and would print local variables.
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback(help="Online learning on Kafka.")(lambda: None)
    for command in COMMANDS:
        app.command()(with_settings_flags(command))
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="streambls")
    except (UserError, TransportError, OSError) as error:
        line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(error))
        print(f"error: {line}", file=sys.stderr)
        sys.exit(1)
