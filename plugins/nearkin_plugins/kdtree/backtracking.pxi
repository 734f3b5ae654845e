# The search. A query starts in the leaf that the binary cuts lead it to, and climbs to the root.
# On the way it visits, nearest first, every other child whose box could hold something nearer.

cdef enum:
    MOST_LEVELS = 9
    TOGETHER = 32  # queries that go down the cuts in step, so that their loads overlap
    WORK_PER_CALL = 1 << 26  # coordinates measured before Python gets a turn

cdef struct Nodes:
    const void* points
    const void* boxes
    const int32_t* rows
    const int32_t* first_rows
    const int32_t* axes
    const double* cuts
    int64_t sizes[MOST_LEVELS]  # the leaves, then the nodes of each level
    int64_t starts[MOST_LEVELS]
    int64_t count, dimension
    int height, depth  # in nodes, and in binary cuts
    bint l1

cdef struct Walk:
    Nodes tree
    const uint8_t* allowed
    double max_distance
    double stretch  # boxes count as this much farther than they are
    int64_t visited
    TopK top
    Shortlist shortlist


cdef inline void _measure_in(
    const Nodes* tree, const real* low, const real* high, const real* query, int width, bint boxes,
    real* distances,
) noexcept nogil:
    if tree.dimension == 3 and not tree.l1:  # A point cloud's loop unrolls.
        _measure(low, high, query, 3, False, width, boxes, distances)
    else:
        _measure(low, high, query, tree.dimension, tree.l1, width, boxes, distances)


cdef inline void _offer(Walk* walk, double distance, int32_t row) noexcept nogil:
    if row >= 0 and (walk.allowed == NULL or walk.allowed[row]):
        topk_offer(&walk.top, distance, row)


