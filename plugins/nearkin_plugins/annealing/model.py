"""Turns a problem into the arrays that the search reads; ``_columns.pxi`` has their layout."""

import enum
import functools

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.kinds.graphs import DenseMatrix, EdgeKernel, Graph, Product, SparseMatrix
from nearkin_plugins.annealing import _kernels
from nearkin_plugins.kernels.assignments import row_starts
from nearkin_plugins.kernels.edge_affinities import listed

_NO_EDGE = 1e18
_MOST_LISTED = 1 << 25
_MOST_DENSE = 1 << 22


class Form(enum.IntEnum):
    """How the columns of W are had."""

    DENSE = 0
    SPARSE = 1
    PRODUCT = 2
    KERNEL = 3


@attrs.define
class Model:
    """Twice W, turned so that larger is better, and scaled so that its entries are about 1."""

    n_a: int
    n_b: int
    size: int
    stride: int
    partial: bool
    noise: Array
    form: Form = Form.DENSE
    unary: Array = attrs.Factory(lambda: np.zeros(0, np.float32))
    lists: Array | None = None
    options: Array | None = None
    values: Array | None = None
    starts: Array | None = None
    columns: Array | None = None
    a: Array | None = None
    b: Array | None = None
    terms: int = 0
    channels: int = 1
    highest: float = 0.0
    #: Roughly the nanoseconds that it takes to add or drop one match, and to visit one node.
    column_work: float = 0.0
    visit_work: float = 0.0


@functools.lru_cache(4)
def _noise(count: int) -> Array:
    """Return exponential variates. Visits read them from random places, which is far cheaper."""
    return np.random.default_rng(0).standard_exponential(count, np.float32)


def _tables(graphs: list[Graph], width: int, missing: float, centre: Array) -> Array:
    shape = len(graphs), len(graphs[0]), len(centre), width
    require_memory(4 * np.prod(shape, dtype=float), "the local search's tables of edges")
    tables = aligned_empty(shape, np.float32)
    tables[:] = 0
    tables[:, :, 0] = missing
    for table, graph in zip(tables, graphs):
        table[graph.sources(), :, graph.ends] = graph.attributes - centre
    return tables


def _widen(model: Model, form: Form, terms: int) -> None:
    model.form, model.terms = form, terms
    model.stride += -model.stride % _kernels.lanes()
    model.size = model.n_a * model.stride


def _set_kernel(model: Model, kernel: EdgeKernel) -> None:
    a, b = map(list, zip(*kernel.directions()))
    _widen(model, Form.KERNEL, len(a))
    centre = kernel.a.attributes.sum(axis=0) / max(len(kernel.a.ends), 1)
    model.a = _tables(a, model.n_a + 1, _NO_EDGE, centre)
    model.b = _tables(b, model.stride, -_NO_EDGE, centre)
    model.channels, model.highest = len(centre), 2.0
    rows = model.terms * len(kernel.a.ends) / model.n_a
    model.column_work = rows * model.stride * (0.08 + 0.03 * model.channels)


def _set_product(model: Model, product: Product, factor: float) -> None:
    _widen(model, Form.PRODUCT, len(product.a))
    unit = np.abs(product.b).max() or 1.0
    model.a = np.zeros((model.terms, model.n_a, model.n_a + 1), np.float32)
    model.b = aligned_empty((model.terms, model.n_b, model.stride), np.float32)
    model.b[:] = 0
    model.a[..., :-1], model.b[..., : model.n_b] = product.a * (factor * unit), product.b / unit
    model.column_work = model.terms * model.size / 25


def _set_matrix(model: Model, matrix: DenseMatrix | SparseMatrix, values: Array) -> None:
    model.values, model.highest = values, float(values.max(initial=0))
    model.column_work = model.size / 10
    if isinstance(matrix, DenseMatrix):
        return
    if model.size**2 <= min(_MOST_DENSE, 12 * len(values)):
        model.values = matrix.replace(values=values).to_scipy().toarray()
    else:
        model.form, model.starts, model.columns = Form.SPARSE, matrix.starts, matrix.columns
        model.column_work = 20 + len(values) / model.size
        if model.lists is None and max(model.n_a, model.n_b) ** 2 <= _MOST_DENSE:
            model.a = np.zeros((model.n_a, model.n_a + 1), np.float32)
            model.b, model.terms = np.zeros((model.n_b, model.n_b), np.float32), 1
            _kernels.bound_entries(model)


def _is_sparse(kernel: EdgeKernel) -> bool:
    pairs = len(kernel.a.ends) * len(kernel.b.ends)
    return 5 * len(kernel.b.ends) < len(kernel.b) ** 2 and pairs <= _MOST_LISTED


def model_of(problem: nk.GraphProblem, context: nk.Context) -> Model:
    """Return the model, in the form whose columns are quickest to add."""
    n_a, n_b, pairwise = problem.n_a, problem.n_b, problem.pairwise
    noise = _noise(1 << (4096 + n_b).bit_length())
    model = Model(n_a, n_b, problem.size, n_b, problem.partial, noise)
    if problem.candidates is not None:
        model.lists, model.options = row_starts(problem), problem.candidates[:, 1].astype(np.int32)
    unary = np.zeros(problem.size) if problem.unary is None else problem.capped(problem.unary)
    unit = 1.0
    if isinstance(pairwise, EdgeKernel):
        if problem.candidates is None and not _is_sparse(pairwise):
            _set_kernel(model, pairwise)
        else:
            matrix = listed(problem, pairwise, context)
            _set_matrix(model, matrix, 2 * matrix.values)
    else:
        largest = max(*map(abs, pairwise.bounds()), np.abs(unary).max() / n_a)
        unit = (largest if problem.cap is None else problem.cap / (2 * min(n_a, n_b) ** 2)) or 1.0
        unit = max(unit, 1e-300)
        factor = 2 * problem.sign / np.float64(unit)
        if isinstance(pairwise, Product):
            _set_product(model, pairwise, factor)
        else:
            values = np.empty(pairwise.values.shape, np.float32)
            _set_matrix(
                model, pairwise, np.multiply(problem.capped(pairwise.values), factor, values)
            )
    model.visit_work = 30 + (1.5 * n_b if model.lists is None else 20 * problem.size / n_a)
    model.unary = np.zeros(model.size + model.stride + _kernels.lanes(), np.float32)
    slots = model.unary[: model.size]
    slots = slots if model.lists is not None else slots.reshape(n_a, -1)[:, :n_b]
    slots[:] = (problem.sign * unary / unit).reshape(slots.shape)
    return model
