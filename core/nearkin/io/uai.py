"""The UAI competition's text files: models, evidence and results.

A model is a word, MARKOV or BAYES; the number of variables and the size of each; the number of
tables and the scope of each; then each table's length and entries, with the last variable of its
scope changing fastest. Here tables are costs, the negated natural logarithm of those entries.
"""

import decimal
import graphlib
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import FormatError, InputError, TooLargeError
from nearkin.io.files import PathLike, read_text, replacing

Table = tuple[tuple[int, ...], Array]

_NETWORKS = ("MARKOV", "BAYES")
_MOST_SCOPE = 32
_LABELS_FREE, _LABELS_A_WORD = 1 << 22, 256
# Past this, exp(-cost) leaves the range of a float, and decimal arithmetic takes over.
_LARGEST_COST = 700
_WIDE = decimal.Context(prec=17, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_COMMENT = re.compile(r"(#|//|%).*|^[ \t]*c[ \t].*", re.MULTILINE)


class _Words:
    """The words of a file, read in order."""

    def __init__(self, path: PathLike, text: str) -> None:
        self.path = path
        self.words = text.replace(",", " ").replace(";", " ").split()
        self.at = 0

    def take(self, count: int, what: str) -> list[str]:
        if count > len(self.words) - self.at:
            raise FormatError(f"{self.path} ends before the end of {what}; is it cut short?")
        self.at += count
        return self.words[self.at - count : self.at]

    def whole(self, count: int, what: str) -> list[int]:
        words = self.take(count, what)
        for word in words:
            if not word.isdecimal() or len(word) > 18:
                raise FormatError(f"{self.path} has {word[:40]!r} in {what}; wanted a whole number")
        return [int(word) for word in words]

    def counted(self, what: str) -> list[int]:
        return self.whole(self.whole(1, what)[0], what)

    def costs(self, count: int, what: str) -> Array:
        words = self.take(count, what)
        try:
            entries = np.array(words, np.float64)
        except ValueError as error:
            raise FormatError(f"{self.path}, {what}: {error}") from error
        with np.errstate(divide="ignore", invalid="ignore"):
            costs: Array = 0.0 - np.log(entries)
        for at in np.flatnonzero(~(np.abs(costs) < _LARGEST_COST)):
            if words[at].strip("0."):
                costs[at] = self._extreme_cost(words[at], what)
        return costs

    def _extreme_cost(self, word: str, what: str) -> float:
        try:
            cost = -float(_WIDE.ln(decimal.Decimal(word)))
        except decimal.DecimalException:
            cost = math.nan
        if not cost > -math.inf:
            raise FormatError(f"{self.path} has {word[:40]} in {what}; wanted a number, 0 or more")
        return cost

    def finish(self, what: str) -> None:
        if self.at < len(self.words):
            raise FormatError(
                f"{self.path} goes on after {what}, with {self.words[self.at][:40]!r}"
            )


def read_model(path: PathLike) -> tuple[list[int], list[Table]]:
    """Return each variable's size, and each table's scope and costs."""
    text = _COMMENT.sub("", read_text(path))
    header = re.search(r"^[ \t]*(MARKOV|BAYES)(?=[\s,;]+\d)", text, re.IGNORECASE | re.MULTILINE)
    if header is None:
        raise FormatError(f"{path} is not a UAI model: it does not open with MARKOV or BAYES")
    words = _Words(path, text[header.end() :])
    sizes = words.counted("the variables' sizes")
    if 0 in sizes:
        raise FormatError(f"{path} gives variable {sizes.index(0)} no values")
    count = words.whole(1, "the number of tables")[0]
    scopes = [tuple(words.counted(f"the scope of table {number}")) for number in range(count)]
    tables = []
    for number, scope in enumerate(scopes):
        if len(scope) > _MOST_SCOPE or max(scope, default=-1) >= len(sizes):
            raise FormatError(
                f"{path} has {scope[:8]} in the scope of table {number}; wanted at most "
                f"{_MOST_SCOPE} variables, from 0 to {len(sizes) - 1}"
            )
        shape = [sizes[variable] for variable in scope]
        length = words.whole(1, f"the length of table {number}")[0]
        if length != math.prod(shape):
            raise FormatError(
                f"{path} gives table {number} {length} entries; its scope needs {math.prod(shape)}"
            )
        tables.append((scope, words.costs(length, f"table {number}").reshape(shape)))
    words.finish("its last table")
    # Every site is stored with the largest size, which a few bytes could claim without any table.
    if len(sizes) * max(sizes, default=0) > _LABELS_FREE + _LABELS_A_WORD * len(words.words):
        raise TooLargeError(
            f"{path} claims {len(sizes):,} variables of up to {max(sizes):,} values, far more than "
            "its tables describe"
        )
    return sizes, tables


def read_evidence(path: PathLike) -> Array:
    """Return (k, 2) variables and their values. The file may open with a count of samples, 1."""
    words = _Words(path, _COMMENT.sub("", read_text(path)))
    if not words.words:
        return np.zeros((0, 2), np.int64)
    if len(words.words) % 2 == 0 and words.whole(1, "the number of samples") != [1]:
        raise FormatError(f"{path} is not a count and then that many pairs of variable and value")
    pairs = words.whole(2 * words.whole(1, "the count")[0], "the evidence")
    words.finish("one sample of evidence")
    return np.array(pairs, np.int64).reshape(-1, 2)


def _counted(numbers: Sequence[float]) -> str:
    return " ".join(map(str, [len(numbers), *numbers]))


def _entry(cost: float) -> str:
    if abs(cost) < _LARGEST_COST or cost == math.inf:
        return repr(math.exp(-cost))
    if abs(cost) > 1e18:
        raise InputError(f"a cost of {cost:g} has no UAI form; use infinity for a hard constraint")
    return str(_WIDE.exp(decimal.Decimal(-cost)))


def _check_bayesian(sizes: Sequence[int], tables: Sequence[Table]) -> None:
    if [scope[-1] for scope, _ in tables] != list(range(len(sizes))):
        raise InputError("the model is no Bayesian network: each site must be last in one table")
    for scope, costs in tables:
        if not np.allclose(np.logaddexp.reduce(-costs.astype(float), axis=-1), 0, atol=1e-3):
            raise InputError(f"the model is no Bayesian network: table {scope} does not sum to 1")
    try:
        graphlib.TopologicalSorter({scope[-1]: scope[:-1] for scope, _ in tables}).prepare()
    except graphlib.CycleError as error:
        raise InputError("the model is no Bayesian network: its tables form a cycle") from error


def _write(path: PathLike, lines: Iterable[str]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_model(
    path: PathLike, sizes: Sequence[int], tables: Sequence[Table], network: str = "MARKOV"
) -> None:
    """Write variables of the given sizes, and tables of costs."""
    if network not in _NETWORKS:
        raise InputError(f"network is {network!r}; wanted {' or '.join(_NETWORKS)}")
    if network == "BAYES":
        children = {scope[-1] for scope, _ in tables}
        certain = [v for v, size in enumerate(sizes) if size == 1 and v not in children]
        tables = [*tables, *(((variable,), np.zeros(1)) for variable in certain)]
        tables = sorted(tables, key=lambda table: table[0][-1])
        _check_bayesian(sizes, tables)
    lines = [network, str(len(sizes)), " ".join(map(str, sizes)), str(len(tables))]
    lines += [_counted(scope) for scope, _ in tables]
    lines += [f"\n{c.size}\n{' '.join(map(_entry, c.ravel().tolist()))}" for _, c in tables]
    _write(path, lines)


def write_evidence(path: PathLike, evidence: Array) -> None:
    """Write (k, 2) variables and their values."""
    _write(path, [" ".join(map(str, [len(evidence), *evidence.ravel().tolist()]))])


def write_labels(path: PathLike, labels: Array) -> None:
    """Write a most probable explanation."""
    _write(path, ["MPE", _counted(labels.ravel().tolist())])


def write_marginals(path: PathLike, marginals: Sequence[Sequence[float]]) -> None:
    """Write each variable's probabilities."""
    _write(path, ["MAR", " ".join([str(len(marginals)), *map(_counted, marginals)])])
