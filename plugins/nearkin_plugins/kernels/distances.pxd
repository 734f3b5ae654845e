# Distances between two vectors, on pointers. Nothing is read past the `n` elements of either.
#
# `distance` takes any metric and any two dtypes, and is what exact search reports: use it to
# re-rank. The functions above it are its parts, for loops that know their types. The codes of
# metrics and dtypes are their places in nearkin's METRICS and DTYPES; kernels/rows.py gives them.

from libc.math cimport INFINITY, NAN, fabs, fmax, frexp, ldexp, sqrt
from libc.stdint cimport int8_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd cimport vector as v
from nearkin.simd.vector cimport LANES8, LANES16, LANES32, LANES64, vf32, vf64, vi16, vi32, vi64


cdef enum:
    L2, COSINE, DOT, L1, HAMMING

cdef enum:
    UINT8, INT8, FLOAT16, FLOAT32, FLOAT64

cdef enum:
    _BYTES_AT_ONCE = 16384  # whose squares an int32 can sum
    _WIDENED_AT_ONCE = 512

ctypedef fused byte:
    uint8_t
    int8_t

ctypedef fused real:
    float
    double

ctypedef fused other_real:
    float
    double


cdef inline int64_t item_size(int dtype) noexcept nogil:
    return 1 if dtype <= INT8 else 1 << (dtype - 1)


# ---- Bytes and bits, exactly ----

cdef inline vi16 _load_wide(const byte* p) noexcept nogil:
    if byte is uint8_t:
        return v.load_u8_i16(p)
    else:
        return v.load_i8_i16(p)


cdef inline int64_t _byte_products(
    const byte* a, const byte* b, int64_t n, bint of_differences
) noexcept nogil:
    cdef int64_t total = 0, i = 0, stop
    cdef vi32 sums
    cdef vi16 x, y
    while i + LANES16 <= n:
        sums = v.splat_i32(0)
        stop = min(n, i + <int64_t>_BYTES_AT_ONCE)
        while i + LANES16 <= stop:
            x = _load_wide(a + i)
            y = _load_wide(b + i)
            sums += v.dot2_i16(x - y, x - y) if of_differences else v.dot2_i16(x, y)
            i += LANES16
        total += v.sum_i32(sums)
    while i < n:
        total += (a[i] - b[i]) * (a[i] - b[i]) if of_differences else a[i] * b[i]
        i += 1
    return total


cdef inline int64_t squared_l2_bytes(const byte* a, const byte* b, int64_t n) noexcept nogil:
    return _byte_products(a, b, n, True)


cdef inline int64_t dot_bytes(const byte* a, const byte* b, int64_t n) noexcept nogil:
    return _byte_products(a, b, n, False)


cdef inline int64_t l1_bytes(const byte* a, const byte* b, int64_t n) noexcept nogil:
    cdef v.vu8 flip = v.splat_u8(0 if byte is uint8_t else 128)
    cdef vi64 sums = v.splat_i64(0)
    cdef int64_t i = 0, total
    while i + LANES8 <= n:
        sums += v.abs_diff8_u8(
            v.load_u8(<const uint8_t*>a + i) ^ flip, v.load_u8(<const uint8_t*>b + i) ^ flip
        )
        i += LANES8
    total = v.sum_i64(sums)
    while i < n:
        total += max(a[i] - b[i], b[i] - a[i])
        i += 1
    return total


cdef inline int64_t hamming(const uint8_t* a, const uint8_t* b, int64_t n) noexcept nogil:
    cdef int64_t total = 0, i = 0
    cdef uint64_t x, y
    while i + 8 <= n:
        memcpy(&x, a + i, 8)
        memcpy(&y, b + i, 8)
        total += v.popcount(x ^ y)
        i += 8
    while i < n:
        total += v.popcount(a[i] ^ b[i])
        i += 1
    return total


# ---- Floats summed in float32: quick, but squares overflow past 1e19 and vanish under 1e-23 ----

cdef inline vf32 _term_f32(int metric, vf32 x, vf32 y) noexcept nogil:
    return (x - y) * (x - y) if metric == L2 else v.abs_f32(x - y) if metric == L1 else x * y


cdef inline float _sum_f32(int metric, const float* a, const float* b, int64_t n) noexcept nogil:
    cdef vf32 even = v.splat_f32(0), odd = even
    cdef int64_t i = 0
    while i + 2 * LANES32 <= n:
        even += _term_f32(metric, v.load_f32(a + i), v.load_f32(b + i))
        odd += _term_f32(metric, v.load_f32(a + i + LANES32), v.load_f32(b + i + LANES32))
        i += 2 * LANES32
    if i + LANES32 <= n:
        even += _term_f32(metric, v.load_f32(a + i), v.load_f32(b + i))
        i += LANES32
    cdef float total = v.sum_f32(even + odd)
    while i < n:
        total += v.lane_f32(_term_f32(metric, v.splat_f32(a[i]), v.splat_f32(b[i])), 0)
        i += 1
    return total


