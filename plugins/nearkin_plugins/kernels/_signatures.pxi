# The layout of queries and inverted lists is described in inverted.py.

import numpy as np

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport (
    any_data, f32_data, i32_data, i64_data, u8_data, u16_data, u64_data
)
from nearkin.simd.vector cimport LANES8, LANES32, vf32, vi32, vu8, vu32
from nearkin_plugins.kernels.distances cimport as_floats, item_size


cdef enum:  # in the order of histograms.KERNELS
    LINEAR
    INTERSECTION
    CHI_SQUARED

cdef enum:
    BINS = 16  # of the change of angle, and then as many of the change of scale
    AHEAD = 6  # words between asking for a list and reading it
    LINE = 64
    MOST_FETCHED = 16 * LINE  # Past this, the processor sees the stream for itself.
    CODE_BYTES = 16
    RUN = 64  # codes whose verdicts share one mask
    RUNS_AHEAD = 16
    ROWS_TOGETHER = 4

cdef float TINY = 1e-30

cdef struct Lists:
    const int32_t* words  # the query's
    int64_t word_count
    const int64_t* starts
    const uint16_t* photos
    uint16_t last_photo


cdef Lists lists_of(query, lists, int64_t photo_count) except *:
    cdef int64_t vocabulary = len(lists["starts"]) - 1, at
    cdef bint is_foreign = False
    cdef Lists found = Lists(
        i32_data(query["words"]), len(query["words"]), i64_data(lists["starts"]),
        u16_data(lists["photos"]), photo_count - 1,
    )
    for at in range(found.word_count):
        is_foreign |= not 0 <= found.words[at] < vocabulary
    if is_foreign:
        raise ValueError("the query's signature comes from another encoder")
    return found


