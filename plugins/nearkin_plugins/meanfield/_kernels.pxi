# One mean-field update for three labels or more, a vector of sites at a time.
#
# Sites are stored as rows of labels. For the softmax they are turned into *columns*, a vector for
# each label, so that no lane is wasted and nothing is summed across lanes.

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, i32_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport LANES32, vf32, vi32

cdef enum:
    MOST_LANES = 16


cdef inline void transpose(
    const float* source, int64_t source_step, float* target, int64_t target_step
) noexcept nogil:
    """Turns a square of LANES32 by LANES32 floats."""
    cdef vf32 rows[MOST_LANES]
    cdef vf32 mixed[MOST_LANES]
    cdef int k, half = LANES32 // 2, span = 1
    for k in range(<int>LANES32):
        rows[k] = v.load_f32(source + k * source_step)
    while span < LANES32:
        for k in range(half):
            mixed[2 * k] = v.zip_low_f32(rows[k], rows[k + half])
            mixed[2 * k + 1] = v.zip_high_f32(rows[k], rows[k + half])
        for k in range(<int>LANES32):
            rows[k] = mixed[k]
        span *= 2
    for k in range(<int>LANES32):
        v.store_f32(target + k * target_step, rows[k])


cdef inline void gather_logits(
    const float* costs, const float** messages, const float* weights, int64_t terms, int64_t first,
    int64_t size, float* rows
) noexcept nogil:
    cdef int64_t i = 0, k
    cdef vf32 logits
    while i + LANES32 <= size:
        v.prefetch(costs + first + i + 2 * size)
        logits = -v.min_f32(v.load_f32(costs + first + i), v.splat_f32(1e30))
        for k in range(terms):
            logits += v.splat_f32(weights[k]) * v.load_f32(messages[k] + first + i)
        v.store_f32(rows + i, logits)
        i += LANES32
    for i in range(i, size):
        rows[i] = -min(costs[first + i], <float>1e30)
        for k in range(terms):
            rows[i] += weights[k] * messages[k][first + i]


cdef inline vi32 softmax(float* columns, int64_t labels) noexcept nogil:
    """Turns logits into probabilities, and returns the likeliest labels."""
    cdef vf32 value, top = v.load_f32(columns), total = v.splat_f32(0), least = v.splat_f32(-40)
    cdef vi32 best = v.splat_i32(0)
    cdef int64_t c
    for c in range(1, labels):
        value = v.load_f32(columns + c * LANES32)
        best = v.select_i32(v.less_f32(top, value), v.splat_i32(c), best)
        top = v.max_f32(top, value)
    for c in range(labels):
        value = v.load_f32(columns + c * LANES32) - top
        # Smaller beliefs would become denormal in the filters, which is slow.
        value = v.select_f32(
            v.less_f32(least, value), exp_f32(v.max_f32(value, least)), v.splat_f32(0)
        )
        v.store_f32(columns + c * LANES32, value)
        total += value
    total = v.splat_f32(1) / total
    for c in range(labels):
        v.store_f32(columns + c * LANES32, v.load_f32(columns + c * LANES32) * total)
    return best


cdef inline vf32 publish(
    const float* rows, int64_t size, float* beliefs, vf32 change
) noexcept nogil:
    """Copies the new beliefs, and raises `change` to the largest change in one."""
    cdef int64_t i = 0
    while i + LANES32 <= size:
        v.prefetch(beliefs + i + 2 * size)
        change = v.max_f32(change, v.abs_f32(v.load_f32(rows + i) - v.load_f32(beliefs + i)))
        v.store_f32(beliefs + i, v.load_f32(rows + i))
        i += LANES32
    for i in range(i, size):
        change = v.max_f32(change, v.splat_f32(fabsf(rows[i] - beliefs[i])))
        beliefs[i] = rows[i]
    return change


def update(messages, term_weights, unary, beliefs, labels):
    """Sets beliefs to the softmax of weighted messages less costs; returns the largest change."""
    cdef int64_t k, c, count, site = 0, terms = len(messages)
    cdef int64_t sites = unary.shape[0], size = unary.shape[1]
    addresses = np.empty(terms, np.uintp)
    cdef const float** message = <const float**>any_data(addresses)
    for k in range(terms):
        message[k] = f32_data(messages[k])
    cdef const float* weights = f32_data(term_weights)
    cdef const float* costs = f32_data(unary)
    cdef float* belief = f32_data(beliefs)
    cdef int32_t* label = i32_data(labels)
    cdef int64_t room = (size + LANES32) * LANES32
    scratch = np.zeros(2 * room + LANES32, np.float32)
    cdef float* rows = f32_data(scratch)
    rows += -(<size_t>rows // sizeof(float)) % LANES32
    cdef float* columns = rows + room
    cdef int32_t best[MOST_LANES]
    cdef vf32 change = v.splat_f32(0)
    with nogil:
        while site < sites:
            count = min(sites - site, <int64_t>LANES32)
            gather_logits(costs, message, weights, terms, site * size, count * size, rows)
            c = 0
            while c < size:
                transpose(rows + c, size, columns + c * LANES32, LANES32)
                c += LANES32
            v.store_i32(best, softmax(columns, size))
            memcpy(label + site, best, count * sizeof(int32_t))
            # The last labels go first, as it is they that spill into the next row.
            while c:
                c -= LANES32
                transpose(columns + c * LANES32, LANES32, rows + c, size)
            change = publish(rows, count * size, belief + site * size, change)
            site += LANES32
    return v.highest_f32(change)
