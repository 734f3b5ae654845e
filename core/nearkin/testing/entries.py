"""What steps, commands and types must do. They are code, and solve no problem of a set kind."""

import inspect
from collections.abc import Callable, Mapping

from nearkin.method import Entry, resolve
from nearkin.pipeline.signatures import signature_of
from nearkin.testing.subject import require

_UNTYPED = inspect.Parameter.empty


def check_typed(entry: Entry) -> None:
    """It imports, and each annotation names something that exists at run time."""
    function = resolve(entry.run)
    require(callable(function), "`run` must be a function, or its name as 'module:function'")
    parameters = inspect.signature(function).parameters
    bare = [n for n in signature_of(function).types if parameters[n].annotation is _UNTYPED]
    require(not bare, f"annotate {', '.join(bare)}: wiring and flags are checked by type")


def check_described(entry: Entry) -> None:
    """It has a summary for listings, and a docstring for its help."""
    require(entry.summary, "give it a summary=")
    require(inspect.getdoc(resolve(entry.run)), "give it a docstring")


def check_restorable(entry: Entry) -> None:
    """It is a class, and if it can be saved it can be restored."""
    kind = resolve(entry.run)
    require(isinstance(kind, type), "`run` must be a class, or its name as 'module:Class'")
    require(
        hasattr(kind, "restore") or not hasattr(kind, "save"),
        "it has `save`, so give it the class method `restore(contents)` that nearkin.load calls",
    )


_FUNCTIONS = {"typed": check_typed, "described": check_described}
CHECKS: Mapping[str, Mapping[str, Callable[[Entry], None]]] = {
    "steps": _FUNCTIONS,
    "commands": _FUNCTIONS,
    "types": {"restorable": check_restorable, "described": check_described},
}
