# What searchers that propose candidates have in common: a queue that takes each candidate once,
# and the exact check that keeps the best k. candidates.py makes the `job` that sets this up.
#
#     checker_start(&checker, job)
#     with nogil:
#         while next_query(&checker):
#             ... enqueue(&checker, place) ...
#             check_queue(&checker)
#             finish_query(&checker)
#     return checker.number
#
# A *place* is a position in the stored vectors. It is the row too, unless `rows` is set.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from nearkin.simd.buffers cimport any_data, f64_data, i32_data, i64_data, u8_data, u64_data
from nearkin.simd.topk cimport TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport prefetch

from nearkin_plugins.kernels.distances cimport (
    COSINE, DOT, FLOAT32, FLOAT64, HAMMING, L2, UINT8, distance, dot_f32, hamming, item_size,
    squared_l2_bytes, squared_l2_f32
)


cdef enum:
    _WORK_PER_CALL = 1 << 25  # bytes of vectors read before Python gets a turn
    _AHEAD = 12

cdef enum:  # quick ways to rule a candidate out
    _NO_SIEVE, _BITS, _BYTES_L2, _FLOATS_L2, _FLOATS_ANGLE

cdef struct Checker:
    const char* vectors
    const int32_t* rows
    const uint8_t* allowed
    int64_t count, dimension, size  # the size of a vector, in bytes
    int dtype, query_dtype, metric, sieve
    double max_distance
    const char* queries
    const char* query
    float query_square
    int64_t number, stop, work
    double* distances
    int64_t* found
    TopK top
    uint64_t* seen  # a bit for each place, all clear between queries
    int32_t* queue  # the places whose bits are set
    int64_t queued


cdef inline int checker_start(Checker* checker, tuple job) except -1:
    vectors, queries, allowed, distances, found, seen, queue = job[:7]
    checker.metric, checker.dtype, checker.query_dtype, checker.max_distance = job[7:11]
    checker.number, checker.stop = job[11:]
    checker.vectors, checker.queries = <char*>any_data(vectors), <char*>any_data(queries)
    checker.allowed, checker.rows = u8_data(allowed), NULL
    checker.distances, checker.found = f64_data(distances), i64_data(found)
    checker.seen, checker.queue = u64_data(seen), i32_data(queue)
    checker.count, checker.dimension = vectors.shape
    checker.size = checker.dimension * item_size(checker.dtype)
    checker.top.k = found.shape[1]
    checker.work = checker.queued = 0
    checker.sieve = _BITS if checker.metric == HAMMING else _NO_SIEVE
    if checker.dtype == checker.query_dtype == UINT8 and checker.metric == L2:
        checker.sieve = _BYTES_L2
    elif checker.dtype == checker.query_dtype == FLOAT32 and checker.metric == L2:
        checker.sieve = _FLOATS_L2
    elif checker.dtype == checker.query_dtype == FLOAT32 and checker.metric in (COSINE, DOT):
        checker.sieve = _FLOATS_ANGLE
    return 0


cdef inline bint next_query(Checker* checker) noexcept nogil:
    """Begin another query, unless all are done or it is time to return to Python."""
    cdef int64_t n = checker.dimension, first = checker.number * checker.top.k
    if checker.number >= checker.stop or checker.work > _WORK_PER_CALL:
        return False
    checker.query = checker.queries + checker.number * n * item_size(checker.query_dtype)
    if checker.sieve == _FLOATS_ANGLE:
        checker.query_square = dot_f32(<const float*>checker.query, <const float*>checker.query, n)
    topk_start(
        &checker.top, checker.distances + first, checker.found + first, checker.top.k,
        checker.max_distance,
    )
    return True


cdef inline void fetch(const char* start, int64_t size) noexcept nogil:
    """Ask for the cache lines of a vector, or for the first of a long one."""
    cdef int64_t line
    for line in range((min(size, 512) + 63) >> 6):
        prefetch(start + 64 * line)


