"""From what a user passed as ``method=`` to a call of one method."""

import os
import threading
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import attrs

from nearkin import options, registry
from nearkin.context import Context
from nearkin.errors import InputError, PluginError
from nearkin.method import Method, resolve

T = TypeVar("T")

#: A method's name, ``"auto"``, an instance of its options, or ``{"method": name, **options}``.
Choice: TypeAlias = str | Mapping[str, Any] | attrs.AttrsInstance


@attrs.frozen
class Role:
    """Marks a parameter as the choice of a method: ``Annotated[Choice, Role("extractors")]``.

    Pipelines check such a parameter before they run, and commands gain its methods' flags.
    """

    kind: str


_guard = threading.Lock()
_turns: dict[Method, "threading.RLock"] = {}
_ready: set[Method] = set()


def _turn(method: Method) -> "threading.RLock":
    with _guard:
        return _turns.setdefault(method, threading.RLock())


if hasattr(os, "register_at_fork"):  # A lock held by another thread would stay held in the child.
    os.register_at_fork(after_in_child=_turns.clear)


@attrs.frozen
class Selection:
    """A method with its options, ready to run."""

    kind: str
    method: Method
    options: Any

    @property
    def name(self) -> str:
        """The method's name."""
        return self.method.name

    def as_choice(self) -> dict[str, Any]:
        """Return the plain form of this selection, which can be saved or passed as a method."""
        return {"method": self.name, **attrs.asdict(self.options, recurse=False)}

    def run(self, problem: object, context: Context, gives: type[T]) -> T:
        """Solve ``problem``, and check that the result is a ``gives``."""
        method = self.method
        context.check()
        context.methods.add((self.kind, method.name))
        if method.setup is not None and method not in _ready:
            with _turn(method):
                if method not in _ready:
                    resolve(method.setup)()
                    _ready.add(method)
        run = resolve(method.run)
        if method.thread_safe:
            result = run(problem, self.options, context)
        else:
            with _turn(method):
                result = run(problem, self.options, context)
        if not isinstance(result, gives):
            found = type(result).__name__
            raise PluginError(f"{method.name!r} returned {found}; it must give {gives.__name__}")
        return result


def split(kind: str, choice: Choice, keywords: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the option keywords that any form of choice stands for."""
    if isinstance(choice, str):
        return choice, dict(keywords)
    if isinstance(choice, Mapping):
        merged = {**choice, **keywords}
        name = merged.pop("method", "auto")
        if not isinstance(name, str):
            raise InputError(f"the key 'method' is {name!r}; wanted a name")
        return name, merged
    names = [m.name for m in registry.current().entries(kind).values() if m.options is type(choice)]
    if len(names) != 1:
        raise InputError(
            f"method is {choice!r}; wanted a name, a dictionary, or the options of exactly one "
            f"of the {kind.replace('_', ' ')}"
        )
    return names[0], {**attrs.asdict(choice, recurse=False), **keywords}


def candidates(
    kind: str, choice: Choice, keywords: Mapping[str, Any] | None = None
) -> list[Selection]:
    """Return the named method, or all that ``"auto"`` may choose with these keywords."""
    name, keywords = split(kind, choice, keywords or {})
    plugins = registry.current()
    if name != "auto":
        methods = [plugins.find(kind, name)]
    else:
        methods = [m for m in plugins.entries(kind).values() if m.suits and plugins.is_automatic(m)]
        # Those that know the most keywords come first, since their complaint is the most useful.
        methods.sort(key=lambda m: len(keywords.keys() - options.field_types(m.options).keys()))
    found, complaints = [], []
    for method in methods:
        try:
            built: Any = options.build(method.options, keywords, repr(method.name))
            found.append(Selection(kind, method, built))
        except InputError as error:
            complaints.append(error)
    if complaints and not found:
        raise complaints[0]
    return found


def rank(
    kind: str, choice: Choice, problem: object, keywords: Mapping[str, Any] | None = None
) -> list[Selection]:
    """Return the methods that fit a choice and accept ``problem``, the most suitable first."""
    name, keywords = split(kind, choice, keywords or {})
    scored, reasons = [], []
    for selection in candidates(kind, name, keywords):
        objection = selection.method.objection(problem)
        if objection is not None:
            reasons.append(f"{selection.name!r} declines: {objection}")
        elif (score := selection.method.suitability(problem) if name == "auto" else 1) > 0:
            scored.append((score, selection))
        else:
            reasons.append(f"{selection.name!r} runs only if named")
    if not scored:
        if name == "auto":
            reasons.insert(0, f"none of the {kind.replace('_', ' ')} takes this problem")
            reasons += map(str, registry.current().failures)
        raise InputError("; ".join(reasons))
    return [selection for _, selection in sorted(scored, key=lambda item: -item[0])]


def select(
    kind: str, choice: Choice, problem: object, keywords: Mapping[str, Any] | None = None
) -> Selection:
    """Return the method to run on ``problem``, with its options checked."""
    return rank(kind, choice, problem, keywords)[0]
