from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from nearkin.simd.buffers cimport f32_data, i32_data, i64_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport (
    LANES32, evens_f32, highest_f32, load_f32, max_f32, odds_f32, splat_f32, store_f32, sum_f32,
    vf32
)

cdef float TINY = 1e-30

# The balanced entry is values[i][j] * rows[i] * columns[j]. Padding has the total 0.
cdef struct Table:
    float* values
    int64_t height
    int64_t width
    float* row_totals
    float* column_totals
    float* rows
    float* columns
    float* last_rows
    float* last_columns


def lanes():
    """Return the number that a table's height and width must be multiples of."""
    return LANES32


cdef inline vf32 lane_sums(vf32* sums) noexcept nogil:
    """Return the vector whose lane k is the sum of ``sums[k]``."""
    cdef int count = LANES32, k
    while count > 1:
        count //= 2
        for k in range(count):
            sums[k] = (
                evens_f32(sums[2 * k], sums[2 * k + 1]) + odds_f32(sums[2 * k], sums[2 * k + 1])
            )
    return sums[0]


cdef inline void scale_band(Table t, int64_t top) noexcept nogil:
    """Set the factors of LANES32 rows, and add those rows to the sums in ``t.columns``."""
    cdef float* band = t.values + top * t.width
    cdef vf32 sums[LANES32]
    cdef vf32 column, even, odd
    cdef int64_t j = 0
    cdef int k
    for k in range(LANES32):
        sums[k] = splat_f32(0)
    while j < t.width:
        column = load_f32(t.last_columns + j)
        for k in range(LANES32):
            sums[k] += load_f32(band + k * t.width + j) * column
        j += LANES32
    column = max_f32(lane_sums(sums), splat_f32(TINY))
    store_f32(t.rows + top, load_f32(t.row_totals + top) / column)
    for k in range(LANES32):
        sums[k] = splat_f32(t.rows[top + k])
    j = 0
    while j < t.width:
        even, odd = load_f32(t.columns + j), splat_f32(0)
        for k in range(LANES32 // 2):
            even += load_f32(band + 2 * k * t.width + j) * sums[2 * k]
            odd += load_f32(band + (2 * k + 1) * t.width + j) * sums[2 * k + 1]
        store_f32(t.columns + j, even + odd)
        j += LANES32


cdef inline void scale_table(Table t) noexcept nogil:
    cdef int64_t at = 0
    cdef vf32 sums
    memcpy(t.last_rows, t.rows, t.height * sizeof(float))
    memcpy(t.last_columns, t.columns, t.width * sizeof(float))
    memset(t.columns, 0, t.width * sizeof(float))
    while at < t.height:
        scale_band(t, at)
        at += LANES32
    at = 0
    while at < t.width:
        sums = max_f32(load_f32(t.columns + at), splat_f32(TINY))
        store_f32(t.columns + at, load_f32(t.column_totals + at) / sums)
        at += LANES32


cdef inline float row_change(Table t, int64_t i) noexcept nogil:
    cdef vf32 now = splat_f32(t.rows[i]), then = splat_f32(t.last_rows[i])
    cdef vf32 total = splat_f32(TINY), entry, change
    cdef int64_t j = 0
    while j < t.width:
        entry = load_f32(t.values + i * t.width + j)
        change = entry * now * load_f32(t.columns + j) - entry * then * load_f32(t.last_columns + j)
        total += change * change
        j += LANES32
    return sum_f32(total)


cdef inline bint table_settled(Table t, float limit, int64_t* restless) noexcept nogil:
    """Start from the row that changed most last time: that one is often enough to tell."""
    cdef int64_t step, i = restless[0]
    cdef float total = 0, most = 0, change
    for step in range(t.height):
        change = row_change(t, i)
        if change > most:
            most, restless[0] = change, i
        total += change
        if total >= limit:
            return False
        i = i + 1 if i + 1 < t.height else 0
    return True


cdef inline void load_table(Table t, float* values, int64_t n_a, int64_t n_b) noexcept nogil:
    cdef int64_t at
    for at in range(n_a):
        memcpy(t.values + at * t.width, values + at * n_b, n_b * sizeof(float))
    for at in range(t.height):
        t.rows[at] = 1
    for at in range(t.width):
        t.columns[at] = 1


def balance_table(balancer, values_, out_, float tolerance, int passes):
    """Balance new values, or go on with the last if None; return whether they have settled."""
    cdef int64_t n_a = balancer.shape[0], n_b = balancer.shape[1], restless = 0, i, j
    cdef Table t = Table(
        f32_data(balancer.table), len(balancer.row_totals), len(balancer.column_totals),
        f32_data(balancer.row_totals), f32_data(balancer.column_totals), f32_data(balancer.rows),
        f32_data(balancer.columns), NULL, NULL,
    )
    cdef float* values = f32_data(values_)
    cdef float* out = f32_data(out_)
    cdef bint settled = False
    t.last_rows, t.last_columns = t.rows + t.height, t.columns + t.width
    with nogil:
        if values:
            load_table(t, values, n_a, n_b)
        while passes and not settled:
            scale_table(t)
            settled = table_settled(t, tolerance * tolerance, &restless)
            passes -= 1
        for i in range(n_a):
            for j in range(n_b):
                out[i * n_b + j] = t.values[i * t.width + j] * t.rows[i] * t.columns[j]
    return settled


cdef inline vf32 load_some(float* values, int64_t count) noexcept nogil:
    """Load up to a vector of values, and zeros after them."""
    cdef float some[LANES32]
    if count >= LANES32:
        return load_f32(values)
    store_f32(some, splat_f32(0))
    memcpy(some, values, count * sizeof(float))
    return load_f32(some)


def sharpen(x_, last_, before_, float beta, out_):
    """Write exp(beta (x / max x - 1)) to ``out``, which has a vector of room past its end.

    Return the squared distance to the nearer of the earlier scores, over x's squared length.
    """
    cdef float* x = f32_data(x_)
    cdef float* last = f32_data(last_)
    cdef float* before = f32_data(before_)
    cdef float* out = f32_data(out_)
    cdef int64_t count = len(x_), at = 0
    cdef vf32 most = splat_f32(0), square = most, from_last = most, from_before = most, value, gap
    cdef vf32 lift = splat_f32(1e9)  # It keeps the squares of the least scores normal numbers.
    with nogil:
        while at < count:
            value = load_some(x + at, count - at)
            most = max_f32(most, value)
            square += (value * lift) * (value * lift)
            gap = (value - load_some(last + at, count - at)) * lift
            from_last += gap * gap
            gap = (value - load_some(before + at, count - at)) * lift
            from_before += gap * gap
            at += LANES32
        most, at = splat_f32(beta / highest_f32(most)), 0
        while at < count:
            store_f32(out + at, exp_f32(load_some(x + at, count - at) * most - splat_f32(beta)))
            at += LANES32
    return min(sum_f32(from_last), sum_f32(from_before)) / sum_f32(square)


def mix(x_, jump_, float alpha):
    """Turn ``jump`` into alpha x + (1 - alpha) jump / sum jump."""
    cdef float* x = f32_data(x_)
    cdef float* jump = f32_data(jump_)
    cdef int64_t count = len(x_), at = 0
    cdef vf32 total = splat_f32(0)
    cdef float share
    with nogil:
        while at < count:
            total += load_some(jump + at, count - at)
            at += LANES32
        share = (1 - alpha) / sum_f32(total)
        for at in range(count):
            jump[at] = alpha * x[at] + share * jump[at]


def balance_lists(
    entries_, starts_, columns_, row_totals_, column_totals_, factors_, float tolerance, int passes
):
    """Balance ``entries[0]``, which is in compressed rows; return whether it has settled."""
    cdef int64_t height = len(row_totals_), width = len(column_totals_), count = len(columns_)
    cdef float* entries = f32_data(entries_)
    cdef float* halfway = entries + count
    cdef int64_t* starts = i64_data(starts_)
    cdef int32_t* columns = i32_data(columns_)
    cdef float* row_totals = f32_data(row_totals_)
    cdef float* column_totals = f32_data(column_totals_)
    cdef float* factors = f32_data(factors_)
    cdef float total, value
    cdef bint settled = False
    cdef int64_t i, e
    with nogil:
        while passes and not settled:
            memset(factors, 0, width * sizeof(float))
            for i in range(height):
                total = 0
                for e in range(starts[i], starts[i + 1]):
                    total += entries[e]
                total = row_totals[i] / total
                for e in range(starts[i], starts[i + 1]):
                    halfway[e] = entries[e] * total
                    factors[columns[e]] += halfway[e]
            for i in range(width):
                factors[i] = column_totals[i] / factors[i]
            total = TINY
            for e in range(count):
                value = max(halfway[e] * factors[columns[e]], TINY)
                if total < tolerance * tolerance:
                    total += (value - entries[e]) * (value - entries[e])
                entries[e] = value
            settled = total < tolerance * tolerance
            passes -= 1
    return settled
