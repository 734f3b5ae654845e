# TRW-S on a grid with truncated distances, one strip of rows to a lane; grid.py has the layout.
# The including file gives the type of the costs.

from libc.math cimport NAN, isnan
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from nearkin.simd.buffers cimport any_data, f64_data, i32_data
from nearkin.simd.vector cimport lowest_bit, prefetch
from nearkin_plugins.kernels.mrf.rows cimport lesser, lowest

cdef enum:
    LEFT = 0
    UP = 1
    RIGHT = 2
    DOWN = 3

cdef struct Strips:
    int64_t height
    int64_t width
    int64_t rows
    int64_t size
    int radius
    bint squared
    cost_t cap
    cost_t far
    cost_t* unary
    cost_t* weights
    cost_t* across
    cost_t* down
    cost_t* seams
    cost_t* labels
    cost_t* room

cdef struct Cell:
    cost_t* unary
    cost_t* weights
    cost_t* messages[4]
    cost_t* labels


cdef Strips _strips_of(grid) except *:
    cdef Strips strips
    strips.height, strips.width = grid.shape
    strips.rows = grid.rows
    strips.size = grid.label_count * LANES
    strips.radius = grid.radius
    strips.squared = grid.squared
    strips.cap = grid.cap
    strips.far = grid.far
    strips.unary = <cost_t*>any_data(grid.unary)
    strips.weights = <cost_t*>any_data(grid.weights)
    strips.across = <cost_t*>any_data(grid.across)
    strips.down = <cost_t*>any_data(grid.down)
    strips.seams = <cost_t*>any_data(grid.seams)
    strips.labels = <cost_t*>any_data(grid.chosen) + (strips.rows + 1) * LANES
    strips.room = <cost_t*>any_data(grid.room)
    return strips


cdef inline Cell _cell(Strips* strips, int64_t step, int64_t row) noexcept nogil:
    cdef int64_t at = step * strips.rows + row, size = strips.size
    cdef cost_t* seam = strips.seams + step * (size + LANES)
    cdef Cell cell
    cell.unary = strips.unary + at * size
    cell.weights = strips.weights + at * 4 * LANES
    cell.labels = strips.labels + at * LANES
    cell.messages[LEFT] = strips.across + at * size
    cell.messages[RIGHT] = strips.across + (at + strips.rows) * size
    cell.messages[UP] = strips.down + at * size if row else seam
    if row + 1 < strips.rows:
        cell.messages[DOWN] = strips.down + (at + 1) * size
    else:
        cell.messages[DOWN] = seam + size + LANES + 1
    return cell


def lanes():
    return LANES


# ---- Into the layout and out of it ----

cdef inline int32_t _whole_at(const void* unary, char code, int64_t at) noexcept nogil:
    if code == b"B":
        return (<const uint8_t*>unary)[at]
    return (<const int16_t*>unary)[at] if code == b"h" else (<const int32_t*>unary)[at]


cdef inline double _scale_whole(
    const void* unary, char code, int64_t start, int count, double scale, double ceiling,
    cost_t* out
) noexcept nogil:
    """Scale one site's costs, less the least, which is returned."""
    cdef int32_t low = _whole_at(unary, code, start)
    cdef float excess, factor = scale, most = ceiling
    cdef int at
    for at in range(count):
        low = min(low, _whole_at(unary, code, start + at))
    for at in range(count):
        excess = <float>(<uint32_t>_whole_at(unary, code, start + at) - <uint32_t>low) * factor
        out[at] = <cost_t>(excess if excess < most else most)
    return low


cdef inline double _scale_real(
    const void* unary, char code, int64_t start, int count, double scale, double ceiling,
    int grain, double* row, cost_t* out
) noexcept nogil:
    """The same for floats. In fixed point, NaN tells that a cost is no multiple of `grain`."""
    cdef int at, strays = 0
    for at in range(count):
        row[at] = (<float*>unary)[start + at] if code == b"f" else (<double*>unary)[start + at]
    cdef double cost, low = lowest(row, count)
    for at in range(count):
        cost = lesser((row[at] - low) * scale, ceiling)
        out[at] = <cost_t>cost
        if IS_WHOLE:
            strays |= <int>cost & -grain != cost
    return NAN if strays else low


