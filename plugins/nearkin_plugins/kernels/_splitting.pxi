# The loops of splitting.py. To cut a node, its values on one axis are gathered side by side, the
# value of the wanted rank is found by counting, and the rows are parted in their order. So each
# node's rows stay rising, and repeated values cost nothing.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i32_data
from nearkin.simd.random cimport random_below, random_state
from nearkin.simd.vector cimport (
    LANES32, bits_i32, equal_f32, highest_f32, less_f32, load_f32, load_i32, load_u8_i32,
    lowest_f32, max_f32, min_f32, permute_i32, popcount, select_f32, splat_f32, splat_i32,
    store_f32, store_i32, sum_i32, vf32, vi32
)

ctypedef fused value:
    uint8_t
    int8_t
    float
    double

cdef enum:
    FEWEST_SAMPLED = 12
    MOST_SAMPLED = 128
    FEW_AXES = 4
    PADDING = 32  # after each run of scratch values, for whole vectors

cdef struct Tree:
    int32_t* rows
    int32_t* axes
    double* cuts
    float* values  # scratch, for each row of a node
    int32_t* spare
    double* sums  # scratch, for each axis
    double* spreads
    int64_t count, dimension, span
    int depth, choices
    uint64_t seed, number

cdef struct Sides:  # of a pivot
    int64_t below
    float highest_below, lowest_above


cdef inline const value* _row(Tree* tree, const value* vectors, int64_t at) noexcept nogil:
    return vectors + tree.rows[at] * tree.dimension


