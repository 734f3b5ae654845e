# A PatchSearch as kernels see it, and the rules of its problem.
#
# A patch is named by its top-left corner. Each patch of the source keeps its k best matches, in
# order of squared cost. Solvers suggest offsets, one at a time with `offer` or for a whole row with
# patch_rows.pxd, and only those that the problem allows get in.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr

from nearkin.simd.buffers cimport any_data, f32_data, i32_data, u8_data
from nearkin.simd.random cimport random_below
from nearkin_plugins.kernels.patch_distance cimport Layout, distance


cdef enum:
    _RANDOM_TRIES = 8

cdef struct Box:  # without its right and bottom edges
    int left
    int top
    int right
    int bottom

cdef struct Features:  # see patch_features.py
    const int32_t* pairs
    int64_t stride

cdef struct Search:
    const uint8_t* source
    const uint8_t* target
    Layout layout
    const uint8_t* allowed
    const uint8_t* allowed_rows
    int64_t allowed_stride
    Box targets
    int range_x
    int range_y
    int exclusion  # -1 for none
    int pairs  # of features, or 0
    float feature_scale  # from their squared distance to a cost
    Features source_features
    Features target_features
    const int32_t* start
    int starts
    int64_t start_stride
    int k
    int64_t stride  # of the next three, which are (rows, k, stride)
    int32_t* dx
    int32_t* dy
    float* costs


cdef inline Box as_box(tile) except *:
    return Box(tile[0], tile[1], tile[2], tile[3])


cdef inline Features as_features(features) except *:
    return Features(i32_data(features), 0 if features is None else features.shape[2])


cdef inline Search as_search(state) except *:
    """Read a PatchSearch, which must outlive the result."""
    cdef Search search
    problem = state.problem
    search.source = <uint8_t*>any_data(state.source)
    search.target = <uint8_t*>any_data(state.target)
    search.layout.size = problem.patch_size
    search.layout.pixel = state.source.shape[2] * state.source.itemsize
    search.layout.source_stride = state.source.shape[1] * search.layout.pixel
    search.layout.target_stride = state.target.shape[1] * search.layout.pixel
    search.layout.row = search.layout.size * search.layout.pixel
    search.layout.is_float = state.source.itemsize == 4
    search.allowed = u8_data(problem.allowed)
    search.allowed_rows = u8_data(state.allowed_rows)
    search.allowed_stride = state.target.shape[1] - search.layout.size + 1
    search.targets = as_box(state.targets)
    search.range_x, search.range_y = problem.search_range or (1 << 29, 1 << 29)
    search.exclusion = -1 if problem.exclusion_radius is None else problem.exclusion_radius
    search.pairs = 0 if state.source_features is None else state.source_features.shape[1]
    search.feature_scale = state.feature_scale
    search.source_features = as_features(state.source_features)
    search.target_features = as_features(state.target_features)
    search.starts = 0 if problem.start is None else problem.start.shape[2]
    search.start_stride = 2 * search.starts * state.source.shape[1]
    search.start = i32_data(problem.start)
    if search.starts:
        search.start += search.layout.size // 2 * (search.start_stride + 2 * search.starts)
    search.k, search.stride = state.costs.shape[1:]
    search.dx = i32_data(state.dx)
    search.dy = i32_data(state.dy)
    search.costs = f32_data(state.costs)
    return search


cdef inline int64_t place(const Search* search, int x, int y, int rank) noexcept nogil:
    """Where one match of a patch is kept."""
    return (<int64_t>y * search.k + rank) * search.stride + x


cdef inline float worst_cost(const Search* search, int x, int y) noexcept nogil:
    """The cost to beat: infinite while the patch has room, and negative if it wants no match."""
    return search.costs[place(search, x, y, search.k - 1)]


cdef inline Box window_of(const Search* search, int x, int y) noexcept nogil:
    """Where the matches of a patch may lie."""
    return Box(
        max(search.targets.left, x - search.range_x),
        max(search.targets.top, y - search.range_y),
        min(search.targets.right, x + search.range_x + 1),
        min(search.targets.bottom, y + search.range_y + 1),
    )


