"""The method under test, and the rules that all kinds share."""

import copy
import pickle
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.errors import Error

T = TypeVar("T")


class ConformanceError(Error, AssertionError):
    """A method broke a rule of its kind."""


def require(condition: object, advice: str) -> None:
    """Fail the check, saying what to mend, unless ``condition`` holds."""
    if not condition:
        raise ConformanceError(advice)


def same(a: Any, b: Any) -> bool:
    """Return whether two results or problems hold exactly the same values."""
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    if type(a) is not type(b):
        return False
    if attrs.has(type(a)):
        names = [field.name for field in attrs.fields(type(a)) if field.init]
        return all(same(getattr(a, name), getattr(b, name)) for name in names)
    if isinstance(a, Mapping):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    return bool(a == b)


@attrs.frozen
class Subject:
    """One method with its options."""

    selection: Selection

    @property
    def choice(self) -> dict[str, Any]:
        """What to pass as ``method=``."""
        return self.selection.as_choice()

    def accepts(self, problem: object) -> bool:
        """Return whether the method takes ``problem``. Checks pass over what it declines."""
        return self.selection.method.objection(problem) is None

    def behaves(self, call: Callable[[Context], T], *inputs: object) -> T:
        """Return the result of ``call``, once it proves repeatable and leaves ``inputs`` alone."""
        originals = copy.deepcopy(inputs)
        result = call(Context(seed=1, threads=1))
        require(same(inputs, originals), "it changed its input; work on a copy")
        require(same(result, pickle.loads(pickle.dumps(result))), "its result changes when pickled")
        if self.selection.method.deterministic:
            require(
                same(result, call(Context(seed=1, threads=1))),
                "one seed gave two results; seed every random number from context.seed, or declare "
                "deterministic=False",
            )
            require(
                same(result, call(Context(seed=1, threads=3))),
                "the result depends on the thread count; choose chunks from the input alone",
            )
        return result
