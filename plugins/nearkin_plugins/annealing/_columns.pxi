# Twice W, turned so that larger is better, in the four forms that model.py makes.

from libc.stdint cimport int32_t, int64_t, uint32_t

from nearkin.simd.buffers cimport f32_data, i32_data, i64_data
from nearkin.simd.vector cimport LANES32, lane_f32, load_f32, splat_f32, store_f32, vf32
from nearkin_plugins.kernels.gaussian cimport falloff

cdef enum Form:
    DENSE
    SPARSE
    PRODUCT
    KERNEL

cdef struct Model:
    Form form
    int64_t n_a
    int64_t n_b
    int64_t size  # slots for gains
    int64_t stride  # without lists, candidate (i, a) has slot i * stride + a
    int64_t* lists  # with them, node i has slots lists[i]:lists[i + 1] ...
    int32_t* options  # ... which offer these nodes, in order
    float* values  # DENSE: [slot][slot]; SPARSE: compressed rows, with the next two
    int64_t* starts
    int32_t* columns
    float* a  # PRODUCT and KERNEL: [term][i][channel][j], with j up to n_a ...
    float* b  # ... and [term][a][channel][b], with b up to stride - 1
    int64_t terms  # SPARSE may have one too: a product that no entry exceeds
    int64_t channels
    float highest  # no entry is larger
    double column_work
    bint partial

# A candidate, or with a node of -1, none.
cdef struct Match:
    int64_t i
    int64_t a
    int64_t slot


def lanes():
    return LANES32


cdef Model model_of(model) except *:
    return Model(
        model.form, model.n_a, model.n_b, model.size, model.stride, i64_data(model.lists),
        i32_data(model.options), f32_data(model.values), i64_data(model.starts),
        i32_data(model.columns), f32_data(model.a), f32_data(model.b), model.terms, model.channels,
        model.highest, model.column_work, model.partial,
    )


cdef inline int64_t find(int32_t* keys, int64_t first, int64_t last, int64_t key) noexcept nogil:
    cdef int64_t count = last - first, half
    while count > 1:
        half = count >> 1
        first += half if keys[first + half] <= key else 0
        count -= half
    return first if count and keys[first] == key else -1


cdef inline Match match_of(Model* m, int64_t i, int64_t a) noexcept nogil:
    if m.lists:
        return Match(i, a, find(m.options, m.lists[i], m.lists[i + 1], a))
    return Match(i, a, i * m.stride + a)


cdef inline float* row_a(Model* m, int64_t term, int64_t i) noexcept nogil:
    return m.a + (term * m.n_a + i) * m.channels * (m.n_a + 1)


cdef inline float* row_b(Model* m, int64_t term, int64_t a) noexcept nogil:
    return m.b + (term * m.n_b + a) * m.channels * m.stride


cdef inline float entry(Model* m, Match p, Match q) noexcept nogil:
    cdef float total = 0, square, gap
    cdef int64_t term, channel, at
    if m.form == DENSE:
        return m.values[p.slot * m.size + q.slot]
    if m.form == SPARSE:
        at = find(m.columns, m.starts[p.slot], m.starts[p.slot + 1], q.slot)
        return m.values[at] if at >= 0 else 0
    for term in range(m.terms):
        if m.form == PRODUCT:
            total += row_a(m, term, p.i)[q.i] * row_b(m, term, p.a)[q.a]
            continue
        square = 0
        for channel in range(m.channels):
            gap = row_a(m, term, p.i)[channel * (m.n_a + 1) + q.i]
            gap -= row_b(m, term, p.a)[channel * m.stride + q.a]
            square += gap * gap
        total += lane_f32(falloff(splat_f32(square)), 0) * m.highest / m.terms
    return total


def bound_entries(model):
    """Fill a sparse model's product: the highest entry for each i-j, and 1 where a-b has any."""
    cdef Model m = model_of(model)
    cdef uint32_t n_b = m.n_b, slot, column
    cdef int64_t at
    cdef float* f
    cdef float* g
    with nogil:
        for slot in range(m.size):
            f, g = row_a(&m, 0, slot // n_b), row_b(&m, 0, slot % n_b)
            for at in range(m.starts[slot], m.starts[slot + 1]):
                column = m.columns[at]
                f[column // n_b] = max(f[column // n_b], m.values[at])
                g[column % n_b] = 1


cdef inline void add_scaled(float* out, float* row, float factor, int64_t count) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        out[at] += factor * row[at]


cdef inline void add_kernel(
    Model* m, float* gains, float* f, float* g, float factor, int64_t channels
) noexcept nogil:
    cdef int64_t n_a = m.n_a, stride = m.stride, j, b, channel
    cdef vf32 square, gap, length
    for j in range(n_a):
        if f[j] > <float>1e17:  # no edge
            continue
        length, b = splat_f32(f[j]), 0
        while b < stride:
            gap = load_f32(g + b) - length
            square = gap * gap
            for channel in range(1, channels):
                gap = load_f32(g + channel * stride + b) - splat_f32(f[channel * (n_a + 1) + j])
                square += gap * gap
            gap = load_f32(gains + j * stride + b) + splat_f32(factor) * falloff(square)
            store_f32(gains + j * stride + b, gap)
            b += LANES32


cdef inline void add_outer(Model* m, float* gains, float* f, float* g) noexcept nogil:
    cdef int64_t n_a = m.n_a, stride = m.stride, j, b
    cdef vf32 factor
    for j in range(n_a):
        factor, b = splat_f32(f[j]), 0
        while b < stride:
            store_f32(gains + b, load_f32(gains + b) + factor * load_f32(g + b))
            b += LANES32
        gains += stride


cdef double add_column(Model* m, float* gains, Match p, float sign) noexcept nogil:
    """Return the work that it took."""
    cdef int64_t at, term
    cdef float* f
    cdef float* g
    if m.form == DENSE:
        add_scaled(gains, m.values + p.slot * m.size, sign, m.size)
    elif m.form == SPARSE:
        for at in range(m.starts[p.slot], m.starts[p.slot + 1]):
            gains[m.columns[at]] += sign * m.values[at]
        return 20 + m.starts[p.slot + 1] - m.starts[p.slot]
    for term in range(m.terms):
        f, g = row_a(m, term, p.i), row_b(m, term, p.a)
        if m.form == PRODUCT:
            for at in range(m.n_a):
                add_scaled(gains + at * m.stride, g, sign * f[at], m.stride)
        elif m.channels == 1:
            add_kernel(m, gains, f, g, sign * m.highest / m.terms, 1)
        else:
            add_kernel(m, gains, f, g, sign * m.highest / m.terms, m.channels)
    return m.column_work


cdef void swap_products(Model* m, float* gains, Match p, Match q, float* spare) noexcept nogil:
    """The four columns of an exchange are one outer product."""
    cdef float* across = spare + m.n_a
    cdef int64_t term, at
    for term in range(m.terms):
        for at in range(m.n_a):
            spare[at] = row_a(m, term, p.i)[at] - row_a(m, term, q.i)[at]
        for at in range(m.stride):
            across[at] = row_b(m, term, q.a)[at] - row_b(m, term, p.a)[at]
        add_outer(m, gains, spare, across)