cdef void _measure_spreads(
    Tree* tree, const value* vectors, int64_t start, int64_t size
) noexcept nogil:
    """Set each axis's spread to a multiple of its variance over a sample of the node."""
    cdef int64_t sampled = min(size, max(FEWEST_SAMPLED, min(MOST_SAMPLED, size // 16)))
    cdef int64_t step = size // sampled, i, axis
    cdef const value* first = _row(tree, vectors, start)
    cdef const value* row
    cdef double* sums = tree.sums
    cdef double* spreads = tree.spreads
    cdef double offset, total, squares
    if tree.dimension <= FEW_AXES:  # An axis at a time, with its sums in registers.
        for axis in range(tree.dimension):
            total = squares = 0
            for i in range(1, sampled):
                offset = <double>_row(tree, vectors, start + i * step)[axis] - <double>first[axis]
                total += offset
                squares += offset * offset
            spreads[axis] = squares * sampled - total * total
        return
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
        tree.spreads[widest] = -fabs(tree.spreads[widest])
    return chosen


cdef inline void _gather(
    Tree* tree, const value* vectors, int64_t start, int64_t size, int64_t axis, double origin,
    double unit,
) noexcept nogil:
    cdef const int32_t* rows = tree.rows + start
    cdef float* values = tree.values
    cdef int64_t dimension = tree.dimension, at
    cdef vf32 limited
    cdef double scale = 1 / unit, offset
    for at in range(size):
        if value is double:
            offset = (vectors[rows[at] * dimension + axis] - origin) * scale
            values[at] = <float>offset
        else:
            values[at] = vectors[rows[at] * dimension + axis]
    if value is double:
        at = 0
        while at < size:
            limited = min_f32(max_f32(load_f32(values + at), splat_f32(-1e38)), splat_f32(1e38))
            store_f32(values + at, limited)
            at += LANES32


cdef inline Sides _sides(const float* values, int64_t size, float pivot) noexcept nogil:
    """The values must be followed by a vector of infinities."""
    cdef vf32 under = splat_f32(-INFINITY), over = splat_f32(INFINITY), x
    cdef vi32 counts = splat_i32(0), less
    cdef int64_t at = 0
    while at < size:
        x = load_f32(values + at)
        less = less_f32(x, splat_f32(pivot))
        counts -= less
        under = max_f32(under, select_f32(less, x, splat_f32(-INFINITY)))
        over = min_f32(over, select_f32(less, splat_f32(INFINITY), x))
        at += LANES32
    return Sides(sum_i32(counts), highest_f32(under), lowest_f32(over))


cdef inline void _extremes(float* values, int64_t size, float* low, float* high) noexcept nogil:
    cdef vf32 least = splat_f32(values[0]), most = least
    cdef int64_t at = 0
    store_f32(values + size, least)
    while at < size:
        least = min_f32(least, load_f32(values + at))
        most = max_f32(most, load_f32(values + at))
        at += LANES32
    low[0], high[0] = lowest_f32(least), highest_f32(most)


cdef inline int32_t _ordinal(int32_t bits) noexcept nogil:
    """Turns the bits of floats into integers in the same order, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


cdef inline float _halfway_in_bits(float low, float high) noexcept nogil:
    cdef int32_t a, b
    memcpy(&a, &low, 4)
    memcpy(&b, &high, 4)
    a = _ordinal((<int64_t>_ordinal(a) + _ordinal(b) + 1) >> 1)
    memcpy(&low, &a, 4)
    return low


cdef inline float _select(float* values, int64_t size, int64_t rank, int64_t* ties) noexcept nogil:
    """Return the value of a rank, and set how many of its equals come before that rank."""
    cdef float low, high, pivot
    _extremes(values, size, &low, &high)
    store_f32(values + size, splat_f32(INFINITY))
    cdef int64_t below = 0, up_to = size, guesses = 0
    cdef Sides sides
    while low < high and below < rank:
        # Guessing is quick on even data, and halving bounds the passes on any other.
        guesses += 1
        if guesses > 4 and guesses & 1:
            pivot = _halfway_in_bits(low, high)
        else:
            pivot = low + (high - low) * (<float>(rank - below) / (up_to - below))
        sides = _sides(values, size, pivot if low < pivot < high else high)
        if sides.below <= rank:
            low, below = sides.lowest_above, sides.below
        else:
            high, up_to = sides.highest_below, sides.below
    ties[0] = rank - below
    return low


# For each mask of eight lanes, the numbers of those that are set. The last is padding.
cdef uint8_t _set_lanes[257][8]


cdef void _list_set_lanes() noexcept nogil:
    cdef int mask, lane
    for mask in range(256):
        for lane in range(8):
            if mask >> lane & 1:
                _set_lanes[mask][popcount(mask & ((1 << lane) - 1))] = lane


_list_set_lanes()


cdef inline int32_t* _append(int32_t* end, vi32 rows, uint64_t mask) noexcept nogil:
    """Store the lanes that a mask of eight picks, and a vector's worth of junk after them."""
    store_i32(end, permute_i32(rows, load_u8_i32(&_set_lanes[0][0] + 8 * mask)))
    return end + popcount(mask)


cdef inline uint64_t _lowest_bits(uint64_t bits, int64_t count) noexcept nogil:
    cdef uint64_t rest = bits
    for _ in range(count):
        rest &= rest - 1
    return bits ^ rest


cdef inline void _part(
    int32_t* rows, const float* values, int64_t size, float cut, int64_t ties, int32_t* spare
) noexcept nogil:
    """Move to the front the rows below the cut and the first `ties` on it, keeping their order."""
    cdef int32_t* left = spare
    cdef int32_t* right = spare + size + PADDING
    cdef int64_t step = min(<int64_t>LANES32, 8), at = 0
    cdef uint64_t every, below, equal
    cdef vi32 some
    cdef int32_t last_rows[PADDING]  # a copy, so that no vector is read past the end
    cdef int64_t tail = max(size - LANES32, 0)
    memcpy(last_rows, rows + tail, 4 * (size - tail))
    while at < size:
        every = (1 << min(step, size - at)) - 1
        below = bits_i32(less_f32(load_f32(values + at), splat_f32(cut))) & every
        equal = bits_i32(equal_f32(load_f32(values + at), splat_f32(cut))) & every if ties else 0
        if popcount(equal) > ties:
            equal = _lowest_bits(equal, ties)
        ties -= popcount(equal)
        some = load_i32(rows + at if at < tail else last_rows + (at - tail))
        left = _append(left, some, below | equal)
        right = _append(right, some, every ^ (below | equal))
        at += step
    memcpy(rows, spare, 4 * (left - spare))
    memcpy(rows + (left - spare), spare + size + PADDING, 4 * (size - (left - spare)))


cdef inline int64_t _boundary(Tree* tree, int64_t leaf) noexcept nogil:
    return min(tree.count, leaf * tree.span >> tree.depth)


cdef void _split(
    Tree* tree, const value* vectors, int64_t node, int level, int last_level
) noexcept nogil:
    cdef int64_t leaves = <int64_t>1 << (tree.depth - level)
    cdef int64_t first = (node - (<int64_t>1 << level)) * leaves
    cdef int64_t start = _boundary(tree, first), stop = _boundary(tree, first + leaves)
    cdef int64_t middle = _boundary(tree, first + leaves // 2), size = stop - start, axis, ties
    cdef uint64_t state = random_state(tree.seed, tree.number, node)
    cdef double origin = 0, unit = 1
    cdef float cut
    if middle < stop:
        _measure_spreads(tree, vectors, start, size)
        axis = _choose_axis(tree, &state)
        if value is double:  # On the node's own scale, its values survive rounding to float.
            origin = _row(tree, vectors, middle)[axis]
            unit = sqrt(fabs(tree.spreads[axis])) if 0 < fabs(tree.spreads[axis]) < INFINITY else 1
        _gather(tree, vectors, start, size, axis, origin, unit)
        cut = _select(tree.values, size, middle - start, &ties)
        _part(tree.rows + start, tree.values, size, cut, ties, tree.spare)
        tree.axes[node] = axis
        tree.cuts[node] = origin + cut * unit
    if level < last_level and start < stop:
        _split(tree, vectors, 2 * node, level + 1, last_level)
        _split(tree, vectors, 2 * node + 1, level + 1, last_level)


def split(
    vectors, rows, axes, cuts, int64_t span, int choices, uint64_t seed, uint64_t number, node,
    int last_level, values, spare, sums,
):
    """Cut a node, and those under it down to `last_level`."""
    cdef Tree tree
    tree.rows, tree.axes, tree.cuts = i32_data(rows), i32_data(axes), f64_data(cuts)
    tree.count, tree.dimension = vectors.shape
    tree.values, tree.spare, tree.sums = f32_data(values), i32_data(spare), f64_data(sums)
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