cdef void _scan_leaf(Walk* walk, const real* query, int64_t leaf) noexcept nogil:
    cdef const Nodes* tree = &walk.tree
    cdef const real* points = <const real*>tree.points + leaf * tree.dimension * LEAF_SIZE
    cdef const int32_t* rows = tree.rows + leaf * LEAF_SIZE
    cdef int64_t size = min(LEAF_SIZE, tree.count - leaf * LEAF_SIZE)
    cdef real* held = <real*>walk.shortlist.distances
    cdef real* distances = held
    cdef uint32_t keys[LEAF_SIZE]
    cdef uint64_t last, lanes
    walk.visited += size
    prefetch(rows)
    prefetch(rows + LEAF_SIZE // 2)
    if walk.shortlist.open and size < LEAF_SIZE:
        _close(&walk.shortlist, held, &walk.top)
    if walk.shortlist.open:
        distances += walk.shortlist.held * LEAF_SIZE
    _measure_in(tree, points, points, query, LEAF_SIZE, False, distances)
    if walk.shortlist.open:
        _hold(&walk.shortlist, held, rows, &walk.top)
        return
    _make_keys(distances, LEAF_SIZE, LANE_BITS, 0, keys)
    last = _last_key(<real>walk.top.bound)
    if walk.top.k == 1 and walk.allowed == NULL:
        last = min(last, _next_key(keys, LEAF_SIZE, 0) | LANE_BITS)
    lanes = _within(keys, LEAF_SIZE, last)
    while lanes:
        _offer(walk, distances[lowest_bit(lanes)], rows[lowest_bit(lanes)])
        lanes &= lanes - 1


cdef inline bint _could_enter(TopK* top, double distance, const int32_t* row) noexcept nogil:
    if distance != top.bound or top.size < top.k:
        return distance <= top.bound
    return row[0] < top.rows[0 if top.k > TOPK_MOST_SORTED else top.k - 1]


cdef inline uint64_t _near_children(
    Walk* walk, const real* query, int level, int64_t node, real* distances, uint32_t* keys
) noexcept nogil:
    """Measure a node's boxes, and return a bit for each that is within the bound."""
    cdef const Nodes* tree = &walk.tree
    cdef int64_t side = tree.dimension * FAN_OUT
    cdef const real* low = <const real*>tree.boxes + 2 * side * (tree.starts[level] + node)
    _measure_in(tree, low, low + side, query, FAN_OUT, True, distances)
    _make_keys(distances, FAN_OUT, LANE_BITS, 0, keys)
    return _within(keys, FAN_OUT, _last_key(<real>walk.top.bound))


cdef void _visit(
    Walk* walk, const real* query, int level, int64_t node, int64_t done
) noexcept nogil:
    """Visit a node's children, but for the one that is `done`."""
    cdef real distances[FAN_OUT]
    cdef uint32_t keys[FAN_OUT]
    cdef const int32_t* firsts = walk.tree.first_rows + (walk.tree.starts[level] + node) * FAN_OUT
    cdef int64_t lane, child
    _near_children(walk, query, level, node, distances, keys)
    cdef uint64_t key = _next_key(keys, FAN_OUT, 0)
    while key <= _last_key(<real>walk.top.bound):
        lane = key & LANE_BITS
        child = node * FAN_OUT + lane
        key = _next_key(keys, FAN_OUT, key + 1)
        if child == done or child >= walk.tree.sizes[level - 1]:
            continue
        if _could_enter(&walk.top, distances[lane] * walk.stretch, firsts + lane):
            if level == 1:
                _scan_leaf(walk, query, child)
            else:
                _visit(walk, query, level - 1, child, -1)


cdef inline void _climb(Walk* walk, const real* query, int64_t child) noexcept nogil:
    cdef real distances[FAN_OUT]
    cdef uint32_t keys[FAN_OUT]
    cdef uint64_t near
    cdef int level
    _scan_leaf(walk, query, child)
    for level in range(1, walk.tree.height + 1):
        near = _near_children(walk, query, level, child // FAN_OUT, distances, keys)
        if near & ~(1 << child % FAN_OUT):
            _visit(walk, query, level, child // FAN_OUT, child)
        child //= FAN_OUT


cdef inline void _answer(
    Walk* walk, const real* query, int64_t leaf, real* distances, int64_t* rows
) noexcept nogil:
    cdef TopK* top = &walk.top
    cdef double reach = max(walk.max_distance, 0.0) * 1.000001
    cdef int64_t at
    walk.visited = walk.shortlist.held = 0
    walk.shortlist.open = 1 < top.k <= MOST_LISTED and walk.allowed == NULL
    topk_start(top, top.distances, rows, top.k, reach if walk.tree.l1 else reach * reach)
    _climb(walk, query, leaf)
    if walk.shortlist.open:
        _close(&walk.shortlist, <real*>walk.shortlist.distances, top)
    topk_finish(top)
    for at in range(top.k):
        distances[at] = <real>(top.distances[at] if walk.tree.l1 else sqrt(top.distances[at]))
        if distances[at] > walk.max_distance:
            distances[at] = INFINITY
            rows[at] = -1


cdef void _locate(
    const Nodes* tree, const real* queries, int64_t count, int32_t* leaves
) noexcept nogil:
    # Volatile keeps compilers from packing the queries into a vector, which is three times slower.
    cdef volatile int64_t nodes[TOGETHER]
    cdef const int32_t* axes = tree.axes
    cdef const double* cuts = tree.cuts
    cdef int64_t dimension = tree.dimension, size, node, i
    while count:
        size = min(count, <int64_t>TOGETHER)
        for i in range(size):
            nodes[i] = 1
        for _ in range(tree.depth):
            for i in range(size):
                node = nodes[i]
                nodes[i] = 2 * node + (queries[i * dimension + axes[node]] > cuts[node])
        for i in range(size):
            node = nodes[i]
            leaves[i] = min(node - (<int64_t>1 << tree.depth), tree.sizes[0] - 1)
        queries += size * dimension
        leaves += size
        count -= size


cdef inline void _fetch_leaf(const Nodes* tree, int64_t leaf, int64_t item_size) noexcept nogil:
    cdef int64_t size = tree.dimension * LEAF_SIZE * item_size, line
    for line in range(min(size // 64, 12)):
        prefetch(<const char*>tree.points + leaf * size + 64 * line)
    prefetch(tree.rows + leaf * LEAF_SIZE)
    prefetch(tree.rows + leaf * LEAF_SIZE + LEAF_SIZE // 2)


cdef int64_t _answer_some(
    Walk* walk, const real* queries, const int32_t* leaves, const int64_t* order, int64_t count,
    real* distances, int64_t* rows, int64_t* visits,
) noexcept nogil:
    cdef int64_t done = 0, work = 0, k = walk.top.k, dimension = walk.tree.dimension, query, later
    cdef int32_t leaf
    while done < count and work < WORK_PER_CALL:
        query, later = order[done], order[min(done + 8, count - 1)]
        if later != query + 8:  # Queries in their own order need no help.
            prefetch(queries + later * dimension)
            prefetch(distances + later * k)
            prefetch(distances + later * k + k - 1)
            prefetch(rows + later * k)
            prefetch(rows + later * k + k - 1)
        if leaves == NULL:
            _locate(&walk.tree, queries + query * dimension, 1, &leaf)
        else:
            leaf = leaves[done]
            _fetch_leaf(&walk.tree, leaves[min(done + 8, count - 1)], sizeof(real))
        _answer(walk, queries + query * dimension, leaf, distances + query * k, rows + query * k)
        if visits != NULL:
            visits[query] = walk.visited
        work += walk.visited * dimension + 64 * k
        done += 1
    return done


cdef real _magnitude(const real* values, int64_t count) noexcept nogil:
    cdef real low, high, largest = 0
    cdef int64_t at
    for at in range(count // LEAF_SIZE):
        _extremes(values + at * LEAF_SIZE, &low, &high)
        largest = max(largest, -low, high)
    for at in range(count - count % LEAF_SIZE, count):
        largest = max(largest, -values[at], values[at])
    return largest


cdef class Tree:
    """Pointers into a tree of one precision, which any number of threads may search.

    Queries must have the tree's dtype.
    """

    cdef Nodes tree
    cdef object arrays
    cdef readonly object dtype

    def __init__(self, dict arrays, list sizes, int64_t count, bint l1):
        cdef Nodes* tree = &self.tree
        cdef int level
        self.arrays, self.dtype = arrays, arrays["points"].dtype
        tree.points, tree.boxes = any_data(arrays["points"]), any_data(arrays["boxes"])
        tree.rows, tree.first_rows = i32_data(arrays["rows"]), i32_data(arrays["first_rows"])
        tree.axes, tree.cuts = i32_data(arrays["axes"]), f64_data(arrays["cuts"])
        tree.count, tree.dimension, tree.l1 = count, arrays["points"].shape[1], l1
        tree.height, tree.depth = len(sizes) - 1, len(arrays["axes"]).bit_length() - 1
        for level in range(tree.height + 1):
            tree.sizes[level] = sizes[level]
        for level in range(1, tree.height):
            tree.starts[level + 1] = tree.starts[level] + tree.sizes[level]

    def magnitude(self, queries):
        """Return the largest coordinate of some queries, without its sign."""
        cdef const void* given = any_data(queries)
        cdef int64_t count = len(queries) * self.tree.dimension
        if queries.itemsize == 8:
            return _magnitude(<const double*>given, count)
        return _magnitude(<const float*>given, count)

    def locate(self, queries, leaves):
        """Set the leaf that each query starts from."""
        cdef const void* given = any_data(queries)
        cdef int32_t* out = i32_data(leaves)
        cdef int64_t count = len(queries)
        cdef bint wide = queries.itemsize == 8
        with nogil:
            if wide:
                _locate(&self.tree, <const double*>given, count, out)
            else:
                _locate(&self.tree, <const float*>given, count, out)

    def search(self, problem, double tolerance, queries, order, leaves, distances, found, visits):
        """Answer the queries that `order` names, for a short while; return how many were done.

        `leaves` are theirs, in that order, if they have been located.
        """
        cdef Walk walk
        cdef double few[TOPK_MOST_SORTED]
        walk.tree = self.tree
        walk.allowed, walk.max_distance = u8_data(problem.allowed), problem.max_distance
        walk.stretch = 1 + tolerance if walk.tree.l1 else (1 + tolerance) * (1 + tolerance)
        walk.top.distances, walk.top.k = few, problem.k
        if walk.top.k > TOPK_MOST_SORTED:
            many = np.empty(walk.top.k)
            walk.top.distances = f64_data(many)
        cdef void* given = any_data(queries)
        cdef void* out = any_data(distances)
        cdef int64_t* numbers = i64_data(order)
        cdef int32_t* starts = i32_data(leaves)
        cdef int64_t* rows = <int64_t*>any_data(found)
        cdef int64_t* counts = i64_data(visits)
        cdef int64_t count = len(order), done
        cdef bint wide = queries.itemsize == 8
        with nogil:
            if wide:
                done = _answer_some(
                    &walk, <const double*>given, starts, numbers, count, <double*>out, rows, counts
                )
            else:
                done = _answer_some(
                    &walk, <const float*>given, starts, numbers, count, <float*>out, rows, counts
                )
        return done
