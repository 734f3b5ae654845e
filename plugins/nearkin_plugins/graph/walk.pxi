# The walk that building and searching share.
#
# The beam is a sorted array of keys. From its top bit down, a key holds a distance as a float, a
# node, and whether that node's links have been followed.

cdef enum:
    SEEDS = 16
    WIDEST_BEAM = 4096

cdef enum:
    SQUARED_BYTES, L1_BYTES, BITS, SQUARED_FLOATS, L1_FLOATS

cdef struct Graph:
    const char* points
    int64_t nodes, width, size  # a point has `width` columns, and `size` bytes
    int measure
    int32_t* links
    int64_t degree
    const int64_t* layers
    int64_t layer_count

cdef struct Walk:
    const char* target
    uint64_t beam[WIDEST_BEAM + 1]
    int64_t width, filled
    int64_t cursor  # all nearer keys have been followed
    uint64_t* seen
    int32_t* queue
    int64_t queued


cdef int _read_graph(Graph* graph, tuple parts) except -1:
    points, metric, links, layers = parts
    graph.points, graph.links = <const char*>any_data(points), i32_data(links)
    graph.nodes, graph.width = points.shape
    graph.size = graph.width * <int64_t>points.itemsize
    graph.degree, graph.layers, graph.layer_count = links.shape[1], i64_data(layers), len(layers) - 1
    if graph.size > graph.width:
        graph.measure = L1_FLOATS if metric == L1 else SQUARED_FLOATS
    else:
        graph.measure = BITS if metric == HAMMING else L1_BYTES if metric == L1 else SQUARED_BYTES
    return 0


cdef inline const char* _point(const Graph* graph, int64_t node) noexcept nogil:
    return graph.points + node * graph.size


cdef inline int32_t* _links(const Graph* graph, int64_t layer, int64_t node) noexcept nogil:
    return graph.links + (graph.layers[layer] + node) * graph.degree


cdef inline float _gap(const Graph* graph, const char* a, const char* b) noexcept nogil:
    if graph.measure == SQUARED_BYTES:
        return squared_l2_bytes(<const uint8_t*>a, <const uint8_t*>b, graph.width)
    if graph.measure == BITS:
        return hamming(<const uint8_t*>a, <const uint8_t*>b, graph.width)
    if graph.measure == SQUARED_FLOATS:
        return squared_l2_f32(<const float*>a, <const float*>b, graph.width)
    if graph.measure == L1_BYTES:
        return l1_bytes(<const uint8_t*>a, <const uint8_t*>b, graph.width)
    return l1_f32(<const float*>a, <const float*>b, graph.width)


cdef inline uint64_t _key(float gap, int32_t node) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &gap, 4)
    return <uint64_t>bits << 32 | <uint64_t>node << 1


cdef inline int32_t _node_of(uint64_t key) noexcept nogil:
    return <uint32_t>key >> 1


cdef inline float _gap_of(uint64_t key) noexcept nogil:
    cdef uint32_t bits = key >> 32
    cdef float gap
    memcpy(&gap, &bits, 4)
    return gap


cdef inline int64_t _insert(uint64_t* keys, int64_t count, uint64_t key) noexcept nogil:
    """Put a key among `count` sorted ones, and return its place."""
    cdef int64_t at = 0, span = count + 1, half
    while span > 1:
        half = span >> 1
        at += half & -<int64_t>(keys[at + half - 1] < key)
        span -= half
    memmove(keys + at + 1, keys + at, 8 * (count - at))
    keys[at] = key
    return at


cdef inline void _meet(const Graph* graph, Walk* walk, int64_t layer, int64_t first) noexcept nogil:
    """Measure the nodes queued from `first` on, and let the near ones into the beam."""
    cdef int64_t at, place
    cdef int32_t node
    cdef uint64_t key
    for at in range(first, walk.queued):
        fetch(_point(graph, walk.queue[at]), graph.size)
    for at in range(first, walk.queued):
        node = walk.queue[at]
        key = _key(_gap(graph, walk.target, _point(graph, node)), node)
        if walk.filled < walk.width or key < walk.beam[walk.width - 1]:
            place = _insert(walk.beam, walk.filled, key)
            walk.cursor = min(walk.cursor, place)
            walk.filled = min(walk.filled + 1, walk.width)
            fetch(<const char*>_links(graph, layer, node), 4 * graph.degree)


cdef inline void _follow(const Graph* graph, Walk* walk, int64_t layer) noexcept nogil:
    """Queue the new nodes that the one at the cursor leads to."""
    cdef const int32_t* links = _links(graph, layer, _node_of(walk.beam[walk.cursor]))
    cdef int32_t* end = walk.queue + walk.queued
    cdef uint64_t* seen = walk.seen
    cdef int64_t at
    walk.beam[walk.cursor] |= 1
    for at in range(graph.degree):
        end[0] = links[at]
        end += first_sight(seen, links[at])
    walk.queued = end - walk.queue


cdef void _walk(const Graph* graph, Walk* walk, int64_t nodes, int32_t hidden) noexcept nogil:
    """Fill the beam with the nearest to the target among the first `nodes`, but for `hidden`."""
    cdef int64_t layer, reach, first = 0, at
    walk.filled = walk.cursor = 0
    if hidden >= 0:
        walk.queue[0] = hidden
        first = first_sight(walk.seen, hidden)
    walk.queued = first
    for at in range(min(nodes, SEEDS)):
        walk.queue[walk.queued] = at
        walk.queued += first_sight(walk.seen, at)
    _meet(graph, walk, 0, first)
    for layer in range(graph.layer_count):
        reach = walk.width if layer == graph.layer_count - 1 else 1 + walk.width // 24
        for at in range(walk.filled):
            walk.beam[at] &= ~<uint64_t>1
        walk.cursor = 0
        while walk.cursor < min(reach, walk.filled):
            if walk.beam[walk.cursor] & 1:
                walk.cursor += 1
            else:
                first = walk.queued
                _follow(graph, walk, layer)
                _meet(graph, walk, layer, first)
