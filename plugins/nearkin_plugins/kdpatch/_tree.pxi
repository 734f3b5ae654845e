# Growing the tree that tree.py describes. An entry of `order` is `key << 32 | point`, where the
# key is the feature being split on; so no two are equal, however flat the image.

cdef enum:
    SPREAD_SAMPLES = 16

cdef struct Tree:
    int stride
    int leaf_count
    int64_t columns
    int32_t* splits
    int32_t* leaves
    int32_t* places
    int32_t* leaf_of

cdef struct Points:
    const int16_t* features
    const int32_t* cells
    int64_t* order
    int64_t count


cdef Tree _as_tree(tree) except *:
    return Tree(
        tree.stride, len(tree.splits), tree.leaf_of.shape[1], i32_data(tree.splits),
        i32_data(tree.leaves), i32_data(tree.places), i32_data(tree.leaf_of),
    )


cdef inline int _widest_feature(
    const int16_t* features, const int64_t* order, int64_t count
) noexcept nogil:
    cdef vf32 values, total, squares
    cdef vi32 keys, best = splat_i32(0)
    cdef int64_t sample, samples = 4 * SPREAD_SAMPLES if count > 1024 else SPREAD_SAMPLES
    cdef int64_t step = count // samples, at = 0, point
    while at < FEATURES:
        total = squares = splat_f32(0)
        for sample in range(samples):
            point = order[sample * step] & INT32_MAX
            values = to_f32(load_i16_i32(features + point * FEATURES + at))
            total += values
            squares += values * values
        keys = <vi32>abs_f32(squares * splat_f32(samples) - total * total)
        best = max_i32(best, (keys & -16) | (iota_i32() + splat_i32(at)))
        at += LANES32
    return highest_i32(best) & 15


cdef inline int64_t _partition(
    int64_t* order, int64_t low, int64_t high, int64_t pivot
) noexcept nogil:
    """Move the entries under the pivot to the front, without branching; return where they end."""
    cdef int64_t at, entry
    for at in range(low, high):
        entry = order[at]
        order[at] = order[low]
        order[low] = entry
        low += entry < pivot
    return low


cdef inline void _select(int64_t* order, int64_t count, int64_t rank) noexcept nogil:
    """Move the `rank` least entries to the front."""
    cdef int64_t low = 0, high = count, a, b, c, cut
    cdef uint64_t state = count
    while low < rank < high:
        a = order[low]
        b = order[(low + high) // 2]
        c = order[high - 1]
        if high - low > 64:  # No pattern in the image can then make this slow.
            a = order[low + random_below(&state, high - low)]
            c = order[low + random_below(&state, high - low)]
        cut = _partition(order, low, high, max(min(a, b), min(max(a, b), c)))
        if cut == low:
            cut = _partition(order, low, high, max(a, b, c))
        if cut <= rank:
            low = cut
        else:
            high = cut


cdef void _split(const Tree* tree, Points points, int first, int last) noexcept nogil:
    cdef int middle = (first + last) // 2
    cdef int64_t* order = points.order + <int64_t>first * LEAF_SIZE
    cdef int64_t count = min(<int64_t>last * LEAF_SIZE, points.count) - <int64_t>first * LEAF_SIZE
    cdef int64_t rank = <int64_t>(middle - first) * LEAF_SIZE, at, point
    cdef int feature = _widest_feature(points.features, order, count)
    for at in range(count):
        point = order[at] & INT32_MAX
        order[at] = points.features[point * FEATURES + feature] * (<int64_t>1 << 32) + point
    _select(order, count, rank)
    cdef int64_t least = order[rank]
    for at in range(rank, count):
        least = min(least, order[at])
    tree.splits[middle] = (least >> 32) * 65536 + feature


cdef inline void _fill_leaf(const Tree* tree, Points points, int64_t leaf) noexcept nogil:
    """The last leaf repeats its last patch, if it has room to spare."""
    cdef int64_t slot, pair, point
    cdef const int32_t* cell
    for slot in range(LEAF_SIZE):
        point = points.order[min(leaf * LEAF_SIZE + slot, points.count - 1)] & INT32_MAX
        for pair in range(PAIRS):
            tree.leaves[(leaf * PAIRS + pair) * LEAF_SIZE + slot] = (
                (<const int32_t*>points.features)[point * PAIRS + pair]
            )
        cell = points.cells + 2 * point
        tree.places[2 * leaf * LEAF_SIZE + slot] = cell[0]
        tree.places[(2 * leaf + 1) * LEAF_SIZE + slot] = cell[1]
        tree.leaf_of[cell[1] * tree.columns + cell[0]] = leaf


cdef void _grow(const Tree* tree, Points points, int first, int last) noexcept nogil:
    if last - first == 1:
        _fill_leaf(tree, points, first)
        return
    _split(tree, points, first, last)
    _grow(tree, points, first, (first + last) // 2)
    _grow(tree, points, (first + last) // 2, last)


def grow(patches, features, cells, order, int first, int last, bint whole):
    """Split the node that spans some leaves; with `whole`, all the way down."""
    cdef Tree tree = _as_tree(patches)
    cdef Points points = Points(i16_data(features), i32_data(cells), i64_data(order), len(order))
    with nogil:
        if whole:
            _grow(&tree, points, first, last)
        else:
            _split(&tree, points, first, last)


def collect(features, held, int stride, int top, points, cells):
    """Write the features and the (column, row) of each held patch, in some described rows."""
    cdef Features described = as_features(features)
    cdef const uint8_t* is_held = u8_data(held)
    cdef int32_t* point = <int32_t*>i16_data(points)
    cdef int32_t* cell = i32_data(cells)
    cdef int64_t rows = len(features), columns = held.shape[1], row, column, pair
    with nogil:
        for row in range(rows):
            for column in range(columns):
                if not is_held[(top + row) * columns + column]:
                    continue
                for pair in range(PAIRS):
                    point[pair] = described.pairs[
                        (row * PAIRS + pair) * described.stride + column * stride
                    ]
                cell[0] = column
                cell[1] = top + row
                point += PAIRS
                cell += 2
