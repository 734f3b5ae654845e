# A model as kernels see it; network.py describes the arrays.

from cpython.ref cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport abs

from nearkin.simd.buffers cimport f64_data, i32_data, i64_data

cdef enum:
    DISTANCES = 0
    TABLES = 1
    LISTS = 2

cdef struct Network:
    int64_t site_count
    int64_t node_count
    int64_t pair_count
    int64_t edge_count
    int64_t widest
    int64_t label_count
    int form
    bint shared
    bint distinct
    int radius
    double power
    double* unary
    int64_t* places
    int32_t* ends
    int64_t* first
    int64_t* halves
    double* weights
    double* costs
    double* constants
    int64_t* starts
    int32_t* partners
    int32_t* members
    int64_t* member_places
    double* potentials
    double* floors
    PyObject* check
    int64_t work


cdef inline Network network_of(object network) except *:
    cdef Network net
    net.site_count = network.site_count
    net.node_count = network.node_count
    net.pair_count = len(network.weights)
    net.edge_count = len(network.ends)
    net.widest = network.widest
    net.label_count = network.label_count
    net.unary = f64_data(network.unary)
    net.places = i64_data(network.places)
    net.ends = i32_data(network.ends)
    net.first = i64_data(network.first)
    net.halves = i64_data(network.halves)
    net.weights = f64_data(network.weights)
    net.members = i32_data(network.members)
    net.member_places = i64_data(network.member_places)
    pairs = network.pairs
    net.form = pairs.form
    net.shared = pairs.shared
    net.distinct = pairs.distinct
    net.radius = pairs.radius
    net.power = pairs.power
    net.costs = f64_data(pairs.costs)
    net.constants = f64_data(pairs.constants)
    net.starts = i64_data(pairs.starts)
    net.partners = i32_data(pairs.partners)
    net.potentials = f64_data(pairs.potentials)
    net.floors = f64_data(pairs.floors)
    net.check = <PyObject*>network.check
    net.work = 0
    return net


cdef inline int spend(Network* net, int64_t work) except -1 nogil:
    """Count steps of about a nanosecond, and now and then let Python see Ctrl-C."""
    net.work += work
    if net.work > 20000000:
        net.work = 0
        with gil:
            (<object>net.check)()
    return 0


cdef inline int64_t size_of(Network* net, int64_t node) noexcept nogil:
    return net.places[node + 1] - net.places[node]


cdef inline int64_t table_of(Network* net, int64_t edge) noexcept nogil:
    return 0 if net.shared else edge


cdef inline int64_t* starts_of(Network* net, int64_t edge) noexcept nogil:
    return net.starts + table_of(net, edge) * (net.label_count + 1)


cdef inline int32_t* members_of(Network* net, int64_t edge) noexcept nogil:
    return net.members + net.member_places[edge - net.pair_count]


cdef inline double _listed_cost(Network* net, int64_t edge, int a, int b) noexcept nogil:
    cdef int64_t* starts = starts_of(net, edge)
    cdef int64_t low = starts[a], length = starts[a + 1] - low, step
    if net.distinct and a == b:
        return INFINITY
    while length > 1:
        step = length >> 1
        low += step if net.partners[low + step] <= b else 0
        length -= step
    if length and net.partners[low] == b:
        return net.costs[low]
    return net.constants[table_of(net, edge)]


cdef inline double pair_cost(Network* net, int64_t half, int own, int other) noexcept nogil:
    """The cost of label `own` at this half's end of its edge, with `other` at the far end."""
    cdef int64_t edge = half >> 1, size = net.label_count
    cdef int a = other if half & 1 else own
    cdef int b = own if half & 1 else other
    if edge >= net.pair_count:
        return 0 if members_of(net, edge)[a] == b else INFINITY
    if net.weights[edge] == 0:
        return 0
    if net.form == DISTANCES:
        return net.weights[edge] * net.costs[abs(a - b)]
    if net.form == TABLES:
        return net.weights[edge] * net.costs[(table_of(net, edge) * size + a) * size + b]
    return net.weights[edge] * _listed_cost(net, edge, a, b)


cdef inline void add_row(Network* net, int64_t half, int own, double* sums) noexcept nogil:
    """Add, for each label at the far end, its cost with label `own` at this end."""
    cdef int64_t edge = half >> 1, other, at, end
    cdef double weight = net.weights[edge] if edge < net.pair_count else 0
    cdef double* row
    if weight != 0 and net.form == DISTANCES:
        row = net.costs - own
        for other in range(net.label_count):
            sums[other] += weight * row[other]
    elif weight != 0 and net.form == LISTS and not half & 1:
        at = starts_of(net, edge)[own]
        end = starts_of(net, edge)[own + 1]
        for other in range(net.label_count):
            if at < end and net.partners[at] == other:
                sums[other] += weight * net.costs[at]
                at += 1
            else:
                sums[other] += weight * net.constants[table_of(net, edge)]
        if net.distinct:
            sums[own] = INFINITY
    else:
        for other in range(size_of(net, net.ends[half ^ 1])):
            sums[other] += pair_cost(net, half, own, other)
