# The shape of a network, and the energy of a labelling.

def link(ends, first, halves):
    """Sort the halves by their node. `first` starts as zeros."""
    cdef int32_t* node_of = i32_data(ends)
    cdef int64_t* starts = i64_data(first)
    cdef int64_t* listed = i64_data(halves)
    cdef int64_t half, node, half_count = len(halves), node_count = len(first) - 1
    with nogil:
        for half in range(half_count):
            starts[node_of[half]] += 1
        for node in range(node_count):
            starts[node + 1] += starts[node]
        for half in range(half_count - 1, -1, -1):
            starts[node_of[half]] -= 1
            listed[starts[node_of[half]]] = half


def breadth_first(network, order, depths):
    """Fill in the order of the visits, and the depths, which start at -1."""
    cdef Network net = network_of(network)
    cdef int32_t* queue = i32_data(order)
    cdef int32_t* depth = i32_data(depths)
    cdef int64_t root, node, other, at, done = 0, count = 0
    with nogil:
        for root in range(net.node_count):
            if depth[root] < 0:
                depth[root] = 0
                queue[count] = root
                count += 1
            while done < count:
                node = queue[done]
                done += 1
                for at in range(net.first[node], net.first[node + 1]):
                    other = net.ends[net.halves[at] ^ 1]
                    if depth[other] < 0:
                        depth[other] = depth[node] + 1
                        queue[count] = other
                        count += 1


cdef int _matching_entry(Network* net, int64_t factor, int32_t* labels) noexcept nogil:
    cdef int64_t entry, at, half
    for entry in range(size_of(net, factor)):
        for at in range(net.first[factor], net.first[factor + 1]):
            half = net.halves[at]
            if members_of(net, half >> 1)[entry] != labels[net.ends[half ^ 1]]:
                break
        else:
            return entry
    return 0


def energy(network, labels):
    """Give each factor the entry that its sites pick, and return the total cost."""
    cdef Network net = network_of(network)
    cdef int32_t* label = i32_data(labels)
    cdef int64_t node, edge
    cdef double total = 0
    with nogil:
        for node in range(net.node_count):
            if node >= net.site_count:
                label[node] = _matching_entry(&net, node, label)
            total += net.unary[net.places[node] + label[node]]
        for edge in range(net.edge_count):
            total += pair_cost(
                &net, 2 * edge, label[net.ends[2 * edge]], label[net.ends[2 * edge + 1]]
            )
    return total
