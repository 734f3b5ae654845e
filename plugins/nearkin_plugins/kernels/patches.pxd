# The patch distance, and the rules of a patch problem, for any solver's kernels.
#
# A patch is named by its top-left corner. Each patch of the source keeps its k best matches in
# order of squared cost; `offer` is the one way in, so no solver can break a rule.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr

from nearkin.simd.buffers cimport any_data, f32_data, i32_data, u8_data
from nearkin.simd.random cimport random_below
from nearkin.simd.vector cimport (
    LANES8, LANES16, dot2_i16, iota_i8, iota_i16, less_i16, less_u8, load_f32, load_u8,
    load_u8_i16, splat_f32, splat_i16, splat_i32, splat_u8, sub_sat_u8, sum_f32, sum_i32, vf32,
    vi16, vi32, vu8, vu16
)


cdef enum:
    _RANDOM_TRIES = 8

cdef struct Offset:
    int32_t dx
    int32_t dy

cdef struct Box:  # without its right and bottom edges
    int left
    int top
    int right
    int bottom

cdef struct Search:
    const uint8_t* source
    const uint8_t* target
    int64_t source_stride  # in bytes, like the next three
    int64_t target_stride
    int64_t pixel_bytes
    int64_t row_bytes  # of a patch
    int size
    bint is_float
    bint is_common  # 7 x 7 bytes, up to 4 channels
    const uint8_t* wanted
    const uint8_t* allowed
    const uint8_t* allowed_rows
    int64_t wanted_stride
    int64_t allowed_stride
    Box targets
    int range_x
    int range_y
    int exclusion
    int k
    int starts
    int64_t width  # of the next three, in pixels
    const Offset* start
    Offset* offsets
    float* costs

cdef struct Patch:  # one patch of the source
    int x
    int y
    const uint8_t* pixels
    Box window  # where its matches may lie
    Offset* offsets
    float* costs


cdef inline Box as_box(tile) except *:
    return Box(tile[0], tile[1], tile[2], tile[3])


cdef inline Search as_search(state) except *:
    """Read a PatchSearch, which must outlive the result."""
    cdef Search search
    problem = state.problem
    search.source = <uint8_t*>any_data(state.source)
    search.target = <uint8_t*>any_data(state.target)
    search.size = problem.patch_size
    search.width = state.source.shape[1]
    search.pixel_bytes = state.source.shape[2] * state.source.itemsize
    search.source_stride = search.width * search.pixel_bytes
    search.target_stride = state.target.shape[1] * search.pixel_bytes
    search.row_bytes = search.size * search.pixel_bytes
    search.is_float = state.source.itemsize == 4
    search.is_common = search.size == 7 and search.pixel_bytes <= 4 and not search.is_float
    search.wanted = u8_data(state.wanted)
    search.allowed = u8_data(state.allowed)
    search.allowed_rows = u8_data(state.allowed_rows)
    search.wanted_stride = search.width - search.size + 1
    search.allowed_stride = state.target.shape[1] - search.size + 1
    search.targets = as_box(state.targets)
    search.range_x, search.range_y = problem.search_range or (1 << 29, 1 << 29)
    search.exclusion = -1 if problem.exclusion_radius is None else problem.exclusion_radius
    search.k = state.costs.shape[2]
    search.starts = 0 if problem.start is None else problem.start.shape[2]
    cdef int64_t centre = search.size // 2 * (search.width + 1)
    search.start = <Offset*>i32_data(problem.start) + centre * search.starts
    search.offsets = <Offset*>i32_data(state.offsets) + centre * search.k
    search.costs = f32_data(state.costs) + centre * search.k
    return search


cdef inline vu8 _first_bytes(int64_t count) noexcept nogil:
    return <vu8>less_u8(<vu8>iota_i8(), splat_u8(count))


