"""The `streambls` command. Each command is a module that imports heavy things only when it runs."""

import sys
from collections.abc import Callable, Iterable

import typer

from streambls_services.cli.demo import demo
from streambls_services.cli.evaluate import evaluate
from streambls_services.cli.model import MODEL_COMMANDS
from streambls_services.cli.options import with_settings_flags
from streambls_services.cli.produce import produce
from streambls_services.cli.resend import resend
from streambls_services.cli.serve import serve
from streambls_services.cli.tail import tail
from streambls_services.errors import UserError
from streambls_services.transport.errors import TransportError

COMMANDS: list[Callable[..., None]] = [
    # One line for each command, in the order that --help shows them.
    demo,
    evaluate,
    serve,
    produce,
    tail,
    resend,
]


def build_app() -> typer.Typer:
    app = _group("Online learning on Kafka.", COMMANDS)
    app.add_typer(
        _group("Export, import, roll back or pause a service's model.", MODEL_COMMANDS), name="model"
    )
    return app


def _group(summary: str, commands: Iterable[Callable[..., None]]) -> typer.Typer:
    # Plain help and plain tracebacks: rich is slow to import, and would print local variables.
    group = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in commands:
        group.command(command.__name__.rstrip("_"))(with_settings_flags(command))
    return group


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="streambls")
    except (UserError, TransportError, OSError) as error:
        line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(error))
        print(f"error: {line}", file=sys.stderr)
        sys.exit(1)
