"""QAPLIB's format: the size n, then the n x n flows, then the n x n distances."""

import re

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import FormatError

_COMMENT = re.compile(r"(#|%|//).*")
_TITLE = re.compile(r"\A\s*[^\d\s+.-].*")


def parse(text: str, name: str) -> tuple[Array, Array]:
    """Return the two matrices in a file's text. Line breaks, commas and comments do not count."""
    if any(mark in text for mark in "#%/"):
        text = _COMMENT.sub("", text)
    text = _TITLE.sub("", text).replace(",", " ").replace(";", " ").strip()
    try:
        numbers = np.array(text.split(), np.float64)
    except ValueError as error:
        raise FormatError(f"{name} is not a QAPLIB or .dd file: {str(error)[:80]}") from error
    if not len(numbers) or not np.isfinite(numbers).all() or numbers[0] < 0 or numbers[0] % 1:
        raise FormatError(f"{name} is not a QAPLIB file: wanted a size, then finite numbers")
    size = int(numbers[0])
    # Some collections put the best known value, and a bound, on the line that has the size.
    header = len(numbers) - 2 * size**2
    if header != 1 and not (header <= 3 and header == len(text.partition("\n")[0].split())):
        raise FormatError(
            f"{name} has {len(numbers) - 1:,} numbers after the size {size:,}; wanted two "
            f"matrices, {2 * size**2:,} in all"
        )
    flows, distances = numbers[header:].reshape(2, size, size)
    return flows, distances