cdef inline vi32 _squares(const uint8_t* a, const uint8_t* b, vu8 mask) noexcept nogil:
    cdef vu8 x = load_u8(a), y = load_u8(b)
    cdef vu16 gaps = <vu16>((sub_sat_u8(x, y) | sub_sat_u8(y, x)) & mask)
    cdef vi16 even = <vi16>(gaps & 255), odd = <vi16>(gaps >> 8)
    return dot2_i16(even, even) + dot2_i16(odd, odd)


cdef inline float _short_rows(
    const Search* search, const uint8_t* a, const uint8_t* b, int rows
) noexcept nogil:
    """The distance where a row has at most 32 bytes and fits one vector."""
    cdef vi32 total = splat_i32(0)
    cdef vi16 gaps
    cdef int row
    for row in range(rows):
        if LANES16 >= 32:
            gaps = load_u8_i16(a) - load_u8_i16(b)
            total += dot2_i16(gaps, gaps & less_i16(iota_i16(), splat_i16(search.row_bytes)))
        else:
            total += _squares(a, b, _first_bytes(search.row_bytes))
        a += search.source_stride
        b += search.target_stride
    return sum_i32(total)


cdef inline float _any_rows(
    const Search* search, const uint8_t* a, const uint8_t* b, float bound
) noexcept nogil:
    cdef int64_t whole = (search.row_bytes - 1) // LANES8 * LANES8, at
    cdef vu8 tail = _first_bytes(search.row_bytes - whole)
    cdef vi32 total = splat_i32(0)
    cdef vf32 even = splat_f32(0), odd = even, gaps
    cdef int row
    for row in range(search.size):
        at = 0
        if search.is_float:
            while at < whole:
                gaps = load_f32(<float*>(a + at)) - load_f32(<float*>(b + at))
                even, odd = odd, even + gaps * gaps
                at += LANES8
            gaps = <vf32>(<vu8>(load_f32(<float*>(a + at)) - load_f32(<float*>(b + at))) & tail)
            even, odd = odd, even + gaps * gaps
        else:
            while at < whole:
                total += _squares(a + at, b + at, splat_u8(255))
                at += LANES8
            total += _squares(a + at, b + at, tail)
        if whole >= 64 and row & 1 and sum_f32(even + odd) + sum_i32(total) > bound:
            return INFINITY
        a += search.source_stride
        b += search.target_stride
    return sum_f32(even + odd) if search.is_float else sum_i32(total)


cdef inline float distance(const Search* search, const Patch* patch, int x, int y) noexcept nogil:
    """The squared distance to the target's patch at (x, y); perhaps infinity if it is no use."""
    cdef const uint8_t* other = search.target + y * search.target_stride + x * search.pixel_bytes
    if LANES8 >= 32 and search.is_common:
        return _short_rows(search, patch.pixels, other, 7)
    return _any_rows(search, patch.pixels, other, patch.costs[search.k - 1])


cdef inline bint is_wanted(const Search* search, int x, int y) noexcept nogil:
    return search.wanted == NULL or search.wanted[y * search.wanted_stride + x]


cdef inline Patch patch_at(const Search* search, int x, int y) noexcept nogil:
    cdef Patch patch
    patch.x = x
    patch.y = y
    patch.pixels = search.source + y * search.source_stride + x * search.pixel_bytes
    patch.window.left = max(search.targets.left, x - search.range_x)
    patch.window.top = max(search.targets.top, y - search.range_y)
    patch.window.right = min(search.targets.right, x + search.range_x + 1)
    patch.window.bottom = min(search.targets.bottom, y + search.range_y + 1)
    patch.offsets = search.offsets + (y * search.width + x) * search.k
    patch.costs = search.costs + (y * search.width + x) * search.k
    return patch


cdef inline bint is_empty(Box box) noexcept nogil:
    return box.left >= box.right or box.top >= box.bottom


cdef inline bint is_full(const Search* search, const Patch* patch) noexcept nogil:
    return patch.costs[search.k - 1] < INFINITY


cdef inline bint _holds(const Search* search, const Patch* patch, Offset offset) noexcept nogil:
    cdef int at
    for at in range(search.k):
        if (patch.offsets[at].dx ^ offset.dx) | (patch.offsets[at].dy ^ offset.dy) == 0:
            return patch.costs[at] < INFINITY
    return False


