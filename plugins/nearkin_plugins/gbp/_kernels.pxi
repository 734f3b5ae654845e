# Updates of regions and of sites; state.py describes the arrays.

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd.buffers cimport f64_data, i32_data, i64_data
from nearkin.simd.vector cimport (
    LANES64, bits_i64, less_f64, load_f64, lowest_bit, min_f64, select_f64, splat_f64,
    store_f64, vf64, vi64, zip_high_i64, zip_low_i64
)
from nearkin_plugins.kernels.mrf.network cimport (
    LISTS, Network, add_row, network_of, spend, starts_of
)
from nearkin_plugins.kernels.mrf.rows cimport (
    add, fill, lesser, lowest, lowest_sum, normalize, place_of_lowest, relax, soft_lowest, take_out
)
from nearkin_plugins.kernels.mrf.send cimport add_scaled, send_over_table, send_sum

include "nearkin_plugins/gbp/products.pxi"

# The scratch tables. A *link* is an edge of the region, or a path of two; 2k + 1 is link k turned.
cdef enum:
    BASES = 12
    PRODUCT = 16
    SPARE = 17
    ROWS = 18

# Where the lists have left too much to try, this many products go without them.
cdef enum:
    REST = 24

cdef struct Work:
    Bench bench
    Network* model
    Network* net
    double* scratch
    double* terms
    double* room
    double* parcels
    double* messages
    double* beliefs
    double* pushes
    int64_t* halves
    int64_t* slots
    int sides
    int rest
    bint made[12]
    bint summing
    bint dense
    double damping


def lanes():
    return LANES64


cdef inline double* _scratch(Work* work, int number) noexcept nogil:
    return work.scratch + <int64_t>number * work.bench.stride * work.bench.stride


cdef inline double* _link(Work* work, int link, int turned) noexcept nogil:
    """A link's table, with rows for its earlier site round the cycle unless turned."""
    cdef int number = 2 * link + turned
    if not work.made[number]:
        _transpose(&work.bench, _scratch(work, number ^ 1), _scratch(work, number))
        work.made[number] = True
    return _scratch(work, number)


cdef inline double _minus(double cost) noexcept nogil:
    """The negative, except that a dead label stays dead."""
    return -cost if cost < INFINITY else INFINITY


cdef inline double* _terms(Work* work, int side, int end) noexcept nogil:
    """The row that a side's start (0) or end (1) adds to its link. The edge's first site leads."""
    return work.terms + (2 * side + (end ^ work.halves[side] & 1)) * work.bench.size


cdef inline double* _message(Work* work, int side, int end) noexcept nogil:
    """The message from a side into the site at its start or end."""
    return work.messages + (work.halves[side % work.sides] ^ end) * work.bench.size


cdef void _gather_terms(Work* work, int side) noexcept nogil:
    """Dual: what both sites pushed. Else the start's belief from outside the region."""
    cdef int64_t size = work.bench.size, half = work.halves[side]
    cdef double* start = _terms(work, side, 0)
    if work.pushes:
        memcpy(start, work.pushes + half * size, size * sizeof(double))
        memcpy(_terms(work, side, 1), work.pushes + (half ^ 1) * size, size * sizeof(double))
    else:
        take_out(start, 1, work.beliefs + work.net.ends[half] * size, _message(work, side, 0), size)
        take_out(start, 1, start, _message(work, side + work.sides - 1, 1), size)
        fill(_terms(work, side, 1), 0, size)


cdef void _corrections(Work* work, int side) noexcept nogil:
    """The rows, for a side's two sites, that turn its product into a message."""
    cdef int64_t size = work.bench.size, a
    cdef int after = (side + 1) % work.sides
    cdef double* start = work.room + (work.halves[side] & 1) * size
    cdef double* end = work.room + (~work.halves[side] & 1) * size
    for a in range(size):
        if work.pushes:
            start[a] = _minus(_terms(work, side, 0)[a]) * (1 - 1.0 / work.sides)
            end[a] = _minus(_terms(work, side, 1)[a]) * (1 - 1.0 / work.sides)
        else:
            start[a] = _minus(_message(work, side + work.sides - 1, 1)[a])
            end[a] = _minus(_message(work, after, 0)[a] + _terms(work, after, 0)[a])


