"""The base of problems and results: plain, immutable data."""

from typing import Any, Self, TypeVar

import attrs
import numpy as np

from nearkin.arrays import read_only
from nearkin.errors import InputError

R = TypeVar("R", bound="Record")


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, float):
        return f"{value:.6g}"
    text = repr(value)
    return text if len(text) <= 40 else f"<{type(value).__name__}>"


def _rebuild(kind: type[R], values: dict[str, Any]) -> R:
    record = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(record, name, value)
    Record.__attrs_post_init__(record)
    return record


@attrs.frozen(eq=False, repr=False)
class Record:
    """Gives an attrs class read-only arrays, also after pickling, and a short ``repr``.

    Decorate subclasses with ``@attrs.frozen(eq=False, repr=False)``.
    """

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.__attrs_attrs__}

    def __attrs_post_init__(self) -> None:
        for field in self.__attrs_attrs__:
            if isinstance(value := getattr(self, field.name), np.ndarray) and value.flags.writeable:
                object.__setattr__(self, field.name, read_only(value))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, without checking them again."""
        return _rebuild(type(self), self._values() | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._values())

    def _repr_png_(self) -> bytes | None:
        """Give Jupyter the picture of a result that can draw itself."""
        try:
            return self.draw()._repr_png_() if hasattr(self, "draw") else None
        except InputError:
            return None

    def __repr__(self) -> str:
        values = {f.name: getattr(self, f.name) for f in attrs.fields(type(self)) if f.repr}
        shown = (f"{name}={_brief(value)}" for name, value in values.items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"
