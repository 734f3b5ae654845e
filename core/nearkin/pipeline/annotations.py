"""What annotations say: which classes a parameter takes, and whether a result fits it."""

import collections.abc
import inspect
import os
import typing
from typing import Annotated, Any, Literal, TypeVar

import attrs
import numpy as np
from PIL import Image

from nearkin.dispatch import Role
from nearkin.errors import InputError, suggest
from nearkin.options import is_union


def members(annotation: Any) -> list[Any]:
    """Return the alternatives of an annotation, with aliases and ``Annotated`` opened."""
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        return members(typing.get_args(annotation)[0])
    if hasattr(alias := origin or annotation, "__value__"):  # A `type` statement's alias.
        given = dict(zip(alias.__type_params__, typing.get_args(annotation)))
        inner = members(alias.__value__)
        opened = (given.get(each, each) if isinstance(each, TypeVar) else each for each in inner)
        return [member for choice in opened for member in members(choice)]
    if is_union(annotation):
        return [member for choice in typing.get_args(annotation) for member in members(choice)]
    return [annotation]


def role_of(annotation: Any) -> Role | None:
    """Return the kind of method that a parameter chooses, if it chooses one."""
    if is_union(annotation):
        return next(filter(None, map(role_of, typing.get_args(annotation))), None)
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Role)), None)


def classes(annotation: Any) -> tuple[type, ...]:
    """Return the classes that an annotation allows; ``object`` where it does not say."""
    found: list[type] = []
    for member in members(annotation):
        origin = typing.get_origin(member) or member
        if origin is Literal:
            found += map(type, typing.get_args(member))
        elif member is None:
            found.append(type(None))
        elif not isinstance(origin, type) or origin is Any:
            found.append(object)
        elif origin.__module__.startswith("numpy._typing"):  # The protocols within ArrayLike.
            found += [np.ndarray, list, tuple]
        else:
            found.append(object if getattr(origin, "_is_protocol", False) else origin)
    return tuple(found)


def takes_path(annotation: Any) -> bool:
    """Return whether a parameter takes the path of a file."""
    return any(issubclass(kind, os.PathLike) for kind in classes(annotation))


def takes_image(annotation: Any) -> bool:
    """Return whether a parameter takes an image."""
    return takes_path(annotation) and Image.Image in classes(annotation)


def element_of(annotation: Any) -> Any:
    """Return the type of a list's items, or None if the annotation allows no list."""
    for member in members(annotation):
        kind = classes(member)[0]
        if kind in (object, np.ndarray):
            return Any
        if issubclass(kind, collections.abc.Sequence) and kind not in (str, bytes):
            return next(iter(typing.get_args(member)), Any)
    return None


def fits(given: Any, wanted: Any) -> bool:
    """Return False only where no value of type ``given`` can be what is ``wanted``."""
    allowed = classes(wanted)
    if float in allowed:
        allowed += (int,)
    for member in members(given):
        for kind in classes(member):
            if kind is type(None) and len(classes(given)) > 1:
                continue
            if kind is object or any(issubclass(kind, a) or issubclass(a, kind) for a in allowed):
                inner, outer = element_of(member), element_of(wanted)
                if not issubclass(kind, list) or outer is None or fits(inner, outer):
                    return True
    return False


def attribute_of(annotation: Any, name: str) -> Any:
    """Return the type of a result's public attribute; on a list, a list of its items' attribute."""
    kinds = [kind for kind in classes(annotation) if kind is not type(None)]
    if name.startswith("_"):
        raise InputError(f"{name!r} is private")
    if len(kinds) != 1 or kinds[0] is object or issubclass(kinds[0], collections.abc.Mapping):
        return Any
    kind = kinds[0]
    if issubclass(kind, list) and not (name == "names" and kind is not list):
        return list[attribute_of(element_of(annotation), name)]  # type: ignore[misc]
    known = dict(_hints(kind))
    for key, member in inspect.getmembers(kind):
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        if getter is not None:
            known[key] = _hints(getter).get("return", Any)
    if name in known:
        return known[name]
    if callable(getattr(kind, name, None)):
        raise InputError(f"{name!r} is a method of {kind.__name__}; only attributes can be wired")
    if attrs.has(kind) or issubclass(kind, tuple):
        public = (key for key in known if not key.startswith("_"))
        raise InputError(f"{kind.__name__} has no attribute {name!r}; {suggest(name, public)}")
    return Any


def _hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except (NameError, AttributeError):  # Names that only type checkers see leave it unchecked.
        return dict.fromkeys(getattr(owner, "__annotations__", {}), Any)


def name_of(annotation: Any) -> str:
    """Return a type as users should read it."""
    kinds = classes(annotation)
    if len(kinds) == 1 and issubclass(kinds[0], list):
        return f"a list of {name_of(element_of(annotation))}"
    if np.ndarray in kinds:
        kinds = tuple(k for k in kinds if k.__module__ not in ("builtins", "collections.abc"))
    words = {np.ndarray: "an array", os.PathLike: "a path", type(None): "None"}
    return " or ".join(dict.fromkeys(words.get(kind, kind.__name__) for kind in kinds))
