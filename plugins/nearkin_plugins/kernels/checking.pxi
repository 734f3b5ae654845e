# What searchers that propose candidates have in common: a queue that takes each candidate once,
# and the exact check that keeps the best k. A kernel includes this file and subclasses
# CandidateSearch, which candidates.py runs.
#
# A *place* is a position in the stored vectors. It is the row too, unless `rows` is set.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from nearkin.simd.buffers cimport any_data, f64_data, i32_data, i64_data, u8_data, u64_data
from nearkin.simd.topk cimport TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport prefetch

from nearkin_plugins.kernels.distances cimport (
    COSINE, DOT, FLOAT32, FLOAT64, HAMMING, L2, UINT8, distance, dot_f32, hamming, item_size,
    squared_l2_bytes, squared_l2_f32
)

import numpy as np

from nearkin.errors import InputError
from nearkin_plugins.kernels.candidates import resident
from nearkin_plugins.kernels.rows import dtype_code, metric_code


cdef enum:
    _WORK_PER_CALL = 1 << 25  # bytes of vectors read before Python gets a turn
    _AHEAD = 32

cdef enum:  # quick ways to rule a candidate out
    _NO_SIEVE, _BITS, _BYTES_L2, _FLOATS_L2, _FLOATS_ANGLE

cdef struct Checker:
    const char* vectors
    const int32_t* rows
    const uint8_t* allowed
    const uint8_t* hidden
    int64_t count, dimension, size  # the size of a vector, in bytes
    int dtype, query_dtype, metric, sieve
    bint wide  # whether distances are reported in float64
    bint overflowed
    double max_distance
    const char* query
    float query_square
    int64_t work
    TopK top
    uint64_t* seen  # a bit for each place, all clear between queries
    int32_t* queue  # the places whose bits are set
    int64_t queued


cdef inline void fetch(const char* start, int64_t size) noexcept nogil:
    """Ask for the cache lines of a vector, or for the first of a long one."""
    cdef int64_t line
    for line in range((min(size, 512) + 63) >> 6):
        prefetch(start + 64 * line)


cdef inline bint first_sight(uint64_t* seen, int32_t place) noexcept nogil:
    cdef uint64_t word = seen[place >> 6], bit = <uint64_t>1 << (place & 63)
    seen[place >> 6] = word | bit
    return (word & bit) == 0


cdef inline void forget(
    uint64_t* seen, int64_t count, const int32_t* queue, int64_t queued
) noexcept nogil:
    cdef int64_t at
    if queued > count >> 8:
        memset(seen, 0, (count + 7) >> 3)
        return
    for at in range(queued):
        seen[queue[at] >> 6] = 0


cdef inline void enqueue(Checker* checker, const int32_t* rows, int64_t count) noexcept nogil:
    """Queue those of the rows that are allowed and new."""
    cdef int32_t* end = checker.queue + checker.queued
    cdef uint64_t* seen = checker.seen
    cdef const uint8_t* allowed = checker.allowed
    cdef int64_t at
    cdef int32_t row
    for at in range(count):
        row = rows[at]
        if allowed == NULL or allowed[row]:
            end[0] = row
            end += first_sight(seen, row)
    checker.queued = end - checker.queue


cdef inline bint _surely_too_far(
    const Checker* checker, const char* vector, int sieve, int64_t n
) noexcept nogil:
    cdef const uint8_t* codes = <const uint8_t*>vector
    cdef const float* floats = <const float*>vector
    cdef double bound = checker.top.bound, product, square, norms
    if sieve == _BITS:
        return hamming(codes, <const uint8_t*>checker.query, n) > bound
    if sieve == _BYTES_L2:
        return squared_l2_bytes(codes, <const uint8_t*>checker.query, n) > bound * bound * 1.000001
    if sieve == _FLOATS_L2:
        square = squared_l2_f32(floats, <const float*>checker.query, n)
        return bound * bound * 1.001 + 1e-30 < square < INFINITY
    if sieve == _FLOATS_ANGLE and checker.query_square > 1e-30:
        product = dot_f32(floats, <const float*>checker.query, n)
        square = dot_f32(floats, floats, n)
        norms = sqrt(square * checker.query_square)
        bound = (bound - 1) * norms if checker.metric == COSINE else bound
        return square > 1e-30 and norms < 1e37 and -product > bound + 1e-4 * norms
    return False


cdef void _offer(Checker* checker, int64_t place) noexcept nogil:
    cdef int64_t row = place if checker.rows == NULL else checker.rows[place]
    if checker.allowed != NULL and not checker.allowed[row]:
        return
    cdef double exact = distance(
        checker.metric, checker.vectors + place * checker.size, checker.dtype, checker.query,
        checker.query_dtype, checker.dimension,
    )
    if not checker.wide:
        exact = <float>exact
    checker.overflowed |= exact != exact
    topk_offer(&checker.top, exact, row)


cdef inline void check(Checker* checker, int64_t place) noexcept nogil:
    """Let one place compete for the result. Check each at most once."""
    cdef const char* vector = checker.vectors + place * checker.size
    if not _surely_too_far(checker, vector, checker.sieve, checker.dimension):
        _offer(checker, place)


cdef void check_all(Checker* checker) noexcept nogil:
    """Start the result again, from every vector."""
    cdef TopK* top = &checker.top
    cdef int64_t place
    topk_start(top, top.distances, top.rows, top.k, checker.max_distance)
    for place in range(checker.count):
        check(checker, place)
    checker.work += checker.count * (checker.size + 64)


