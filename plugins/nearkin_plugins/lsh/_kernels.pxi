# Hashing, filling tables and probing them. docs/index-methods.md describes the layout.

from libc.math cimport floorf

from nearkin.simd.buffers cimport f32_data
from nearkin.simd.vector cimport lowest_bit

from nearkin_plugins.kernels.frames cimport to_frame

include "nearkin_plugins/kernels/checking.pxi"


cdef enum:
    MOST_TABLES = 256
    MOST_BITS = 26

cdef struct Hashes:
    const int32_t* positions
    const float* directions
    const double* center
    double scale
    bint unit
    int64_t tables, bits, dimension
    float* framed
    int32_t keys[MOST_TABLES]  # of the vector last hashed
    float margins[MOST_TABLES][MOST_BITS]  # how far it is from flipping each bit


cdef object _read_hashes(Hashes* hashes, tuple functions, int64_t dimension):
    """Return the scratch array, which must be kept while `hashes` is in use."""
    chosen, center, hashes.scale, hashes.unit = functions
    hashes.tables, hashes.bits = chosen.shape[:2]
    hashes.center, hashes.dimension = f64_data(center), dimension
    hashes.positions = i32_data(chosen if center is None else None)
    hashes.directions = f32_data(None if center is None else chosen)
    scratch = np.empty(dimension, np.float32)
    hashes.framed = f32_data(scratch)
    return scratch


cdef void _sample_bits(Hashes* hashes, const uint8_t* vector) noexcept nogil:
    cdef int64_t table, bit
    cdef int32_t key, position
    for table in range(hashes.tables):
        key = 0
        for bit in range(hashes.bits):
            position = hashes.positions[table * hashes.bits + bit]
            key |= (vector[position >> 3] >> (position & 7) & 1) << bit
        hashes.keys[table] = key


cdef void _hash(Hashes* hashes, const char* vector, int dtype) noexcept nogil:
    cdef int64_t n = hashes.dimension, table, bit
    cdef float place, slot
    if hashes.positions != NULL:
        _sample_bits(hashes, <const uint8_t*>vector)
        return
    to_frame(vector, dtype, n, hashes.unit, hashes.center, hashes.scale, hashes.framed)
    for table in range(hashes.tables):
        hashes.keys[table] = 0
        for bit in range(hashes.bits):
            place = dot_f32(hashes.directions + (table * hashes.bits + bit) * n, hashes.framed, n)
            slot = floorf(place)
            hashes.keys[table] |= (slot != 2 * floorf(slot * <float>0.5)) << bit
            hashes.margins[table][bit] = min(place - slot, slot + 1 - place)


def hash_rows(tuple functions, vectors, int dtype, int64_t start, int64_t stop, keys):
    """Set the (tables, count) keys of the rows from `start` to `stop`."""
    cdef Hashes hashes
    cdef const char* given = <const char*>any_data(vectors)
    cdef int32_t* out = i32_data(keys)
    cdef int64_t count = len(vectors), row, table
    _scratch = _read_hashes(&hashes, functions, vectors.shape[1])
    with nogil:
        for row in range(start, stop):
            _hash(&hashes, given + row * hashes.dimension * item_size(dtype), dtype)
            for table in range(hashes.tables):
                out[table * count + row] = hashes.keys[table]


def fill_table(keys, starts, rows):
    """Sort the rows by key, by counting. `starts` comes zeroed."""
    cdef const int32_t* given = i32_data(keys)
    cdef int32_t* ends = i32_data(starts)
    cdef int32_t* out = i32_data(rows)
    cdef int64_t count = len(keys), buckets = len(starts) - 1, at
    with nogil:
        for at in range(count):
            ends[given[at]] += 1
        for at in range(buckets):
            ends[at + 1] += ends[at]
        for at in range(count - 1, -1, -1):
            ends[given[at]] -= 1
            out[ends[given[at]]] = at


