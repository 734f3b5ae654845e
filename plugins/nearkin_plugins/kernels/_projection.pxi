# The product of centred vectors and a matrix. Unlike BLAS, it sums each row in one order, whatever
# the batch and the threads, so a vector always lands on the same point.

import numpy as np

from libc.stdint cimport int64_t

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, f64_data
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.distances cimport (
    FLOAT64, as_floats, inverse_length, item_size, real
)


cdef enum:
    STRIP = 32  # columns of the matrix that are stored together
    ROWS = 6  # whose sums stay in registers
    BLOCK = 8 * ROWS  # that meet a strip while it is in the cache


cdef inline void centre_row(
    const real* x, double factor, const double* centre, double unit, int64_t n, float* y
) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        y[i] = <float>((x[i] * factor - centre[i]) * unit)


cdef inline void multiply(
    const float* rows, const float* columns, int64_t n, float* products, int64_t width
) noexcept nogil:
    """ROWS rows by two vectors of columns."""
    cdef vf32 left[ROWS]
    cdef vf32 right[ROWS]
    cdef vf32 value
    cdef int64_t row, i
    for row in range(ROWS):
        left[row] = right[row] = v.splat_f32(0)
    for i in range(n):
        for row in range(ROWS):
            value = v.splat_f32(rows[row * n + i])
            left[row] += value * v.load_f32(columns + i * STRIP)
            right[row] += value * v.load_f32(columns + i * STRIP + LANES32)
    for row in range(ROWS):
        v.store_f32(products + row * width, left[row])
        v.store_f32(products + row * width + LANES32, right[row])


def project(vectors, int dtype, bint normalise, centre, double unit, strips):
    """Return `(vectors - centre) * unit @ matrix`, where `strips` is (strips, dimension, 32)."""
    cdef int64_t count = len(vectors), n = vectors.shape[1], width = len(strips) * STRIP
    result = np.empty((count + ROWS, width), np.float32)
    scratch = np.zeros((min(count, <int64_t>BLOCK) + ROWS, n), np.float32)
    cdef const char* vector = <char*>any_data(vectors)
    cdef const double* middle = f64_data(centre)
    cdef const float* matrix = f32_data(strips)
    cdef float* rows = f32_data(scratch)
    cdef float* products = f32_data(result)
    cdef const float* columns
    cdef float* y
    cdef int64_t size, row, pair, at
    cdef double factor
    with nogil:
        while count:
            size = min(count, <int64_t>BLOCK)
            for row in range(size):
                factor = inverse_length(vector, dtype, n) if normalise else 1
                y = rows + row * n
                if dtype == FLOAT64:
                    centre_row(<const double*>vector, factor, middle, unit, n, y)
                else:
                    centre_row(as_floats(vector, dtype, n, y), factor, middle, unit, n, y)
                vector += n * item_size(dtype)
            for pair in range(width // (2 * LANES32)):
                at = pair * 2 * LANES32
                columns = matrix + at // STRIP * n * STRIP + at % STRIP
                row = 0
                while row < size:
                    multiply(rows + row * n, columns, n, products + row * width + at, width)
                    row += ROWS
            products += size * width
            count -= size
    return result[: len(vectors)]
