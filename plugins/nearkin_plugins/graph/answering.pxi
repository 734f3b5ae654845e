# Taking vectors among the graph's points, and answering queries.

cdef struct Frame:
    const double* center
    double scale
    int64_t dimension
    bint unit, in_bytes


cdef inline uint8_t _byte(float x) noexcept nogil:
    cdef float low = 0, high = 255
    return <uint8_t><int>rintf(max(low, min(x, high)))


cdef inline void _embed(
    const Frame* frame, const char* vector, int dtype, float* floats, char* point
) noexcept nogil:
    """`floats` is scratch."""
    cdef int64_t n = frame.dimension, i
    if not frame.in_bytes:
        floats = <float*>point
    to_frame(vector, dtype, n, frame.unit, frame.center, frame.scale, floats)
    if frame.in_bytes:
        for i in range(n):
            (<uint8_t*>point)[i] = _byte(floats[i])


def embed(vectors, int dtype, bint unit, center, double scale, points):
    """Set the point of each vector, all but the columns beyond its dimension."""
    cdef Frame frame = Frame(f64_data(center), scale, vectors.shape[1], unit, points.itemsize == 1)
    scratch = np.empty(frame.dimension, np.float32)
    cdef const char* given = <const char*>any_data(vectors)
    cdef char* point = <char*>any_data(points)
    cdef float* floats = f32_data(scratch)
    cdef int64_t count = len(points), size = points.shape[1] * points.itemsize, row
    with nogil:
        for row in range(count):
            _embed(&frame, given + row * frame.dimension * item_size(dtype), dtype, floats, point)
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


cdef void _check_beam(Checker* checker, Walk* walk, int64_t wanted) noexcept nogil:
    """Check the first `wanted` allowed rows of the beam, or every row if they are under k."""
    cdef const uint64_t* keys = walk.beam.keys
    cdef int64_t filled = _filled(&walk.beam), checked = 0, at, line
    cdef int32_t node
    for at in range(min(filled, wanted)):
        node = _node_of(keys[at])
        for line in range((min(checker.size, 4096) + 63) >> 6):
            prefetch(checker.vectors + node * checker.size + 64 * line)
        prefetch(checker.rows + node)
        prefetch(walk.copy_starts + node)
    for at in range(filled):
        if checked >= wanted:
            break
        checked += _check_node(checker, walk.copy_starts, _node_of(keys[at]), walk.beam.width)
    if checked < checker.top.k:
        check_all(checker)


cdef class GraphSearch(CandidateSearch):
    cdef Graph graph
    cdef Walk walk
    cdef Frame frame
    cdef int64_t nodes
    cdef bint on_vectors
    cdef float* floats
    cdef char* point
    cdef object scratch

    def __init__(self, structure):
        walked = "points" if "points" in structure.arrays else "vectors"
        CandidateSearch.__init__(self, structure, walked, "links")
        arrays = self.arrays
        points = arrays[walked]
        _read_graph(&self.graph, points, self.checker.metric, arrays["links"], arrays["layers"])
        self.nodes, self.on_vectors = len(arrays["copy_starts"]) - 1, walked == "vectors"
        self.checker.rows = i32_data(arrays["rows"])
        self.walk.seen, self.walk.queue = self.checker.seen, self.checker.queue
        self.walk.checker, self.walk.copy_starts = &self.checker, i32_data(arrays["copy_starts"])
        self.frame = Frame(
            f64_data(arrays["center"]), structure.metadata["scale"], structure.dimension,
            self.checker.metric in (COSINE, DOT), points.itemsize == 1,
        )
        self.scratch = np.zeros((2, points.shape[1]), np.float32)
        self.floats, self.point = f32_data(self.scratch[0]), <char*>any_data(self.scratch[1])

    cdef void find(self, int64_t width) noexcept nogil:
        cdef Checker* checker = &self.checker
        cdef int64_t wanted = checker.top.k
        if width >= min(<int64_t>WIDEST_BEAM, checker.count // 2):
            check_all(checker)
            return
        self.walk.target = checker.query
        if not self.on_vectors or checker.query_dtype != UINT8:
            _embed(&self.frame, checker.query, checker.query_dtype, self.floats, self.point)
            self.walk.target = self.point
            wanted += 1 + wanted // 4 + width // 16  # Rounding may have changed the order.
        _walk(&self.graph, &self.walk, self.nodes, width)
        checker.queued = self.walk.queued
        if self.walk.beam.width == WIDEST_BEAM:  # Barred nodes have crowded the others out.
            check_all(checker)
        else:
            _check_beam(checker, &self.walk, wanted)
