# Searching, a row of patches at a time. Each stage runs along the whole row before the next, so
# that the processor can overlap the waits for memory.

cdef struct Picks:  # for each patch of a row; a slot is leaf * LEAF_SIZE + its place in the leaf
    int32_t own[MOST_COLUMNS]  # the leaf that its features lead to
    int32_t ends[MOST_COLUMNS]  # of the run of leaves that starts there, while descending
    int32_t suggested[MOST_COLUMNS]  # the leaf of its match so far, or -1
    int32_t best[MOST_COLUMNS]  # the slot with the nearest features in those two
    int32_t second[MOST_COLUMNS]  # the nearest slot in the other


cdef void _descend(Tree tree, Features features, const Row* row, Picks* picks) noexcept nogil:
    cdef vi32 first, last, middle, split, pair, goes_left
    cdef vi32 stride = splat_i32(features.stride)
    cdef int block, at, span = 1
    for at in range(MOST_COLUMNS):
        picks.own[at] = 0
        picks.ends[at] = tree.leaf_count
    while span < tree.leaf_count:
        for block in range(row.block_count):
            at = row.blocks[block]
            first = load_i32(picks.own + at)
            last = load_i32(picks.ends + at)
            middle = (first + last) >> 1
            split = gather_i32(tree.splits, middle)
            pair = gather_i32(features.pairs + at, ((split & 15) >> 1) * stride + iota_i32())
            goes_left = less_i32(pair << ((~split & 1) << 4), split & -65536)
            store_i32(picks.own + at, select_i32(goes_left, first, middle))
            store_i32(picks.ends + at, select_i32(goes_left, middle, last))
        span *= 2


cdef inline const int32_t* _cell(Tree tree, int64_t slot) noexcept nogil:
    """Points at the column of the patch in a slot; its row is LEAF_SIZE further on."""
    return tree.places + slot + (slot & -LEAF_SIZE)


cdef inline vi32 _excluded(Tree tree, int64_t slot, int x, int y, int radius) noexcept nogil:
    cdef vi32 dx = load_i32(_cell(tree, slot)) * splat_i32(tree.stride) - splat_i32(x)
    cdef vi32 dy = load_i32(_cell(tree, slot) + LEAF_SIZE) - splat_i32(y)
    return at_most_i32(max_i32(abs_i32(dx), abs_i32(dy)), splat_i32(radius))


cdef inline int32_t _scan_leaf(
    Tree tree, int64_t leaf, const vi16* query, int x, int y, int exclusion
) noexcept nogil:
    """Return `distance << 4 | place` for the patch of a leaf with the nearest features."""
    cdef const int32_t* pairs = tree.leaves + leaf * PAIRS * LEAF_SIZE
    cdef vi32 total, best = splat_i32(INT32_MAX)
    cdef vi16 gaps
    cdef int at = 0, pair
    while at < LEAF_SIZE:
        total = splat_i32(0)
        for pair in range(PAIRS):
            gaps = <vi16>load_i32(pairs + pair * LEAF_SIZE + at) - query[pair]
            total += dot2_i16(gaps, gaps)
        if exclusion >= 0:
            total |= _excluded(tree, leaf * LEAF_SIZE + at, x, y, exclusion) & (INT32_MAX >> 4)
        best = min_i32(best, (total << 4) | (iota_i32() + splat_i32(at)))
        at += LANES32
    return lowest_i32(best)


cdef void _scan_leaves(
    Tree tree, Features features, const Row* row, Picks* picks, int exclusion
) noexcept nogil:
    cdef vi16 query[PAIRS]
    cdef int block, at, pair, own, other
    cdef int32_t own_key, other_key, swap
    for block in range(row.block_count):
        for at in range(row.blocks[block], row.blocks[block] + LANES32):
            for pair in range(PAIRS):
                query[pair] = <vi16>splat_i32(features.pairs[pair * features.stride + at])
            own = picks.own[at]
            other = picks.suggested[at]
            other = other if (other >= 0) & (other != own) else min(own ^ 1, tree.leaf_count - 1)
            own_key = _scan_leaf(tree, own, query, row.left + at, row.y, exclusion)
            other_key = _scan_leaf(tree, other, query, row.left + at, row.y, exclusion)
            own = own * LEAF_SIZE + (own_key & 15)
            other = other * LEAF_SIZE + (other_key & 15)
            swap = (own ^ other) & -<int32_t>(other_key < own_key)
            picks.best[at] = own ^ swap
            picks.second[at] = other ^ swap


