"""Points and adjacency matrices, from .npy files or from tables as people export them."""

import os

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, as_array
from nearkin.io.files import PathLike
from nearkin.io.npy import read_array
from nearkin.io.tables import read_rows


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _uncommented(cells: list[str]) -> list[str]:
    return "\n".join(cells).partition("#")[0].strip().split("\n")


def _is_data(cells: list[str]) -> bool:
    """Tell a line of numbers, however badly written, from a title or a header."""
    numbers = [_is_number(cell.replace(",", ".")) for cell in cells]
    return all(numbers) or sum(numbers) > 1


def _is_spoilt_data(lines: list[list[str]]) -> bool:
    """Tell a row with a bad cell, above the first good one, from a title such as "Frame 7"."""
    *above, cells, good = lines
    if len(cells) != len(good) or not any(map(_is_number, cells)):
        return False
    is_word = cells[0].isalpha() and cells[0].lower() not in ("na", "none", "null")
    return not is_word or any(len(header) == len(good) for header in above[-1:])


def _table(path: PathLike, names: str) -> Array:
    """Return the numbers below any title: those in the named columns, if a header has them."""
    if os.fspath(path).lower().endswith(".npy"):
        return as_array(read_array(path), os.fspath(path), np.float64)
    rows = [(number, _uncommented(cells)) for number, cells in read_rows(path)]
    titles = next((at for at, (_, cells) in enumerate(rows) if _is_data(cells)), len(rows))
    if titles == len(rows):
        raise nk.FormatError(f"{path} has no line of numbers")
    while titles and _is_spoilt_data([cells for _, cells in rows[: titles + 1]]):
        titles -= 1
    header = [cell.lower() for cell in rows[titles - 1][1]] if titles else []
    # Counting from the right passes over a first column of row numbers, whose header is blank.
    columns = [header.index(name) - len(header) for name in names if name in header]
    table = []
    for number, cells in rows[titles:]:
        where = f"{path}, line {number}"
        if len(cells) != (width := max(len(rows[titles][1]), -min(columns, default=0))):
            raise nk.FormatError(f"{where}: found {len(cells)} values; wanted {width}")
        wanted = [cells[at] for at in columns] if len(columns) > 1 else cells
        if bad := [cell for cell in wanted if not _is_number(cell)]:
            raise nk.FormatError(f"{where}: {bad[0]!r} is not a number with a decimal point")
        table.append(list(map(float, wanted)))
    return as_array(table, os.fspath(path), np.float64)


def read_points(path: PathLike) -> Array:
    """Return (n, 2) or (n, 3) points, from a .npy file or a table with a line for each.

    If the table has a header with x, y and perhaps z, its other columns are passed over.
    """
    table = _table(path, "xyz")
    return as_array(table, os.fspath(path), shape=("n", 3 if table.shape[1:] == (3,) else 2))


def read_adjacency(path: PathLike) -> Array:
    """Return an adjacency matrix, from a .npy file or a table."""
    return _table(path, "")
