"""The classes that a file may name. Loading builds no other, so a file cannot run code."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any

import streambls
from streambls.storage.shapes import Layout, Shapes

_classes: dict[str, type] = {}
_names: dict[type, str] = {}
_layouts: dict[type, Layout] = {}


class StorageError(ValueError):
    """Stored bytes cannot be read: they are cut short, altered, newer, or something else altogether."""


def stored[Class: type](
    name: str, *, shapes: Shapes | None = None, holds: Callable[[Any], Any] | None = None
) -> Callable[[Class], Class]:
    """Let a plain class, dataclass, NamedTuple or Enum be stored.

    The name and the class's attributes go into users' files, so changing either takes a migration.
    A class may shape what is stored with `__getstate__` and `__setstate__`. A loaded instance is refused
    unless its arrays have these `shapes`, as in `{"weights": ("outputs", "n"), "bias": ("outputs",)}`,
    and `holds` is true of it.
    """

    def register(cls: Class) -> Class:
        holder = _classes.get(name, cls)
        if (holder.__module__, holder.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"the stored name {name!r} already belongs to {holder.__qualname__}")
        _classes[name] = cls
        _names[cls] = name
        if shapes or holds:
            _layouts[cls] = Layout(shapes or {}, holds)
        return cls

    return register


def name_of(cls: type) -> str:
    if cls not in _names:
        raise TypeError(
            f"cannot store a {cls.__module__}.{cls.__qualname__}: "
            "the class is not marked with @streambls.storage.stored"
        )
    return _names[cls]


def inherited_names(name: str) -> list[str]:
    """A user's subclass of one of our classes has its fields, and so needs its migrations."""
    cls = _classes.get(name)
    if cls is None or cls.__module__.partition(".")[0] in ("streambls", "streambls_services"):
        return []
    return [_names[parent] for parent in cls.__mro__[1:] if parent in _names]


def check_layout(instance: object) -> None:
    for cls in type(instance).__mro__:
        if cls in _layouts and (fault := _layouts[cls].fault(instance)):
            raise StorageError(f"it holds an inconsistent {_names[cls]!r}: {fault}")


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
