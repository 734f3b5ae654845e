"""The .dd format of graph matching benchmarks, in which costs are minimised.

``p n_a n_b assignments edges`` opens a problem, ``a id left right cost`` offers a match, and
``e id id cost`` prices two together. ``gm i j`` comes before each problem of a multi-graph file.
Comments (``c``), coordinates (``i0``, ``i1``) and neighbours (``n0``, ``n1``) are passed over.
"""

import os
import re
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import FormatError, InputError, TooLargeError
from nearkin.io import _records
from nearkin.io.files import PathLike

_MOST_NODES = 10**7
_GAP = r"[ \t,;]+"
_HEADER = re.compile(rf"^[ \t]*p{4 * (_GAP + '([0-9]{1,18})')}\b", re.IGNORECASE | re.MULTILINE)
_SECTION = re.compile(rf"gm{2 * (_GAP + '([0-9]{1,18})')}\b")


class Model(NamedTuple):
    """One problem: (m, 2) ``pairs`` in the order of their ids, and (e, 2) ``edges`` of ids."""

    n_a: int
    n_b: int
    pairs: Array
    costs: Array
    edges: Array
    edge_costs: Array


def recognises(path: PathLike, text: str) -> bool:
    """Return whether a file is in this format, by its suffix or by a header near its top."""
    return os.fspath(path).lower().endswith(".dd") or bool(_HEADER.search(text, 0, 2000))


def _section(text: str, name: str, pair: tuple[int, int] | None) -> tuple[int, int]:
    """Return where the wanted problem starts and stops."""
    marks = [
        mark
        for mark in _SECTION.finditer(text)
        if not text[text.rfind("\n", 0, mark.start()) + 1 : mark.start()].strip()
    ]
    found = [(int(mark[1]), int(mark[2])) for mark in marks]
    if pair is None and len(found) <= 1:
        return 0, len(text)
    if pair is None or found.count(pair) != 1:
        held = ", ".join(map(str, found[:12])) + (", ..." if len(found) > 12 else "")
        raise InputError(f"pair is {pair}; wanted one of the pairs in {name}: {held or 'none'}")
    at = found.index(pair)
    return marks[at].end(), marks[at + 1].start() if at + 1 < len(marks) else len(text)


def _whole(values: Array, limits: tuple[int, ...], name: str, letter: str) -> Array:
    whole = values.clip(-1, 2**62).astype(np.int64)
    bad = (whole != values) | (whole < 0) | (whole >= limits)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        record = " ".join(f"{value:g}" for value in values[row])
        raise FormatError(
            f"{name} has '{letter} {record}'; wanted 0 to {limits[column] - 1} in place of "
            f"{values[row, column]:g}"
        )
    return whole


def parse(text: str, name: str, pair: tuple[int, int] | None = None) -> Model:
    """Return the problem in a file's text, or the one between a pair of its graphs."""
    text = text.lower()
    start, stop = _section(text, name, pair)
    header = _HEADER.search(text, start, stop)
    if header is None:
        raise FormatError(f"{name} has no line 'p n_a n_b assignments edges'")
    n_a, n_b, count, edge_count = map(int, header.groups())
    if max(n_a, n_b) > _MOST_NODES:
        raise TooLargeError(f"{name} claims {max(n_a, n_b):,} nodes; the limit is {_MOST_NODES:,}")
    body = text[header.end() : stop].encode()
    claim = f"{name} claims {count:,} assignments and {edge_count:,} edges"
    if 8 * (count + edge_count) > len(body) + 1:
        raise FormatError(f"{claim}, but is too short to hold them")
    matches, edges = np.empty((count, 4)), np.empty((edge_count, 3))
    *found, bad = _records.scan(body, matches, edges)
    if bad >= 0:
        number = text.count("\n", 0, header.end()) + body.count(b"\n", 0, bad) + 1
        line = body[bad : bad + 60].partition(b"\n")[0].decode(errors="replace")
        raise FormatError(
            f"{name}, line {number}: found {line!r}; wanted 'a id left right cost' or "
            "'e id id cost'"
        )
    if found != [count, edge_count]:
        raise FormatError(f"{claim}, but has {found[0]:,} and {found[1]:,}")
    numbers = _whole(matches[:, :3], (count, n_a, n_b), name, "a")
    if count and (uses := np.bincount(numbers[:, 0])).max() > 1:
        raise FormatError(f"{name} gives the id {uses.argmax()} to more than one assignment")
    order = np.argsort(numbers[:, 0])
    ends = _whole(edges[:, :2], (count, count), name, "e")
    if len(loops := ends[ends[:, 0] == ends[:, 1], 0]):
        raise FormatError(f"{name} has an edge from assignment {loops[0]} to itself")
    return Model(n_a, n_b, numbers[order, 1:], matches[order, 3], ends, edges[:, 2])