cdef inline float squared_l2_f32(const float* a, const float* b, int64_t n) noexcept nogil:
    return _sum_f32(L2, a, b, n)


cdef inline float dot_f32(const float* a, const float* b, int64_t n) noexcept nogil:
    return _sum_f32(DOT, a, b, n)


# ---- Floats and doubles summed in float64 ----

cdef inline vf64 load_real(const real* p) noexcept nogil:
    if real is float:
        return v.load_f32_f64(p)
    else:
        return v.load_f64(p)


cdef inline vf64 _term_f64(int metric, vf64 x, vf64 y) noexcept nogil:
    return (x - y) * (x - y) if metric == L2 else v.abs_f64(x - y) if metric == L1 else x * y


cdef inline double _sum_f64(
    int metric, const real* a, const other_real* b, int64_t n
) noexcept nogil:
    cdef vf64 even = v.splat_f64(0), odd = even
    cdef int64_t i = 0
    cdef double total = 0, x, y
    if n >= 2 * LANES64:
        while i + 2 * LANES64 <= n:
            even += _term_f64(metric, load_real(a + i), load_real(b + i))
            odd += _term_f64(metric, load_real(a + i + LANES64), load_real(b + i + LANES64))
            i += 2 * LANES64
        total = v.sum_f64(even + odd)
    while i < n:
        x = a[i]
        y = b[i]
        total += (x - y) * (x - y) if metric == L2 else fabs(x - y) if metric == L1 else x * y
        i += 1
    return total


cdef inline double squared_l2(const real* a, const other_real* b, int64_t n) noexcept nogil:
    return _sum_f64(L2, a, b, n)


cdef inline double dot(const real* a, const other_real* b, int64_t n) noexcept nogil:
    return _sum_f64(DOT, a, b, n)


cdef inline double l1(const real* a, const other_real* b, int64_t n) noexcept nogil:
    return _sum_f64(L1, a, b, n)


# ---- Any dtype ----

cdef inline const float* as_floats(
    const void* p, int dtype, int64_t n, float* scratch
) noexcept nogil:
    """The values as floats: `p` itself for float32, else `scratch`. Only float64 is rounded."""
    cdef uint16_t halves[LANES32]
    cdef int64_t i = 0, j
    if dtype == FLOAT32:
        return <const float*>p
    if dtype == UINT8:
        for i in range(n):
            scratch[i] = (<const uint8_t*>p)[i]
    elif dtype == INT8:
        for i in range(n):
            scratch[i] = (<const int8_t*>p)[i]
    elif dtype == FLOAT64:
        for i in range(n):
            scratch[i] = <float>(<const double*>p)[i]
    else:
        while i + LANES32 <= n:
            v.store_f32(scratch + i, v.load_f16_f32(<const uint16_t*>p + i))
            i += LANES32
        for j in range(i, n):
            halves[0] = (<const uint16_t*>p)[j]
            scratch[j] = v.lane_f32(v.load_f16_f32(halves), 0)
    return scratch


cdef inline double _sum_of_reals(
    int metric, const real* a, const other_real* b, int64_t n
) noexcept nogil:
    return squared_l2(a, b, n) if metric == L2 else l1(a, b, n) if metric == L1 else dot(a, b, n)


cdef inline double _sum_of_bytes(
    int metric, const byte* a, const byte* b, int64_t n
) noexcept nogil:
    if metric == L2:
        return squared_l2_bytes(a, b, n)
    return l1_bytes(a, b, n) if metric == L1 else dot_bytes(a, b, n)


