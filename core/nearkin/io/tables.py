"""Small tables as people type or export them: lists of files, and matrices."""

import csv
import re

import numpy as np

from nearkin.arrays import Array, as_array
from nearkin.errors import FormatError, TooLargeError
from nearkin.io.files import PathLike, existing_file, read_text

MOST_BYTES = 100_000_000


def _lines(path: PathLike) -> list[tuple[int, str]]:
    if existing_file(path).stat().st_size > MOST_BYTES:
        raise TooLargeError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a text table")
    lines = enumerate((line.strip() for line in read_text(path).split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_rows(path: PathLike) -> list[tuple[int, list[str]]]:
    """Return each line's number and cells, split at tabs, semicolons, bars, commas or spaces.

    Empty rows, empty cells and lines that start with ``#`` are left out.
    """
    rows = []
    for number, line in _lines(path):
        unquoted = re.sub(r'"[^"]*"', "", line)
        separator = next((mark for mark in "\t;|," if mark in unquoted), " ")
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise FormatError(f"{path}, line {number}: {error}") from error
        if kept := [cell.strip() for cell in cells if cell.strip()]:
            rows.append((number, kept))
    return rows


def read_matrix(path: PathLike, rows: int, columns: int) -> Array:
    """Return a matrix of a known shape, with any separators and brackets, below any title."""
    numbers: list[float] = []
    for number, line in _lines(path):
        words = [word for word in re.split(r"""[\s,;|\[\]()"]+""", line.partition("#")[0]) if word]
        try:
            numbers += [float(word) for word in words]
        except ValueError as error:
            if numbers:
                raise FormatError(f"{path}, line {number}: {error}") from error
    if len(numbers) != rows * columns:
        raise FormatError(
            f"{path} has {len(numbers)} numbers; wanted {rows} x {columns}, with decimal points"
        )
    return as_array(np.reshape(numbers, (rows, columns)), str(path))
