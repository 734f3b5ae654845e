# One query after another: shortlist codes, then re-rank them or report their estimates.

cdef enum:
    QUERIES = 32  # that meet the centroids together

# What one call asks for, and its scratch memory.
cdef struct Search:
    Lists lists
    int64_t probe_count
    int64_t k
    TopK probes
    TopK shortlist
    Pending pending
    Tables tables
    float* shifted  # one query's tables on their way to being rounded
    float* exact  # the tables of ROWS queries
    float* coarse  # this and the rest are for QUERIES queries
    float* framed
    float* turned


cdef inline void _restart(TopK* top, int64_t k) noexcept nogil:
    topk_start(top, top.distances, top.rows, k, INFINITY)


cdef class Reader:
    """Pointers into one structure's arrays, which it keeps alive. Threads may share it."""

    cdef object arrays
    cdef Frame frame
    cdef Matrices decoder, centroids, book
    cdef Lists lists
    cdef int metric, dtype
    cdef const char* vectors
    cdef int64_t vector_step, width
    cdef double scale, coarsest_step

    def __init__(
        self, int metric, mean, double scale, decoder, centroids, book, double coarsest_step,
        codes, starts, rows, biases, vectors, int dtype,
    ):
        self.arrays = mean, decoder, centroids, book, codes, starts, rows, biases, vectors
        self.metric = metric
        self.dtype = dtype
        self.coarsest_step = coarsest_step
        self.centroids = _matrices(centroids[0], centroids[1])
        self.book = _matrices(book[0], book[1])
        self.width = self.centroids.depth
        self.scale = scale
        # Under dot, only the direction of a query matters.
        self.frame = Frame(
            f64_data(mean), 1 if metric == DOT else scale, metric != L2, len(mean), self.width
        )
        if decoder is not None:
            self.decoder = _matrices(decoder[0], decoder[1])
            self.width = self.decoder.width
        self.lists = Lists(
            u8_data(codes), i64_data(starts), u32_data(rows), f32_data(biases), NULL, NULL,
            len(starts) - 1, starts[len(starts) - 1], self.book.parts,
            self.book.width == NIBBLE_WORDS,
        )
        if vectors is not None:
            self.vectors = <const char*>any_data(vectors[0])
            self.vector_step = vectors.strides[0]

    cdef object _allocate(self, Search* search, int64_t queries, int64_t kept):
        """Point a search into new scratch memory, and return the array that owns it."""
        cdef int64_t table = self.book.parts * self.book.width, lists = self.lists.lists
        cdef int64_t group = min(queries, <int64_t>QUERIES), few = min(queries, <int64_t>ROWS)
        cdef int64_t floats = (
            PENDING + (few + 2) * table + group * (self.centroids.width + 2 * self.width)
        )
        scratch = np.empty(2 * (lists + kept) + PENDING // LANES8 + 16 + floats // 2)
        search.probes.distances = f64_data(scratch)
        search.probes.rows = <int64_t*>search.probes.distances + lists
        search.shortlist.distances = <double*>search.probes.rows + lists
        search.shortlist.rows = <int64_t*>search.shortlist.distances + kept
        search.shortlist.k = kept
        search.pending.origins = search.shortlist.rows + kept
        cdef size_t end = <size_t>(search.pending.origins + PENDING // LANES8)
        search.pending.scores = <float*>((end | 63) + 1)
        search.pending.count = 0
        search.shifted = search.pending.scores + PENDING
        search.tables.rounded.entries = <uint8_t*>(search.shifted + table)
        search.exact = search.shifted + 2 * table
        search.coarse = search.exact + few * table
        search.framed = search.coarse + group * self.centroids.width
        search.turned = search.framed + (group * self.width if self.decoder.panels != NULL else 0)
        return scratch

    cdef bint _too_coarse(self, const Search* search, double length) noexcept nogil:
        """Whether rounding the tables erred about as much as the codes do, for these neighbours."""
        cdef double squared = 0
        cdef int64_t at
        for at in range(search.shortlist.size):
            squared += search.shortlist.distances[at]
        squared = length + (0 if self.metric == DOT else squared / max(search.shortlist.size, 1))
        return search.tables.rounded.step > self.coarsest_step * sqrt(max(squared, 0))

    cdef void _choose(self, Search* search, const float* coarse, int64_t count) noexcept nogil:
        """Choose the nearest lists, and more to make up for the rows that are not allowed."""
        cdef bint filtered = search.lists.allowed != NULL
        cdef int64_t lists = self.lists.lists, wanted = count + (count // 2 + 1) * filtered
        while True:
            _restart(&search.probes, min(wanted, lists))
            _choose_lists(coarse, self.centroids.width, lists, &search.probes)
            if not filtered or _keep_enough(&search.lists, &search.probes, count):
                return
            if wanted >= lists:
                return
            wanted *= 4

    cdef void _shortlist(self, Search* search, const float* coarse, double length) noexcept nogil:
        """Scan the nearest lists, and more if they hold fewer than k rows."""
        cdef int64_t wanted = search.probe_count
        while True:
            self._choose(search, coarse, wanted)
            _restart(&search.shortlist, search.shortlist.k)
            _scan_lists(
                &search.lists, &search.tables, &search.probes, &search.pending, &search.shortlist
            )
            if search.shortlist.size < search.k and wanted < self.lists.lists:
                wanted = min(4 * wanted, self.lists.lists)
            elif search.tables.use_rounded and self._too_coarse(search, length):
                search.tables.use_rounded = False
            else:
                return

    cdef void _rerank(
        self, const char* query, int dtype, const TopK* shortlist, TopK* top
    ) noexcept nogil:
        cdef int64_t at, line, row, n = self.frame.dimension, ahead = 6
        cdef const char* vector
        for at in range(-ahead, shortlist.size):
            if at + ahead < shortlist.size:
                vector = self.vectors + shortlist.rows[at + ahead] * self.vector_step
                for line in range(min(n * item_size(self.dtype), 1024) // 64 + 1):
                    v.prefetch(vector + 64 * line)
            if at >= 0:
                row = shortlist.rows[at]
                vector = self.vectors + row * self.vector_step
                topk_offer(top, distance(self.metric, query, dtype, vector, self.dtype, n), row)

    cdef void _estimate(
        self, double length, double unit, const TopK* shortlist, TopK* top
    ) noexcept nogil:
        """Turn scores into distances.

        In the frame, a score lacks the query's squared `length`; or under dot, is doubled.
        """
        cdef double score, scale = self.scale
        cdef int64_t at
        for at in range(shortlist.size):
            if self.metric == DOT:
                score = shortlist.distances[at] / (2 * scale) / unit if unit else 0
            else:
                score = sqrt(max(0, shortlist.distances[at] + length)) / scale
                if self.metric == COSINE:
                    score = min(2, score * score / 2) if unit else 1
            topk_offer(top, score, shortlist.rows[at])

    def search(
        self, queries, int dtype, int64_t probe_count, int64_t kept, bint rerank, double limit,
        allowed, allowed_counts, out_distances, out_rows,
    ):
        cdef const char* raw = <const char*>any_data(queries)
        cdef double* distances = f64_data(out_distances)
        cdef int64_t* rows = i64_data(out_rows)
        cdef int64_t count = len(queries), k = out_rows.shape[1], first = 0, group, at, query
        cdef int64_t width = self.width, table = self.book.parts * self.book.width
        cdef int64_t raw_step = self.frame.dimension * item_size(dtype)
        cdef double units[QUERIES]
        cdef double length
        cdef float* framed
        cdef TopK top
        cdef Search search
        _scratch = self._allocate(&search, count, kept)
        search.lists = self.lists
        search.lists.allowed = u8_data(allowed)
        search.lists.allowed_counts = i64_data(allowed_counts)
        search.probe_count = probe_count
        search.k = k
        with nogil:
            while first < count:
                group = min(<int64_t>QUERIES, count - first)
                for at in range(group):
                    framed = search.framed + at * width
                    units[at] = _center(&self.frame, raw + (first + at) * raw_step, dtype, framed)
                _multiply(&self.centroids, search.framed, width, group, search.coarse)
                if self.decoder.panels != NULL:
                    _multiply(&self.decoder, search.framed, width, group, search.turned)
                for at in range(group):
                    query = first + at
                    if at % ROWS == 0:
                        _multiply(
                            &self.book, search.turned + at * width, width,
                            min(<int64_t>ROWS, group - at), search.exact,
                        )
                    _prepare(
                        &search.tables, &self.lists, search.exact + at % ROWS * table,
                        search.shifted,
                    )
                    framed = search.framed + at * width
                    length = dot_f32(framed, framed, self.centroids.depth)
                    self._shortlist(&search, search.coarse + at * self.centroids.width, length)
                    topk_start(&top, distances + query * k, rows + query * k, k, limit)
                    if rerank:
                        self._rerank(raw + query * raw_step, dtype, &search.shortlist, &top)
                    else:
                        self._estimate(length, units[at], &search.shortlist, &top)
                    topk_finish(&top)
                first += group
