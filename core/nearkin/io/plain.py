"""Results as the plain values that JSON holds."""

import math
import os
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from nearkin.errors import InputError


def to_plain(value: Any) -> Any:
    """Return ``value`` as dictionaries, lists, text and numbers, with None for an infinity."""
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype.kind in "biu" or (
            value.dtype.kind == "f" and np.isfinite(value).all()
        )
        return value.tolist() if is_plain else to_plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if attrs.has(type(value)):
        # A private field that asks to be shown is read through the property of its name.
        fields = [f for f in attrs.fields(type(value)) if f.metadata.get("plain", f.name[0] != "_")]
        return {f.alias: to_plain(getattr(value, f.alias)) for f in fields}
    if hasattr(value, "_asdict"):
        return to_plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    raise InputError(f"a {type(value).__name__} cannot be written as JSON")
