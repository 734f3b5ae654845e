# Best-bin-first search. docs/index-methods.md describes the layout.
#
# Branches not taken wait in one heap for all trees. The top half of a key is that of a double: the
# sum, over the cuts crossed to reach the branch, of the distance to the cut (squared, unless under
# l1). The bottom half is the tree and then the node.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from nearkin_plugins.kernels.distances cimport L1, dot, element

include "nearkin_plugins/kernels/checking.pxi"


cdef struct Forest:
    const int32_t* axes
    const double* cuts
    const int32_t* rows
    int64_t trees, count
    int depth
    bint l1
    double* query
    uint64_t* heap  # from place 1
    int64_t waiting


cdef inline void _rise(uint64_t* heap, int64_t at, uint64_t key) noexcept nogil:
    while at > 1 and key < heap[at >> 1]:
        heap[at] = heap[at >> 1]
        at >>= 1
    heap[at] = key


cdef inline void _push(Forest* forest, double priority, uint32_t branch) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &priority, 8)
    forest.waiting += 1
    _rise(forest.heap, forest.waiting, bits >> 32 << 32 | branch)


cdef inline uint64_t _pop(Forest* forest) noexcept nogil:
    cdef uint64_t* heap = forest.heap
    cdef uint64_t first = heap[1]
    cdef int64_t at = 1, child = 2, last = forest.waiting
    while child < last:
        child += heap[child + 1] < heap[child]
        heap[at] = heap[child]
        at = child
        child = 2 * at
    _rise(heap, at, heap[last])
    forest.waiting -= 1
    return first


cdef inline int64_t _descend(Forest* forest, uint64_t key, int64_t* size) noexcept nogil:
    """Go down a branch to its nearest leaf; return where that starts in the rows of all trees."""
    cdef int64_t leaves = <int64_t>1 << forest.depth
    cdef int64_t tree = <uint32_t>key >> (forest.depth + 1), node = key & (2 * leaves - 1), start
    cdef const int32_t* axes = forest.axes + tree * leaves
    cdef const double* cuts = forest.cuts + tree * leaves
    cdef double priority, gap
    key = key >> 32 << 32
    memcpy(&priority, &key, 8)
    while node < leaves:
        gap = forest.query[axes[node]] - cuts[node]
        node = 2 * node + (gap > 0)
        gap = fabs(gap) if forest.l1 else gap * gap
        _push(forest, priority + gap, 2 * tree * leaves + (node ^ 1))
    start = (node - leaves) * forest.count >> forest.depth
    size[0] = ((node - leaves + 1) * forest.count >> forest.depth) - start
    return tree * forest.count + start


cdef void _read_query(Forest* forest, const Checker* checker) noexcept nogil:
    cdef int64_t i
    for i in range(checker.dimension):
        forest.query[i] = element(checker.query, checker.query_dtype, i)
    cdef double length = sqrt(dot(forest.query, forest.query, checker.dimension))
    if checker.metric == COSINE and length > 0:
        for i in range(checker.dimension):
            forest.query[i] /= length


cdef void _propose(Forest* forest, Checker* checker, int64_t checks) noexcept nogil:
    # Each leaf's rows are fetched while the next leaf is being found.
    cdef int64_t tree, start = 0, size = 0, next_start, next_size
    forest.waiting = 0
    for tree in range(forest.trees):
        _push(forest, 0, (tree << (forest.depth + 1)) + 1)
    while forest.waiting and checker.queued + size < checks:
        next_start = _descend(forest, _pop(forest), &next_size)
        fetch(<const char*>(forest.rows + next_start), 4 * next_size + 63)
        enqueue(checker, forest.rows + start, size)
        checker.work += 16 * next_size + 256
        start, size = next_start, next_size
    enqueue(checker, forest.rows + start, size)


cdef class ForestSearch(CandidateSearch):
    cdef Forest forest
    cdef object heap, query

    def __init__(self, structure):
        cdef Forest* forest = &self.forest
        CandidateSearch.__init__(self, structure, "vectors")
        axes, cuts, rows = self.arrays["axes"], self.arrays["cuts"], self.arrays["rows"]
        self.heap, self.query = np.empty(axes.size + 1, np.uint64), np.empty(structure.dimension)
        forest.axes, forest.cuts, forest.rows = i32_data(axes), f64_data(cuts), i32_data(rows)
        forest.trees, forest.count = rows.shape
        forest.depth, forest.l1 = axes.shape[1].bit_length() - 1, self.checker.metric == L1
        forest.heap, forest.query = u64_data(self.heap), f64_data(self.query)

    cdef void find(self, int64_t checks) noexcept nogil:
        if checks < self.checker.count:
            _read_query(&self.forest, &self.checker)
            _propose(&self.forest, &self.checker, checks)
        check_queue(&self.checker)