cdef inline void _rebuild_base(Work* work, int side, int64_t a, double* base) noexcept nogil:
    """A row of the base of a side that has no slot: the edge's own costs and its other message."""
    cdef int64_t size = work.bench.size, slot = work.slots[side], edge = work.halves[side] >> 1, b
    cdef double* table = work.net.costs + (edge * size + a) * size
    fill(base, 0, size)
    if slot < -1:
        add(base, work.parcels + ((-2 - slot) * size + a) * size, size)
    if edge < work.model.pair_count and a < work.model.label_count:
        add_row(work.model, 2 * edge, a, base)
    for b in range(size):
        base[b] = base[b] if table[b] < INFINITY else INFINITY


cdef inline void _offset_difference(
    double* out, const double* table, const double* parcel, double own, const double* terms,
    int64_t size
) noexcept nogil:
    cdef int64_t b = 0
    cdef vf64 base
    while b + LANES64 <= size:
        base = load_f64(table + b) - load_f64(parcel + b)
        store_f64(out + b, base + splat_f64(own) + load_f64(terms + b))
        b += LANES64
    while b < size:
        out[b] = table[b] - parcel[b] + own + terms[b]
        b += 1


cdef void _load(Work* work, int side) noexcept nogil:
    """Make a side's link: its *base*, the edge's table less this region's message, plus terms."""
    cdef int64_t size = work.bench.size, stride = work.bench.stride, a, b
    cdef int64_t half = work.halves[side], slot = work.slots[side]
    cdef double* table = work.net.costs + (half >> 1) * size * size
    cdef double* terms = work.terms + 2 * side * size
    cdef double* base
    cdef double* link
    for a in range(size):
        link = _scratch(work, 2 * side + (half & 1)) + a * stride
        if slot >= 0:
            _offset_difference(
                link, table + a * size, work.parcels + (slot * size + a) * size, terms[a],
                terms + size, size
            )
        else:
            base = _scratch(work, BASES + side) + a * stride
            _rebuild_base(work, side, a, base)
            for b in range(size):
                link[b] = base[b] + terms[a] + terms[size + b]
    work.made[2 * side + (half & 1)] = True


cdef inline int64_t _listed(Work* work, int link) noexcept nogil:
    """How many compatible pairs a link has, or -1 if it has no such list."""
    cdef Network* model = work.model
    if link >= work.sides or model.form != LISTS or work.halves[link] >> 1 >= model.pair_count:
        return -1
    cdef int64_t* starts = starts_of(model, work.halves[link] >> 1)
    return starts[model.label_count] - starts[0]


