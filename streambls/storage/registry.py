"""The classes that a file may name. Loading builds no other, so a file cannot run code."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import streambls

Class = TypeVar("Class", bound=type)

_classes: dict[str, type] = {}
_names: dict[type, str] = {}
_versions: dict[type, int] = {}


class StorageError(ValueError):
    """Stored bytes cannot be read: they are cut short, altered, newer, or something else altogether."""


def stored(name: str, *, since: int = 1) -> Callable[[Class], Class]:
    """Let a plain class, dataclass, NamedTuple or Enum be stored.

    The name and the class's attributes go into users' files, so they must outlive any renaming in the code.
    A class may shape what is stored, and read older layouts, with `__getstate__` and `__setstate__`.
    `since` is the version of the format that brought its present layout, and is for streambls's own classes.
    """

    def register(cls: Class) -> Class:
        holder = _classes.get(name, cls)
        if (holder.__module__, holder.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"the stored name {name!r} already belongs to {holder.__qualname__}")
        _classes[name] = cls
        _names[cls], _versions[cls] = name, since
        return cls

    return register


def name_of(cls: type) -> str:
    if cls not in _names:
        raise TypeError(
            f"cannot store a {cls.__module__}.{cls.__qualname__}: "
            "the class is not marked with @streambls.storage.stored"
        )
    return _names[cls]


def version_of(cls: type) -> int:
    return _versions[cls]


def class_named(name: str) -> type:
    if name not in _classes:
        _import_library()
    if name not in _classes:
        raise StorageError(
            f"it holds an object of the unknown kind {name!r}: "
            "upgrade streambls, or import the module that defines that kind before loading"
        )
    return _classes[name]


@cache
def _import_library() -> None:
    """Classes register as their modules are imported, and a fresh process has imported few."""
    for module in pkgutil.walk_packages(streambls.__path__, "streambls."):
        importlib.import_module(module.name)
