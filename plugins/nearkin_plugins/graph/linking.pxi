# Building: telling identical points apart from the rest, and linking a batch into the graph.

cdef enum:
    MOST_LINKS = 256
    MOST_CANDIDATES = 1024

cdef float SHADOW_SHARE = 0.95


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


cdef void _choose_links(const Graph* graph, int32_t node, const Beam* beam) noexcept nogil:
    """Link a node to the nearest of the beam in turn, leaving room for links back.

    Each link shadows the candidates whose distance from it is under a share of that from the node.
    """
    cdef int32_t candidates[MOST_CANDIDATES]
    cdef float limits[MOST_CANDIDATES]
    cdef float gaps[MOST_CANDIDATES + 16]
    cdef int32_t* links = _links(graph, graph.layer_count - 1, node)
    cdef int measure = graph.points.measure
    cdef float share = SHADOW_SHARE
    cdef int64_t count = _filled(beam), chosen = 0, left, at
    if measure == SQUARED_BYTES or measure == SQUARED_FLOATS:
        share *= share
    for at in range(count):
        candidates[at] = _node_of(beam.keys[at])
        limits[at] = share * _gap_of(beam.keys[at])
    while count and chosen < graph.degree * 3 // 4:
        links[chosen] = candidates[0]
        _measure(
            &graph.points, _point(&graph.points, links[chosen]), candidates + 1, count - 1, gaps
        )
        chosen += 1
        left = 0
        for at in range(1, count):
            candidates[left] = candidates[at]
            limits[left] = limits[at]
            left += gaps[at - 1] >= limits[at]
        count = left
    for at in range(chosen, graph.degree):
        links[at] = node


def link_out(tuple parts, seen, queue, int64_t width, int64_t joined, int64_t start, int64_t stop):
    """Link the nodes from `start` to `stop` to some of the first `joined`."""
    cdef Graph graph
    cdef Walk walk
    cdef int64_t node
    _read_graph(&graph, parts[0], parts[1], parts[2], parts[3])
    walk.seen, walk.queue, walk.checker = u64_data(seen), i32_data(queue), NULL
    with nogil:
        for node in range(start, stop):
            walk.target = _point(&graph.points, node)
            _walk(&graph, &walk, joined, width)
            forget(walk.seen, joined, walk.queue, walk.queued)
            _choose_links(&graph, node, &walk.beam)


cdef void _add_link(const Graph* graph, int32_t node, int32_t newcomer, Beam* beam) noexcept nogil:
    """A node whose links are full chooses them again. `beam` is scratch."""
    cdef int32_t* links = _links(graph, graph.layer_count - 1, node)
    cdef int32_t candidates[MOST_LINKS + 1]
    cdef float gaps[MOST_LINKS + 17]
    cdef int64_t degree = graph.degree, used = 0, at
    for at in range(degree):
        used += links[at] != node
    if used < degree:
        links[used] = newcomer
        return
    for at in range(degree):
        candidates[at] = links[at]
        fetch(_point(&graph.points, links[at]), graph.points.size)
    candidates[degree] = newcomer
    _measure(&graph.points, _point(&graph.points, node), candidates, degree + 1, gaps)
    _empty(beam, degree + 1)
    for at in range(degree + 1):
        _insert(beam, _key(gaps[at], candidates[at]))
    _choose_links(graph, node, beam)


def link_back(tuple parts, int64_t start, int64_t stop, uint32_t shares, uint32_t share):
    """Return the links of the nodes from `start` to `stop`, from one share of the older nodes."""
    cdef Graph graph
    cdef Beam beam
    cdef const int32_t* links
    cdef int64_t node, at, bottom
    cdef int64_t low = start * share // shares, high = start * (share + 1) // shares
    _read_graph(&graph, parts[0], parts[1], parts[2], parts[3])
    bottom = graph.layer_count - 1
    with nogil:
        for node in range(start, stop):
            links = _links(&graph, bottom, node)
            for at in range(graph.degree):
                if low <= links[at] < high:
                    fetch(<const char*>_links(&graph, bottom, links[at]), 4 * graph.degree)
            for at in range(graph.degree):
                if low <= links[at] < high:
                    _add_link(&graph, links[at], node, &beam)


cdef bint _adopt(
    int32_t* links, int64_t degree, int32_t node, int32_t orphan, int32_t* arrivals
) noexcept nogil:
    """Link a node to an orphan, in a free place or instead of a node that has links to spare."""
    cdef int64_t at, chosen = 0
    for at in range(degree):
        if links[at] == orphan:
            return False
        if links[at] == node:
            links[at] = orphan
            return True
        if arrivals[links[at]] > arrivals[links[chosen]]:
            chosen = at
    if arrivals[links[chosen]] <= degree // 2 + 1:
        return False
    arrivals[links[chosen]] -= 1
    links[chosen] = orphan
    return True


def count_arrivals(links, int64_t start, int64_t stop, arrivals):
    """Add the links of some nodes to the counts of those that they lead to."""
    cdef const int32_t* given = i32_data(links)
    cdef int32_t* counts = i32_data(arrivals)
    cdef int64_t degree = links.shape[1], node, at
    with nogil:
        for node in range(start, stop):
            for at in range(node * degree, (node + 1) * degree):
                counts[given[at]] += given[at] != node


def link_orphans(links, int64_t start, int64_t stop, arrivals):
    """Give each node that few links lead to some more, from the nodes that it leads to."""
    cdef int32_t* given = i32_data(links)
    cdef int32_t* counts = i32_data(arrivals)
    cdef int64_t degree = links.shape[1], node, at
    cdef int32_t near
    with nogil:
        for node in range(start, stop):
            for at in range(degree):
                near = given[node * degree + at]
                if counts[node] > degree // 8 or near == node:
                    break
                counts[node] += _adopt(given + near * degree, degree, near, node, counts)
