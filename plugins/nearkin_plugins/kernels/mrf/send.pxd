# One message along one edge: out(b) = min over a of cavity(a) + cost(a, b), or the soft minimum.
#
# `half` is the sender's end of the edge. `room` is scratch for four rows of the widest node.
# Truncated distances follow Felzenszwalb and Huttenlocher (IJCV 2006), and lists of compatible
# labels Kumar and Torr (ECCV 2006). Each form gives what the dense table would.

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t

from nearkin.simd.vector cimport LANES64, load_f64, splat_f64, sum_f64, vf64
from nearkin_plugins.kernels.mrf.network cimport (
    DISTANCES, TABLES, Network, members_of, pair_cost, size_of, starts_of, table_of
)
from nearkin_plugins.kernels.mrf.rows cimport (
    fill, lesser, lowest, lowest_sum, place_of_lowest, relax, soft_lowest
)


cdef inline int64_t work_of(Network* net, int64_t half) noexcept nogil:
    """Roughly the steps that a message takes."""
    cdef int64_t edge = half >> 1, size = net.label_count
    if edge >= net.pair_count:
        return 20 + 4 * (size + size_of(net, net.ends[2 * edge]))
    if net.form == DISTANCES:
        return 20 + size * (4 + net.radius // 4)
    if net.form == TABLES:
        return 20 + size * size
    return 20 + 4 * size + starts_of(net, edge)[size] - starts_of(net, edge)[0]


cdef inline void _linear(const double* cavity, double step, int size, double* out) noexcept nogil:
    cdef double run = INFINITY
    cdef int b
    for b in range(size):
        run = lesser(cavity[b], run + step)
        out[b] = lesser(run, out[b])
    for b in range(size - 2, -1, -1):
        out[b] = lesser(out[b + 1] + step, out[b])


cdef inline void _quadratic(
    const double* cavity, double step, int size, double* out, double* room
) noexcept nogil:
    """Lower `out` to the lower envelope of the parabolas rooted at the live labels."""
    cdef int32_t* roots = <int32_t*>room
    cdef double* begins = room + size
    cdef double crossing = 0, distance
    cdef int count = 0, a, b, root
    for a in range(size):
        if cavity[a] >= out[a]:
            continue
        while count:
            root = roots[count - 1]
            crossing = 0.5 * ((cavity[a] - cavity[root]) / (step * (a - root)) + a + root)
            if crossing > begins[count - 1]:
                break
            count -= 1
        begins[count] = crossing if count else -INFINITY
        roots[count] = a
        count += 1
    a = 0
    for b in range(size if count else 0):
        while a + 1 < count and begins[a + 1] < b:
            a += 1
        distance = b - roots[a]
        out[b] = lesser(cavity[roots[a]] + step * distance * distance, out[b])


cdef inline void _over_distances(
    Network* net, double weight, const double* cavity, double* out, double* room
) noexcept nogil:
    cdef int size = net.label_count, distance
    fill(out, lowest(cavity, size) + weight * net.costs[size - 1], size)
    if net.power == 1 and net.radius > 3:
        _linear(cavity, weight * net.costs[1], size, out)
    elif net.power == 2 and net.radius > 12:
        _quadratic(cavity, weight * net.costs[1], size, out, room)
    else:
        relax(out, 0, 1, cavity, size)
        for distance in range(1, net.radius + 1):
            relax(out, weight * net.costs[distance], 1, cavity + distance, size - distance)
            relax(out + distance, weight * net.costs[distance], 1, cavity, size - distance)


cdef inline void send_over_table(
    Network* net, int64_t half, double weight, const double* cavity, double* out
) noexcept nogil:
    cdef int64_t size = net.label_count, a
    cdef double* table = net.costs + table_of(net, half >> 1) * size * size
    if half & 1:
        for a in range(size):
            out[a] = lowest_sum(cavity, weight, table + a * size, size)
    else:
        fill(out, INFINITY, size)
        for a in range(size):
            relax(out, cavity[a], weight, table + a * size, size)


cdef inline double _best_partner(
    const double* cavity, double weight, const int32_t* partners, const double* costs,
    int64_t count, double low
) noexcept nogil:
    """Lower `low` by one label's list. Its last block overlaps, so that no tail is left."""
    cdef double lows[4]
    cdef int64_t at, start, block
    if count < 8:
        for at in range(count):
            low = lesser(cavity[partners[at]] + weight * costs[at], low)
        return low
    fill(lows, low, 4)
    for block in range((count + 7) // 8):
        start = min(8 * block, count - 8)
        for at in range(8):
            lows[at & 3] = lesser(
                cavity[partners[start + at]] + weight * costs[start + at], lows[at & 3]
            )
    return lesser(lesser(lows[0], lows[1]), lesser(lows[2], lows[3]))


cdef inline void _over_lists(
    Network* net, int64_t half, double weight, const double* cavity, double* out
) noexcept nogil:
    cdef int64_t size = net.label_count, table = table_of(net, half >> 1), a, at
    cdef int64_t* starts = starts_of(net, half >> 1)
    cdef const int32_t* partners = net.partners
    cdef const double* costs = net.costs
    cdef double constant = weight * net.constants[table], own
    cdef int best = place_of_lowest(cavity, size)
    fill(out, cavity[best] + constant, size)
    if net.distinct:
        own = lesser(lowest(cavity, best), lowest(cavity + best + 1, size - best - 1))
        out[best] = own + constant
    # A label that costs this much cannot gain even from the table's cheapest pair.
    cdef double hopeless = out[best] - weight * net.floors[table]
    for a in range(size):
        at = starts[a]
        if half & 1:
            out[a] = _best_partner(
                cavity, weight, partners + at, costs + at, starts[a + 1] - at, out[a]
            )
        elif cavity[a] < hopeless:
            own = cavity[a]
            for at in range(starts[a], starts[a + 1]):
                out[partners[at]] = lesser(own + weight * costs[at], out[partners[at]])


cdef inline void send_min(
    Network* net, int64_t half, const double* cavity, double* out, double* room
) noexcept nogil:
    cdef int64_t edge = half >> 1, entry
    cdef int32_t* members
    if edge >= net.pair_count:
        members = members_of(net, edge)
        if not half & 1:
            fill(out, INFINITY, net.label_count)
        for entry in range(size_of(net, net.ends[2 * edge])):
            if half & 1:
                out[entry] = cavity[members[entry]]
            else:
                out[members[entry]] = lesser(cavity[entry], out[members[entry]])
    elif net.weights[edge] == 0:
        fill(out, lowest(cavity, net.label_count), net.label_count)
    elif net.form == DISTANCES:
        _over_distances(net, net.weights[edge], cavity, out, room)
    elif net.form == TABLES:
        send_over_table(net, half, net.weights[edge], cavity, out)
    else:
        _over_lists(net, half, net.weights[edge], cavity, out)


# ---- Sum-product. Each form sums probabilities, relative to the edge's least cost. ----

cdef inline void add_scaled(
    double* sums, double scale, const double* row, int64_t size
) noexcept nogil:
    cdef int64_t at
    for at in range(size):
        sums[at] += scale * row[at]


cdef inline double _dot(const double* a, const double* b, int64_t size) noexcept nogil:
    cdef vf64 sums = splat_f64(0)
    cdef int64_t at = 0
    while at + LANES64 <= size:
        sums = load_f64(a + at) * load_f64(b + at) + sums
        at += LANES64
    cdef double total = sum_f64(sums)
    while at < size:
        total += a[at] * b[at]
        at += 1
    return total


cdef inline void _sum_unlisted(
    const double* odds, double potential, bint distinct, int64_t size, double* out
) noexcept nogil:
    """The odds of all labels, or of all others: by running sums, since subtraction loses digits."""
    cdef double total = 0
    cdef int64_t a
    for a in range(size):
        out[a] = total
        total += odds[a]
    if distinct:
        total = 0
        for a in range(size - 1, -1, -1):
            out[a] = potential * (out[a] + total)
            total += odds[a]
    else:
        fill(out, potential * total, size)


cdef inline void _sum_distances(
    Network* net, double weight, const double* odds, double* out
) noexcept nogil:
    cdef int size = net.label_count, distance, a
    cdef double far = exp(-weight * net.costs[size - 1]), near, rising = 0, falling = 0
    cdef bint uncapped = net.radius == size - 2 and net.costs[size - 1] == (size - 1) * net.costs[1]
    if net.power == 1 and uncapped:
        near = exp(-weight * net.costs[1])
        for a in range(size):
            rising = rising * near + odds[a]
            out[a] = rising
        for a in range(size - 1, 0, -1):
            falling = (falling + odds[a]) * near
            out[a - 1] += falling
        return
    _sum_unlisted(odds, far, False, size, out)
    add_scaled(out, 1 - far, odds, size)
    for distance in range(1, net.radius + 1):
        near = exp(-weight * net.costs[distance]) - far
        add_scaled(out, near, odds + distance, size - distance)
        add_scaled(out + distance, near, odds, size - distance)


cdef inline double _sum_table(
    Network* net, int64_t half, const double* odds, double* out
) noexcept nogil:
    cdef int64_t size = net.label_count, table = table_of(net, half >> 1), a
    cdef double* potentials = net.potentials + table * size * size
    fill(out, 0, size)
    for a in range(size):
        if half & 1:
            out[a] = _dot(odds, potentials + a * size, size)
        else:
            add_scaled(out, odds[a], potentials + a * size, size)
    return net.floors[table]


cdef inline double _sum_lists(
    Network* net, int64_t half, double weight, const double* odds, double* out
) noexcept nogil:
    cdef int64_t size = net.label_count, table = table_of(net, half >> 1), a, at
    cdef int64_t* starts = starts_of(net, half >> 1)
    cdef double floor = net.floors[table], potential
    cdef double far = exp(weight * (floor - net.constants[table]))
    _sum_unlisted(odds, far, net.distinct, size, out)
    for a in range(size):
        for at in range(starts[a], starts[a + 1]):
            potential = net.potentials[at] if weight == 1 else exp(weight * (floor - net.costs[at]))
            if half & 1:
                out[a] += (potential - far) * odds[net.partners[at]]
            else:
                out[net.partners[at]] += (potential - far) * odds[a]
    return weight * floor


cdef inline void _sum_entries(
    Network* net, int64_t half, const double* cavity, double* out, double* room
) noexcept nogil:
    """From a factor to a site. `out` holds the least cost of each label's entries."""
    cdef int32_t* members = members_of(net, half >> 1)
    cdef int64_t at
    fill(room, 0, net.label_count)
    for at in range(size_of(net, net.ends[half])):
        if cavity[at] < INFINITY:
            room[members[at]] += exp(out[members[at]] - cavity[at])
    for at in range(net.label_count):
        if out[at] < INFINITY:
            out[at] -= log(room[at])


cdef inline void send_sum(
    Network* net, int64_t half, const double* cavity, double* out, double* room
) noexcept nogil:
    cdef int64_t edge = half >> 1, size = net.label_count, a, b
    if edge >= net.pair_count or net.weights[edge] == 0:
        send_min(net, half, cavity, out, room)
        if edge >= net.pair_count and not half & 1:
            _sum_entries(net, half, cavity, out, room)
        return
    cdef double weight = net.weights[edge], low = lowest(cavity, size)
    cdef double* lows = room + 3 * size
    cdef bint have_lows = False
    for a in range(size):
        room[a] = exp(low - cavity[a])
    if net.form == DISTANCES:
        _sum_distances(net, weight, room, out)
    elif net.form != TABLES:
        low += _sum_lists(net, half, weight, room, out)
    elif weight == 1 and net.potentials:
        low += _sum_table(net, half, room, out)
    else:
        fill(out, 0, size)
    for b in range(size):
        if out[b] > 1e-280:
            out[b] = low - log(out[b])
            continue
        # Too small for a probability: work with costs instead, unless the label is dead.
        if not have_lows:
            send_min(net, half, cavity, lows, room)
            have_lows = True
        out[b] = lows[b]
        if lows[b] < INFINITY:
            for a in range(size):
                room[a] = cavity[a] + pair_cost(net, half, a, b)
            out[b] = soft_lowest(room, size)
