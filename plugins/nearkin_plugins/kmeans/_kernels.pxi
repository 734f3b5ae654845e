import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i32_data, i64_data
from nearkin.simd.vector cimport LANES32, vf32, vi32
from nearkin_plugins.kernels.distances cimport (
    COSINE, FLOAT64, HAMMING, as_floats, inverse_length, item_size, real
)


cdef enum:
    GROUPS = 4
    BLOCK = GROUPS * LANES32  # vectors that meet each centroid together, one to a lane


cdef inline void to_columns(
    const real* rows, int64_t count, int64_t n, const double* centre, double unit, float* columns
) noexcept nogil:
    cdef int64_t row, i
    for i in range(n):
        for row in range(count):
            columns[i * BLOCK + row] = <float>((rows[row * n + i] - centre[i]) * unit)


cdef inline void nearest_to_block(
    const float* columns, const float* centroids, int32_t count, int64_t n,
    float* squares, int32_t* labels,
) noexcept nogil:
    cdef vf32 best[GROUPS]
    cdef vf32 sums[GROUPS]
    cdef vi32 chosen[GROUPS]
    cdef vf32 gap
    cdef int32_t label, g
    cdef int64_t i
    for g in range(GROUPS):
        best[g] = v.splat_f32(INFINITY)
        chosen[g] = v.splat_i32(0)
    for label in range(count):
        for g in range(GROUPS):
            sums[g] = v.splat_f32(0)
        for i in range(n):
            for g in range(GROUPS):
                gap = v.splat_f32(centroids[i]) - v.load_f32(columns + i * BLOCK + g * LANES32)
                sums[g] += gap * gap
        for g in range(GROUPS):  # Labels rise, so the latest improvement is the highest.
            chosen[g] = v.max_i32(chosen[g], v.less_f32(sums[g], best[g]) & v.splat_i32(label))
            best[g] = v.min_f32(sums[g], best[g])
        centroids += n
    for g in range(GROUPS):
        v.store_f32(squares + g * LANES32, best[g])
        v.store_i32(labels + g * LANES32, chosen[g])


def nearest_few(vectors, int dtype, centre, double unit, centroids):
    """Return labels and squared distances, for few columns or few centroids.

    The centroids are float32, and already at `(centroid - centre) * unit`.
    """
    cdef int64_t count = len(vectors), n = vectors.shape[1], first = 0, size
    cdef int32_t centroid_count = len(centroids)
    labels, squares = np.empty(count + BLOCK, np.int32), np.empty(count + BLOCK, np.float32)
    scratch = np.zeros(2 * BLOCK * n, np.float32)
    cdef const char* rows = <char*>any_data(vectors)
    cdef const double* middle = f64_data(centre)
    cdef const float* places = f32_data(centroids)
    cdef float* columns = f32_data(scratch)
    cdef float* found = f32_data(squares)
    cdef int32_t* chosen = i32_data(labels)
    cdef const float* widened
    with nogil:
        while first < count:
            size = min(count - first, <int64_t>BLOCK)
            if dtype == FLOAT64:
                to_columns(<const double*>rows, size, n, middle, unit, columns)
            else:
                widened = as_floats(rows, dtype, size * n, columns + BLOCK * n)
                to_columns(widened, size, n, middle, unit, columns)
            nearest_to_block(columns, places, centroid_count, n, found + first, chosen + first)
            rows += size * n * item_size(dtype)
            first += size
    return labels[:count], squares[:count]


cdef inline void add_row(const real* row, double factor, int64_t n, double* sums) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        sums[i] += row[i] * factor


cdef inline void add_bits(const uint8_t* row, int64_t n, double* sums) noexcept nogil:
    cdef int64_t i
    cdef int bit
    for i in range(n):
        for bit in range(8):
            sums[8 * i + bit] += (row[i] & 128 >> bit) != 0


def add_up(vectors, int dtype, int metric, rows, labels, sums):
    """Add each of the rows to the sums of its label: its direction for cosine, or its bits."""
    cdef int64_t count = len(rows), n = vectors.shape[1], width = sums.shape[1], i
    scratch = np.empty(n, np.float32)
    cdef const char* first = <char*>any_data(vectors)
    cdef const int64_t* chosen = i64_data(rows)
    cdef const int64_t* label = i64_data(labels)
    cdef double* totals = f64_data(sums)
    cdef float* widened = f32_data(scratch)
    cdef const char* row
    cdef double factor
    with nogil:
        for i in range(count):
            row = first + chosen[i] * n * item_size(dtype)
            v.prefetch(first + chosen[min(i + 8, count - 1)] * n * item_size(dtype))
            factor = inverse_length(row, dtype, n) if metric == COSINE else 1
            if metric == HAMMING:
                add_bits(<const uint8_t*>row, n, totals + label[i] * width)
            elif dtype == FLOAT64:
                add_row(<const double*>row, factor, n, totals + label[i] * width)
            else:
                add_row(as_floats(row, dtype, n, widened), factor, n, totals + label[i] * width)
