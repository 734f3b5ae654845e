# One query after another: choose lists, score their codes, and re-rank the best.

from libc.float cimport FLT_MAX


cdef enum:
    QUERIES = 16  # that meet the centroids together
    PENDING = 8192  # scores held before the best are picked out

cdef struct Lists:
    const uint8_t* codes
    const int64_t* starts
    const uint32_t* rows  # NULL where slots are rows
    const float* biases
    const uint8_t* allowed
    int64_t lists
    int64_t count
    int64_t size  # of a code
    bint nibbles
    float finest_step  # that rounded tables need

# Scores that wait to be offered to the top-k, and the first slot of each of their strips.
cdef struct Pending:
    float* scores
    int64_t* origins
    int64_t count

# The tables of one query.
cdef struct Tables:
    const float* exact
    Rounded rounded
    bint use_rounded


cdef void _prepare(
    Tables* tables, const Lists* lists, const float* exact, float* scratch
) noexcept nogil:
    """Round the tables if vectors can then look them up, and if that loses next to nothing."""
    tables.exact = exact
    tables.rounded.step = INFINITY
    if lists.nibbles:
        _round_tables(exact, lists.size, 16, &tables.rounded, scratch)
    elif LANES8 == 64:
        _round_tables(exact, lists.size, WORDS, &tables.rounded, scratch)
    tables.use_rounded = tables.rounded.step <= lists.finest_step


