"""The loops of :mod:`.chance`."""

from libc.math cimport floor, lgamma, log, pow
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport f64_data, i64_data, u64_data
from nearkin.simd.random cimport mix, random_below

import numpy as np

cdef enum:
    GRADES = 70  # of error: 16 to an octave, down to about a twentieth of the threshold
    GRADE_BITS = 19  # the low bits of a float, which a grade ignores
    MOST_MATCHES = 2000


def wrong_pairs(int64_t matches, int64_t count):
    """Return (2, count) numbers of matches, where the two in each column differ."""
    pairs = np.empty((2, count), np.int64)
    cdef int64_t* rows = i64_data(pairs)
    cdef uint64_t state = 0
    cdef int64_t at
    for at in range(count):
        rows[at] = random_below(&state, <uint32_t>matches)
        rows[count + at] = random_below(&state, <uint32_t>(matches - 1))
        rows[count + at] += rows[count + at] >= rows[at]
    return pairs


cdef inline uint32_t bits_of(float value) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline int64_t grade_of(double share) noexcept nogil:
    """From 0, for an error of all of the threshold, upwards as the error falls."""
    return min((bits_of(1) - bits_of(<float>(share + 1e-9))) >> GRADE_BITS, GRADES - 1)


cdef inline double largest_share(int64_t grade) noexcept nogil:
    cdef uint32_t bits = bits_of(1) - (<uint32_t>grade << GRADE_BITS)
    cdef float share
    memcpy(&share, &bits, 4)
    return share


cdef inline bint is_new(
    uint64_t* cells, uint64_t mask, double* point, int64_t dimension, double size
) noexcept nogil:
    """Enter a point's cell of a grid in a hash table, and return whether it was not there."""
    cdef uint64_t key = 1, at
    cdef int64_t axis
    for axis in range(dimension):
        key = mix(key + <uint64_t><int64_t>floor(min(max(point[axis] / size, -1e15), 1e15)))
    at, key = key >> 32 & mask, key | 1
    while cells[at] and cells[at] != key:
        at = (at + 1) & mask
    if cells[at]:
        return False
    cells[at] = key
    return True


cdef inline double log_choose(int64_t n, int64_t k) noexcept nogil:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def is_rare(
    errors_, a_, b_, double threshold, int64_t sample_size, int freedom, double rate, double most
):
    """Return whether, for the best k matches, chance would give under ``most`` such models.

    ``rate`` is the share of wrong matches that come within the threshold.
    """
    cdef int64_t count = len(errors_), dimension = a_.shape[1], distinct = 0, grade, row
    cdef uint64_t mask = (1 << (2 * min(len(errors_), MOST_MATCHES)).bit_length()) - 1
    scratch = np.empty(count, np.int64), np.zeros(2 * (mask + 1), np.uint64)
    cdef int64_t* following = i64_data(scratch[0])  # links the matches of one grade
    cdef uint64_t* cells = u64_data(scratch[1])
    cdef double* errors = f64_data(errors_)
    cdef double* a = f64_data(a_)
    cdef double* b = f64_data(b_)
    cdef int64_t[GRADES] firsts
    cdef int64_t entered = 0
    cdef double models
    cdef bint new_a, new_b
    for grade in range(GRADES):
        firsts[grade] = -1
    for row in range(count - 1, -1, -1):
        if 0 <= errors[row] <= threshold:
            grade = grade_of(errors[row] / threshold)
            following[row], firsts[grade] = firsts[grade], row
    for grade in range(GRADES - 1, -1, -1):
        row = firsts[grade]
        if row < 0:
            continue
        while row >= 0 and entered < MOST_MATCHES:
            new_a = is_new(cells, mask, a + row * dimension, dimension, threshold)
            new_b = is_new(cells + mask + 1, mask, b + row * dimension, dimension, threshold)
            entered += new_a or new_b
            distinct += new_a and new_b
            count -= not (new_a and new_b)
            row = following[row]
        if distinct > sample_size:
            models = log(count - sample_size) + log_choose(count, distinct)
            models += log_choose(distinct, sample_size)
            models += (distinct - sample_size) * log(rate * pow(largest_share(grade), freedom))
            if models < log(most):
                return True
    return False