cdef void _offer_slots(
    const Search* search, Tree tree, Row* row, const int32_t* slots, int turn
) noexcept nogil:
    """Offer each patch the one in its slot, or with a turn from 1 to 15, another in that leaf."""
    cdef const int32_t* cell
    cdef int block, at
    for block in range(row.block_count):
        for at in range(row.blocks[block], row.blocks[block] + LANES32):
            cell = _cell(tree, slots[at] ^ turn)
            row.dx[at] = cell[0] * tree.stride - row.left - at
            row.dy[at] = cell[LEAF_SIZE] - row.y
    offer_row(search, row, False)


cdef void _suggest_leaves(Search search, Tree tree, const Row* row, Picks* picks) noexcept nogil:
    """Find the leaf that holds each patch's match, or the nearest patch in a column of the tree."""
    cdef int64_t first = place(&search, row.left, row.y, 0), column, line
    cdef float per_column = <float>1 / tree.stride
    cdef int block, at
    for block in range(row.block_count):
        for at in range(row.blocks[block], row.blocks[block] + LANES32):
            column = <int>((row.left + at + search.dx[first + at] + tree.stride // 2) * per_column)
            line = min(row.y + search.dy[first + at], search.targets.bottom - 1)
            picks.suggested[at] = tree.leaf_of[line * tree.columns + min(column, tree.columns - 1)]


cdef void _search_tree(const Search* search, Tree tree, Features features, Row* row) noexcept nogil:
    cdef Picks picks
    cdef int turn
    _descend(tree, features, row, &picks)
    _suggest_leaves(search[0], tree, row, &picks)
    _scan_leaves(tree, features, row, &picks, search.exclusion)
    for turn in range(1 if search.k == 1 else LEAF_SIZE):
        _offer_slots(search, tree, row, picks.best, turn)
        _offer_slots(search, tree, row, picks.second, turn)


def sweep(state, patches, described, int round, float good, float poor, uint64_t seed, tile):
    """Run one round over a tile: downwards and rightwards, or in odd rounds the other way.

    Patches that cost no more than `good` are left alone. Those that cost more than `poor` look in
    the tree, if they are in the rows described: the tile's first, third and so on.
    """
    cdef Search search = as_search(state)
    cdef Tree tree = _as_tree(patches)
    cdef Features features = as_features(described)
    cdef const int32_t* first_pairs = features.pairs
    cdef Box box = as_box(tile)
    cdef int step = -1 if round & 1 else 1, done, y
    # The tree knows nothing of a search range, so a random search within it stands in.
    cdef int reach = 0 if state.problem.search_range is None else state.widest_search
    cdef uint64_t random
    cdef Row row
    with nogil:
        for done in range(box.bottom - box.top):
            y = box.top + done if step > 0 else box.bottom - 1 - done
            if not start_row(&search, &row, box, y, good):
                continue
            random = random_state(seed, round, y * search.stride + box.left)
            if round == 0:
                offer_starts(&search, &row)
            if round == 0 and reach:
                offer_no_offset(&search, &row)
            if done:
                propagate_from_row(&search, &row, y - step)
            if (y - box.top) & 1:
                search_around(&search, &row, 0, 1, &random)
            else:
                if start_row(&search, &row, box, y, poor):
                    features.pairs = first_pairs + (y - box.top) // 2 * PAIRS * features.stride
                    _search_tree(&search, tree, features, &row)
                start_row(&search, &row, box, y, good)
                if round:
                    search_around(&search, &row, 0, 1, &random)
            search_nearer(&search, &row, reach, &random)
            propagate_along(&search, &row, step)
            if round == 0:
                fill_row(&search, &row, &random)