cdef inline bint first_sight(uint64_t* seen, int32_t place) noexcept nogil:
    cdef uint64_t word = seen[place >> 6], bit = <uint64_t>1 << (place & 63)
    seen[place >> 6] = word | bit
    return (word & bit) == 0


cdef inline void forget(uint64_t* seen, const int32_t* queue, int64_t queued) noexcept nogil:
    cdef int64_t at
    for at in range(queued):
        seen[queue[at] >> 6] = 0


cdef inline void enqueue(Checker* checker, const int32_t* rows, int64_t count) noexcept nogil:
    """Queue those of the rows that are allowed and new."""
    cdef int32_t* end = checker.queue + checker.queued
    cdef uint64_t* seen = checker.seen
    cdef const uint8_t* allowed = checker.allowed
    cdef int64_t at
    for at in range(count):
        if allowed == NULL or allowed[rows[at]]:
            end[0] = rows[at]
            end += first_sight(seen, rows[at])
    checker.queued = end - checker.queue


cdef inline bint _surely_too_far(Checker* checker, const char* vector) noexcept nogil:
    cdef const float* floats = <const float*>vector
    cdef double bound = checker.top.bound, product, square, norms
    cdef int64_t n = checker.dimension
    if checker.sieve == _BITS:
        return hamming(<const uint8_t*>vector, <const uint8_t*>checker.query, n) > bound
    if checker.sieve == _BYTES_L2:
        square = squared_l2_bytes(<const uint8_t*>vector, <const uint8_t*>checker.query, n)
        return square > bound * bound * 1.000001
    if checker.sieve == _FLOATS_L2:
        square = squared_l2_f32(floats, <const float*>checker.query, n)
        return bound * bound * 1.001 + 1e-30 < square < INFINITY
    if checker.sieve == _FLOATS_ANGLE and checker.query_square > 1e-30:
        product = dot_f32(floats, <const float*>checker.query, n)
        square = dot_f32(floats, floats, n)
        norms = sqrt(square * checker.query_square)
        bound = (bound - 1) * norms if checker.metric == COSINE else bound
        return square > 1e-30 and norms < 1e37 and -product > bound + 1e-4 * norms
    return False


cdef inline void _offer(Checker* checker, int64_t place) noexcept nogil:
    cdef int64_t row = place if checker.rows == NULL else checker.rows[place]
    if checker.allowed != NULL and not checker.allowed[row]:
        return
    cdef double exact = distance(
        checker.metric, checker.vectors + place * checker.size, checker.dtype, checker.query,
        checker.query_dtype, checker.dimension,
    )
    if checker.dtype != FLOAT64 and checker.query_dtype != FLOAT64:
        exact = <float>exact  # as it will be reported
    topk_offer(&checker.top, exact, row)


cdef inline void check(Checker* checker, int64_t place) noexcept nogil:
    """Let one place compete for the result. Check each at most once."""
    if not _surely_too_far(checker, checker.vectors + place * checker.size):
        _offer(checker, place)


cdef inline void check_all(Checker* checker) noexcept nogil:
    """Start the result again, from every vector."""
    cdef TopK* top = &checker.top
    cdef int64_t place
    topk_start(top, top.distances, top.rows, top.k, checker.max_distance)
    for place in range(checker.count):
        check(checker, place)
    checker.work += checker.count * (checker.size + 64)


cdef inline void check_queue(Checker* checker) noexcept nogil:
    """Check the queued places, or everything if they are too few to fill the result."""
    cdef int64_t at, last = checker.queued - 1
    if checker.queued < checker.top.k:
        check_all(checker)
        return
    for at in range(checker.queued):
        fetch(checker.vectors + checker.queue[min(at + _AHEAD, last)] * checker.size, checker.size)
        check(checker, checker.queue[at])


cdef inline void finish_query(Checker* checker) noexcept nogil:
    topk_finish(&checker.top)
    if checker.queued > checker.count >> 8:
        memset(checker.seen, 0, (checker.count + 7) >> 3)
    else:
        forget(checker.seen, checker.queue, checker.queued)
    checker.work += (checker.queued + 64) * (checker.size + 64)
    checker.queued = 0
    checker.number += 1