cdef void _product(Work* work, int first, int second, int turned, double* out) noexcept nogil:
    """The table of the path over two links, from its start to its end unless turned."""
    cdef Bench* bench = &work.bench
    cdef int64_t area = <int64_t>bench.size * bench.size, listed = area
    if turned:
        first, second = second, first
    cdef double* left = _link(work, first, turned)
    cdef double* right = _link(work, second, turned)
    if _listed(work, first) >= 0 and _listed(work, second) >= 0:
        listed = _listed(work, first) + _listed(work, second)
    if work.summing:
        _soft_product(bench, left, right, out)
    elif work.dense:
        _product_in_full(bench[0], left, right, out)
    elif _product_by_rivals(bench, left, right, out, min(area // 5 + listed, area // 2)):
        pass
    elif work.rest or listed > area // 3:
        work.rest = max(work.rest - 1, 0)
        _product_in_full(bench[0], left, right, out)
    else:
        listed += _product_by_lists(
            bench, work.model, work.halves[first] ^ turned, work.halves[second] ^ turned ^ 1,
            left, right, _link(work, first, turned ^ 1), _link(work, second, turned ^ 1), out
        )
        work.rest = REST if listed > area // 3 else 0


cdef inline double _level(Work* work, int side) noexcept nogil:
    """A constant to take off a message, lest it drift: the least in its likeliest live row."""
    cdef int64_t size = work.bench.size, a, step
    cdef int64_t likeliest = place_of_lowest(
        work.beliefs + work.net.ends[work.halves[side] & ~1] * size, size
    )
    cdef double* product = _scratch(work, PRODUCT)
    cdef double low
    for step in range(size):
        a = (likeliest + step) % size
        low = work.room[a] + lowest_sum(product + a * work.bench.stride, 1, work.room + size, size)
        if low < INFINITY:
            return low
    return 0


cdef inline void _renew(
    double* table, double* parcel, const double* product, double own, const double* terms,
    double share, double damping, int64_t size
) noexcept nogil:
    """One row of a table and of its kept message."""
    cdef int64_t b = 0
    cdef vf64 old, bases, costs, dead = splat_f64(INFINITY)
    cdef double base, cost
    while b + LANES64 <= size:
        old = load_f64(table + b)
        bases = old - load_f64(parcel + b)
        costs = splat_f64(share) * (bases + load_f64(product + b)) + splat_f64(own)
        costs = min_f64(costs + load_f64(terms + b) + splat_f64(damping) * old, dead)
        store_f64(table + b, costs)
        store_f64(parcel + b, select_f64(less_f64(costs, dead), costs - bases, splat_f64(0)))
        b += LANES64
    while b < size:
        base = table[b] - parcel[b]
        cost = share * (base + product[b]) + own
        table[b] = lesser(cost + terms[b] + damping * table[b], INFINITY)
        parcel[b] = table[b] - base if table[b] < INFINITY else 0
        b += 1


cdef void _store(Work* work, int side) noexcept nogil:
    """Make an edge's new table from the product, and keep the message if it has a slot."""
    cdef int64_t size = work.bench.size, stride = work.bench.stride, a, b
    cdef int64_t slot = work.slots[side]
    cdef double* terms = work.room
    cdef double damping = work.damping, share = 1.0 / work.sides, level = 0, cost
    cdef double* product
    cdef double* base
    cdef double* table
    if not work.pushes:
        share = 1 - damping
        level = share * _level(work, side)
        for a in range(2 * size):
            terms[a] *= share
    for a in range(size):
        product = _scratch(work, PRODUCT) + a * stride
        table = work.net.costs + ((work.halves[side] >> 1) * size + a) * size
        if slot >= 0:
            _renew(
                table, work.parcels + (slot * size + a) * size, product, terms[a] - level,
                terms + size, share, damping, size
            )
        else:
            base = _scratch(work, BASES + side) + a * stride
            for b in range(size):
                cost = share * (base[b] + product[b]) + (terms[a] - level)
                table[b] = lesser(cost + terms[size + b] + damping * table[b], INFINITY)


cdef inline void _send_both_ways(
    const double* table, const double* cavities, double* messages, int64_t size
) noexcept nogil:
    """Both min-sum messages over a table, in one reading of it. The size is whole vectors."""
    cdef int64_t a = 0, b, row
    cdef vf64 lows[LANES64]
    cdef vf64 costs, column
    cdef double* across = messages + size
    fill(across, INFINITY, size)
    while a < size:
        for row in range(<int>LANES64):
            lows[row] = splat_f64(INFINITY)
        b = 0
        while b < size:
            column = load_f64(across + b)
            for row in range(<int>LANES64):
                costs = load_f64(table + (a + row) * size + b)
                lows[row] = min_f64(lows[row], costs + load_f64(cavities + size + b))
                column = min_f64(column, costs + splat_f64(cavities[a + row]))
            store_f64(across + b, column)
            b += LANES64
        store_f64(messages + a, _lowest_of_each(lows))
        a += LANES64


cdef void _inform(Work* work, int64_t edge) noexcept nogil:
    """Renew an edge's messages to its two sites, and their beliefs."""
    cdef Network* net = work.net
    cdef int64_t size = net.label_count, end
    cdef double* messages = work.messages + 2 * edge * size
    cdef double* cavities = work.room
    cdef double* belief
    for end in range(2):
        belief = work.beliefs + net.ends[2 * edge + end] * size
        take_out(cavities + end * size, 1, belief, messages + end * size, size)
    if not work.summing and size == work.bench.stride:
        _send_both_ways(net.costs + edge * size * size, cavities, messages, size)
    else:
        for end in range(2):
            if work.summing:
                send_sum(
                    net, 2 * edge + end, cavities + end * size, messages + (1 - end) * size,
                    cavities + 2 * size
                )
            else:
                send_over_table(
                    net, 2 * edge + end, 1, cavities + end * size, messages + (1 - end) * size
                )
    for end in range(2):
        belief = work.beliefs + net.ends[2 * edge + end] * size
        normalize(messages + end * size, size)
        memcpy(belief, cavities + end * size, size * sizeof(double))
        add(belief, messages + end * size, size)


cdef void _update(Work* work) noexcept nogil:
    cdef int side, first, second
    memset(work.made, 0, sizeof(work.made))
    # Stale messages into the region's own sites would make dense graphs oscillate.
    for side in range(0 if work.pushes else work.sides):
        _inform(work, work.halves[side] >> 1)
    for side in range(work.sides):
        _gather_terms(work, side)
        _load(work, side)
    for side in range(2 if work.sides == 4 else 0):
        _product(work, 2 * side, 2 * side + 1, 0, _scratch(work, 8 + 2 * side))
        work.made[8 + 2 * side] = True
    for side in range(work.sides):
        first = (side + 1) % work.sides
        second = (side + work.sides - 1) % work.sides
        if work.sides == 4 and side & 1:
            first = 4 + first // 2
        elif work.sides == 4:
            second = 4 + second // 2
        _product(work, first, second, ~work.halves[side] & 1, _scratch(work, PRODUCT))
        _corrections(work, side)
        _store(work, side)
        if not work.pushes:
            _inform(work, work.halves[side] >> 1)


def update_regions(state):
    """Send each region's messages to its edges, one region after another."""
    cdef Network model = network_of(state.original), net = network_of(state.network)
    cdef int64_t* cycles = i64_data(state.cycles)
    cdef int64_t* slots = i64_data(state.slots)
    cdef int64_t region, count = len(state.cycles), size = net.label_count
    cdef int stride = state.stride
    cdef Work work
    work.model, work.net = &model, &net
    work.scratch = f64_data(state.scratch)
    work.parcels = f64_data(state.parcels)
    work.messages = f64_data(state.passing.messages)
    work.beliefs = f64_data(state.beliefs)
    work.pushes = f64_data(state.pushes)
    work.summing, work.dense, work.damping = state.summing, state.dense, state.damping
    cdef int32_t* shortlists = i32_data(state.shortlists)
    cdef double* rows = work.scratch + <int64_t>ROWS * stride * stride
    work.terms = rows + 3 * stride
    work.rest = 0
    work.room = f64_data(state.passing.room)
    work.bench = Bench(
        size, stride, shortlists, shortlists + size * stride, i32_data(state.everything), rows,
        rows + stride, rows + 2 * stride, work.scratch + <int64_t>SPARE * stride * stride
    )
    with nogil:
        for region in range(count):
            work.halves = cycles + 4 * region
            work.slots = slots + 4 * region
            work.sides = 3 if work.halves[3] < 0 else 4
            _update(&work)
            spend(&net, 200 + size * size * (size // 4 + (200 if work.summing else 10)))


def update_sites(state):
    """Share each site's min-marginals equally among its edges. Return the lower bound."""
    cdef Network net = network_of(state.network)
    cdef double* messages = f64_data(state.passing.messages)
    cdef double* beliefs = f64_data(state.beliefs)
    cdef double* pushes = f64_data(state.pushes)
    cdef double* room = f64_data(state.passing.room)
    cdef int64_t site, at, half, edge, degree, size = net.label_count
    cdef double* belief
    cdef double bound = 0
    with nogil:
        for site in range(net.site_count):
            belief = beliefs + site * size
            degree = net.first[site + 1] - net.first[site]
            memcpy(belief, net.unary + site * size, size * sizeof(double))
            for at in range(net.first[site], net.first[site + 1]):
                half = net.halves[at]
                send_over_table(
                    &net, half ^ 1, 1, pushes + (half ^ 1) * size, messages + half * size
                )
                add(belief, messages + half * size, size)
                spend(&net, 20 + size * size)
            for at in range(net.first[site], net.first[site + 1]):
                half = net.halves[at]
                take_out(pushes + half * size, 1.0 / degree, belief, messages + half * size, size)
            if not degree:
                bound += lowest(belief, size)
        for edge in range(net.edge_count):
            send_over_table(&net, 2 * edge, 1, pushes + 2 * edge * size, room)
            bound += lowest_sum(room, 1, pushes + (2 * edge + 1) * size, size)
            spend(&net, 20 + size * size)
    return bound
