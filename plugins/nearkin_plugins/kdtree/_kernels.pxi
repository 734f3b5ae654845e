# Filling leaves, and the backtracking search. docs/index-methods.md describes the layout.
#
# Distances stay squared under l2. Boxes and points are measured by the same instructions, so
# rounding never puts a box farther away than a point inside it.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport any_data, f64_data, i32_data, i64_data, u8_data, u16_data
from nearkin.simd.topk cimport TOPK_MOST_SORTED, TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport (
    LANES32, LANES64, abs_f32, abs_f64, at_most_u32, bits_i32, iota_i32, load_f32, load_f64,
    load_i32, load_u32, lowest_bit, lowest_u32, max_f32, max_f64, min_f32, min_f64, min_u32,
    odds_i32, prefetch, splat_f32, splat_f64, splat_u32, store_f32, store_f64, store_u32, vf32,
    vf64, vi32, vu32
)

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    LEAF_SIZE = 32
    FAN_OUT = 16
    LANE_BITS = 31
    MOST_LEVELS = 9
    MOST_VECTORS = 16  # that one axis of a leaf can fill
    WORK_PER_CALL = 1 << 26  # coordinates measured before Python gets a turn

cdef struct Walk:
    const void* points
    const void* boxes
    const int32_t* rows
    const int32_t* first_rows
    const uint8_t* allowed
    int64_t sizes[MOST_LEVELS]  # the leaves, then the nodes of each level
    int64_t starts[MOST_LEVELS]
    int64_t count, dimension, visited
    int height
    bint l1
    double max_distance
    double stretch  # boxes count as this much farther than they are
    TopK top


