# Searching, a row of patches at a time. Each stage runs along the whole row before the next, so
# that the processor can overlap the waits for memory.

cdef struct Row:  # an entry for each patch in a row of the tile
    int32_t* own  # its leaf; then the best slot there, as leaf * LEAF_SIZE + slot
    int32_t* ends  # of the run of leaves, while descending
    int32_t* helped  # the best slot in the leaf suggested from above, or -1
    int32_t* suggested  # the leaf for the patch below, or -1


cdef void _descend(const Tree* tree, const Describer* describer, Row row) noexcept nogil:
    cdef vi32 first, last, middle, split, pair, goes_left
    cdef vi32 stride = splat_i32(describer.stride)
    cdef int x, span = 1
    for x in range(describer.stride):
        row.own[x] = 0
        row.ends[x] = tree.leaf_count
    while span < tree.leaf_count:
        x = 0
        while x < describer.width:
            first = load_i32(row.own + x)
            last = load_i32(row.ends + x)
            middle = (first + last) >> 1
            split = gather_i32(tree.splits, middle)
            pair = gather_i32(describer.pairs + x, ((split & 15) >> 1) * stride + iota_i32())
            goes_left = less_i32(pair << ((~split & 1) << 4), split & -65536)
            store_i32(row.own + x, select_i32(goes_left, first, middle))
            store_i32(row.ends + x, select_i32(goes_left, middle, last))
            x += LANES32
        span *= 2


cdef inline vi32 _excluded(
    const Search* search, const Tree* tree, const int32_t* places, int x, int y
) noexcept nogil:
    cdef vi32 dx = abs_i32(load_i32(places) * splat_i32(tree.stride) - splat_i32(x))
    cdef vi32 dy = abs_i32(load_i32(places + LEAF_SIZE) - splat_i32(y))
    return at_most_i32(max_i32(dx, dy), splat_i32(search.exclusion))


cdef inline int32_t _scan_leaf(
    const Search* search, const Tree* tree, int64_t leaf, const vi16* query, int x, int y
) noexcept nogil:
    """Return `distance << 4 | slot` for the patch of a leaf with the nearest features."""
    cdef const int32_t* pairs = tree.leaves + leaf * PAIRS * LEAF_SIZE
    cdef vi32 total, best = splat_i32(INT32_MAX)
    cdef vi16 gaps
    cdef int slot = 0, pair
    while slot < LEAF_SIZE:
        total = splat_i32(0)
        for pair in range(PAIRS):
            gaps = <vi16>load_i32(pairs + pair * LEAF_SIZE + slot) - query[pair]
            total += dot2_i16(gaps, gaps)
        if search.exclusion >= 0:
            total |= _excluded(search, tree, tree.places + 2 * leaf * LEAF_SIZE + slot, x, y) & 0x7FFFFFF
        best = min_i32(best, (total << 4) | (iota_i32() + splat_i32(slot)))
        slot += LANES32
    return lowest_i32(best)


cdef inline const int32_t* _place(const Tree* tree, int64_t slot) noexcept nogil:
    """Points at a patch's column; its row is LEAF_SIZE further on."""
    return tree.places + slot + (slot & -LEAF_SIZE)


cdef void _scan_leaves(
    Search search, Tree tree, const Describer* describer, Row row, int left, int y
) noexcept nogil:
    cdef vi16 query[PAIRS]
    cdef int at, pair, own, other
    cdef int32_t own_key, other_key
    for at in range(describer.width):
        if not is_wanted(&search, left + at, y):
            row.own[at] = row.helped[at] = -1
            continue
        for pair in range(PAIRS):
            query[pair] = <vi16>splat_i32(describer.pairs[pair * describer.stride + at])
        own = row.own[at]
        other = row.suggested[at]
        if other < 0 or other == own:
            other = min(own ^ 1, tree.leaf_count - 1)
        own_key = _scan_leaf(&search, &tree, own, query, left + at, y)
        other_key = _scan_leaf(&search, &tree, other, query, left + at, y)
        own = own * LEAF_SIZE + (own_key & 15)
        other = other * LEAF_SIZE + (other_key & 15)
        row.own[at] = own if own_key < other_key else other
        row.helped[at] = other if own_key < other_key else own


cdef inline void _offer_slot(
    const Search* search, const Tree* tree, Patch* patch, int64_t slot
) noexcept nogil:
    cdef const int32_t* place = _place(tree, slot)
    cdef int64_t other
    if search.k == 1:
        offer_inside(search, patch, place[0] * tree.stride, place[LEAF_SIZE])
        return
    for other in range(slot & -LEAF_SIZE, (slot & -LEAF_SIZE) + LEAF_SIZE):
        place = _place(tree, other)
        offer_inside(search, patch, place[0] * tree.stride, place[LEAF_SIZE])


cdef void _compare(Search search, Tree tree, Row row, Box tile, int y, uint64_t seed) noexcept nogil:
    cdef uint64_t state = random_state(seed, 0, y * search.width + tile.left)
    cdef const int32_t* place
    cdef Patch patch
    cdef int at
    for at in range(tile.right - tile.left):
        row.suggested[at] = -1
        if row.own[at] < 0:
            continue
        place = _place(&tree, row.own[at])
        row.suggested[at] = tree.leaf_of[(place[LEAF_SIZE] + 1) * tree.columns + place[0]]
        patch = patch_at(&search, tile.left + at, y)
        offer_starts(&search, &patch)
        _offer_slot(&search, &tree, &patch, row.own[at])
        _offer_slot(&search, &tree, &patch, row.helped[at])
        if y > tile.top:
            propagate(&search, &patch, 0, -1)
        if at:
            propagate(&search, &patch, -1, 0)
        if not is_full(&search, &patch):
            fill_at_random(&search, &patch, &state)


def look_up(state, transform, scratch, patches, lines, uint64_t seed, tile):
    """Give each patch of a tile its first matches."""
    cdef Search search = as_search(state)
    cdef Tree tree = _as_tree(patches)
    cdef Box box = as_box(tile)
    cdef Describer describer = _as_describer(transform, scratch, &search, box.right - box.left)
    describer.image = search.source + box.left * search.pixel_bytes
    describer.image_stride = search.source_stride
    cdef Row row = Row(i32_data(lines[0]), i32_data(lines[1]), i32_data(lines[2]), i32_data(lines[3]))
    cdef int y
    with nogil:
        for y in range(box.top, box.bottom):
            _describe_row(&describer, y)
            _descend(&tree, &describer, row)
            _scan_leaves(search, tree, &describer, row, box.left, y)
            _compare(search, tree, row, box, y, seed)


cdef void _polish(Search search, Box tile, int step) noexcept nogil:
    cdef int row, column, x, y
    cdef Patch patch
    for row in range(tile.bottom - tile.top):
        y = tile.top + row if step > 0 else tile.bottom - 1 - row
        for column in range(tile.right - tile.left):
            x = tile.left + column if step > 0 else tile.right - 1 - column
            if is_wanted(&search, x, y):
                patch = patch_at(&search, x, y)
                if row:
                    propagate(&search, &patch, 0, -step)
                if column:
                    propagate(&search, &patch, -step, 0)


def polish(state, bint backwards, tile):
    """Let each patch of a tile try its neighbours' offsets."""
    cdef Search search = as_search(state)
    cdef Box box = as_box(tile)
    with nogil:
        _polish(search, box, -1 if backwards else 1)