cdef inline void _turn_block(
    const cost_t* tile, int64_t stride, int count, cost_t* out
) noexcept nogil:
    """From a row of labels for each lane, to a vector for each of the first `count` labels."""
    cdef costs_t rows[LANES]
    cdef costs_t zipped[LANES]
    cdef int row, _
    for row in range(<int>LANES):
        rows[row] = load(tile + row * stride)
    for _ in range(lowest_bit(LANES)):
        for row in range(LANES // 2):
            zipped[2 * row] = zip_low(rows[row], rows[row + LANES // 2])
            zipped[2 * row + 1] = zip_high(rows[row], rows[row + LANES // 2])
        for row in range(<int>LANES):
            rows[row] = zipped[row]
    for row in range(count):
        store(out + row * LANES, rows[row])


cdef inline double _pack_weights(
    Strips* strips, const double* across, const double* down, int64_t x, int64_t y, cost_t* out
) noexcept nogil:
    """Fill one lane with a site's weights, and return the most that its edges can cost."""
    cdef int64_t width = strips.width, side
    cdef double weights[4]
    cdef double most = 0
    weights[LEFT] = across[y * (width - 1) + x - 1] if x else 0
    weights[RIGHT] = across[y * (width - 1) + x] if x + 1 < width else 0
    weights[UP] = down[(y - 1) * width + x] if y else 0
    weights[DOWN] = down[y * width + x] if y + 1 < strips.height else 0
    for side in range(4):
        out[side * LANES] = <cost_t>weights[side]
        most += weights[side] * strips.cap
    return most


def pack(grid, unary, across, down, double scale, int grain, int64_t first, int64_t last):
    """Fill some steps with the scaled costs, each site's least taken off.

    Return the sum of those least costs, or None if a cost is no multiple of `grain`.
    A label that costs more than all its site's edges can is never chosen, so it is capped there.
    """
    cdef Strips strips = _strips_of(grid)
    cdef const char* source = <const char*>any_data(unary)
    cdef double* horizontal = f64_data(across)
    cdef double* vertical = f64_data(down)
    cdef double* costs = f64_data(grid.row)
    cdef cost_t* tile = <cost_t*>any_data(grid.tile)
    cdef char code = ord(unary.dtype.char)
    cdef int count = grid.label_count
    cdef int64_t at, lane, x, y, start, block, stride = grid.tile.shape[1], size = unary.itemsize
    cdef double floor = 0, ceiling
    cdef cost_t* out
    cdef Cell cell
    with nogil:
        for at in range(first * strips.rows, last * strips.rows):
            cell = _cell(&strips, at // strips.rows, at % strips.rows)
            for lane in range(LANES):
                x = at // strips.rows - lane
                y = lane * strips.rows + at % strips.rows
                out = tile + lane * stride
                if not (0 <= x < strips.width and y < strips.height):
                    memset(out, 0, stride * sizeof(cost_t))
                    continue
                ceiling = _pack_weights(&strips, horizontal, vertical, x, y, cell.weights + lane)
                ceiling += grain
                start = (y * strips.width + x) * count
                # Too many rows are read at once for the processor to foresee.
                for block in range((count * size + 63) // 64):
                    prefetch(source + (start + count) * size + 64 * block + 63)
                if code == b"B":
                    floor += _scale_whole(source, b"B", start, count, scale, ceiling, out)
                elif code == b"h":
                    floor += _scale_whole(source, b"h", start, count, scale, ceiling, out)
                elif code == b"i":
                    floor += _scale_whole(source, b"i", start, count, scale, ceiling, out)
                else:
                    floor += _scale_real(
                        source, code, start, count, scale, ceiling, grain, costs, out
                    )
            for block in range(stride // LANES):
                _turn_block(
                    tile + block * LANES, stride, min(count - block * LANES, LANES),
                    cell.unary + block * LANES * LANES
                )
            if isnan(floor):
                break
    return None if isnan(floor) else floor


def unpack(grid, labels):
    cdef Strips strips = _strips_of(grid)
    cdef int32_t* label = i32_data(labels)
    cdef int64_t x, y, lane
    cdef cost_t* source
    with nogil:
        for y in range(strips.height):
            lane = y // strips.rows
            source = _cell(&strips, lane, y % strips.rows).labels + lane
            for x in range(strips.width):
                label[y * strips.width + x] = <int32_t>source[x * strips.rows * LANES]


# ---- Sweeps ----

cdef inline costs_t _belief(Cell* cell, int64_t at) noexcept nogil:
    return (
        load(cell.unary + at)
        + (load(cell.messages[LEFT] + at) + load(cell.messages[RIGHT] + at))
        + (load(cell.messages[UP] + at) + load(cell.messages[DOWN] + at))
    )


cdef inline costs_t _send_linear(
    Strips* strips, Cell cell, int side, costs_t share, bint halves
) noexcept nogil:
    """Send along `side` and the side after it. Return what normalising took off."""
    cdef cost_t* a = cell.messages[side]
    cdef cost_t* b = cell.messages[side + 1]
    cdef costs_t step_a = load(cell.weights + side * LANES)
    cdef costs_t step_b = load(cell.weights + (side + 1) * LANES)
    cdef costs_t cap_a = step_a * splat(strips.cap), cap_b = step_b * splat(strips.cap)
    cdef costs_t far = splat(strips.far), belief, sent
    cdef costs_t run_a = far, run_b = far, low_a = far, low_b = far
    cdef int64_t at = 0, size = strips.size
    while at < size:
        belief = _belief(&cell, at)
        sent = part(belief, share)
        run_a = minimum(sent - load(a + at), run_a + step_a)
        run_b = minimum((belief - sent if halves else sent) - load(b + at), run_b + step_b)
        low_a = minimum(low_a, run_a)
        low_b = minimum(low_b, run_b)
        store(a + at, run_a)
        store(b + at, run_b)
        at += LANES
    while at:
        at -= LANES
        run_a = minimum(load(a + at), run_a + step_a)
        run_b = minimum(load(b + at), run_b + step_b)
        store(a + at, minimum(run_a - low_a, cap_a))
        store(b + at, minimum(run_b - low_b, cap_b))
    return low_a + low_b


cdef inline void _spread_squared(
    Strips* strips, const cost_t* cavity, costs_t low, costs_t weight, cost_t* out
) noexcept nogil:
    cdef costs_t ceiling = low + weight * splat(strips.cap), best, cost, rise
    cdef int64_t at = 0, size = strips.size, reach = strips.radius * LANES, gap
    while at < size:
        best = minimum(load(cavity + at), ceiling)
        cost = weight
        rise = weight
        gap = LANES
        while gap <= reach:
            best = minimum(best, minimum(load(cavity + at - gap), load(cavity + at + gap)) + cost)
            rise = rise + weight + weight
            cost = cost + rise
            gap += LANES
        store(out + at, best - low)
        at += LANES


cdef inline costs_t _send_squared(
    Strips* strips, Cell cell, int side, costs_t share, bint halves
) noexcept nogil:
    """As _send_linear. The room holds two cavities, between margins of `far`."""
    cdef int64_t at = 0, size = strips.size, margin = strips.radius * LANES
    cdef cost_t* a = strips.room + margin
    cdef cost_t* b = a + size + margin
    cdef costs_t low_a = splat(strips.far), low_b = low_a, belief, sent, cavity
    while at < size:
        belief = _belief(&cell, at)
        sent = part(belief, share)
        cavity = sent - load(cell.messages[side] + at)
        low_a = minimum(low_a, cavity)
        store(a + at, cavity)
        cavity = (belief - sent if halves else sent) - load(cell.messages[side + 1] + at)
        low_b = minimum(low_b, cavity)
        store(b + at, cavity)
        at += LANES
    _spread_squared(strips, a, low_a, load(cell.weights + side * LANES), cell.messages[side])
    side += 1
    _spread_squared(strips, b, low_b, load(cell.weights + side * LANES), cell.messages[side])
    return low_a + low_b


cdef inline costs_t _apart(Strips* strips, costs_t difference) noexcept nogil:
    cdef costs_t distance = absolute(difference)
    if strips.squared:
        distance = minimum(distance, splat(strips.radius + 1))
        distance = distance * distance
    return minimum(distance, splat(strips.cap))


cdef inline costs_t _decode(Strips strips, Cell cell, int64_t row) noexcept nogil:
    """Label a cell given those left of it and above. Return its cost, with those two edges'."""
    cdef costs_t left = load(cell.labels - strips.rows * LANES)
    cdef costs_t above = load(cell.labels - LANES - (row == 0))
    cdef costs_t to_left = load(cell.weights + LEFT * LANES)
    cdef costs_t to_above = load(cell.weights + UP * LANES)
    cdef costs_t label = splat(0), chosen = label, paid = label, best = splat(strips.far)
    cdef costs_t cost, prospect
    cdef int64_t at = 0
    while at < strips.size:
        cost = load(cell.unary + at) + to_left * _apart(&strips, label - left)
        cost = cost + to_above * _apart(&strips, label - above)
        prospect = cost + load(cell.messages[RIGHT] + at) + load(cell.messages[DOWN] + at)
        chosen = where_less(prospect, best, label, chosen)
        paid = where_less(prospect, best, cost, paid)
        best = minimum(prospect, best)
        label = label + splat(1)
        at += LANES
    store(cell.labels, chosen)
    return paid


def decode(grid, int64_t first, int64_t last):
    """Label some steps, after a backward sweep, and return their energy."""
    cdef Strips strips = _strips_of(grid)
    cdef int64_t step, row
    cdef double energy = 0
    with nogil:
        for step in range(first, last):
            for row in range(strips.rows):
                energy += total(_decode(strips, _cell(&strips, step, row), row))
    return energy


cdef inline costs_t _send(
    Strips* strips, Cell cell, int side, costs_t share, bint halves
) noexcept nogil:
    if strips.squared:
        return _send_squared(strips, cell, side, share, halves)
    return _send_linear(strips, cell, side, share, halves)


def forward(grid, double share, int64_t first, int64_t last):
    """Sweep some steps from left to right."""
    cdef Strips strips = _strips_of(grid)
    cdef costs_t fraction = fraction_of(share)
    cdef int64_t step, row
    with nogil:
        for step in range(first, last):
            for row in range(strips.rows):
                _send(&strips, _cell(&strips, step, row), RIGHT, fraction, share == 0.5)


def backward(grid, double share, int64_t first, int64_t last):
    """Sweep some steps from right to left. At a share of 0.5, return their part of the bound."""
    cdef Strips strips = _strips_of(grid)
    cdef costs_t fraction = fraction_of(share)
    cdef int64_t step, row
    cdef double bound = 0
    with nogil:
        for step in range(last - 1, first - 1, -1):
            for row in range(strips.rows - 1, -1, -1):
                bound += total(
                    _send(&strips, _cell(&strips, step, row), LEFT, fraction, share == 0.5)
                )
    return bound