cdef inline void _measure(
    Walk* walk, const real* low, const real* high, const real* query, int width, bint boxes,
    real* distances,
) noexcept nogil:
    """The distances to `width` boxes, or to as many points at `low`."""
    cdef vf32 singles[MOST_VECTORS]
    cdef vf64 doubles[MOST_VECTORS]
    cdef vf32 single, gap
    cdef vf64 wide, wide_gap
    cdef int64_t axis, at
    cdef int i
    if real is float:
        for i in range(width // LANES32):
            singles[i] = splat_f32(0)
        for axis in range(walk.dimension):
            single = splat_f32(query[axis])
            for i in range(width // LANES32):
                at = axis * width + i * LANES32
                gap = load_f32(low + at)
                if boxes:
                    gap = max_f32(gap, min_f32(single, load_f32(high + at)))
                gap = gap - single
                singles[i] = singles[i] + abs_f32(gap) if walk.l1 else singles[i] + gap * gap
        for i in range(width // LANES32):
            store_f32(distances + i * LANES32, singles[i])
    else:
        for i in range(width // LANES64):
            doubles[i] = splat_f64(0)
        for axis in range(walk.dimension):
            wide = splat_f64(query[axis])
            for i in range(width // LANES64):
                at = axis * width + i * LANES64
                wide_gap = load_f64(low + at)
                if boxes:
                    wide_gap = max_f64(wide_gap, min_f64(wide, load_f64(high + at)))
                wide_gap = wide_gap - wide
                doubles[i] = (
                    doubles[i] + abs_f64(wide_gap) if walk.l1 else doubles[i] + wide_gap * wide_gap
                )
        for i in range(width // LANES64):
            store_f64(distances + i * LANES64, doubles[i])


# A key is the top 27 bits of a distance, and then its lane. One integer minimum over keys gives
# both the nearest lane, near enough, and whether anything is left within the bound.

cdef inline void _make_keys(const real* distances, int width, uint32_t* keys) noexcept nogil:
    cdef const int32_t* words = <const int32_t*>distances
    cdef vi32 top
    cdef int i, at
    for i in range(width // LANES32):
        at = i * LANES32
        if real is float:
            top = load_i32(words + at)
        else:
            top = odds_i32(load_i32(words + 2 * at), load_i32(words + 2 * at + LANES32))
        store_u32(keys + at, <vu32>((top & ~LANE_BITS) | (iota_i32() + at)))


cdef inline uint32_t _last_key(real bound) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, <char*>&bound + sizeof(real) - 4, 4)
    return word | LANE_BITS


cdef inline uint64_t _next_key(const uint32_t* keys, int width, uint64_t floor) noexcept nogil:
    """The lowest key from `floor` up, or else 2**32 or more: lower keys wrap round."""
    cdef vu32 offset = splat_u32(floor)
    cdef vu32 lowest = load_u32(keys) - offset
    cdef int i
    for i in range(1, width // LANES32):
        lowest = min_u32(lowest, load_u32(keys + i * LANES32) - offset)
    return floor + lowest_u32(lowest)


cdef inline uint64_t _lanes_within(const uint32_t* keys, uint32_t last) noexcept nogil:
    cdef uint64_t lanes = 0
    cdef int i
    for i in range(LEAF_SIZE // LANES32):
        lanes |= bits_i32(at_most_u32(load_u32(keys + i * LANES32), splat_u32(last))) << i * LANES32
    return lanes


cdef inline void _offer(Walk* walk, double distance, int32_t row) noexcept nogil:
    if row >= 0 and (walk.allowed == NULL or walk.allowed[row]):
        topk_offer(&walk.top, distance, row)


cdef inline void _scan_leaf(Walk* walk, const real* query, int64_t leaf) noexcept nogil:
    cdef real distances[LEAF_SIZE]
    cdef uint32_t keys[LEAF_SIZE]
    cdef const real* points = <const real*>walk.points + leaf * walk.dimension * LEAF_SIZE
    cdef const int32_t* rows = walk.rows + leaf * LEAF_SIZE
    cdef uint64_t key, lanes
    _measure(walk, points, points, query, LEAF_SIZE, False, distances)
    _make_keys(distances, LEAF_SIZE, keys)
    walk.visited += min(LEAF_SIZE, walk.count - leaf * LEAF_SIZE)
    if walk.top.size < walk.top.k <= TOPK_MOST_SORTED:
        # Nearest first, so that few are offered and each joins the end of the list.
        key = _next_key(keys, LEAF_SIZE, 0)
        while key <= _last_key(<real>walk.top.bound):
            _offer(walk, distances[key & LANE_BITS], rows[key & LANE_BITS])
            key = _next_key(keys, LEAF_SIZE, key + 1)
        return
    lanes = _lanes_within(keys, _last_key(<real>walk.top.bound))
    while lanes:
        _offer(walk, distances[lowest_bit(lanes)], rows[lowest_bit(lanes)])
        lanes &= lanes - 1


cdef inline bint _could_enter(TopK* top, double distance, const int32_t* row) noexcept nogil:
    if distance != top.bound or top.size < top.k:
        return distance <= top.bound
    return row[0] < top.rows[0 if top.k > TOPK_MOST_SORTED else top.k - 1]


cdef void _visit(Walk* walk, const real* query, int level, int64_t node) noexcept nogil:
    cdef real distances[FAN_OUT]
    cdef uint32_t keys[FAN_OUT]
    cdef int64_t first = (walk.starts[level] + node) * FAN_OUT, lane, child
    cdef const real* low = <const real*>walk.boxes + 2 * first * walk.dimension
    _measure(walk, low, low + walk.dimension * FAN_OUT, query, FAN_OUT, True, distances)
    _make_keys(distances, FAN_OUT, keys)
    cdef uint64_t key = _next_key(keys, FAN_OUT, 0)
    while key <= _last_key(<real>walk.top.bound):
        lane = key & LANE_BITS
        child = node * FAN_OUT + lane
        key = _next_key(keys, FAN_OUT, key + 1)
        if child >= walk.sizes[level - 1]:
            continue
        if _could_enter(&walk.top, distances[lane] * walk.stretch, walk.first_rows + first + lane):
            if level == 1:
                _scan_leaf(walk, query, child)
            else:
                _visit(walk, query, level - 1, child)


cdef inline void _answer(
    Walk* walk, const real* query, real* distances, int64_t* rows
) noexcept nogil:
    cdef TopK* top = &walk.top
    cdef double reach = max(walk.max_distance, 0.0) * 1.000001
    cdef int64_t at
    walk.visited = 0
    topk_start(top, top.distances, rows, top.k, reach if walk.l1 else reach * reach)
    _visit(walk, query, walk.height, 0)
    topk_finish(top)
    for at in range(top.k):
        distances[at] = <real>(top.distances[at] if walk.l1 else sqrt(top.distances[at]))
        if distances[at] > walk.max_distance:
            distances[at] = INFINITY
            rows[at] = -1


cdef int64_t _answer_some(
    Walk* walk, const real* queries, const int64_t* order, int64_t count, real* distances,
    int64_t* rows, int64_t* visits,
) noexcept nogil:
    cdef int64_t done = 0, work = 0, k = walk.top.k, query
    while done < count and work < WORK_PER_CALL:
        query = order[min(done + 8, count - 1)]
        prefetch(queries + query * walk.dimension)
        prefetch(distances + query * k)
        prefetch(distances + query * k + k - 1)
        prefetch(rows + query * k)
        prefetch(rows + query * k + k - 1)
        query = order[done]
        _answer(walk, queries + query * walk.dimension, distances + query * k, rows + query * k)
        if visits != NULL:
            visits[query] = walk.visited
        work += walk.visited * walk.dimension + 64 * k
        done += 1
    return done


cdef real _magnitude(const real* values, int64_t count) noexcept nogil:
    cdef real low = 0, high = 0
    cdef int64_t at
    for at in range(count):
        low = min(low, values[at])
        high = max(high, values[at])
    return max(-low, high)


cdef class Tree:
    """Pointers into a tree of one precision, which any number of threads may search."""

    cdef Walk blank
    cdef object arrays
    cdef readonly object dtype

    def __init__(self, points, boxes, rows, first_rows, list sizes, int64_t count, bint l1):
        cdef Walk* walk = &self.blank
        cdef int level
        self.arrays, self.dtype = (points, boxes, rows, first_rows), points.dtype
        walk.points, walk.boxes = any_data(points), any_data(boxes)
        walk.rows, walk.first_rows = i32_data(rows), i32_data(first_rows)
        walk.count, walk.dimension, walk.l1 = count, points.shape[1], l1
        walk.height = len(sizes) - 1
        for level in range(walk.height + 1):
            walk.sizes[level] = sizes[level]
        for level in range(1, walk.height):
            walk.starts[level + 1] = walk.starts[level] + walk.sizes[level]

    def magnitude(self, queries):
        """Return the largest coordinate of some queries in the tree's dtype, without its sign."""
        cdef const void* given = any_data(queries)
        cdef int64_t count = len(queries) * self.blank.dimension
        if queries.itemsize == 8:
            return _magnitude(<const double*>given, count)
        return _magnitude(<const float*>given, count)

    def search(self, problem, double tolerance, queries, order, distances, found, visits):
        """Answer the queries that `order` names, for a short while; return how many were done."""
        cdef Walk walk = self.blank
        cdef double few[TOPK_MOST_SORTED]
        walk.allowed, walk.max_distance = u8_data(problem.allowed), problem.max_distance
        walk.stretch = 1 + tolerance if walk.l1 else (1 + tolerance) * (1 + tolerance)
        walk.top.distances, walk.top.k = few, problem.k
        if walk.top.k > TOPK_MOST_SORTED:
            many = np.empty(walk.top.k)
            walk.top.distances = f64_data(many)
        cdef void* given = any_data(queries)
        cdef void* out = any_data(distances)
        cdef int64_t* numbers = i64_data(order)
        cdef int64_t* rows = <int64_t*>any_data(found)
        cdef int64_t* counts = i64_data(visits)
        cdef int64_t count = len(order), done
        cdef bint wide = queries.itemsize == 8
        with nogil:
            if wide:
                done = _answer_some(
                    &walk, <const double*>given, numbers, count, <double*>out, rows, counts
                )
            else:
                done = _answer_some(
                    &walk, <const float*>given, numbers, count, <float*>out, rows, counts
                )
        return done


cdef void _locate(
    const int32_t* axes, const double* cuts, int depth, const real* queries, int64_t count,
    int64_t dimension, uint16_t* cells,
) noexcept nogil:
    # A level at a time for many queries, so that their loads overlap.
    cdef int64_t block, at, node
    cdef int level
    for block in range((count + 255) // 256):
        for at in range(256 * block, min(256 * block + 256, count)):
            cells[at] = 0
        for level in range(depth):
            for at in range(256 * block, min(256 * block + 256, count)):
                node = (1 << level) + cells[at]
                cells[at] = 2 * cells[at] + (queries[at * dimension + axes[node]] >= cuts[node])


def locate(axes, cuts, queries, cells):
    """Set the cell that each query falls in, at most 16 cuts down."""
    cdef int32_t* on = i32_data(axes)
    cdef double* at = f64_data(cuts)
    cdef void* given = any_data(queries)
    cdef uint16_t* out = u16_data(cells)
    cdef int64_t count = len(queries), dimension = queries.shape[1]
    cdef int depth = min(16, len(axes).bit_length() - 1, len(queries).bit_length() + 2)
    cdef bint wide = queries.itemsize == 8
    with nogil:
        if wide:
            _locate(on, at, depth, <const double*>given, count, dimension, out)
        else:
            _locate(on, at, depth, <const float*>given, count, dimension, out)


cdef void _fill_leaf(
    const real* vectors, int64_t dimension, const int32_t* rows, real* points, real* corners,
    int32_t* first_row,
) noexcept nogil:
    cdef int64_t lane, axis
    cdef int32_t row = rows[0]
    cdef real low, high
    first_row[0] = row
    for lane in range(LEAF_SIZE):
        row = row if rows[lane] < 0 else rows[lane]
        first_row[0] = min(first_row[0], row)
        for axis in range(dimension):
            points[axis * LEAF_SIZE + lane] = vectors[row * dimension + axis]
    for axis in range(dimension):
        low = high = points[axis * LEAF_SIZE]
        for lane in range(1, LEAF_SIZE):
            low = min(low, points[axis * LEAF_SIZE + lane])
            high = max(high, points[axis * LEAF_SIZE + lane])
        corners[axis] = low
        corners[dimension + axis] = high


def fill_leaves(vectors, rows, points, corners, first_rows):
    """Copy each leaf's points into place, and note its box and its lowest row."""
    cdef void* given = any_data(vectors)
    cdef int32_t* members = i32_data(rows)
    cdef void* out = any_data(points)
    cdef void* boxes = any_data(corners)
    cdef int32_t* firsts = i32_data(first_rows)
    cdef int64_t leaves = len(rows), dimension = vectors.shape[1], leaf, at
    cdef bint wide = vectors.itemsize == 8
    with nogil:
        for leaf in range(leaves):
            at = leaf * dimension
            if wide:
                _fill_leaf(
                    <const double*>given, dimension, members + leaf * LEAF_SIZE,
                    <double*>out + at * LEAF_SIZE, <double*>boxes + 2 * at, firsts + leaf,
                )
            else:
                _fill_leaf(
                    <const float*>given, dimension, members + leaf * LEAF_SIZE,
                    <float*>out + at * LEAF_SIZE, <float*>boxes + 2 * at, firsts + leaf,
                )
