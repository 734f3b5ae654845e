# The loops of splitting.py. A tree under construction is one array of 64-bit keys: the low half
# of each is a row, and the high half its value on the axis being cut. No two keys are equal, so
# repeated values cost nothing, and they part by row.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport any_data, f64_data, i32_data, u64_data
from nearkin.simd.random cimport random_below, random_state

ctypedef fused value:
    uint8_t
    int8_t
    float
    double

cdef enum:
    FEWEST_SAMPLED = 16
    MOST_SAMPLED = 128

cdef struct Tree:
    uint64_t* keys
    int32_t* axes
    double* cuts
    double* sums  # scratch, for each axis
    double* spreads
    int64_t count, dimension, span
    int depth, choices
    uint64_t seed, number


cdef inline const value* _row(Tree* tree, const value* vectors, int64_t at) noexcept nogil:
    return vectors + <uint32_t>tree.keys[at] * tree.dimension


cdef void _measure_spreads(
    Tree* tree, const value* vectors, int64_t start, int64_t size
) noexcept nogil:
    """Set each axis's spread to a multiple of its variance over a sample of the node."""
    cdef int64_t sampled = min(size, max(FEWEST_SAMPLED, min(MOST_SAMPLED, size // 8)))
    cdef int64_t step = size // sampled, i, axis
    cdef const value* first = _row(tree, vectors, start)
    cdef const value* row
    cdef double* sums = tree.sums
    cdef double* spreads = tree.spreads
    cdef double offset
    for axis in range(tree.dimension):
        sums[axis] = 0
        spreads[axis] = 0
    for i in range(1, sampled):
        row = _row(tree, vectors, start + i * step)
        for axis in range(tree.dimension):
            offset = <double>row[axis] - <double>first[axis]
            sums[axis] += offset
            spreads[axis] += offset * offset
    for axis in range(tree.dimension):
        spreads[axis] = spreads[axis] * sampled - sums[axis] * sums[axis]


cdef int64_t _choose_axis(Tree* tree, uint64_t* state) noexcept nogil:
    """One of the few widest axes, at random; a constant one only if all are."""
    cdef int64_t axis, widest, chosen = 0
    for _ in range(random_below(state, tree.choices) + 1):
        widest = 0
        for axis in range(1, tree.dimension):
            if tree.spreads[axis] > tree.spreads[widest]:
                widest = axis
        if tree.spreads[widest] > 0:
            chosen = widest
        tree.spreads[widest] = 0
    return chosen


cdef inline uint64_t _key(float x, uint32_t row) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &x, 4)
    return <uint64_t>(<uint32_t>(bits ^ (bits >> 31 | <int32_t>0x80000000U))) << 32 | row


cdef inline int64_t _partition(
    uint64_t* keys, int64_t start, int64_t stop, uint64_t pivot
) noexcept nogil:
    """Move the keys below the pivot to the front, without branches; return where they end."""
    cdef int64_t at, end = start
    cdef uint64_t key
    for at in range(start, stop):
        key = keys[at]
        keys[at] = keys[end]
        keys[end] = key
        end += key < pivot
    return end


cdef inline uint64_t _pivot(uint64_t* keys, int64_t size, uint64_t* state) noexcept nogil:
    cdef uint64_t a = keys[random_below(state, size)]
    cdef uint64_t b = keys[random_below(state, size)]
    cdef uint64_t c = keys[random_below(state, size)]
    return max(min(a, b), min(max(a, b), c))


cdef int64_t _select(
    uint64_t* keys, int64_t start, int64_t middle, int64_t stop, uint64_t* state
) noexcept nogil:
    """Put the lowest keys before `middle`, and return the place of the lowest of the rest."""
    cdef int64_t end, at, lowest = middle
    while start < middle:
        end = _partition(keys, start, stop, _pivot(keys + start, stop - start, state))
        if end <= middle:
            start = end
        else:
            stop = end
    for at in range(middle, stop):
        lowest = at if keys[at] < keys[lowest] else lowest
    return lowest


cdef inline int64_t _boundary(Tree* tree, int64_t leaf) noexcept nogil:
    return min(tree.count, leaf * tree.span >> tree.depth)


cdef void _split(
    Tree* tree, const value* vectors, int64_t node, int level, int last_level
) noexcept nogil:
    cdef int64_t leaves = <int64_t>1 << (tree.depth - level)
    cdef int64_t first = (node - (<int64_t>1 << level)) * leaves
    cdef int64_t start = _boundary(tree, first), stop = _boundary(tree, first + leaves)
    cdef int64_t middle = _boundary(tree, first + leaves // 2), axis, at
    cdef uint64_t state = random_state(tree.seed, tree.number, node)
    cdef value origin = 0
    if middle < stop:
        _measure_spreads(tree, vectors, start, stop - start)
        axis = _choose_axis(tree, &state)
        if value is double:  # Offsets from within the node survive rounding to float.
            origin = _row(tree, vectors, middle)[axis]
        for at in range(start, stop):
            tree.keys[at] = _key(_row(tree, vectors, at)[axis] - origin, tree.keys[at])
        at = _select(tree.keys, start, middle, stop, &state)
        tree.axes[node] = axis
        tree.cuts[node] = _row(tree, vectors, at)[axis]
    if level < last_level and start < stop:
        _split(tree, vectors, 2 * node, level + 1, last_level)
        _split(tree, vectors, 2 * node + 1, level + 1, last_level)


def split(
    vectors, keys, axes, cuts, scratch, int64_t span, int choices, uint64_t seed,
    uint64_t number, node, int last_level,
):
    cdef Tree tree
    tree.keys, tree.axes, tree.cuts = u64_data(keys), i32_data(axes), f64_data(cuts)
    tree.count, tree.dimension = vectors.shape
    tree.sums = f64_data(scratch)
    tree.spreads = tree.sums + tree.dimension
    tree.span, tree.choices, tree.seed, tree.number = span, choices, seed, number
    tree.depth = len(axes).bit_length() - 1
    cdef void* data = any_data(vectors)
    cdef int kind = "Bbfd".index(vectors.dtype.char), level = node.bit_length() - 1
    cdef int64_t root = node
    with nogil:
        if kind == 0:
            _split(&tree, <const uint8_t*>data, root, level, last_level)
        elif kind == 1:
            _split(&tree, <const int8_t*>data, root, level, last_level)
        elif kind == 2:
            _split(&tree, <const float*>data, root, level, last_level)
        else:
            _split(&tree, <const double*>data, root, level, last_level)
