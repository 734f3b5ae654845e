# Backtracking for any labelling that breaks no hard constraint, with arcs kept consistent.
#
# `domains` holds 0 for a live label and infinity for a dead one, so that a min-sum message is
# infinite exactly where a label has no support. `trail` lists the labels killed, for undoing.

cdef struct Search:
    double* domains
    int64_t* trail
    int64_t trail_length
    int32_t* queue
    uint8_t* queued
    double* room
    int64_t work


cdef Search _search_of(state) except *:
    return Search(
        f64_data(state.domains), i64_data(state.trail), 0, i32_data(state.queue),
        u8_data(state.queued), f64_data(state.room), 0
    )


cdef inline void _kill(Search* search, int64_t place) noexcept nogil:
    search.domains[place] = INFINITY
    search.trail[search.trail_length] = place
    search.trail_length += 1


cdef int _propagate(Network* net, Search* search, int64_t start) except -1 nogil:
    """Follow up a change at one node. Return whether every node still has a label."""
    cdef int64_t waiting = 1, node, other, at, half, label, place, before
    cdef bint alive = lowest(search.domains + net.places[start], size_of(net, start)) == 0
    search.queue[0] = start
    while waiting:
        waiting -= 1
        node = search.queue[waiting]
        search.queued[node] = False
        for at in range(net.first[node], net.first[node + 1] if alive else 0):
            half = net.halves[at]
            other = net.ends[half ^ 1]
            place = net.places[other]
            before = search.trail_length
            send_min(
                net, half, search.domains + net.places[node], search.room, search.room + net.widest
            )
            for label in range(size_of(net, other)):
                if search.room[label] == INFINITY and search.domains[place + label] == 0:
                    _kill(search, place + label)
            # The budget must not depend on the costs' form, or the labels would too.
            search.work += 20 + 4 * (size_of(net, node) + size_of(net, other))
            spend(net, work_of(net, half))
            if search.trail_length > before and not search.queued[other]:
                search.queued[other] = True
                search.queue[waiting] = other
                waiting += 1
            if lowest(search.domains + place, size_of(net, other)) > 0:
                alive = False
                break
    return alive


def propagate(network, state, int64_t node):
    """Kill the labels that a change at a node leaves unsupported. Return whether any are left."""
    cdef Network net = network_of(network)
    cdef Search search = _search_of(state)
    cdef bint alive
    with nogil:
        alive = _propagate(&net, &search, node)
    return alive


cdef int _favourite(
    Network* net, Search* search, int64_t site, const double* preferences
) noexcept nogil:
    cdef int64_t size = net.label_count
    memcpy(search.room, search.domains + site * size, size * sizeof(double))
    add(search.room, preferences + site * size, size)
    return place_of_lowest(search.room, size)


def find_feasible(network, state, order, preferences, conflicts, labels, int64_t budget):
    """Label the sites in order, trying labels by their finite `preferences`.

    Return 1 on success, 0 if no labelling is feasible, and -1 once `budget` steps have gone since
    the first dead end. Each dead end is counted in `conflicts`.
    """
    cdef Network net = network_of(network)
    cdef Search search = _search_of(state)
    cdef int64_t* marks = i64_data(state.marks)
    cdef int32_t* sites = i32_data(order)
    cdef double* preference = f64_data(preferences)
    cdef int64_t* conflict = i64_data(conflicts)
    cdef int32_t* label = i32_data(labels)
    cdef int64_t depth = 0, site, node, other, place, limit = -1
    cdef int outcome = 1
    cdef bint alive
    with nogil:
        for node in range(net.node_count):
            if not _propagate(&net, &search, node):
                outcome = 0
                break
        while outcome == 1 and depth < net.site_count:
            site = sites[depth]
            place = net.places[site]
            label[site] = _favourite(&net, &search, site, preference)
            marks[depth] = search.trail_length
            for other in range(net.label_count):
                if other != label[site] and search.domains[place + other] == 0:
                    _kill(&search, place + other)
            alive = search.trail_length == marks[depth] or _propagate(&net, &search, site)
            depth += 1
            while not alive and outcome == 1:
                if limit < 0:
                    limit = search.work + budget
                if depth == 0 or search.work > limit:
                    outcome = -1 if depth else 0
                    break
                depth -= 1
                site = sites[depth]
                conflict[site] += search.trail_length > marks[depth]
                while search.trail_length > marks[depth]:
                    search.trail_length -= 1
                    search.domains[search.trail[search.trail_length]] = 0
                _kill(&search, net.places[site] + label[site])
                alive = _propagate(&net, &search, site)
    return outcome