cdef inline void _sift_queue(Checker* checker, int sieve, int64_t n, int64_t size) noexcept nogil:
    cdef const char* vectors = checker.vectors
    cdef const int32_t* queue = checker.queue
    cdef int64_t last = checker.queued - 1, at
    for at in range(last + 1):
        fetch(vectors + queue[min(at + _AHEAD, last)] * size, size)
        if not _surely_too_far(checker, vectors + queue[at] * size, sieve, n):
            _offer(checker, queue[at])


cdef inline void check_queue(Checker* checker) noexcept nogil:
    """Check the queued places, or everything if they are too few to fill the result."""
    if checker.queued < checker.top.k:
        check_all(checker)
    elif checker.sieve == _BITS and checker.size == 32:  # The usual descriptors' loops unroll.
        _sift_queue(checker, _BITS, 32, 32)
    elif checker.sieve == _BYTES_L2 and checker.size == 128:
        _sift_queue(checker, _BYTES_L2, 128, 128)
    else:
        _sift_queue(checker, checker.sieve, checker.dimension, checker.size)


cdef inline int _sieve_for(const Checker* checker) noexcept nogil:
    if checker.metric == HAMMING:
        return _BITS
    if checker.dtype == checker.query_dtype == UINT8 and checker.metric == L2:
        return _BYTES_L2
    if checker.dtype == checker.query_dtype == FLOAT32 and checker.metric == L2:
        return _FLOATS_L2
    if checker.dtype == checker.query_dtype == FLOAT32 and checker.metric in (COSINE, DOT):
        return _FLOATS_ANGLE
    return _NO_SIEVE


cdef inline void _start_query(Checker* checker, const char* query, int64_t* rows) noexcept nogil:
    checker.query = query
    if checker.sieve == _FLOATS_ANGLE:
        checker.query_square = dot_f32(<const float*>query, <const float*>query, checker.dimension)
    topk_start(&checker.top, checker.top.distances, rows, checker.top.k, checker.max_distance)


cdef inline void _finish_query(Checker* checker, void* distances, int64_t first) noexcept nogil:
    cdef TopK* top = &checker.top
    cdef int64_t at
    topk_finish(top)
    for at in range(top.k):
        checker.overflowed |= top.rows[at] >= 0 and fabs(top.distances[at]) == INFINITY
        if checker.wide:
            (<double*>distances)[first + at] = top.distances[at]
        else:
            (<float*>distances)[first + at] = <float>top.distances[at]
    forget(checker.seen, checker.count, checker.queue, checker.queued)
    checker.work += (checker.queued + 64) * (checker.size + 64)
    checker.queued = 0


cdef class CandidateSearch:
    """One thread's view of a structure, with its scratch memory. It is kept between calls."""

    cdef Checker checker
    cdef object arrays, seen, queue, best, query_type

    def __init__(self, structure, *read_at_random):
        cdef Checker* checker = &self.checker
        self.arrays = resident(structure, *read_at_random)
        vectors = self.arrays["vectors"]
        self.seen = np.zeros(len(vectors) // 64 + 1, np.uint64)
        self.queue = np.empty(len(vectors) + 1, np.int32)
        checker.vectors = <const char*>any_data(vectors)
        checker.seen, checker.queue = u64_data(self.seen), i32_data(self.queue)
        checker.metric, checker.dtype = metric_code(structure.metric), dtype_code(vectors)
        checker.count, checker.dimension = vectors.shape
        checker.size = checker.dimension * item_size(checker.dtype)

    cdef void find(self, int64_t budget) noexcept nogil:
        """Check the candidates for `checker.query`."""
        check_all(&self.checker)

    cdef int _read_problem(self, problem, queries) except -1:
        cdef Checker* checker = &self.checker
        cdef int64_t k = problem.k
        if k != checker.top.k:
            self.best = np.empty(k)
            checker.top.distances, checker.top.k = f64_data(self.best), k
        if queries.dtype is not self.query_type:
            checker.query_dtype, self.query_type = dtype_code(queries), queries.dtype
            checker.wide = checker.dtype == FLOAT64 or checker.query_dtype == FLOAT64
            checker.sieve = _sieve_for(checker)
        checker.allowed, checker.max_distance = u8_data(problem.allowed), problem.max_distance
        checker.hidden, checker.work = u8_data(problem.hidden), 0
        return 0

    def answer(self, problem, int64_t budget, distances, rows, int64_t start, int64_t stop):
        """Answer queries from `start` on, for a short while; return the number of the next."""
        cdef Checker* checker = &self.checker
        queries = problem.queries
        self._read_problem(problem, queries)
        cdef const char* given = <const char*>any_data(queries)
        cdef void* out = any_data(distances)
        cdef int64_t* found = <int64_t*>any_data(rows)
        cdef int64_t query_size = checker.dimension * item_size(checker.query_dtype)
        with nogil:
            while start < stop and checker.work < _WORK_PER_CALL:
                _start_query(checker, given + start * query_size, found + start * checker.top.k)
                self.find(budget)
                _finish_query(checker, out, start * checker.top.k)
                start += 1
        if checker.overflowed:
            raise InputError("a distance is too large to report; scale the vectors")
        return start
