# One mean-field update for three labels or more, a block of sites at a time. Each step runs over
# the whole block, so that the sites' long chains of dependent instructions overlap.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, i32_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport LANES32, vf32, vi32

cdef enum:
    BLOCK = 32

SITES = BLOCK
LANES = LANES32


cdef struct Term:
    const float* scales
    const float* messages
    float* inputs
    float weight


cdef inline void gather_evidence(
    const float* costs, int64_t labels, int64_t width, const Term* terms, int64_t term_count,
    int64_t first, int64_t count, float* rows, float* highest
) noexcept nogil:
    """Writes each label's logit, with a very low one in the padding, and each site's highest."""
    cdef vi32 last = v.less_i32(v.iota_i32(), v.splat_i32(labels - width + LANES32))
    cdef vf32 logit, top
    cdef int64_t i, c, k
    for i in range(count):
        top = v.splat_f32(-1e37)
        c = 0
        while c < width:
            logit = -v.min_f32(v.load_f32(costs + i * labels + c), v.splat_f32(1e30))
            for k in range(term_count):
                logit += v.splat_f32(terms[k].weight * terms[k].scales[first + i]) * v.load_f32(
                    terms[k].messages + (first + i) * width + c
                )
            if c + LANES32 == width:
                logit = v.select_f32(last, logit, v.splat_f32(-1e37))
            v.store_f32(rows + i * width + c, logit)
            top = v.max_f32(top, logit)
            c += LANES32
        highest[i] = v.highest_f32(top)


cdef inline void exponentiate(
    float* rows, int64_t width, int64_t count, float* per_site, int32_t* labels
) noexcept nogil:
    """`per_site` goes from the highest logit to the reciprocal of the sum."""
    cdef vf32 logit, total, least = v.splat_f32(-40), zero = v.splat_f32(0)
    cdef vi32 best
    cdef int64_t i, c
    for i in range(count):
        total, best, c = zero, v.splat_i32(width), 0
        while c < width:
            logit = v.load_f32(rows + i * width + c) - v.splat_f32(per_site[i])
            best = v.min_i32(
                best, v.select_i32(v.equal_f32(logit, zero), v.iota_i32() + v.splat_i32(c), best)
            )
            # Smaller beliefs would become denormal in the filters, which is slow.
            logit = v.select_f32(v.less_f32(least, logit), exp_f32(v.max_f32(logit, least)), zero)
            v.store_f32(rows + i * width + c, logit)
            total += logit
            c += LANES32
        per_site[i] = 1 / v.sum_f32(total)
        labels[i] = v.lowest_i32(best)


cdef inline vf32 publish(
    const float* rows, const float* shares, int64_t width, const Term* term, bint compare,
    int64_t first, int64_t count, vf32 change
) noexcept nogil:
    """Writes a term's inputs and, if asked, raises `change` to the largest change in a belief."""
    cdef vf32 fresh, scale, inverse
    cdef float* inputs = term.inputs + first * width
    cdef int64_t i, c
    for i in range(count):
        scale = v.splat_f32(shares[i] * term.scales[first + i])
        inverse = v.splat_f32(1 / term.scales[first + i])
        c = i * width
        while c < (i + 1) * width:
            fresh = v.load_f32(rows + c) * scale
            if compare:
                change = v.max_f32(change, v.abs_f32(fresh - v.load_f32(inputs + c)) * inverse)
            v.store_f32(inputs + c, fresh)
            c += LANES32
    return change


def update(unary, terms, int64_t start, int64_t stop, bint first, scratch, labels, marginals):
    """Updates a range of sites; the first update reads no messages. Returns the largest change."""
    cdef int64_t k, i, c, count, term_count = len(terms)
    memory = bytearray(term_count * sizeof(Term) + 1)
    cdef Term* term = <Term*>any_data(memory)
    for k in range(term_count):
        each = terms[k]
        term[k] = Term(
            f32_data(each.scales), f32_data(each.messages), f32_data(each.inputs),
            each.kernel.weight
        )
    cdef const float* costs = f32_data(unary)
    cdef float* rows = f32_data(scratch[0])
    cdef float* staged = f32_data(scratch[1])
    cdef int32_t* best = i32_data(labels)
    cdef float* probabilities = f32_data(marginals)
    cdef int64_t size = unary.shape[1], width = scratch.shape[2]
    cdef float per_site[BLOCK]
    cdef vf32 change = v.splat_f32(0)
    with nogil:
        while start < stop:
            count = min(stop - start, <int64_t>BLOCK)
            # A site's last vector reads on past its costs, which the copy makes safe.
            memcpy(staged, costs + start * size, count * size * sizeof(float))
            if term_count == 2 and not first:
                gather_evidence(staged, size, width, term, 2, start, count, rows, per_site)
            else:
                gather_evidence(
                    staged, size, width, term, 0 if first else term_count, start, count, rows,
                    per_site
                )
            exponentiate(rows, width, count, per_site, best + start)
            for k in range(term_count):
                change = publish(
                    rows, per_site, width, term + k, k == 0 and not first, start, count, change
                )
            for i in range(count if probabilities else 0):
                for c in range(size):
                    probabilities[(start + i) * size + c] = rows[i * width + c] * per_site[i]
            start += BLOCK
    return v.highest_f32(change)
