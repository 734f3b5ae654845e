"""A step's parameters, and the checking of what a file or a command line gives them."""

import functools
import inspect
import os
import tomllib
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from nearkin import dispatch, options
from nearkin.errors import InputError, PluginError, suggest
from nearkin.io.files import existing_file
from nearkin.io.npy import read_array
from nearkin.pipeline import annotations

#: Parameters that the run fills in.
SUPPLIED = ("context", "executor")


@attrs.frozen
class Signature:
    """The type of each named parameter, those with no default, and the type of the result."""

    types: Mapping[str, Any]
    defaults: Mapping[str, Any]
    takes_options: bool
    gives: Any

    @property
    def roles(self) -> dict[str, str]:
        """The kind of method that each choosing parameter chooses."""
        found = {name: annotations.role_of(wanted) for name, wanted in self.types.items()}
        return {name: role.kind for name, role in found.items() if role}

    @property
    def main_role(self) -> str | None:
        """The parameter whose method gets the loose keywords."""
        roles = self.roles
        return "method" if "method" in roles else next(iter(roles)) if len(roles) == 1 else None


@functools.cache
def signature_of(function: Callable[..., Any]) -> Signature:
    """Return what a function's annotations say."""
    parameters = inspect.signature(function).parameters.values()
    is_class = isinstance(function, type)
    annotated = function.__init__ if is_class else function
    try:
        hints = typing.get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError) as error:
        raise PluginError(
            f"cannot read the annotations of {getattr(function, '__name__', function)}: {error}. "
            "Wanted a plain function, whose types are imported at run time"
        ) from error
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    gives = function if is_class else hints.get("return", Any)
    return Signature(
        {p.name: hints.get(p.name, Any) for p in named},
        {p.name: p.default for p in named if p.default is not p.empty},
        any(p.kind is p.VAR_KEYWORD for p in parameters),
        getattr(function, "__self__", Any) if gives is typing.Self else gives,
    )


def parse_text(text: str) -> Any:
    """Return what a word from the command line means as a TOML value; else the word itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"true": True, "false": False}.get(text.lower(), text)


def as_argument(value: Any, wanted: Any, name: str, folder: Path) -> Any:
    """Return a value from a file or a command line as a parameter wants it.

    Paths are relative to ``folder``. An array may be given as the path of a .npy file.
    """
    if annotations.role_of(wanted):
        return value
    allowed = annotations.classes(wanted)
    if isinstance(value, str | os.PathLike):
        if annotations.takes_path(wanted):
            path = (folder / value).absolute()
            return existing_file(path) if annotations.takes_image(wanted) else path
        if np.ndarray in allowed and Path(value).suffix.lower() == ".npy":
            return read_array(folder / value)
        if np.ndarray in allowed and not any(
            _is_word(value, m) for m in annotations.members(wanted)
        ):
            raise InputError(f"{name} is {os.fspath(value)!r}; wanted an array, or a .npy file")
    if isinstance(value, list) and annotations.takes_path(inner := annotations.element_of(wanted)):
        return [as_argument(item, inner, name, folder) for item in value]
    if all(kind.__module__ in ("builtins", "collections.abc") for kind in allowed):
        return options.convert(value, wanted, name)
    if not annotations.fits(type(value), wanted):
        raise InputError(f"{name} is {value!r}; wanted {annotations.name_of(wanted)}")
    return value


def _is_word(value: Any, member: Any) -> bool:
    return typing.get_origin(member) is typing.Literal and value in typing.get_args(member)


def check_methods(signature: Signature, arguments: Mapping[str, Any], wired: set[str]) -> None:
    """Check each method that the arguments name, its options, and any loose keywords."""
    loose = {key: value for key, value in arguments.items() if key not in signature.types}
    unknown = [*loose, *(key for key in wired if key not in signature.types)]
    for name, kind in signature.roles.items():
        if name in wired:
            continue
        choice = arguments.get(name, signature.defaults.get(name)) or "auto"
        gets_loose = signature.takes_options and name == signature.main_role
        if gets_loose:
            methods = dispatch.candidates(kind, choice)
            known = {key for m in methods for key in options.field_types(m.method.options)}
            _refuse(unknown, known | signature.types.keys())
        _check_choice(kind, choice, loose if gets_loose else {})
    if not signature.takes_options:
        _refuse(unknown, set(signature.types))


def _check_choice(kind: str, choice: Any, keywords: Mapping[str, Any]) -> None:
    for selection in dispatch.candidates(kind, choice, keywords)[:1]:
        # An option may choose a method in its turn, as a matcher's index does.
        hints = typing.get_type_hints(selection.method.options, include_extras=True)
        for name, wanted in hints.items():
            role, inner = annotations.role_of(wanted), getattr(selection.options, name, None)
            if role and inner not in (None, "auto"):
                _check_choice(role.kind, inner, {})


def _refuse(keys: list[str], known: set[str]) -> None:
    for key in keys:
        if key not in known:
            valid = (known - set(SUPPLIED)) | {"use", "from", "each"}
            raise InputError(f"there is no key {key!r}; {suggest(key, valid)}")
