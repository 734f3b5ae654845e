# The walk that building and searching share.
#
# Following a node's links queues those not yet seen, and asks for their points from memory. The
# queue is kept LEAD nodes ahead of the measuring, so the walk seldom waits for a point to arrive.

cdef enum:
    SEEDS = 16
    LEAD = 40
    BATCH = 16

cdef struct Graph:
    Points points
    int32_t* links
    int64_t degree
    const int64_t* layers
    int64_t layer_count

cdef struct Walk:
    Beam beam
    const char* target
    uint64_t* seen
    int32_t* queue
    int64_t measured, queued
    # Only a search sets these.
    const Checker* checker
    const int32_t* copy_starts


cdef int _read_graph(Graph* graph, points, int metric, links, layers) except -1:
    _read_points(&graph.points, points, metric)
    graph.links, graph.degree = i32_data(links), links.shape[1]
    graph.layers, graph.layer_count = i64_data(layers), len(layers) - 1
    return 0


cdef inline int32_t* _links(const Graph* graph, int64_t layer, int64_t node) noexcept nogil:
    return graph.links + (graph.layers[layer] + node) * graph.degree


cdef void _admit_if_allowed(Walk* walk, uint64_t key) noexcept nogil:
    cdef int32_t node = _node_of(key), row = walk.checker.rows[node]
    if walk.checker.hidden != NULL and walk.checker.hidden[row]:
        return
    if walk.checker.allowed[row] or walk.copy_starts[node] < walk.copy_starts[node + 1]:
        _insert(&walk.beam, key)
    else:
        _insert_barred(&walk.beam, key)
    _drop_barred_tail(&walk.beam)


cdef inline void _meet(const Graph* graph, Walk* walk, int64_t layer) noexcept nogil:
    """Measure the next batch of the queue, and let the near ones into the beam."""
    cdef float gaps[BATCH + 16]
    cdef int64_t count = min(walk.queued - walk.measured, <int64_t>BATCH)
    cdef const int32_t* nodes = walk.queue + walk.measured
    cdef vf32 bound = v.splat_f32(_gap_of(walk.beam.keys[walk.beam.width - 1]))
    cdef bint filtered = walk.checker != NULL and walk.checker.allowed != NULL
    cdef uint64_t near = 0
    cdef int64_t at = 0
    _measure(&graph.points, walk.target, nodes, count, gaps)
    walk.measured += count
    while at < count:
        near |= v.bits_i32(v.less_f32(v.load_f32(gaps + at), bound)) << at
        at += LANES32
    near &= (<uint64_t>1 << count) - 1
    while near:
        at = v.lowest_bit(near)
        near &= near - 1
        fetch(<const char*>_links(graph, layer, nodes[at]), 4 * graph.degree)
        if filtered:
            _admit_if_allowed(walk, _key(gaps[at], nodes[at]))
        else:
            _insert(&walk.beam, _key(gaps[at], nodes[at]))


cdef inline void _follow(const Graph* graph, Walk* walk, int64_t layer, int64_t at) noexcept nogil:
    """Queue the new nodes that the one at a place in the beam leads to."""
    cdef const int32_t* links = _links(graph, layer, _node_of(walk.beam.keys[at]))
    cdef int32_t* end = walk.queue + walk.queued
    cdef uint64_t* seen = walk.seen
    cdef int32_t node
    cdef int64_t link
    walk.beam.keys[at] |= FOLLOWED
    for link in range(graph.degree):
        node = links[link]
        end[0] = node
        end += first_sight(seen, node)
    for link in range(walk.queued, end - walk.queue):
        fetch(_point(&graph.points, walk.queue[link]), graph.points.size)
    walk.queued = end - walk.queue


cdef inline void _descend(const Graph* graph, Walk* walk, int64_t layer) noexcept nogil:
    """Cross an upper layer greedily. The next has other links, so none stays followed."""
    cdef int64_t at
    while not walk.beam.keys[0] & FOLLOWED:
        _follow(graph, walk, layer, 0)
        while walk.measured < walk.queued:
            _meet(graph, walk, layer)
    for at in range(walk.beam.width):
        if walk.beam.keys[at] != VACANT:
            walk.beam.keys[at] &= ~FOLLOWED


cdef void _walk(const Graph* graph, Walk* walk, int64_t nodes, int64_t width) noexcept nogil:
    """Fill the beam with the nearest to the target that it meets among the first `nodes`."""
    cdef int64_t bottom = graph.layer_count - 1, layer, at
    _empty(&walk.beam, width)
    walk.measured, walk.queued = 0, min(nodes, <int64_t>SEEDS)
    for at in range(walk.queued):
        walk.queue[at] = at
        first_sight(walk.seen, at)
    _meet(graph, walk, 0)
    for layer in range(bottom):
        _descend(graph, walk, layer)
    while True:
        while walk.queued - walk.measured < LEAD:
            at = _first_unfollowed(&walk.beam)
            if at >= walk.beam.width:
                break
            _follow(graph, walk, bottom, at)
        if walk.measured == walk.queued:
            return
        _meet(graph, walk, bottom)
