"""Scans the records of a .dd file, which take longer to read in Python than to solve."""

from cpython.conversion cimport PyOS_string_to_double
from libc.stdint cimport int64_t

from nearkin.simd.buffers cimport f64_data

cdef enum:
    EXACT_DIGITS = 15


cdef inline bint is_gap(char letter) noexcept:
    return letter in b" \t,;\r"


cdef inline bint ends_line(char letter) noexcept:
    return letter in b"\n#%" or letter == 0


cdef inline const char* past_gaps(const char* at) noexcept:
    while is_gap(at[0]):
        at += 1
    return at


cdef const char* read_any_number(const char* at, double* value) noexcept:
    cdef char* stop = NULL
    try:
        value[0] = PyOS_string_to_double(at, &stop, NULL)
    except ValueError:
        return NULL
    return stop if value[0] == value[0] and (is_gap(stop[0]) or ends_line(stop[0])) else NULL


cdef inline const char* read_number(const char* start, double* value) noexcept:
    """Return where the number stops, or NULL. A short decimal is one exact division."""
    cdef const char* at = start + (start[0] == b"-")
    cdef const char* point = NULL
    cdef int64_t digits = 0, count = 0, divisor = 1
    while count < EXACT_DIGITS:
        if b"0" <= at[0] <= b"9":
            digits = 10 * digits + (at[0] - 48)
            count += 1
            if point:
                divisor *= 10
        elif at[0] == b"." and not point:
            point = at
        else:
            break
        at += 1
    if not count or not (is_gap(at[0]) or ends_line(at[0])):
        return read_any_number(start, value)
    value[0] = <double>(-digits if start[0] == b"-" else digits) / divisor
    return at


cdef inline const char* read_fields(const char* at, double* fields, int count) noexcept:
    cdef int field
    for field in range(count):
        at = read_number(past_gaps(at), fields + field)
        if not at:
            return NULL
    at = past_gaps(at)
    return at if ends_line(at[0]) else NULL


cdef inline bint is_ignored(const char* at) noexcept:
    return ends_line(at[0]) or at[0] in b"c/" or (at[0] in b"in" and at[1] in b"01")


def scan(bytes text, matches, edges):
    """Fill both tables from lower-case text, as far as they reach.

    Return how many records of each kind there are, and where the first bad line starts, or -1.
    """
    cdef const char* start = text
    cdef const char* stop = start + len(text)
    cdef const char* at = start
    cdef const char* line
    cdef double spare[4]
    cdef double* tables[2]
    cdef int64_t room[2]
    cdef int64_t found[2]
    cdef int kind, width
    tables[:] = [f64_data(matches), f64_data(edges)]
    room[:] = [len(matches), len(edges)]
    found[:] = [0, 0]
    while at < stop:
        line = past_gaps(at)
        at = line
        if line[0] in b"ae" and is_gap(line[1]):
            kind = line[0] == b"e"
            width = 4 - kind
            at = read_fields(
                line + 1,
                tables[kind] + width * found[kind] if found[kind] < room[kind] else spare,
                width,
            )
            found[kind] += 1
        elif not is_ignored(line):
            at = NULL
        if not at:
            return found[0], found[1], line - start
        while at < stop and at[0] != b"\n":
            at += 1
        at += 1
    return found[0], found[1], -1
