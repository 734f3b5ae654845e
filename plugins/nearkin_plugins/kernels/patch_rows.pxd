# Offers to a whole row of patches at once: one suggested offset for each.
#
# One by one, each comparison waits for memory and then for a hard-to-guess branch. Here vectors
# first weed out the offsets that are forbidden, already held or sure to lose, and the rest are
# compared in a loop without branches. A solver writes `Row.dx` and `Row.dy`, and calls `offer_row`.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd.random cimport random_bits
from nearkin.simd.vector cimport *
from nearkin_plugins.kernels.patch_distance cimport Layout, is_narrow, narrow_distance
from nearkin_plugins.kernels.patches cimport (
    Box, Search, compare, fill_at_random, is_allowed, offer, place, window_of, worst_cost
)


cdef enum:
    MOST_COLUMNS = 1024  # in a tile, as in patches.py
    _ROOM = 1024 + 16

cdef struct Row:  # Its arrays start at column `left`.
    int y
    int left
    int width
    int32_t dx[_ROOM]
    int32_t dy[_ROOM]
    int block_count
    int blocks[_ROOM]  # the starts of the vectors that hold a wanted patch
    int kept_count
    int kept[_ROOM]  # in rising order, the patches that took the last offer


cdef inline bint start_row(
    const Search* search, Row* row, Box tile, int y, float good
) noexcept nogil:
    """Turn to the vectors in a row of a tile that hold a cost over `good`; say if there are any."""
    cdef const float* costs = search.costs + place(search, tile.left, y, search.k - 1)
    cdef int at = 0
    cdef vi32 poor
    row.y = y
    row.left = tile.left
    row.width = tile.right - tile.left
    row.block_count = 0
    while at < row.width:
        row.blocks[row.block_count] = at
        poor = less_f32(splat_f32(good), load_f32(costs + at))
        # The lanes past the tile belong to another thread, so they must decide nothing.
        row.block_count += bits_i32(poor & less_i32(iota_i32(), splat_i32(row.width - at))) != 0
        at += LANES32
    return row.block_count > 0


cdef inline vi32 _columns(const Row* row, int at) noexcept nogil:
    return iota_i32() + splat_i32(row.left + at)


cdef inline vi32 _within(vi32 values, int low, int high) noexcept nogil:
    return at_most_i32(splat_i32(low), values) & less_i32(values, splat_i32(high))


cdef inline vi32 least_squares(vi32 a, vi32 b) noexcept nogil:
    """The least that two pairs of features were apart before rounding, squared."""
    cdef vi16 gaps = <vi16>sub_sat_u16(<vu16>abs_i16(<vi16>a - <vi16>b), splat_u16(1))
    return dot2_i16(gaps, gaps)


cdef inline vf32 _least_costs(
    const Search* search, int x, int y, vi32 to_x, vi32 to_y
) noexcept nogil:
    cdef int64_t near = search.source_features.stride, far = search.target_features.stride, pair
    cdef const int32_t* own = search.source_features.pairs + y * search.pairs * near + x
    cdef vi32 others = to_y * splat_i32(search.pairs * far) + to_x, total = splat_i32(0)
    for pair in range(search.pairs):
        total += least_squares(
            load_i32(own + pair * near),
            gather_i32(search.target_features.pairs + pair * far, others),
        )
    return to_f32(total) * splat_f32(search.feature_scale)


cdef inline uint64_t _promising(
    const Search* search, const Row* row, int at, bint prune
) noexcept nogil:
    """A bit for each offset in one vector that is worth comparing, if the target mask allows it."""
    cdef int x = row.left + at
    cdef int64_t best = place(search, x, row.y, 0)
    cdef vi32 dx = load_i32(row.dx + at), dy = load_i32(row.dy + at)
    cdef vi32 to_x = _columns(row, at) + dx, to_y = splat_i32(row.y) + dy
    cdef vf32 worst = load_f32(search.costs + place(search, x, row.y, search.k - 1))
    cdef vi32 held = equal_i32(dx, load_i32(search.dx + best))
    held &= equal_i32(dy, load_i32(search.dy + best))
    cdef vi32 good = less_i32(iota_i32(), splat_i32(row.width - at))
    good &= ~(held & less_f32(worst, splat_f32(INFINITY)))
    good &= _within(to_x, search.targets.left, search.targets.right)
    good &= _within(to_y, search.targets.top, search.targets.bottom)
    good &= at_most_i32(abs_i32(dx), splat_i32(search.range_x))
    good &= at_most_i32(abs_i32(dy), splat_i32(search.range_y))
    good &= less_i32(splat_i32(search.exclusion), max_i32(abs_i32(dx), abs_i32(dy)))
    cdef vf32 least = splat_f32(0)
    if prune:
        least = _least_costs(search, x, row.y, to_x & good, to_y & good)
    return bits_i32(good & less_f32(least, worst))