cdef void _offer_pending(const Lists* lists, Pending* pending, TopK* top) noexcept nogil:
    cdef float bound = FLT_MAX
    cdef int64_t strip, row
    cdef int lane
    cdef uint64_t bits
    cdef const float* scores
    if lists.allowed == NULL and top.size < top.k:
        bound = min(bound, _likely_bound(pending.scores, pending.count, top.k))
    for strip in range(pending.count // LANES8):
        scores = pending.scores + strip * LANES8
        bits = _within(scores, min(bound, <float>top.bound))
        while bits:
            lane = v.lowest_bit(bits)
            bits &= bits - 1
            row = pending.origins[strip] + lane
            if lists.rows != NULL:
                row = lists.rows[row]
            if row < lists.count and (lists.allowed == NULL or lists.allowed[row]):
                topk_offer(top, scores[lane], row)
    pending.count = 0


cdef inline void _score_strip(
    const Lists* lists, const Tables* tables, int64_t origin, int first, int last, float base,
    float* scores,
) noexcept nogil:
    """Score a strip's lanes from `first` to `last`, and give the others infinity."""
    cdef const uint8_t* codes = lists.codes + (origin & -BLOCK) * lists.size + (origin & (BLOCK - 1))
    cdef int at
    cdef vi32 lanes
    cdef vf32 score
    if tables.use_rounded and lists.nibbles:
        _scan_rounded(codes, lists.size, &tables.rounded, True, base, scores)
    elif tables.use_rounded and LANES8 == 64:
        _scan_rounded(codes, lists.size, &tables.rounded, False, base, scores)
    elif lists.nibbles:
        for at in range(first // 8, (last + 7) // 8):
            _scan_eight(codes + 8 * at, lists.size, tables.exact, True, base, scores + 8 * at)
    else:
        for at in range(first // 8, (last + 7) // 8):
            _scan_eight(codes + 8 * at, lists.size, tables.exact, False, base, scores + 8 * at)
    if lists.biases != NULL:
        for at in range(4):
            score = v.load_f32(scores + at * LANES32)
            v.store_f32(scores + at * LANES32, score + v.load_f32(lists.biases + origin + at * LANES32))
    if last - first < LANES8:
        for at in range(4):
            lanes = v.iota_i32() + v.splat_i32(at * LANES32)
            v.store_f32(scores + at * LANES32, v.select_f32(
                v.at_most_i32(v.splat_i32(first), lanes) & v.less_i32(lanes, v.splat_i32(last)),
                v.load_f32(scores + at * LANES32), v.splat_f32(INFINITY),
            ))


cdef void _scan_lists(
    const Lists* lists, const Tables* tables, const TopK* probes, Pending* pending, TopK* top
) noexcept nogil:
    cdef int64_t probe, start, stop, origin
    for probe in range(probes.size):
        start, stop = lists.starts[probes.rows[probe]], lists.starts[probes.rows[probe] + 1]
        origin = start & -LANES8
        while origin < stop and start < stop:
            if pending.count == PENDING:
                _offer_pending(lists, pending, top)
            _score_strip(
                lists, tables, origin, max(start - origin, 0), min(stop - origin, <int64_t>LANES8),
                probes.distances[probe], pending.scores + pending.count,
            )
            pending.origins[pending.count // LANES8] = origin
            pending.count += LANES8
            origin += LANES8
    _offer_pending(lists, pending, top)


cdef void _choose_lists(
    const float* scores, int64_t width, int64_t count, TopK* probes
) noexcept nogil:
    """Take the lists of lowest score. Past `count`, the scores are infinite."""
    cdef float bound = min(FLT_MAX, _likely_bound(scores, width, probes.k))
    cdef int64_t strip, at
    cdef uint64_t bits
    for strip in range(width // LANES8):
        bits = _within(scores + strip * LANES8, min(bound, <float>probes.bound))
        while bits:
            at = strip * LANES8 + v.lowest_bit(bits)
            bits &= bits - 1
            if at < count:
                topk_offer(probes, scores[at], at)


cdef class Reader:
    """Pointers into one structure's arrays, which it keeps alive. Threads may share it."""

    cdef object arrays
    cdef Frame frame
    cdef Matrices rotation, centroids, book
    cdef Lists lists
    cdef int metric, dtype
    cdef const char* vectors
    cdef int64_t vector_step, width

    def __init__(
        self, int metric, mean, double scale, rotation, centroids, book, float finest_step,
        codes, starts, rows, biases, vectors, int dtype,
    ):
        self.arrays = mean, rotation, centroids, book, codes, starts, rows, biases, vectors
        self.metric, self.dtype = metric, dtype
        self.centroids = _matrices(centroids[0], centroids[1])
        self.book = _matrices(book[0], book[1])
        self.width = self.centroids.depth
        self.frame = Frame(f64_data(mean), scale, metric != L2, len(mean), self.width)
        if rotation is not None:
            self.rotation = _matrices(rotation[0], rotation[1])
            self.width = self.rotation.width
        self.lists = Lists(
            u8_data(codes), i64_data(starts), u32_data(rows), f32_data(biases), NULL,
            len(starts) - 1, starts[len(starts) - 1], self.book.parts,
            self.book.width == NIBBLE_WORDS, finest_step,
        )
        if vectors is not None:
            self.vectors = <const char*>any_data(vectors[0])
            self.vector_step = vectors.strides[0]

    def scratch_size(self, int64_t queries, int64_t shortlist):
        """The float64 values that `search` needs."""
        cdef int64_t table = self.book.parts * self.book.width
        cdef int64_t floats = (
            min(queries, <int64_t>QUERIES) * (2 * self.width + self.centroids.width)
            + (min(queries, <int64_t>ROWS) + 2) * table + PENDING
        )
        return floats // 2 + 2 * (shortlist + self.lists.lists) + PENDING // LANES8 + 32

    cdef void _rerank(
        self, const char* query, int dtype, const TopK* shortlist, TopK* top
    ) noexcept nogil:
        cdef int64_t at, line, row, n = self.frame.dimension, ahead = 6
        for at in range(-ahead, shortlist.size):
            if at + ahead < shortlist.size:
                row = shortlist.rows[at + ahead]
                for line in range(min(n * item_size(self.dtype), 1024) // 64 + 1):
                    v.prefetch(self.vectors + row * self.vector_step + 64 * line)
            if at >= 0:
                row = shortlist.rows[at]
                topk_offer(top, distance(
                    self.metric, query, dtype, self.vectors + row * self.vector_step, self.dtype, n
                ), row)

    cdef void _estimate(
        self, const float* query, double unit, const TopK* shortlist, TopK* top
    ) noexcept nogil:
        """Turn scores into distances. A score lacks the query's squared length, or under dot is
        twice the distance, in the frame."""
        cdef double score, scale = self.frame.scale
        cdef double length = dot_f32(query, query, self.centroids.depth)
        cdef int64_t at
        for at in range(shortlist.size):
            if self.metric == DOT:
                score = shortlist.distances[at] / (2 * scale * scale) / unit
            else:
                score = sqrt(max(0, shortlist.distances[at] + length)) / scale
                if self.metric == COSINE:
                    score = min(2, score * score / 2)
            topk_offer(top, score, shortlist.rows[at])

    def search(
        self, queries, int dtype, int64_t probe_count, int64_t kept, bint rerank, double limit,
        allowed, scratch, out_distances, out_rows,
    ):
        cdef Lists lists = self.lists
        cdef const char* raw = <const char*>any_data(queries)
        cdef double* distances = f64_data(out_distances)
        cdef int64_t* rows = i64_data(out_rows)
        cdef int64_t count = len(queries), k = out_rows.shape[1], group = min(count, <int64_t>QUERIES)
        cdef int64_t width = self.width, table = self.book.parts * self.book.width
        cdef int64_t raw_step = self.frame.dimension * item_size(dtype)
        cdef int64_t first = 0, at, query, wanted
        cdef double units[QUERIES]
        cdef Pending pending
        cdef Tables tables
        cdef TopK probes, shortlist, top
        # The scratch memory, in the order of `scratch_size` from its end.
        cdef double* probe_scores = f64_data(scratch)
        cdef int64_t* probe_lists = <int64_t*>probe_scores + lists.lists
        cdef double* kept_scores = <double*>probe_lists + lists.lists
        cdef int64_t* kept_rows = <int64_t*>kept_scores + kept
        pending.origins = kept_rows + kept
        pending.scores = <float*>((<size_t>(pending.origins + PENDING // LANES8) | 63) + 1)
        pending.count = 0
        cdef float* shifted = pending.scores + PENDING
        tables.rounded.entries = <uint8_t*>(shifted + table)
        cdef float* exact = shifted + 2 * table
        cdef float* coarse = exact + min(count, <int64_t>ROWS) * table
        cdef float* centered = coarse + group * self.centroids.width
        cdef float* framed = centered + (group * width if self.rotation.panels != NULL else 0)
        lists.allowed = u8_data(allowed)
        with nogil:
            while first < count:
                group = min(group, count - first)
                for at in range(group):
                    units[at] = _center(
                        &self.frame, raw + (first + at) * raw_step, dtype, centered + at * width
                    )
                if framed != centered:
                    _multiply(&self.rotation, centered, width, group, framed)
                _multiply(&self.centroids, framed, width, group, coarse)
                for at in range(group):
                    query = first + at
                    if at % ROWS == 0:
                        _multiply(
                            &self.book, framed + at * width, width, min(<int64_t>ROWS, group - at), exact
                        )
                    _prepare(&tables, &lists, exact + at % ROWS * table, shifted)
                    wanted = probe_count
                    while True:  # Until the lists hold enough rows.
                        topk_start(&probes, probe_scores, probe_lists, wanted, INFINITY)
                        _choose_lists(
                            coarse + at * self.centroids.width, self.centroids.width, lists.lists, &probes
                        )
                        topk_start(&shortlist, kept_scores, kept_rows, kept, INFINITY)
                        _scan_lists(&lists, &tables, &probes, &pending, &shortlist)
                        if shortlist.size >= k or wanted == lists.lists:
                            break
                        wanted = min(4 * wanted, lists.lists)
                    topk_start(&top, distances + query * k, rows + query * k, k, limit)
                    if rerank:
                        self._rerank(raw + query * raw_step, dtype, &shortlist, &top)
                    else:
                        self._estimate(framed + at * width, units[at], &shortlist, &top)
                    topk_finish(&top)
                first += group