cdef inline void offer_inside(const Search* search, Patch* patch, int x, int y) noexcept nogil:
    """Consider the target's patch at (x, y), which is known to be in the window."""
    cdef Offset offset = Offset(x - patch.x, y - patch.y)
    if search.allowed != NULL and not search.allowed[y * search.allowed_stride + x]:
        return
    if search.exclusion >= 0 and is_excluded(search, offset.dx, offset.dy):
        return
    cdef float cost = distance(search, patch, x, y)
    cdef int at = search.k - 1
    if not cost < patch.costs[at] or (at and _holds(search, patch, offset)):
        return
    while at and cost < patch.costs[at - 1]:
        patch.costs[at] = patch.costs[at - 1]
        patch.offsets[at] = patch.offsets[at - 1]
        at -= 1
    patch.costs[at] = cost
    patch.offsets[at] = offset


cdef inline bint is_excluded(const Search* search, int dx, int dy) noexcept nogil:
    return max(dx, -dx, dy, -dy) <= search.exclusion


cdef inline void offer(const Search* search, Patch* patch, Offset offset) noexcept nogil:
    """Consider any offset."""
    cdef int x = patch.x + offset.dx, y = patch.y + offset.dy
    if patch.window.left <= x < patch.window.right and patch.window.top <= y < patch.window.bottom:
        if not _holds(search, patch, offset):
            offer_inside(search, patch, x, y)


cdef inline void propagate(const Search* search, Patch* patch, int dx, int dy) noexcept nogil:
    """Consider the offsets of the neighbour at (dx, dy) from this patch."""
    cdef int64_t neighbour = (dy * search.width + dx) * search.k, at
    for at in range(neighbour, neighbour + search.k):
        if patch.costs[at] < INFINITY:
            offer(search, patch, patch.offsets[at])


cdef inline void offer_starts(const Search* search, Patch* patch) noexcept nogil:
    """Consider the problem's starting offsets, each moved into the window if it lies outside."""
    cdef const Offset* start = search.start + (patch.y * search.width + patch.x) * search.starts
    cdef int at, x, y
    for at in range(search.starts):
        x = min(max(patch.x + start[at].dx, patch.window.left), patch.window.right - 1)
        y = min(max(patch.y + start[at].dy, patch.window.top), patch.window.bottom - 1)
        offer(search, patch, Offset(x - patch.x, y - patch.y))


cdef inline void _fill_from_row(
    const Search* search, Patch* patch, int x, int stop, int y
) noexcept nogil:
    cdef const uint8_t* row = search.allowed + y * search.allowed_stride
    cdef const uint8_t* found
    while x < stop and not is_full(search, patch):
        if search.allowed != NULL:
            found = <uint8_t*>memchr(row + x, 1, stop - x)
            if found == NULL:
                return
            x = found - row
        if is_excluded(search, x - patch.x, y - patch.y):
            x = patch.x + search.exclusion
        else:
            offer_inside(search, patch, x, y)
        x += 1


cdef inline void fill_at_random(const Search* search, Patch* patch, uint64_t* state) noexcept nogil:
    """Give the patch k matches, or all that there are."""
    cdef Box window = patch.window
    cdef int x = 0, y = 0, _try, _row
    if is_empty(window):
        return
    for _try in range(_RANDOM_TRIES * search.k):
        if is_full(search, patch):
            return
        x = window.left + random_below(state, window.right - window.left)
        y = window.top + random_below(state, window.bottom - window.top)
        offer_inside(search, patch, x, y)
    # Allowed patches are rare, so walk the window from the last try.
    for _row in range(window.bottom - window.top):
        if is_full(search, patch):
            return
        if search.allowed == NULL or search.allowed_rows[y]:
            _fill_from_row(search, patch, x, window.right, y)
            _fill_from_row(search, patch, window.left, x, y)
        y = y + 1 if y + 1 < window.bottom else window.top
