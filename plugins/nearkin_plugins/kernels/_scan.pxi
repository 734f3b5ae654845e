# The scan that exact search, inverted lists and k-means share; scan.py explains it. Where
# HAS_TILES, byte products run on AMX.

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i32_data, i64_data, u8_data
from nearkin.simd.topk cimport TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport HAS_TILES, LANES8, LANES32, vf32, vi8, vi16, vi32, vu8, vu16, vu32
from nearkin_plugins.kernels.distances cimport (
    COSINE, DOT, FLOAT64, INT8, L1, L2,
    as_floats, distance, dot, inverse_length, item_size, real, sum_of_terms,
)


cdef inline int64_t round_up(int64_t count, int64_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


include "_scan_coding.pxi"
include "_scan_scores.pxi"
include "_scan_shortlist.pxi"


cdef struct Scan:
    Base base
    Panel panel
    const float* biases
    const uint8_t* allowed
    uint8_t* tile_codes
    Query* queries
    Query** chosen


cdef inline char* take(char** memory, int64_t size) noexcept nogil:
    memory[0] += round_up(size, 64)
    return memory[0] - round_up(size, 64)


cdef void lay_out_panel(Scan* scan, int64_t count) noexcept nogil:
    cdef Panel* panel = &scan.panel
    cdef int form = scan.base.space.form
    panel.row_bytes = scan.base.space.dimension * (4 if form > BITS else 1)
    panel.codes_end = panel.codes + count * panel.row_bytes
    panel.nibbles = form == BITS and not WIDE
    panel.ragged = form == BITS and panel.row_bytes % 4
    panel.words = (panel.row_bytes + 3) // 4 << panel.nibbles
    panel.group_bytes = LANES32 * round_up(panel.row_bytes, 64 if HAS_TILES else 16)
    panel.group_bytes <<= panel.nibbles
    panel.most_rows = min(<int64_t>PANEL_ROWS, min(count, PANEL_BYTES // panel.row_bytes) + 1)
    panel.most_rows = round_up(panel.most_rows, 64)


cdef char* carve(Scan* scan, char* memory, int64_t queries) noexcept nogil:
    """Point all the scratch arrays into `memory`, and return where they end."""
    cdef Panel* panel = &scan.panel
    cdef int64_t code_bytes = max(scan.base.space.padded, 4 * panel.words), i
    cdef int64_t starts = scan.base.space.padded // SEGMENT
    cdef int64_t slots = scan.base.capacity + RUN + BLOCK_ROWS
    cdef bint filling = memory != NULL
    if scan.base.space.form != UNCODED:
        panel.groups = <uint8_t*>take(&memory, panel.most_rows // LANES32 * panel.group_bytes)
        panel.staging = <uint8_t*>take(&memory, panel.group_bytes)
        panel.biases = <float*>take(&memory, 4 * PANEL_ROWS)
        panel.scores = <float*>take(&memory, 4 * MOST_QUERIES * SCORES_STRIDE + 256)
        panel.lows = <float*>take(&memory, QUERIES_IN_REGISTERS * LANES8)
        scan.tile_codes = <uint8_t*>take(&memory, 2 * panel.group_bytes if HAS_TILES else 0)
    scan.queries = <Query*>take(&memory, queries * sizeof(Query))
    scan.chosen = <Query**>take(&memory, queries * sizeof(Query*))
    cdef char* codes = take(&memory, queries * round_up(code_bytes, 64))
    cdef int32_t* first_starts = <int32_t*>take(&memory, queries * starts * 4)
    cdef float* shortlists = <float*>take(&memory, queries * slots * 8)
    for i in range(queries if filling else 0):
        scan.queries[i].code = <uint8_t*>codes + i * round_up(code_bytes, 64)
        scan.queries[i].starts = first_starts + i * starts
        scan.queries[i].scores = shortlists + 2 * i * slots
        scan.queries[i].places = <int32_t*>shortlists + (2 * i + 1) * slots
    return memory


cdef inline bint is_allowed(Scan* scan, int64_t place) noexcept nogil:
    return scan.allowed == NULL or scan.allowed[place]


cdef void load_biases(Scan* scan, int64_t first, int64_t count) noexcept nogil:
    cdef float* biases = scan.panel.biases
    cdef int64_t i
    if scan.biases == NULL:
        memset(biases, 0, 4 * count)
    else:
        memcpy(biases, scan.biases + first, 4 * count)
    for i in range(count if scan.allowed != NULL else 0):
        biases[i] = biases[i] if is_allowed(scan, first + i) else <float>INFINITY
    for i in range(count, round_up(count, BLOCK_ROWS)):
        biases[i] = INFINITY


cdef int64_t scan_panel_once(
    Scan* scan, int64_t first, int64_t rows, Query** waiting, int64_t count, bint fresh
) noexcept nogil:
    """Score a panel for the first few waiting queries, filling it if fresh. Return how many."""
    cdef Panel* panel = &scan.panel
    cdef int form = scan.base.space.form
    cdef bint tiled = HAS_TILES and form == PRODUCTS and count > QUERIES_IN_REGISTERS // 2
    cdef int64_t width = QUERIES_IN_TILES if tiled else QUERIES_IN_REGISTERS if count > 2 else 1
    cdef int64_t taken = min(count, width), at = 0, stop, i, code_bytes = panel.group_bytes // 16
    cdef Query* queries[MOST_QUERIES]
    cdef uint8_t* block = panel.groups
    cdef float* scores
    cdef vf32 lows
    for i in range(width):
        queries[i] = waiting[min(i, taken - 1)]
    for i in range(QUERIES_IN_REGISTERS):
        v.store_f32(panel.lows + i * LANES32, v.splat_f32(INFINITY))
    for i in range(taken, min(count, taken + width)):
        v.prefetch(waiting[i].code)
        v.prefetch(waiting[i].code + 64)
        v.prefetch(waiting[i].scores + waiting[i].size)
        v.prefetch(waiting[i].places + waiting[i].size)
        if not WIDE:
            v.prefetch(waiting[i].starts)
    for i in range(taken if tiled else 0):
        memcpy(scan.tile_codes + i * code_bytes, queries[i].code, code_bytes)
    while at < rows:
        stop = at + BLOCK_ROWS if fresh or tiled else round_up(rows, BLOCK_ROWS)
        if fresh:
            transpose_group(panel, first + at, block)
            transpose_group(panel, first + at + LANES32, block + panel.group_bytes)
        if tiled:
            sum_in_tiles(panel, scan.tile_codes, block, at)
        elif width == 1:
            score_in_registers(form, <One*>NULL, panel, queries, block, at, stop)
        else:
            score_in_registers(form, <Several*>NULL, panel, queries, block, at, stop)
        if not fresh or taken < count:  # Else nobody needs the block again: stay in the cache.
            block += 2 * panel.group_bytes
        at = stop
    for i in range(taken):
        scores = panel.scores + i * SCORES_STRIDE
        if tiled:
            lows = scores_from_sums(panel, scores, at, queries[i].scale)
        else:
            lows = v.load_f32(panel.lows + i * LANES32)
        if v.at_most_bits_f32(lows, v.splat_f32(queries[i].threshold)):
            collect(&scan.base, queries[i], scores, at, lows, first)
    return taken


cdef void scan_rows(Scan* scan, int64_t first, int64_t stop, int64_t count) noexcept nogil:
    """Compare a run of places with the first `count` chosen queries."""
    cdef int64_t coded = 0, done, rows, i, place
    cdef Query* query
    for i in range(count):
        query = scan.chosen[i]
        if query.code != NULL:
            scan.chosen[coded] = query
            coded += 1
            continue
        for place in range(first, stop):
            if is_allowed(scan, place):
                recheck(&scan.base, query, place)
    while coded and first < stop:
        rows = min(stop - first, scan.panel.most_rows)
        load_biases(scan, first, rows)
        done = 0
        while done < coded:
            done += scan_panel_once(scan, first, rows, scan.chosen + done, coded - done, done == 0)
        first += rows


cdef void scan_lists(
    Scan* scan, const int64_t* starts, int64_t lists, const int64_t* probes, int64_t queries,
    int64_t each, int32_t* ends,
) noexcept nogil:
    """Read each list once, for all the queries that probe it. `ends` starts as zeros."""
    cdef int32_t* visitors = ends + lists + 1
    cdef int64_t i, j, begin = 0
    for i in range(queries * each):
        ends[probes[i] + 1] += probes[i] >= 0
    for i in range(lists):
        ends[i + 1] += ends[i]
    for i in range(queries):
        for j in range(i * each, (i + 1) * each):
            if probes[j] >= 0:
                visitors[ends[probes[j]]] = <int32_t>i
                ends[probes[j]] += 1
    for i in range(lists):
        if ends[i] > begin:
            for j in range(begin, ends[i]):
                scan.chosen[j - begin] = scan.queries + visitors[j]
            scan_rows(scan, starts[i], starts[i + 1], ends[i] - begin)
            begin = ends[i]


cdef void finish_unordered(Base* base, Query* query, bint trusting) noexcept nogil:
    """Give the rows in any order, with no recheck if the scores settle which they are."""
    cdef int64_t i
    cdef bint by_scores = query.top.size == 0
    if by_scores and base.gap < INFINITY and query.size > base.fewest:
        drop_beyond_gap(base, query)
    if query.size > base.k:
        thin(base, query)
    while trusting and query.size > base.k:
        drop_worst(query)
    if by_scores and query.size <= base.k:
        for i in range(query.size):
            query.top.rows[i] = row_at(base, query.places[i])
        for i in range(query.size, base.k):
            query.top.rows[i] = -1
    else:
        settle(base, query, INFINITY)
        topk_finish(&query.top)


cdef void finish(Scan* scan, int64_t count) noexcept nogil:
    cdef int64_t i
    cdef Query* query
    cdef float kth = 0, next_kth = 0
    for i in range(count + 1):
        if i < count:
            query = scan.queries + i
            next_kth = thin(&scan.base, query) if query.size > scan.base.k else <float>INFINITY
            prefetch_shortlist(&scan.base, query)
        if i:  # One query behind, so that its rows have had time to arrive.
            query = scan.queries + i - 1
            if query.patience >= 0:
                query.patience = query.size
                settle(&scan.base, query, kth)
                topk_finish(&query.top)
            else:
                query.top.rows[0] = -2
        kth = next_kth


cdef object open_base(Base* base, coding, int query_dtype, int64_t k):
    """Fill in `base`, and return the scratch memory that it points to."""
    scratch = open_space(&base.space, coding)
    base.vectors = <char*>any_data(coding.vectors)
    base.dtype = coding.dtype
    base.query_dtype = query_dtype
    base.vector_bytes = base.space.dimension * item_size(base.dtype)
    base.k = k
    # Inexact codes leave more rows in doubt, and it is cheaper to keep them than to settle early.
    base.capacity = 2 * k + 6 if base.space.error < 0.01 else 5 * k + 16
    base.rows = NULL
    return scratch


def rerank(coding, queries, int query_dtype, candidates, names, double limit, distances, rows):
    """Fill in distances and rows from the true distances of each query's candidates."""
    cdef Base base
    cdef Query query
    cdef int64_t count = len(queries), each = candidates.shape[1], k = rows.shape[1], i, j
    _scratch = open_base(&base, coding, query_dtype, k)
    base.rows = i32_data(names)
    cdef const int64_t* places = i64_data(candidates)
    cdef double* found_distances = f64_data(distances)
    cdef int64_t* found_rows = i64_data(rows)
    query.vector = <char*>any_data(queries)
    with nogil:
        for i in range(count):
            topk_start(&query.top, found_distances + i * k, found_rows + i * k, k, limit)
            for j in range(i * each, (i + 1) * each):
                prefetch_row(&base, max(places[min(j + 2, count * each - 1)], 0), WHOLE_ROW)
                if places[j] >= 0:
                    recheck(&base, &query, places[j])
            topk_finish(&query.top)
            query.vector += base.space.dimension * item_size(query_dtype)


def search(
    coding, queries, int query_dtype, distances, rows, *, double limit=INFINITY, allowed=None,
    double caution=1, int64_t patience=1 << 62, bint ordered=True, lists=None,
    float gap=INFINITY, int64_t fewest=0,
):
    """Fill in distances and rows; scan.py describes the arguments."""
    cdef Scan scan
    cdef Base* base = &scan.base
    _scratch = open_base(base, coding, query_dtype, rows.shape[1])
    cdef int64_t count = len(queries), size = len(coding.vectors), k = rows.shape[1], i
    base.gap = gap
    base.fewest = fewest
    scan.biases = f32_data(coding.biases)
    scan.allowed = u8_data(allowed)
    scan.panel.codes = <uint8_t*>any_data(coding.vectors if coding.codes is None else coding.codes)
    scan.panel.flip = 128 if coding.codes is None and base.dtype == INT8 else 0
    lay_out_panel(&scan, size)
    memory = np.empty(<size_t>carve(&scan, NULL, count) + 64, np.uint8)
    carve(&scan, <char*>round_up(<int64_t>any_data(memory), 64), count)

    cdef const int64_t* starts = NULL
    cdef const int64_t* probes = NULL
    cdef int32_t* ends = NULL
    cdef int64_t list_count = 0, each = 0
    if lists is not None:
        starts, probes = i64_data(lists.starts), i64_data(lists.probes)
        base.rows = i32_data(lists.rows)
        list_count, each = len(lists.starts) - 1, lists.probes.shape[1]
        visits = np.zeros(list_count + 1 + count * each, np.int32)
        ends = i32_data(visits)

    cdef const char* vectors = <char*>any_data(queries)
    cdef double* found_distances = f64_data(distances)
    cdef int64_t* found_rows = i64_data(rows)
    cdef Query* query
    with nogil:
        for i in range(count):
            query = scan.chosen[i] = scan.queries + i
            query.vector = vectors + i * base.space.dimension * item_size(query_dtype)
            query.threshold = FLT_MAX
            query.size = 0
            query.patience = patience
            topk_start(&query.top, found_distances + i * k, found_rows + i * k, k, limit)
            if code_query(&base.space, query, query_dtype):
                query.error *= caution
                tighten(&base.space, query, in_code_space(&base.space, query, limit))
            else:
                query.code = NULL
        if HAS_TILES:
            v.tiles_begin()
        if starts == NULL:
            scan_rows(&scan, 0, size, count)
        else:
            scan_lists(&scan, starts, list_count, probes, count, each, ends)
        if HAS_TILES:
            v.tiles_end()
        if ordered:
            finish(&scan, count)
        for i in range(0 if ordered else count):
            finish_unordered(base, scan.queries + i, caution == 0)