cdef inline bint is_allowed(const Search* search, int x, int y) noexcept nogil:
    """Whether the target mask allows the patch at (x, y)."""
    return search.allowed == NULL or search.allowed[y * search.allowed_stride + x] != 0


cdef inline bint _is_excluded(const Search* search, int dx, int dy) noexcept nogil:
    return max(dx, -dx, dy, -dy) <= search.exclusion


cdef inline bint _holds(const Search* search, int x, int y, int dx, int dy) noexcept nogil:
    cdef int64_t at = place(search, x, y, 0), _rank
    for _rank in range(search.k):
        if (search.dx[at] ^ dx) | (search.dy[at] ^ dy) == 0:
            return search.costs[at] < INFINITY
        at += search.stride
    return False


cdef inline bint compare(const Search* search, int x, int y, int dx, int dy) noexcept nogil:
    """Keep an offset that is known to be allowed, if it is new and good enough; say if it was."""
    if _holds(search, x, y, dx, dy):
        return False
    cdef Layout layout = search.layout
    cdef int64_t first = place(search, x, y, 0), at = place(search, x, y, search.k - 1)
    cdef float cost = distance(
        layout,
        search.source + y * layout.source_stride + x * layout.pixel,
        search.target + (y + dy) * layout.target_stride + (x + dx) * layout.pixel,
        search.costs[at],
    )
    if not cost < search.costs[at]:
        return False
    while at > first and cost < search.costs[at - search.stride]:
        search.costs[at] = search.costs[at - search.stride]
        search.dx[at] = search.dx[at - search.stride]
        search.dy[at] = search.dy[at - search.stride]
        at -= search.stride
    search.costs[at] = cost
    search.dx[at] = dx
    search.dy[at] = dy
    return True


cdef inline bint offer(const Search* search, int x, int y, int dx, int dy) noexcept nogil:
    """Consider any offset for the patch at (x, y), and say if it was kept."""
    cdef Box window = window_of(search, x, y)
    return (
        worst_cost(search, x, y) > 0
        and window.left <= x + dx < window.right
        and window.top <= y + dy < window.bottom
        and not _is_excluded(search, dx, dy)
        and is_allowed(search, x + dx, y + dy)
        and compare(search, x, y, dx, dy)
    )


cdef inline void _fill_from_row(
    const Search* search, int x, int y, int column, int stop, int row
) noexcept nogil:
    cdef const uint8_t* allowed
    cdef const uint8_t* found
    while column < stop and worst_cost(search, x, y) == INFINITY:
        if search.allowed != NULL:
            allowed = search.allowed + row * search.allowed_stride
            found = <uint8_t*>memchr(allowed + column, 1, stop - column)
            if found == NULL:
                return
            column = found - allowed
        if _is_excluded(search, column - x, row - y):
            column = x + search.exclusion
        else:
            compare(search, x, y, column - x, row - y)
        column += 1


cdef inline void fill_at_random(const Search* search, int x, int y, uint64_t* state) noexcept nogil:
    """Give a patch k matches, or all that there are."""
    cdef Box window = window_of(search, x, y)
    cdef int column = 0, row = 0, _try
    if window.left >= window.right or window.top >= window.bottom:
        return
    for _try in range(_RANDOM_TRIES * search.k):
        if worst_cost(search, x, y) < INFINITY:
            return
        column = window.left + random_below(state, window.right - window.left)
        row = window.top + random_below(state, window.bottom - window.top)
        offer(search, x, y, column - x, row - y)
    # Allowed patches are rare, so walk the window from the last try.
    for _try in range(window.bottom - window.top):
        if worst_cost(search, x, y) < INFINITY:
            return
        if search.allowed == NULL or search.allowed_rows[row]:
            _fill_from_row(search, x, y, column, window.right, row)
            _fill_from_row(search, x, y, window.left, column, row)
        row = row + 1 if row + 1 < window.bottom else window.top
