"""Arrays of row numbers inside a structure: checking them, and finding rows in them."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array


def expect_below(name: str, numbers: Array, stop: int, start: int = 0) -> None:
    """Raise ValueError unless all the numbers are in ``range(start, stop)``."""
    if numbers.size and (numbers.min() < start or numbers.max() >= stop):
        raise ValueError(f"{name} has a number out of range")


def places_of(structure: nk.Structure, rows: Array) -> Array:
    """Return where each of ``rows`` stands in the structure's flattened array ``rows``."""
    if "places" not in structure.cache:
        if len(rows) == 1:  # Not worth a table.
            return np.atleast_1d(np.argmax(structure.arrays["rows"] == rows[0]))
        places = np.zeros(structure.count, np.int32)
        places[structure.arrays["rows"].reshape(-1)[: len(places)]] = np.arange(len(places))
        structure.cache["places"] = places
    found: Array = structure.cache["places"][rows]
    return found
