# Building: telling identical points apart from the rest, and linking a batch into the graph.

cdef enum:
    MOST_LINKS = 256


cdef inline uint64_t _hash(const char* point, int64_t size) noexcept nogil:
    cdef uint64_t total = 0, word
    cdef int64_t at = 0
    while at < size:
        word = 0
        memcpy(&word, point + at, min(8, size - at))
        total = mix(total + word) + 1
        at += 8
    return total


def find_firsts(points, int64_t start, int64_t stop, table, firsts):
    """For each row in turn, set the lowest row with the same point. `table` hashes those."""
    cdef const char* given = <const char*>any_data(points)
    cdef int32_t* slots = i32_data(table)
    cdef int32_t* out = i32_data(firsts)
    cdef int64_t size = points.shape[1] * points.itemsize, row
    cdef uint64_t mask = len(table) - 1, slot
    with nogil:
        for row in range(start, stop):
            slot = _hash(given + row * size, size) & mask
            while slots[slot] >= 0 and memcmp(given + slots[slot] * size, given + row * size, size):
                slot = (slot + 1) & mask
            if slots[slot] < 0:
                slots[slot] = row
            out[row] = slots[slot]


cdef inline bint _is_shadowed(
    const Graph* graph, uint64_t key, const int32_t* links, int64_t count
) noexcept nogil:
    """Whether one of the links is clearly nearer to this candidate than their owner is."""
    cdef const char* point = _point(graph, _node_of(key))
    cdef bint squared = graph.measure == SQUARED_BYTES or graph.measure == SQUARED_FLOATS
    cdef float limit = _gap_of(key) / (1.05 * 1.05 if squared else 1.05)
    cdef int64_t at
    for at in range(count):
        if _gap(graph, point, _point(graph, links[at])) < limit:
            return True
    return False

cdef void _choose_links(
    const Graph* graph, int32_t node, const uint64_t* keys, int64_t count
) noexcept nogil:
    """Link a node to the nearest unshadowed of the sorted keys, leaving room for links back."""
    cdef int32_t* links = _links(graph, graph.layer_count - 1, node)
    cdef int64_t chosen = 0, at
    for at in range(count):
        if chosen < graph.degree * 3 // 4 and not _is_shadowed(graph, keys[at], links, chosen):
            links[chosen] = _node_of(keys[at])
            chosen += 1
    for at in range(chosen, graph.degree):
        links[at] = node


def link_out(tuple parts, seen, queue, int64_t width, int64_t joined, int64_t start, int64_t stop):
    """Link the nodes from `start` to `stop` to some of the first `joined`."""
    cdef Graph graph
    cdef Walk walk
    cdef int64_t node
    _read_graph(&graph, parts)
    walk.seen, walk.queue, walk.width = u64_data(seen), i32_data(queue), width
    with nogil:
        for node in range(start, stop):
            walk.target = _point(&graph, node)
            _walk(&graph, &walk, joined, -1)
            forget(walk.seen, walk.queue, walk.queued)
            _choose_links(&graph, node, walk.beam, walk.filled)


cdef void _add_link(const Graph* graph, int32_t node, int32_t newcomer) noexcept nogil:
    cdef int32_t* links = _links(graph, graph.layer_count - 1, node)
    cdef const char* point = _point(graph, node)
    cdef uint64_t keys[MOST_LINKS + 1]
    cdef int64_t at
    for at in range(graph.degree):
        if links[at] == node:
            links[at] = newcomer
            return
    for at in range(graph.degree):
        fetch(_point(graph, links[at]), graph.size)
    keys[0] = _key(_gap(graph, point, _point(graph, newcomer)), newcomer)
    for at in range(graph.degree):
        _insert(keys, at + 1, _key(_gap(graph, point, _point(graph, links[at])), links[at]))
    _choose_links(graph, node, keys, graph.degree + 1)


def link_back(tuple parts, int64_t start, int64_t stop, uint32_t shares, uint32_t share):
    """Return the links of the nodes from `start` to `stop`, from one share of the older nodes."""
    cdef Graph graph
    cdef const int32_t* links
    cdef int64_t node, at
    cdef int64_t low = start * share // shares, high = start * (share + 1) // shares
    _read_graph(&graph, parts)
    with nogil:
        for node in range(start, stop):
            links = _links(&graph, graph.layer_count - 1, node)
            for at in range(graph.degree):
                if <uint64_t>(links[at] - low) < <uint64_t>(high - low):
                    _add_link(&graph, links[at], node)
