# Taking vectors among the graph's points, and answering queries.

cdef struct Frame:
    const double* center
    double scale
    int64_t dimension
    bint unit, in_bytes


cdef inline void _embed(
    const Frame* frame, const char* vector, int dtype, float* floats, char* point
) noexcept nogil:
    """`floats` is scratch if the point is of bytes, and else the point itself."""
    cdef int64_t i
    to_frame(vector, dtype, frame.dimension, frame.unit, frame.center, frame.scale, floats)
    if frame.in_bytes:
        for i in range(frame.dimension):
            point[i] = <uint8_t>rintf(max(<float>0, min(floats[i], <float>255)))


def embed(vectors, int dtype, int metric, center, double scale, scratch, points):
    """Set the point of each vector, with 0 in the column that dot adds."""
    cdef Frame frame = Frame(
        f64_data(center), scale, vectors.shape[1], metric == COSINE, points.itemsize == 1
    )
    cdef const char* given = <const char*>any_data(vectors)
    cdef char* point = <char*>any_data(points)
    cdef float* floats = f32_data(scratch)
    cdef int64_t count = len(points), size = points.shape[1] * points.itemsize, row
    with nogil:
        for row in range(count):
            floats = floats if frame.in_bytes else <float*>point
            _embed(&frame, given + row * frame.dimension * item_size(dtype), dtype, floats, point)
            if metric == DOT:
                floats[frame.dimension] = 0
            point += size


cdef inline int64_t _check_node(
    Checker* checker, const int32_t* copy_starts, int32_t node, int64_t most
) noexcept nogil:
    """Check a node's rows, up to `most` allowed ones; return how many those were."""
    cdef int64_t place = node, following = copy_starts[node], checked = 0
    while checked < most:
        if checker.allowed == NULL or checker.allowed[checker.rows[place]]:
            check(checker, place)
            checked += 1
        if following == copy_starts[node + 1]:
            break
        place = following
        following += 1
    checker.work += (following - copy_starts[node]) * 64 + checked * checker.size
    return checked


cdef void _check_beam(
    Checker* checker, const Walk* walk, const int32_t* copy_starts
) noexcept nogil:
    """Check the front of the beam, with a margin for points that are rounded."""
    cdef int64_t wanted = checker.top.k * 3 // 2 + walk.width // 8 + 1, checked = 0, at
    cdef int32_t node
    for at in range(min(walk.filled, wanted)):
        node = _node_of(walk.beam[at])
        fetch(checker.vectors + node * checker.size, checker.size)
        fetch(<const char*>(checker.rows + node), 4)
        fetch(<const char*>(copy_starts + node), 4)
    for at in range(walk.filled):
        if checked < wanted:
            checked += _check_node(checker, copy_starts, _node_of(walk.beam[at]), walk.width)
    if checked < checker.top.k:
        check_all(checker)


def search(
    tuple job, int64_t width, own_nodes, tuple parts, rows, copy_starts, center, double scale,
    bint on_vectors,
):
    """Answer some of the job's queries, and return the number of the next."""
    cdef Checker checker
    cdef Graph graph
    cdef Walk walk
    cdef Frame frame
    cdef float* floats = NULL
    cdef const int32_t* starts = i32_data(copy_starts)
    cdef const int32_t* own = i32_data(own_nodes)
    checker_start(&checker, job)
    _read_graph(&graph, parts)
    checker.rows = i32_data(rows)
    walk.seen, walk.queue, walk.width = checker.seen, checker.queue, width
    frame = Frame(
        f64_data(center), scale, checker.dimension, checker.metric in (COSINE, DOT),
        graph.size == graph.width,
    )
    if not on_vectors or checker.query_dtype != UINT8:
        scratch = np.zeros(2 * graph.width, np.float32)
        floats = f32_data(scratch)
        walk.target = <const char*>(floats + graph.width if frame.in_bytes else floats)
    with nogil:
        while next_query(&checker):
            if width > WIDEST_BEAM or 2 * width >= checker.count:
                check_all(&checker)
            else:
                if floats == NULL:
                    walk.target = checker.query
                else:
                    _embed(&frame, checker.query, checker.query_dtype, floats, <char*>walk.target)
                _walk(&graph, &walk, graph.nodes, -1 if own == NULL else own[checker.number])
                checker.queued = walk.queued
                _check_beam(&checker, &walk, starts)
            finish_query(&checker)
    return checker.number
