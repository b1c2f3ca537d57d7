"""Turn a command's settings parameter into --config and one flag for each field of its schema."""

import functools
import inspect
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import SecretStr
from pydantic.fields import FieldInfo

from streambls_services.configuration import (
    alternatives,
    container_of,
    flag_name,
    is_schema,
    load_settings,
    settings_of,
)

_METAVARS = {int: "INTEGER", float: "NUMBER", Path: "PATH", list: "A,B", dict: "NAME=VALUE"}


def with_settings_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each parameter annotated with a pydantic model; the command receives the loaded settings.

    A parameter of the command's own takes the place of a field of the same name.
    """
    own = dict(inspect.signature(command, eval_str=True).parameters)
    schemas = {name: own.pop(name).annotation for name in list(own) if is_schema(own[name].annotation)}
    if not schemas:
        return command
    fields = {key: each.field for schema in schemas.values() for key, each in settings_of(schema).items()}
    flags = {flag.name: flag for flag in _flags(fields) if flag.name not in own}

    @functools.wraps(command)
    def run(config: Path | None, **arguments: Any) -> None:
        given = {key: arguments.pop(key) for key in flags}
        for name, schema in schemas.items():
            relevant = {key: given.get(key) for key in settings_of(schema)}
            arguments[name] = load_settings(schema, config, relevant)
        command(**arguments)

    config = _parameter("config", Path, typer.Option(help="A TOML file of settings.", metavar="FILE"))
    parameters = [*(each.replace(kind=each.KEYWORD_ONLY) for each in own.values()), config, *flags.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _flags(fields: dict[str, FieldInfo]) -> Iterator[inspect.Parameter]:
    for key, field in fields.items():
        kinds = alternatives(field.annotation)
        if SecretStr in kinds:
            continue  # Other users of the machine can read a command line.
        name, default = flag_name(key), _shown_default(field)
        if kinds == [bool]:
            switch = f"{name}/--no-{name[2:]}"
            yield _parameter(key, bool, typer.Option(switch, help=field.description, show_default=default))
        else:
            container = container_of(field.annotation)
            metavar = _metavar(container or kinds[0])
            option = typer.Option(name, help=field.description, metavar=metavar, show_default=default)
            yield _parameter(key, list[str] if container else str, option)


def _parameter(name: str, kind: Any, option: object) -> inspect.Parameter:
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "|".join(map(str, get_args(kind)))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return "|".join(str(member.value) for member in kind)
    return _METAVARS.get(kind, "TEXT")


def _shown_default(field: FieldInfo) -> str | bool:
    is_plain = isinstance(field.default, str | int | float) and field.default not in ("", False)
    return str(field.default) if is_plain else False
