# Filling the leaves.

cdef inline void _extremes(const real* values, real* low, real* high) noexcept nogil:
    """The lowest and the highest of a leaf's values on one axis."""
    cdef vf32 least = splat_f32(INFINITY), most = -least
    cdef vf64 wide_least = splat_f64(INFINITY), wide_most = -wide_least
    cdef int i
    if real is float:
        for i in range(LEAF_SIZE // LANES32):
            least = min_f32(least, load_f32(values + i * LANES32))
            most = max_f32(most, load_f32(values + i * LANES32))
        low[0], high[0] = lowest_f32(least), highest_f32(most)
    else:
        for i in range(LEAF_SIZE // LANES64):
            wide_least = min_f64(wide_least, load_f64(values + i * LANES64))
            wide_most = max_f64(wide_most, load_f64(values + i * LANES64))
        low[0], high[0] = lowest_f64(wide_least), highest_f64(wide_most)


cdef void _fill_leaf(
    const real* vectors, int64_t dimension, const int32_t* rows, real* points, real* corners,
    int32_t* first_row,
) noexcept nogil:
    cdef int64_t starts[LEAF_SIZE]
    cdef int64_t lane, axis
    cdef int32_t row = rows[0], lowest = row
    for lane in range(LEAF_SIZE):
        row = row if rows[lane] < 0 else rows[lane]
        lowest = min(lowest, row)
        starts[lane] = row * dimension
    first_row[0] = lowest
    for axis in range(dimension):
        for lane in range(LEAF_SIZE):
            points[axis * LEAF_SIZE + lane] = vectors[starts[lane] + axis]
    for axis in range(dimension):
        _extremes(points + axis * LEAF_SIZE, corners + axis, corners + dimension + axis)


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
