# Hashing, filling tables and probing them. tables.py describes the layout.

from libc.math cimport floorf
from libc.stdint cimport int32_t, int64_t, uint8_t

from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i32_data
from nearkin.simd.vector cimport lowest_bit, prefetch

from nearkin_plugins.kernels.candidates cimport (
    Checker, check_queue, checker_start, enqueue, finish_query, next_query
)
from nearkin_plugins.kernels.distances cimport dot_f32, item_size
from nearkin_plugins.kernels.frames cimport to_frame

import numpy as np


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


cdef struct Tables:
    const int32_t* starts
    const int32_t* rows
    const int32_t* probes
    int64_t probe_count
    int32_t flips[MOST_TABLES][MOST_BITS]  # each bit of a key, the least certain first


cdef void _rank_bits(const Hashes* hashes, Tables* tables) noexcept nogil:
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


cdef inline const int32_t* _bucket(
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


cdef void _propose(
    const Hashes* hashes, const Tables* tables, Checker* checker, int64_t checks
) noexcept nogil:
    # A round probes every table. Its buckets are all fetched before the first is read.
    cdef const int32_t* bounds[MOST_TABLES]
    cdef const int32_t* rows
    cdef const int32_t* end
    cdef int64_t probe, table, size
    for probe in range(tables.probe_count):
        for table in range(hashes.tables):
            bounds[table] = _bucket(hashes, tables, table, tables.probes[probe])
            prefetch(tables.rows + table * checker.count + bounds[table][0])
        checker.work += 128 * hashes.tables
        for table in range(hashes.tables):
            rows = tables.rows + table * checker.count + bounds[table][0]
            end = rows + (bounds[table][1] - bounds[table][0])
            checker.work += 16 * min(end - rows, checks)
            while rows < end:
                size = min(end - rows, checks - checker.queued)
                enqueue(checker, rows, size)
                rows += size
                if checker.queued == checks:
                    return


def search(tuple job, int64_t checks, tuple functions, probes, starts, rows):
    """Answer some of the job's queries, and return the number of the next."""
    cdef Checker checker
    cdef Hashes hashes
    cdef Tables tables
    checker_start(&checker, job)
    _scratch = _read_hashes(&hashes, functions, checker.dimension)
    tables.starts, tables.rows = i32_data(starts), i32_data(rows)
    tables.probes, tables.probe_count = i32_data(probes), len(probes)
    with nogil:
        while next_query(&checker):
            if checks < checker.count:
                _hash(&hashes, checker.query, checker.query_dtype)
                if hashes.positions == NULL:
                    _rank_bits(&hashes, &tables)
                _propose(&hashes, &tables, &checker, checks)
            check_queue(&checker)
            finish_query(&checker)
    return checker.number
