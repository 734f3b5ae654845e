"""Gives a command the flags that all share, and those of the methods that it can run."""

import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import attrs
from cyclopts import Group, Parameter

from nearkin import dispatch, options
from nearkin.cli import printing
from nearkin.context import Context
from nearkin.pipeline import annotations
from nearkin.pipeline.signatures import signature_of

_SHARED = Group("Shared", sort_key=9)


def _flag(name: str, kind: Any, default: Any, /, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind, Parameter(show_default=False, **settings)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _shared_flags(has_context: bool) -> Iterator[inspect.Parameter]:
    if has_context:
        yield _flag("seed", int | None, None, group=_SHARED, help="The random seed; by default 0.")
        yield _flag("threads", int | None, None, group=_SHARED, help="By default, one a core.")
        yield _flag("quiet", bool, False, group=_SHARED, negative=(), help="Draw no progress bars.")
    yield _flag("json", bool, False, group=_SHARED, negative=(), help="Print the result as JSON.")


def _chosen(role: str, default: Any, tokens: Sequence[str]) -> Any:
    flag = f"--{role.replace('_', '-')}"
    for token, following in zip(tokens, [*tokens[1:], None]):
        if token == flag and following:
            return following
        if token.startswith(f"{flag}="):
            return token.partition("=")[2]
    return default or "auto"


def _flag_type(annotation: Any) -> Any:
    """Return the part of an option's type that can be typed, or None."""
    if attrs.AttrsInstance in typing.get_args(annotation):
        return str
    simple = (bool, int, float, str, Path)
    kept = [
        member
        for member in annotations.members(annotation)
        if all(kind in simple for kind in annotations.classes(member))
        or (typing.get_origin(member) is tuple and typing.get_args(member)[0] in simple)
    ]
    return typing.Union[tuple(kept)] if kept else None  # noqa: UP007


def _option_flags(
    role: str, kind: str, choice: Any, prefix: str, with_help: bool
) -> dict[str, inspect.Parameter]:
    found = {}
    for selection in dispatch.candidates(kind, choice):
        described = options.documentation(selection.method.options) if with_help else {}
        group = Group(f"Options of --{role} {selection.name}", sort_key=5)
        for key, annotation in options.field_types(selection.method.options).items():
            if key not in found and (typed := _flag_type(annotation)) is not None:
                name = f"--{prefix}{key}".replace("_", "-")
                text = f"{described.get(key, '')} Default: {getattr(selection.options, key)}."
                found[key] = _flag(
                    f"{role}__{key}", typed | None, None, name=name, group=group, help=text
                )
    return found


def adapt(function: Callable[..., Any], tokens: Sequence[str]) -> Callable[..., int]:
    """Return what cyclopts should call for a command: it runs it and prints its report."""
    signature = signature_of(function)
    roles = signature.roles
    own = [
        parameter.replace(annotation=str if name in roles else signature.types[name])
        for name, parameter in inspect.signature(function).parameters.items()
        if name in signature.types and name != "context"
    ]
    varying = [
        p for p in inspect.signature(function).parameters.values() if p.kind is p.VAR_POSITIONAL
    ]
    own = sorted([*own, *varying], key=lambda parameter: parameter.kind)
    shared = [
        f for f in _shared_flags("context" in signature.types) if f.name not in signature.types
    ]
    taken = {parameter.name for parameter in (*own, *shared)}
    extra: dict[str, Mapping[str, inspect.Parameter]] = {}
    for role, kind in roles.items():
        choice = _chosen(role, signature.defaults.get(role), tokens)
        prefix = "" if role == "method" else f"{role}."
        offered = _option_flags(role, kind, choice, prefix, bool({"-h", "--help"} & set(tokens)))
        extra[role] = {key: flag for key, flag in offered.items() if prefix or key not in taken}

    def command(*positional: Any, **given: Any) -> int:
        settings = {flag.name: given.pop(flag.name, flag.default) for flag in shared}
        for role, offered in extra.items():
            values = {key: given.pop(flag.name, None) for key, flag in offered.items()}
            if keywords := {key: value for key, value in values.items() if value is not None}:
                given[role] = {"method": given.get(role) or signature.defaults.get(role) or "auto"}
                given[role] |= keywords
        if "context" in signature.types:
            bars = not settings.get("quiet") and printing.is_watched()
            given["context"] = Context(settings.get("seed"), settings.get("threads"), bars)
        return printing.report(function(*positional, **given), settings.get("json", False))

    parameters = [*own, *(flag for offered in extra.values() for flag in offered.values()), *shared]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = function.__doc__
    return command