cdef inline void fetch(const char* start, int64_t size) noexcept nogil:
    cdef int64_t line
    for line in range(min(size, <int64_t>MOST_FETCHED) // LINE + 1):
        v.prefetch(start + line * LINE)


cdef inline void fetch_ahead(Lists* lists, int64_t at, const void* rows, int size) noexcept nogil:
    """Lists are short and far apart, so each would otherwise begin with a wait for memory."""
    if at + 2 * AHEAD >= lists.word_count:
        return
    v.prefetch(lists.starts + lists.words[at + 2 * AHEAD])
    cdef const int64_t* bounds = lists.starts + lists.words[at + AHEAD]
    fetch(<const char*>rows + bounds[0] * size, (bounds[1] - bounds[0]) * size)
    fetch(<const char*>(lists.photos + bounds[0]), (bounds[1] - bounds[0]) * 2)


def add_residuals(rows, centroids, int row_dtype, int centroid_dtype, chosen, words, sums):
    """Add `rows[chosen[i]] - centroids[words[i]]` to the next row of sums as the words rise."""
    cdef int64_t count = len(words), n = rows.shape[1], at, i
    scratch = np.empty(2 * n, np.float32)
    cdef const char* first_row = <char*>any_data(rows)
    cdef const char* first_centroid = <char*>any_data(centroids)
    cdef const int32_t* row_of = i32_data(chosen)
    cdef const int32_t* word_of = i32_data(words)
    cdef float* widened = f32_data(scratch)
    cdef float* total = f32_data(sums)
    cdef int64_t row_size = n * item_size(row_dtype), word_size = n * item_size(centroid_dtype)
    cdef const float* row
    cdef const float* centre
    with nogil:
        for at in range(count):
            if at and word_of[at] != word_of[at - 1]:
                total += n
            row = as_floats(first_row + row_of[at] * row_size, row_dtype, n, widened)
            centre = as_floats(
                first_centroid + word_of[at] * word_size, centroid_dtype, n, widened + n
            )
            for i in range(n):
                total[i] += row[i] - centre[i]


cdef inline float overlap(float a, float b, int kernel) noexcept nogil:
    if kernel == LINEAR:
        return a * b
    return min(a, b) if kernel == INTERSECTION else 2 * a * b / (a + b + TINY)


def score_weights(query, packed, int kernel, scores):
    """Add the kernel of the two weights, for each word that a photo shares with the query."""
    cdef Lists lists = lists_of(query, packed, len(scores))
    cdef const float* own = f32_data(query["weights"])
    cdef const float* weights = f32_data(packed["weights"])
    cdef float* totals = f32_data(scores)
    cdef int64_t at, row
    with nogil:
        for at in range(lists.word_count):
            fetch_ahead(&lists, at, weights, 4)
            for row in range(lists.starts[lists.words[at]], lists.starts[lists.words[at] + 1]):
                totals[min(lists.photos[row], lists.last_photo)] += overlap(
                    own[at], weights[row], kernel
                )


cdef inline vi32 pair_sums(vi32 a, vi32 b) noexcept nogil:
    return v.evens_i32(a, b) + v.odds_i32(a, b)


cdef inline vi32 code_distances(const uint8_t* codes, vu8 own) noexcept nogil:
    """The distances of LANES32 codes from one that fills the vector."""
    cdef vi32 counts[4]
    cdef int part
    for part in range(4):
        counts[part] = v.popcount_u32(<vu32>(v.load_u8(codes + part * LANES8) ^ own))
    return pair_sums(pair_sums(counts[0], counts[1]), pair_sums(counts[2], counts[3]))


cdef inline uint64_t near_codes(
    const uint8_t* codes, int64_t count, vu8 own, vi32 farthest, int32_t* distances
) noexcept nogil:
    """Store the distances of 1 to RUN codes, read as whole vectors; give a bit for each near."""
    cdef uint64_t near = 0
    cdef int64_t first = 0
    cdef vi32 found
    while first < count:
        found = code_distances(codes + first * CODE_BYTES, own)
        v.store_i32(distances + first, found)
        near |= v.bits_i32(v.at_most_i32(found, farthest)) << first
        first += LANES32
    return near & (~(<uint64_t>0) >> (RUN - count))


cdef struct Run:  # Up to RUN rows of the list of the query's word `at`.
    int64_t at, row, count, stop


cdef inline bint advance(const Lists* lists, Run* run) noexcept nogil:
    """Move to the next run, unless there is none."""
    run.row += run.count
    run.count = 0
    while run.row == run.stop:
        if run.at + 1 >= lists.word_count:
            return False
        run.at += 1
        v.prefetch(lists.starts + lists.words[min(run.at + AHEAD, lists.word_count - 1)])
        run.row = lists.starts[lists.words[run.at]]
        run.stop = lists.starts[lists.words[run.at] + 1]
    run.count = min(run.stop - run.row, <int64_t>RUN)
    return True


def score_codes(query, packed, table, scores):
    """Add `table[Hamming distance]` of the two 128-bit codes, for each shared word.

    The table falls to 0, and the pairs that far apart never touch the scores. A scout fetches one
    run for each that is scored, since whole lists at once would stall the scoring.
    """
    cdef Lists lists = lists_of(query, packed, len(scores))
    cdef const uint8_t* own = <uint8_t*>u64_data(query["codes"])
    cdef const uint8_t* codes = <uint8_t*>u64_data(packed["codes"])
    cdef const float* gains = f32_data(table)
    cdef float* totals = f32_data(scores)
    cdef vi32 farthest = v.splat_i32(np.count_nonzero(table) - 1)
    cdef int64_t all_rows = len(packed["codes"])
    cdef Run run = Run(-1, 0, 0, 0), scout = run
    cdef uint8_t padded[RUN * CODE_BYTES]
    cdef int32_t distances[RUN]
    cdef const uint8_t* first
    cdef const uint16_t* photos
    cdef vu8 code
    cdef uint64_t near
    cdef int lane
    with nogil:
        memset(padded, 0, sizeof(padded))
        for lane in range(RUNS_AHEAD):
            advance(&lists, &scout)
        while advance(&lists, &run):
            advance(&lists, &scout)
            fetch(<const char*>codes + scout.row * CODE_BYTES, scout.count * CODE_BYTES)
            fetch(<const char*>(lists.photos + scout.row), scout.count * 2)
            first = codes + run.row * CODE_BYTES
            if run.row + RUN > all_rows:
                first = <uint8_t*>memcpy(padded, first, run.count * CODE_BYTES)
            code = v.repeat16(own + run.at * CODE_BYTES)
            near = near_codes(first, run.count, code, farthest, distances)
            photos = lists.photos + run.row
            while near:
                lane = v.lowest_bit(near)
                near &= near - 1
                totals[min(photos[lane], lists.last_photo)] += gains[distances[lane]]


cdef inline void vote_once(
    const uint8_t* own_pose, const uint8_t* pose, float weight, float* histogram
) noexcept nogil:
    cdef int turn = <uint8_t>(pose[0] - own_pose[0] + 8) >> 4
    cdef int zoom = (pose[1] - own_pose[1] + 2 + 2 * BINS) >> 2
    histogram[turn] += weight
    histogram[BINS + min(max(zoom, 0), BINS - 1)] += weight


def vote(query, packed, table, rarity, histograms):
    """Let each pair of near 64-bit codes vote for its change of angle and of scale.

    A query keypoint's votes in one photo are divided by the root of their number, so that a
    repeated pattern counts for less. A pose is an angle in 256ths of a turn, and a scale in eighths
    of an octave.
    """
    cdef Lists lists = lists_of(query, packed, len(histograms))
    cdef const uint64_t* own = u64_data(query["codes"])
    cdef const uint64_t* codes = u64_data(packed["codes"])
    cdef const uint8_t* own_poses = u8_data(query["poses"])
    cdef const uint8_t* poses = u8_data(packed["poses"])
    cdef const float* gains = f32_data(table)
    cdef const float* weights = f32_data(rarity)
    cdef float* totals = f32_data(histograms)
    cdef int64_t at, row, stop, end, votes
    cdef uint16_t photo
    cdef float share
    with nogil:
        for at in range(lists.word_count):
            fetch_ahead(&lists, at, codes, 8)
            row = lists.starts[lists.words[at]]
            stop = lists.starts[lists.words[at] + 1]
            while row < stop:
                if gains[v.popcount(own[at] ^ codes[row])] == 0:
                    row += 1
                    continue
                photo = lists.photos[row]
                end = row
                votes = 0
                while end < stop and lists.photos[end] == photo:
                    votes += gains[v.popcount(own[at] ^ codes[end])] > 0
                    end += 1
                share = weights[lists.words[at]] / sqrtf(votes)
                while row < end:
                    vote_once(
                        own_poses + 2 * at, poses + 2 * row,
                        share * gains[v.popcount(own[at] ^ codes[row])],
                        totals + 2 * BINS * min(photo, lists.last_photo),
                    )
                    row += 1


cdef inline vf32 overlaps(vf32 a, vf32 b, int kernel) noexcept nogil:
    if kernel == LINEAR:
        return a * b
    if kernel == INTERSECTION:
        return v.min_f32(a, b)
    return (a + a) * b / (a + b + v.splat_f32(TINY))


cdef inline void compare_rows(
    const float** rows, const float* other, int64_t n, int kernel, float* results
) noexcept nogil:
    cdef vf32 sums[ROWS_TOGETHER]
    cdef vf32 loaded
    cdef int64_t block, i
    cdef int r
    for r in range(ROWS_TOGETHER):
        sums[r] = v.splat_f32(0)
    for block in range(n // LANES32):
        loaded = v.load_f32(other + block * LANES32)
        for r in range(ROWS_TOGETHER):
            sums[r] += overlaps(v.load_f32(rows[r] + block * LANES32), loaded, kernel)
    for r in range(ROWS_TOGETHER):
        results[r] = v.sum_f32(sums[r])
        for i in range(n - n % LANES32, n):
            results[r] += overlap(rows[r][i], other[i], kernel)


def compare_histograms(a, b, int kernel, scores):
    """Fill the (len(a), len(b)) scores with the kernel, summed over the columns."""
    cdef int64_t count = len(a), others = len(b), n = a.shape[1], group, first, column
    cdef const float* left = f32_data(a)
    cdef const float* right = f32_data(b)
    cdef float* out = f32_data(scores)
    cdef const float* rows[ROWS_TOGETHER]
    cdef float results[ROWS_TOGETHER]
    cdef int r
    with nogil:
        for group in range((count + ROWS_TOGETHER - 1) // ROWS_TOGETHER):
            first = group * ROWS_TOGETHER
            for r in range(ROWS_TOGETHER):
                rows[r] = left + min(first + r, count - 1) * n
            for column in range(others):
                compare_rows(rows, right + column * n, n, kernel, results)
                for r in range(min(count - first, <int64_t>ROWS_TOGETHER)):
                    out[(first + r) * others + column] = results[r]
