# Arithmetic on rows of float64 costs, of any length, in which infinity marks a dead label.

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

from nearkin.simd.vector cimport (
    LANES64, load_f64, lowest_f64, min_f64, splat_f64, store_f64, vf64
)


cdef inline double lesser(double a, double b) noexcept nogil:
    """Gives b if a is NaN, as min_f64 does."""
    return a if a < b else b


cdef inline double lowest(const double* row, int64_t size) noexcept nogil:
    cdef vf64 lows = splat_f64(INFINITY)
    cdef int64_t at = 0
    while at + LANES64 <= size:
        lows = min_f64(load_f64(row + at), lows)
        at += LANES64
    cdef double low = lowest_f64(lows)
    while at < size:
        low = lesser(row[at], low)
        at += 1
    return low


cdef inline int place_of_lowest(const double* row, int64_t size) noexcept nogil:
    cdef double low = lowest(row, size)
    cdef int at
    for at in range(size):
        if row[at] == low:
            return at
    return 0


cdef inline void fill(double* row, double value, int64_t size) noexcept nogil:
    cdef int64_t at
    for at in range(size):
        row[at] = value


cdef inline void add(double* sums, const double* row, int64_t size) noexcept nogil:
    cdef int64_t at = 0
    while at + LANES64 <= size:
        store_f64(sums + at, load_f64(sums + at) + load_f64(row + at))
        at += LANES64
    while at < size:
        sums[at] += row[at]
        at += 1


cdef inline void take_out(
    double* out, double share, const double* total, const double* part, int64_t size
) noexcept nogil:
    """out = share * total - part. Where both are infinite, the label stays dead."""
    cdef int64_t at = 0
    cdef vf64 rest
    while at + LANES64 <= size:
        rest = splat_f64(share) * load_f64(total + at) - load_f64(part + at)
        store_f64(out + at, min_f64(rest, splat_f64(INFINITY)))
        at += LANES64
    while at < size:
        out[at] = lesser(share * total[at] - part[at], INFINITY)
        at += 1


cdef inline void relax(
    double* out, double offset, double weight, const double* row, int64_t size
) noexcept nogil:
    """out = min(out, offset + weight * row)."""
    cdef int64_t at = 0
    cdef vf64 offer
    while at + LANES64 <= size:
        offer = splat_f64(offset) + splat_f64(weight) * load_f64(row + at)
        store_f64(out + at, min_f64(offer, load_f64(out + at)))
        at += LANES64
    while at < size:
        out[at] = lesser(offset + weight * row[at], out[at])
        at += 1


cdef inline double lowest_sum(
    const double* offsets, double weight, const double* row, int64_t size
) noexcept nogil:
    """The least of offsets + weight * row."""
    cdef vf64 evens = splat_f64(INFINITY), odds = evens, scale = splat_f64(weight)
    cdef int64_t at = 0
    while at + 2 * LANES64 <= size:
        evens = min_f64(load_f64(offsets + at) + scale * load_f64(row + at), evens)
        at += LANES64
        odds = min_f64(load_f64(offsets + at) + scale * load_f64(row + at), odds)
        at += LANES64
    if at + LANES64 <= size:
        evens = min_f64(load_f64(offsets + at) + scale * load_f64(row + at), evens)
        at += LANES64
    cdef double low = lowest_f64(min_f64(evens, odds))
    while at < size:
        low = lesser(offsets[at] + weight * row[at], low)
        at += 1
    return low


cdef inline double normalize(double* row, int64_t size) noexcept nogil:
    """Take the least cost from all, unless all are infinite, and return it."""
    cdef double low = lowest(row, size)
    cdef int64_t at
    if low < INFINITY:
        for at in range(size):
            row[at] -= low
    return low


cdef inline double soft_lowest(const double* row, int64_t size) noexcept nogil:
    """-ln of the sum of exp(-row)."""
    cdef double low = lowest(row, size), total = 0
    cdef int64_t at
    if low == INFINITY:
        return low
    for at in range(size):
        if row[at] <= low + 40:
            total += exp(low - row[at])
    return low - log(total)
