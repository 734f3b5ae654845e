"""The scalar loops of :mod:`.assignments` and :mod:`.edge_affinities`."""

from libc.math cimport INFINITY, expf
from libc.stdint cimport int32_t, int64_t

from nearkin.simd.buffers cimport f32_data, f64_data, i32_data, i64_data

import numpy as np

cdef enum:
    WORK_PER_CALL = 2000000
    NEGLIGIBLE = 16  # exp(-16) is lost beside 1 in single precision


cdef struct Heap:
    double* keys
    int64_t* items
    int64_t size


cdef inline void push(Heap* heap, double key, int64_t item) noexcept nogil:
    cdef int64_t at = heap.size
    heap.size += 1
    while at and heap.keys[(at - 1) // 2] > key:
        heap.keys[at] = heap.keys[(at - 1) // 2]
        heap.items[at] = heap.items[(at - 1) // 2]
        at = (at - 1) // 2
    heap.keys[at] = key
    heap.items[at] = item


cdef inline int64_t pop(Heap* heap) noexcept nogil:
    cdef int64_t top = heap.items[0], at = 0, child = 1
    heap.size -= 1
    while child < heap.size:
        child += child + 1 < heap.size and heap.keys[child + 1] < heap.keys[child]
        if heap.keys[child] >= heap.keys[heap.size]:
            break
        heap.keys[at] = heap.keys[child]
        heap.items[at] = heap.items[child]
        at = child
        child = 2 * at + 1
    heap.keys[at] = heap.keys[heap.size]
    heap.items[at] = heap.items[heap.size]
    return top


def augment(starts_, ends_, costs_, prices_, held_, owners_, int64_t first):
    """Assign rows from ``first`` on by shortest augmenting paths; return the next row to do.

    Each row needs a column of its own, so that a path always exists. ``held`` is each row's
    entry, and ``owners`` each column's row.
    """
    cdef int64_t rows = len(held_), columns = len(owners_)
    scratch = (
        np.full(columns, np.inf),
        np.empty((3, columns), np.int64),
        np.empty(len(ends_)),
        np.empty(len(ends_), np.int64),
    )
    cdef int64_t* starts = i64_data(starts_)
    cdef int64_t* ends = i64_data(ends_)
    cdef double* costs = f64_data(costs_)
    cdef double* prices = f64_data(prices_)
    cdef int64_t* held = i64_data(held_)
    cdef int64_t* owners = i64_data(owners_)
    cdef double* distances = f64_data(scratch[0])  # -inf once a column is settled
    cdef int64_t* via_row = i64_data(scratch[1])
    cdef int64_t* via_entry = via_row + columns
    cdef int64_t* seen = via_entry + columns
    cdef Heap heap = Heap(f64_data(scratch[2]), i64_data(scratch[3]), 0)
    cdef int64_t work = 0, row, entry, column = 0, count, at
    cdef double base, reach = 0, distance
    with nogil:
        while first < rows and work < WORK_PER_CALL:
            row, base, count, heap.size = first, 0, 0, 0
            while row >= 0:
                work += starts[row + 1] - starts[row]
                for entry in range(starts[row], starts[row + 1]):
                    column = ends[entry]
                    distance = base + costs[entry] - prices[column]
                    if distance < distances[column]:
                        if distances[column] == INFINITY:
                            seen[count] = column
                            count += 1
                        distances[column] = distance
                        via_row[column], via_entry[column] = row, entry
                        push(&heap, distance, column)
                column = pop(&heap)
                while distances[column] == -INFINITY:
                    column = pop(&heap)
                reach, distances[column] = distances[column], -INFINITY
                prices[column] += reach
                row = owners[column]
                if row >= 0:
                    base = prices[column] - costs[held[row]]
            for at in range(count):
                if distances[seen[at]] == -INFINITY:
                    prices[seen[at]] -= reach
                distances[seen[at]] = INFINITY
            while column >= 0:
                row = via_row[column]
                entry, held[row], owners[column] = held[row], via_entry[column], row
                column = ends[entry] if entry >= 0 else -1
            first += 1
    return first


cdef struct Edges:
    int64_t* starts
    int32_t* ends
    double* attributes


cdef Edges edges_of(graph) except *:
    return Edges(i64_data(graph.starts), i32_data(graph.ends), f64_data(graph.attributes))


cdef struct Entries:
    int32_t* columns
    float* values
    int64_t size
    int64_t channels


cdef inline void offer(Entries* out, int64_t column, double* f, double* g) noexcept nogil:
    cdef double square = 0
    cdef int64_t channel
    for channel in range(out.channels):
        square += (f[channel] - g[channel]) * (f[channel] - g[channel])
    if square < NEGLIGIBLE:
        out.columns[out.size] = <int32_t>column
        out.values[out.size] = expf(<float>-square)
        out.size += 1


def list_affinities(a_, b_, starts_, options_, nodes_a_, nodes_b_, counts_, columns, values):
    """Write the rows of W for some candidates, and return how many entries they have.

    Node j may take ``options[starts[j]:starts[j + 1]]``, or any node if those are None.
    """
    cdef Edges a = edges_of(a_), b = edges_of(b_)
    cdef int64_t n_b = len(b_), rows = len(counts_), channels = a_.attributes.shape[1]
    cdef int64_t* starts = i64_data(starts_)
    cdef int64_t* options = i64_data(options_)
    cdef int64_t* nodes_a = i64_data(nodes_a_)
    cdef int64_t* nodes_b = i64_data(nodes_b_)
    cdef int64_t* counts = i64_data(counts_)
    cdef Entries out = Entries(i32_data(columns), f32_data(values), 0, channels)
    marks = np.full(n_b, -1, np.int64)
    cdef int64_t* edge_to = i64_data(marks)
    cdef int64_t row, first, last, e, f, j, column, before
    cdef double* attribute
    with nogil:
        for row in range(rows):
            before = out.size
            first, last = b.starts[nodes_b[row]], b.starts[nodes_b[row] + 1]
            for f in range(first, last):
                edge_to[b.ends[f]] = f
            for e in range(a.starts[nodes_a[row]], a.starts[nodes_a[row] + 1]):
                j, attribute = a.ends[e], a.attributes + e * channels
                if not starts:
                    for f in range(first, last):
                        offer(&out, j * n_b + b.ends[f], attribute, b.attributes + f * channels)
                    continue
                for column in range(starts[j], starts[j + 1]):
                    f = edge_to[options[column]]
                    if first <= f < last:
                        offer(&out, column, attribute, b.attributes + f * channels)
            counts[row] = out.size - before
    return out.size