cdef inline double _cosine_terms(
    const float* a, const float* b, int64_t n, double* aa, double* bb
) noexcept nogil:
    """The dot product and both squared lengths, in one pass."""
    cdef vf64 products = v.splat_f64(0), a_squares = products, b_squares = products, x, y
    cdef int64_t whole = n - n % LANES64, i
    for i in range(whole // LANES64):
        x = v.load_f32_f64(a + i * LANES64)
        y = v.load_f32_f64(b + i * LANES64)
        products += x * y
        a_squares += x * x
        b_squares += y * y
    a += whole
    b += whole
    aa[0] = v.sum_f64(a_squares) + dot(a, a, n - whole)
    bb[0] = v.sum_f64(b_squares) + dot(b, b, n - whole)
    return v.sum_f64(products) + dot(a, b, n - whole)


cdef inline double _sum_of_widened(
    int metric, const char* a, int a_dtype, const char* b, int b_dtype, int64_t n
) noexcept nogil:
    cdef float a_scratch[_WIDENED_AT_ONCE]
    cdef float b_scratch[_WIDENED_AT_ONCE]
    cdef const float* narrow
    cdef int64_t size
    cdef double total = 0
    while n > 0:
        size = min(n, <int64_t>_WIDENED_AT_ONCE)
        narrow = as_floats(a, a_dtype, size, a_scratch)
        if b_dtype == FLOAT64:
            total += _sum_of_reals(metric, narrow, <const double*>b, size)
        else:
            total += _sum_of_reals(metric, narrow, as_floats(b, b_dtype, size, b_scratch), size)
        a += size * item_size(a_dtype)
        b += size * item_size(b_dtype)
        n -= size
    return total


cdef inline double sum_of_terms(
    int metric, const void* a, int a_dtype, const void* b, int b_dtype, int64_t n
) noexcept nogil:
    """The squared distance for L2, the distance for L1, and else the dot product."""
    if a_dtype > b_dtype:
        a, b = b, a
        a_dtype, b_dtype = b_dtype, a_dtype
    if b_dtype == UINT8:
        return _sum_of_bytes(metric, <const uint8_t*>a, <const uint8_t*>b, n)
    if a_dtype == b_dtype == INT8:
        return _sum_of_bytes(metric, <const int8_t*>a, <const int8_t*>b, n)
    if a_dtype == FLOAT64:
        return _sum_of_reals(metric, <const double*>a, <const double*>b, n)
    return _sum_of_widened(metric, <const char*>a, a_dtype, <const char*>b, b_dtype, n)


cdef inline double element(const void* p, int dtype, int64_t i) noexcept nogil:
    cdef float scratch[LANES32]
    if dtype == FLOAT64:
        return (<const double*>p)[i]
    return as_floats(<const char*>p + i * item_size(dtype), dtype, 1, scratch)[0]


cdef inline double inverse_length(const void* vector, int dtype, int64_t n) noexcept nogil:
    """0 for a zero vector, and NaN if the squares overflow or vanish."""
    cdef double square = sum_of_terms(DOT, vector, dtype, vector, dtype, n)
    cdef int64_t i
    if 1e-280 < square < 1e280:
        return 1 / sqrt(square)
    for i in range(n):
        if element(vector, dtype, i) != 0:
            return NAN
    return 0


cdef inline double _cosine(double ab, double aa, double bb) noexcept nogil:
    return max(0.0, min(2.0, 1 - ab / sqrt(aa * bb))) if aa > 0 and bb > 0 else 1


cdef inline double _rescaled(
    int metric, const void* a, int a_dtype, const void* b, int b_dtype, int64_t n
) noexcept nogil:
    """L2 or cosine, for doubles whose squares overflow or vanish."""
    cdef double a_most = 0, b_most = 0, ab = 0, aa = 0, bb = 0, x, y
    cdef int a_power, b_power
    cdef int64_t i
    for i in range(n):
        y = element(b, b_dtype, i)
        a_most = fmax(a_most, fabs(element(a, a_dtype, i) - (y if metric == L2 else 0)))
        b_most = fmax(b_most, fabs(y))
    if metric == L2 and (a_most == 0 or a_most == INFINITY):
        return a_most
    frexp(a_most, &a_power)
    frexp(b_most, &b_power)
    for i in range(n):
        y = element(b, b_dtype, i)
        x = ldexp(element(a, a_dtype, i) - (y if metric == L2 else 0), -a_power)
        y = ldexp(y, -b_power)
        ab += x * y
        aa += x * x
        bb += y * y
    return ldexp(sqrt(aa), a_power) if metric == L2 else _cosine(ab, aa, bb)


cdef inline double distance(
    int metric, const void* a, int a_dtype, const void* b, int b_dtype, int64_t n
) noexcept nogil:
    """In the metric's own units: l2 is not squared, and a zero vector is at cosine distance 1."""
    cdef bint wide = a_dtype == FLOAT64 or b_dtype == FLOAT64
    cdef double total, aa, bb
    if metric == HAMMING:
        return hamming(<const uint8_t*>a, <const uint8_t*>b, n)
    if metric == COSINE and a_dtype == b_dtype == FLOAT32:
        total = _cosine_terms(<const float*>a, <const float*>b, n, &aa, &bb)
        return _cosine(total, aa, bb)
    total = sum_of_terms(metric, a, a_dtype, b, b_dtype, n)
    if metric == L1:
        return total
    if metric == DOT:
        return 0.0 - total
    if metric == L2:
        if not wide or 1e-280 < total < INFINITY:
            return sqrt(total)
    else:
        aa = sum_of_terms(DOT, a, a_dtype, a, a_dtype, n)
        bb = sum_of_terms(DOT, b, b_dtype, b, b_dtype, n)
        if not wide or (1e-150 < aa < 1e150 and 1e-150 < bb < 1e150):
            return _cosine(total, aa, bb)
    return _rescaled(metric, a, a_dtype, b, b_dtype, n)
