"""Turns keywords, from Python, TOML or flags, into a method's options, strictly."""

import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from nearkin.errors import InputError, suggest

T = TypeVar("T")


def is_union(annotation: Any) -> bool:
    """Return whether an annotation is ``A | B``, in either spelling."""
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)


def describe(annotation: Any) -> str:
    """Return a type as users should read it."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return " or ".join(map(repr, arguments))
    if is_union(annotation):
        return " or ".join(dict.fromkeys(map(describe, arguments)))
    if annotation is type(None):
        return "None"
    if typing.get_origin(annotation) in (tuple, list, Sequence):
        return f"a list of {describe(arguments[0])}"
    return getattr(annotation, "__name__", str(annotation))


def _scalar(value: Any, wanted: type) -> Any:
    if getattr(value, "shape", None) == ():
        value = value.item()
    accepted = {int: numbers.Integral, float: numbers.Real, Path: str | os.PathLike}
    fits = isinstance(value, accepted.get(wanted, wanted))
    if not fits or isinstance(value, bool) != (wanted is bool):
        raise TypeError
    if wanted is float and math.isnan(value):
        raise TypeError
    return value if wanted is type(None) else wanted(value)


_SCALARS = (bool, int, float, str, Path, type(None))


@functools.cache
def _converter() -> Any:
    import cattrs

    def member(value: Any, union: Any) -> Any:
        for choice in typing.get_args(union):
            try:
                return converter.structure(value, choice)
            except Exception:
                continue
        raise TypeError

    # Arrays and functions have no text form: they pass through to the class's validators.
    converter = cattrs.Converter(
        forbid_extra_keys=True, structure_fallback_factory=lambda _: lambda value, _: value
    )
    for scalar in _SCALARS:
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook_func(is_union, member)
    return converter


@functools.cache
def _choices(annotation: Any) -> tuple[Any, ...]:
    return typing.get_args(annotation) if is_union(annotation) else (annotation,)


def convert(value: Any, annotation: Any, name: str) -> Any:
    """Return ``value`` as the annotated type, never by rounding a number or parsing a string."""
    choices = _choices(annotation)
    if attrs.AttrsInstance in choices:
        return value  # The choice of another method, which is checked when that is selected.
    try:
        # The usual cases need no converter, which is slow to import and to run.
        if type(value) in choices and type(value) in _SCALARS and value == value:
            return value
        if type(value) is int and choices[0] is float:
            return float(value)
        if typing.get_origin(annotation) is Literal and value in typing.get_args(annotation):
            return value
        return _converter().structure(value, annotation)
    except Exception as error:
        raise InputError(f"{name} is {value!r}; wanted {describe(annotation)}") from error


@functools.cache
def field_types(options: type) -> Mapping[str, Any]:
    """Return the type of each field of an options class."""
    hints = typing.get_type_hints(options)
    return {field.name: hints.get(field.name, Any) for field in attrs.fields(options)}


def build(options: type[T], keywords: Mapping[str, Any], owner: str) -> T:
    """Return an instance of ``options``, or say what is wrong with the keywords for ``owner``."""
    if not keywords:
        return options()
    known = field_types(typing.cast(type, options))
    values = {}
    for key, value in keywords.items():
        if key not in known:
            raise InputError(f"{owner} has no option {key!r}; {suggest(key, known)}")
        values[key] = convert(value, known[key], f"option {key!r} of {owner}")
    try:
        return options(**values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{owner}: {error.args[0] if error.args else error}") from error


def documentation(options: type) -> Mapping[str, str]:
    """Return the help for each field, from the Parameters section of the class's docstring."""
    import docstring_parser

    parsed = docstring_parser.parse(options.__doc__ or "", docstring_parser.Style.NUMPYDOC)
    return {
        name.strip(): " ".join((parameter.description or "").split())
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
    }