cdef inline int _shortlist(Search search, Row* row, bint prune) noexcept nogil:
    """List in `kept` the patches whose offers are worth comparing, and return how many."""
    cdef uint64_t words[16]  # a bit for each column
    cdef uint64_t bits
    cdef int count = 0, block, at, word
    memset(words, 0, sizeof(words))
    for block in range(row.block_count):
        at = row.blocks[block]
        words[at >> 6] |= _promising(&search, row, at, prune) << (at & 63)
    for word in range((row.width + 63) >> 6):
        bits = words[word]
        while bits:
            at = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            row.kept[count] = at
            count += is_allowed(&search, row.left + at + row.dx[at], row.y + row.dy[at])
    return count


cdef inline void _compare_narrow(Search search, Row* row, int count, int size) noexcept nogil:
    cdef Layout layout = search.layout
    cdef int64_t left = row.left * layout.pixel
    cdef const uint8_t* source = search.source + row.y * layout.source_stride + left
    cdef const uint8_t* target = search.target + row.y * layout.target_stride + left
    cdef int64_t first = place(&search, row.left, row.y, 0), at
    cdef int32_t costs[_ROOM]
    cdef int kept = 0, listed
    for listed in range(count):
        at = row.kept[listed]
        costs[at] = narrow_distance(
            layout,
            source + at * layout.pixel,
            target + row.dy[at] * layout.target_stride + (at + row.dx[at]) * layout.pixel,
            size,
        )
    for listed in range(count):
        at = row.kept[listed]
        row.kept[kept] = at
        kept += <float>costs[at] < search.costs[first + at]
    for listed in range(kept):
        at = row.kept[listed]
        search.costs[first + at] = costs[at]
        search.dx[first + at] = row.dx[at]
        search.dy[first + at] = row.dy[at]
    row.kept_count = kept


cdef inline void offer_row(const Search* search, Row* row, bint prune) noexcept nogil:
    """Consider each patch's offer. Pruning by features pays where most offers are poor."""
    cdef int count = _shortlist(search[0], row, prune and search.pairs), listed, at
    if search.k == 1 and is_narrow(search.layout):
        if search.layout.size == 7:  # A constant lets the compiler unroll the rows.
            _compare_narrow(search[0], row, count, 7)
        else:
            _compare_narrow(search[0], row, count, search.layout.size)
        return
    row.kept_count = 0
    for listed in range(count):
        at = row.kept[listed]
        row.kept[row.kept_count] = at
        row.kept_count += compare(search, row.left + at, row.y, row.dx[at], row.dy[at])


cdef inline void offer_no_offset(const Search* search, Row* row) noexcept nogil:
    memset(row.dx, 0, row.width * sizeof(int32_t))
    memset(row.dy, 0, row.width * sizeof(int32_t))
    offer_row(search, row, True)


cdef inline void offer_starts(const Search* search, Row* row) noexcept nogil:
    """Consider the problem's starting offsets, each moved into its window if it lies outside."""
    cdef const int32_t* start
    cdef Box window
    cdef int rank, at, x
    for rank in range(search.starts):
        for at in range(row.width):
            x = row.left + at
            window = window_of(search, x, row.y)
            start = search.start + row.y * search.start_stride
            start += 2 * (<int64_t>x * search.starts + rank)
            row.dx[at] = min(max(start[0], window.left - x), window.right - 1 - x)
            row.dy[at] = min(max(start[1], window.top - row.y), window.bottom - 1 - row.y)
        offer_row(search, row, False)


