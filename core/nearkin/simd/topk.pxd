# The k smallest (distance, row) pairs seen so far, kept in the caller's two arrays of length k.
#
# Ties go to the lower row, so the result does not depend on the order of the offers. A few
# results are kept sorted by insertion; more are kept as a heap with the worst on top. Doubles hold
# float32 and int32 distances exactly. Kernels skip whole vectors of candidates above `bound`.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t


cdef enum:
    TOPK_MOST_SORTED = 32

cdef struct TopK:
    double* distances
    int64_t* rows
    int64_t k
    int64_t size
    double bound  # nothing farther than this can enter


cdef inline void topk_start(
    TopK* top, double* distances, int64_t* rows, int64_t k, double bound
) noexcept nogil:
    top.distances = distances
    top.rows = rows
    top.k = k
    top.size = 0
    top.bound = bound


cdef inline bint _before(TopK* top, double distance, int64_t row, int64_t at) noexcept nogil:
    return distance < top.distances[at] or (distance == top.distances[at] and row < top.rows[at])


cdef inline void _put(TopK* top, int64_t at, double distance, int64_t row) noexcept nogil:
    top.distances[at] = distance
    top.rows[at] = row


cdef inline void _sink(
    TopK* top, int64_t at, int64_t size, double distance, int64_t row
) noexcept nogil:
    cdef int64_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += _before(top, top.distances[child], top.rows[child], child + 1)
        if not _before(top, distance, row, child):
            break
        _put(top, at, top.distances[child], top.rows[child])
        at = child
        child = 2 * at + 1
    _put(top, at, distance, row)


cdef inline void _heapify(TopK* top) noexcept nogil:
    cdef int64_t at
    for at in range(top.size // 2 - 1, -1, -1):
        _sink(top, at, top.size, top.distances[at], top.rows[at])


cdef inline void _offer_to_heap(TopK* top, double distance, int64_t row) noexcept nogil:
    if top.size < top.k:
        _put(top, top.size, distance, row)
        top.size += 1
        if top.size < top.k:
            return
        _heapify(top)
    elif _before(top, distance, row, 0):
        _sink(top, 0, top.k, distance, row)
    top.bound = top.distances[0]


cdef inline void topk_offer(TopK* top, double distance, int64_t row) noexcept nogil:
    """Consider one candidate. Offer each row at most once."""
    cdef int64_t at = top.size
    if not distance <= top.bound:
        return
    if top.k > TOPK_MOST_SORTED:
        _offer_to_heap(top, distance, row)
        return
    if at < top.k:
        top.size += 1
    elif _before(top, distance, row, at - 1):
        at -= 1
    else:
        return
    while at > 0 and _before(top, distance, row, at - 1):
        _put(top, at, top.distances[at - 1], top.rows[at - 1])
        at -= 1
    _put(top, at, distance, row)
    if top.size == top.k:
        top.bound = top.distances[top.k - 1]


cdef inline void topk_finish(TopK* top) noexcept nogil:
    """Sort the results, nearest first, and pad them with row -1 at infinity."""
    cdef int64_t at, row
    cdef double distance
    if top.k > TOPK_MOST_SORTED:
        if top.size < top.k:
            _heapify(top)
        for at in range(top.size - 1, 0, -1):
            distance = top.distances[at]
            row = top.rows[at]
            _put(top, at, top.distances[0], top.rows[0])
            _sink(top, 0, at, distance, row)
    for at in range(top.size, top.k):
        _put(top, at, INFINITY, -1)