cdef struct Bucket:
    const int32_t* rows
    int64_t size

cdef struct Tables:
    const int32_t* starts
    const int32_t* rows
    const int32_t* probes
    int64_t probe_count
    int32_t flips[MOST_TABLES][MOST_BITS]  # each bit of a key, the least certain first


cdef void _rank_bits(Hashes* hashes, Tables* tables) noexcept nogil:
    cdef int64_t table, bit, at
    cdef const float* margins
    cdef int32_t* flips
    for table in range(hashes.tables):
        margins, flips = hashes.margins[table], tables.flips[table]
        for bit in range(hashes.bits):
            at = bit
            while at and margins[bit] < margins[lowest_bit(flips[at - 1])]:
                flips[at] = flips[at - 1]
                at -= 1
            flips[at] = 1 << bit


cdef inline const int32_t* _bounds(
    const Hashes* hashes, const Tables* tables, int64_t table, int32_t probe
) noexcept nogil:
    """Where the bounds of a probe's bucket are."""
    cdef int32_t key = hashes.keys[table]
    if hashes.positions != NULL:
        key ^= probe
    else:
        while probe:
            key ^= tables.flips[table][lowest_bit(probe)]
            probe &= probe - 1
    return tables.starts + table * ((1 << hashes.bits) + 1) + key


cdef inline void _find_buckets(
    const Hashes* hashes, const Tables* tables, int64_t count, int64_t probe, Bucket* buckets
) noexcept nogil:
    """Look one probe up in every table, and ask for the rows from memory."""
    cdef const int32_t* bounds
    cdef int64_t table
    for table in range(hashes.tables):
        bounds = _bounds(hashes, tables, table, tables.probes[min(probe, tables.probe_count - 1)])
        buckets[table] = Bucket(tables.rows + table * count + bounds[0], bounds[1] - bounds[0])
        prefetch(buckets[table].rows)
        prefetch(buckets[table].rows + min(buckets[table].size, 16))


cdef inline void _take(Checker* checker, Bucket bucket, int64_t checks) noexcept nogil:
    cdef int64_t taken = 0, size
    while taken < bucket.size and checker.queued < checks:
        size = min(bucket.size - taken, checks - checker.queued)
        enqueue(checker, bucket.rows + taken, size)
        taken += size
    checker.work += 128 + 16 * taken


cdef void _propose(
    const Hashes* hashes, const Tables* tables, Checker* checker, int64_t checks
) noexcept nogil:
    # A round probes every table. The next round's buckets are on their way while it is read.
    cdef Bucket buckets[2][MOST_TABLES]
    cdef int64_t probe = 0, table
    _find_buckets(hashes, tables, checker.count, 0, buckets[0])
    while probe < tables.probe_count and checker.queued < checks:
        _find_buckets(hashes, tables, checker.count, probe + 1, buckets[~probe & 1])
        for table in range(hashes.tables):
            _take(checker, buckets[probe & 1][table], checks)
        probe += 1


cdef class TableSearch(CandidateSearch):
    cdef Hashes hashes
    cdef Tables tables
    cdef object probes, scratch

    def __init__(self, structure, tuple functions, probes):
        cdef Tables* tables = &self.tables
        CandidateSearch.__init__(self, structure, "vectors")
        self.probes = probes
        self.scratch = _read_hashes(&self.hashes, functions, structure.dimension)
        tables.starts, tables.rows = i32_data(self.arrays["starts"]), i32_data(self.arrays["rows"])
        tables.probes, tables.probe_count = i32_data(probes), len(probes)

    cdef void find(self, int64_t checks) noexcept nogil:
        if checks < self.checker.count:
            _hash(&self.hashes, self.checker.query, self.checker.query_dtype)
            if self.hashes.positions == NULL:
                _rank_bits(&self.hashes, &self.tables)
            _propose(&self.hashes, &self.tables, &self.checker, checks)
        check_queue(&self.checker)
