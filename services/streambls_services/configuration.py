"""Fill a settings schema from a TOML file, then STREAMBLS_* variables, then flags."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeGuard, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from streambls_services.errors import UserError
from streambls_services.settings.scoring import ScoreSettings

PREFIX = "STREAMBLS_"
# Kubernetes sets these in every pod for each Service whose name starts with "streambls".
_SERVICE_LINK = re.compile(r"(.*_)?(service_(host|port.*)|port(_\d+_(tcp|udp).*)?)")


class Setting(NamedTuple):
    path: tuple[str, ...]
    field: FieldInfo


def settings_of(schema: type[BaseModel], section: tuple[str, ...] = ()) -> dict[str, Setting]:
    """Each setting by its flat key: `ca_file` in the section `tls` is `tls_ca_file`."""
    found: dict[str, Setting] = {}
    for name, field in schema.model_fields.items():
        path = (*section, name)
        if is_schema(field.annotation):
            found |= settings_of(field.annotation, path)
        else:
            found["_".join(path)] = Setting(path, field)
    return found


def is_schema(annotation: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(annotation, type(BaseModel))


def load_settings[Schema: BaseModel](
    schema: type[Schema], config: Path | None, flags: Mapping[str, object]
) -> Schema:
    """Later sources win. Any of the service's keys may appear, so that one file serves every command."""
    wanted = settings_of(schema)
    known = settings_of(ScoreSettings).keys() | wanted.keys()
    values: dict[str, Any] = {}
    origins: dict[tuple[str, ...], str] = {}
    for key, value, origin in (*_from_file(config, known), *_from_environment(known), *_from_flags(flags)):
        if key not in known:
            hint = "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key, known, n=1))
            raise UserError(f"unknown setting {origin}{hint}")
        if key in wanted:
            path, field = wanted[key]
            section = values
            for name in path[:-1]:
                section = section.setdefault(name, {})
            section[path[-1]] = _as_container(value, field.annotation, origin)
            origins[path] = origin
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


def _from_file(path: Path | None, known: set[str]) -> Iterator[tuple[str, object, str]]:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}") from None
    for name, value in table.items():
        is_section = isinstance(value, dict) and name.replace("-", "_") not in known
        entries = {f"{name}.{key}": each for key, each in value.items()} if is_section else {name: value}
        for key, each in entries.items():
            yield re.sub("[-.]", "_", key), each, f"{key} in {path}"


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


def _explain(error: ValidationError, origins: Mapping[tuple[str, ...], str]) -> str:
    """Name each wrong setting but never its value, which may be a secret."""
    problems = []
    for problem in error.errors(include_input=False):
        if problem["type"] == "default_factory_not_called":
            continue  # Only a consequence of another problem.
        message = problem["msg"].removeprefix("Value error, ")
        if where := tuple(map(str, problem["loc"])):
            origin = origins.get(where[:2]) or origins.get(where[:1]) or ".".join(where)
            message = f"{origin}: {message}"
        problems.append(message)
    return "; ".join(problems)