cdef inline void fill_row(const Search* search, Row* row, uint64_t* state) noexcept nogil:
    """Give each patch k matches, or all that there are."""
    cdef int x
    for x in range(row.left, row.left + row.width):
        if worst_cost(search, x, row.y) == INFINITY:
            fill_at_random(search, x, row.y, state)


cdef inline void propagate_from_row(const Search* search, Row* row, int y) noexcept nogil:
    """Consider the offsets of the patches in the same columns of row y."""
    cdef int rank
    for rank in range(search.k):
        memcpy(row.dx, search.dx + place(search, row.left, y, rank), row.width * sizeof(int32_t))
        memcpy(row.dy, search.dy + place(search, row.left, y, rank), row.width * sizeof(int32_t))
        offer_row(search, row, True)


cdef inline void propagate_along(const Search* search, Row* row, int step) noexcept nogil:
    """Pass each offset rightwards (step 1) or leftwards (-1), for as long as it is kept."""
    cdef int64_t first
    cdef int rank, listed, at, taken, reached, dx, dy
    cdef int to = step > 0, away = step < 0, end = row.width - 1 if step > 0 else 0
    for rank in range(search.k):
        first = place(search, row.left, row.y, rank)
        row.dx[row.width - 1 - end] = row.dy[row.width - 1 - end] = 1 << 29
        memcpy(row.dx + to, search.dx + first + away, (row.width - 1) * sizeof(int32_t))
        memcpy(row.dy + to, search.dy + first + away, (row.width - 1) * sizeof(int32_t))
        offer_row(search, row, True)
        reached = -MOST_COLUMNS
        for listed in range(row.kept_count):
            at = taken = row.kept[listed if step > 0 else row.kept_count - 1 - listed]
            if at * step <= reached:
                continue
            dx, dy = row.dx[taken], row.dy[taken]
            while at != end and offer(search, row.left + at + step, row.y, dx, dy):
                at += step
            reached = at * step


cdef inline vi32 _near(vi32 centres, int radius, vi32 low, vi32 high, vu32 bits) noexcept nogil:
    """Places from low to high, within the radius of the centres, chosen by 16 random bits."""
    low = max_i32(low, centres - splat_i32(radius))
    high = min_i32(high, centres + splat_i32(radius))
    cdef vf32 fractions = (to_f32(<vi32>bits) + splat_f32(0.5)) * splat_f32(1.0 / 65536)
    return low + truncate_f32(fractions * to_f32(high - low + 1))


cdef inline void search_around(
    const Search* search, Row* row, int rank, int radius, uint64_t* state
) noexcept nogil:
    """Consider one random place within the radius of each patch's match."""
    cdef Box window = window_of(search, 0, row.y), targets = search.targets
    cdef int64_t first = place(search, row.left, row.y, rank)
    cdef vu32 key = splat_u32(<uint32_t>random_bits(state)), bits
    cdef vi32 x, y = splat_i32(row.y), reach = splat_i32(search.range_x), low, high, centres
    cdef int block, at
    for block in range(row.block_count):
        at = row.blocks[block]
        x = _columns(row, at)
        bits = (<vu32>x + key) * splat_u32(0x9E3779B1U)
        bits = (bits ^ (bits >> 15)) * splat_u32(0x85EBCA6BU)
        bits ^= bits >> 16
        low = max_i32(splat_i32(targets.left), x - reach)
        high = min_i32(splat_i32(targets.right - 1), x + reach)
        centres = x + load_i32(search.dx + first + at)
        store_i32(row.dx + at, _near(centres, radius, low, high, bits >> 16) - x)
        low, high = splat_i32(window.top), splat_i32(window.bottom - 1)
        centres = y + load_i32(search.dy + first + at)
        store_i32(row.dy + at, _near(centres, radius, low, high, bits & 0xFFFF) - y)
    offer_row(search, row, True)


cdef inline void search_nearer(
    const Search* search, Row* row, int radius, uint64_t* state
) noexcept nogil:
    """Search around each match at a radius, then at half that, and so on down to one pixel."""
    cdef int rank
    while radius:
        for rank in range(search.k):
            search_around(search, row, rank, radius, state)
        radius >>= 1
