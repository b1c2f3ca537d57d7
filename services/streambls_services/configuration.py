"""Fill a settings schema from a TOML file, then STREAMBLS_* variables, then flags."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from streambls_services.errors import UserError
from streambls_services.settings import Settings

Schema = TypeVar("Schema", bound=BaseModel)

PREFIX = "STREAMBLS_"
# Kubernetes sets these in every pod for each Service whose name starts with "streambls".
_SERVICE_LINK = re.compile(r"(.*_)?(service_(host|port.*)|port(_\d+_(tcp|udp).*)?)")


def load_settings(schema: type[Schema], config: Path | None, flags: Mapping[str, object]) -> Schema:
    """Later sources win. Any of the service's keys may appear, so that one file serves every command."""
    known = Settings.model_fields.keys() | schema.model_fields.keys()
    values: dict[str, object] = {}
    origins: dict[str, str] = {}
    for key, value, origin in (*_from_file(config), *_from_environment(known), *_from_flags(flags)):
        if key not in known:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key, known, n=1))
            raise UserError(f"unknown setting {origin}{hint}")
        if key in schema.model_fields:
            values[key] = _as_container(value, schema.model_fields[key].annotation, origin)
            origins[key] = origin
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(_explain(error, origins)) from None


def flag_name(key: str) -> str:
    return "--" + key.replace("_", "-")


def alternatives(annotation: Any) -> list[Any]:
    """The types that a field may take, other than None."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in alternatives(member)]
    return [] if annotation is type(None) else [annotation]


def container_of(annotation: Any) -> type | None:
    """`dict` for a table, `list` for any sequence and None for a single value."""
    origins = {get_origin(kind) for kind in alternatives(annotation)}
    if origins & {dict, Mapping}:
        return dict
    return list if origins & {list, tuple, set, frozenset} else None


def _from_file(path: Path | None) -> Iterator[tuple[str, object, str]]:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}") from None
    for key, value in table.items():
        yield key.replace("-", "_"), value, f"{key} in {path}"


def _from_environment(known: set[str]) -> Iterator[tuple[str, object, str]]:
    for name, value in os.environ.items():
        key = name.removeprefix(PREFIX).lower()
        # An empty variable is how compose files and templates spell "not set".
        if name.startswith(PREFIX) and value and (key in known or not _SERVICE_LINK.fullmatch(key)):
            yield key, value, name


def _from_flags(flags: Mapping[str, object]) -> Iterator[tuple[str, object, str]]:
    for key, value in flags.items():
        if value is not None:
            yield key, ",".join(value) if isinstance(value, list) else value, flag_name(key)


def _as_container(value: object, annotation: Any, origin: str) -> object:
    """Read `a,b` as a list and `a=1,b=2` as a table; JSON spells what those cannot."""
    container = container_of(annotation)
    if container is None or not isinstance(value, str):
        return value
    if value.startswith(("[", "{")):
        try:
            return json.loads(value)
        except ValueError:
            raise UserError(f"{origin} starts like JSON but is not JSON") from None
    items = [item.strip() for item in value.split(",") if item.strip()]
    if container is list:
        return items
    if not all("=" in item for item in items):
        raise UserError(f"{origin} takes NAME=VALUE pairs, or a JSON object if a value holds a comma")
    return dict(item.split("=", 1) for item in items)


def _explain(error: ValidationError, origins: Mapping[str, str]) -> str:
    """Name each wrong setting but never its value, which may be a secret."""
    problems = []
    for problem in error.errors(include_input=False):
        message = problem["msg"].removeprefix("Value error, ")
        if problem["loc"]:
            key = str(problem["loc"][0])
            message = f"{origins.get(key, flag_name(key))}: {message}"
        problems.append(message)
    return "; ".join(problems)
