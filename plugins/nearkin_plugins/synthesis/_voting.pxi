# Votes on a band of a canvas's rows. Each patch adds its weighted pixels to `sums`, and its weight
# to `totals` at its left edge alone; `count` spreads those along the rows at the end.

cdef struct Tally:
    int64_t top
    int64_t bottom
    int64_t height  # of the canvas
    int64_t width
    int64_t channels
    int64_t size  # of a patch
    const float* taper  # (size,)
    const float* row_taper  # for each value in a row of a patch, then zeros
    float* sums
    int64_t stride
    float* totals  # (rows, size + width), with the first `size` columns left at zero

cdef struct Ballot:
    int64_t height  # of the image
    int64_t width
    const int32_t* offsets
    const float* weights
    int64_t rows  # of the field
    int64_t columns
    int64_t shift_x
    int64_t shift_y
    bint backward


cdef Tally _as_tally(tally) except *:
    height, width, channels = tally.shape
    return Tally(
        tally.top, tally.top + len(tally.sums), height, width, channels, len(tally.taper),
        f32_data(tally.taper), f32_data(tally.row_taper), f32_data(tally.sums),
        tally.sums.shape[1], f32_data(tally.totals),
    )


cdef inline vf32 _load(const value* values) noexcept nogil:
    if value is float:
        return load_f32(values)
    else:
        return to_f32(load_u8_i32(values))


cdef inline void _add_patch(
    Tally tally, const value* patch, int64_t stride, int64_t x, int64_t y, float weight,
    bint has_slack,
) noexcept nogil:
    cdef int64_t length = tally.size * tally.channels, row, at
    cdef const value* values
    cdef float* sums
    cdef float share
    cdef vf32 shares
    for row in range(max(tally.top - y, 0), min(tally.bottom - y, tally.size)):
        share = weight * tally.taper[row]
        tally.totals[(y + row - tally.top) * (tally.size + tally.width) + tally.size + x] += share
        sums = tally.sums + (y + row - tally.top) * tally.stride + x * tally.channels
        values = patch + row * stride
        at = 0
        while has_slack and at < length:
            shares = splat_f32(share) * load_f32(tally.row_taper + at)
            store_f32(sums + at, load_f32(sums + at) + shares * _load(values + at))
            at += LANES32
        while at < length:
            sums[at] += share * tally.row_taper[at] * values[at]
            at += 1


cdef inline void _cast_one(
    Tally tally, Ballot ballot, const value* image, int64_t x, int64_t y
) noexcept nogil:
    """Add the vote of the field's patch with its top-left corner at (x, y)."""
    cdef int64_t centre = (y + tally.size // 2) * ballot.columns + x + tally.size // 2
    if not ballot.weights[centre] > 0:
        return
    cdef int64_t from_x = x + ballot.offsets[2 * centre] + ballot.shift_x
    cdef int64_t from_y = y + ballot.offsets[2 * centre + 1] + ballot.shift_y
    if ballot.backward:
        x, y, from_x, from_y = from_x, from_y, x, y
    if y >= tally.bottom or y + tally.size <= tally.top or min(x, y, from_x, from_y) < 0:
        return
    if max(x - tally.width, y - tally.height) > -tally.size:
        return
    if max(from_x - ballot.width, from_y - ballot.height) > -tally.size:
        return
    cdef int64_t stride = ballot.width * tally.channels
    cdef int64_t first = from_y * stride + from_x * tally.channels
    cdef int64_t end = first + (tally.size - 1) * stride + tally.size * tally.channels
    _add_patch(
        tally, image + first, stride, x, y, ballot.weights[centre],
        end + 16 <= ballot.height * stride,
    )


cdef void _cast(Tally tally, Ballot ballot, const value* image) noexcept nogil:
    # A load that overlaps a recent store stalls, so patches in turn are kept apart.
    cdef int64_t step = tally.size + (16 + tally.channels - 1) // tally.channels
    cdef int64_t top = 0, bottom = ballot.rows - tally.size + 1, x, y, phase
    if not ballot.backward:
        top = max(top, tally.top - tally.size + 1)
        bottom = min(bottom, tally.bottom)
    for y in range(top, bottom):
        for phase in range(step):
            x = phase
            while x <= ballot.columns - tally.size:
                _cast_one(tally, ballot, image, x, y)
                x += step


def cast(band, votes):
    """Add to a tally the votes of the patches that lie whole in both the canvas and the image."""
    cdef Tally tally = _as_tally(band)
    cdef Ballot ballot
    ballot.height, ballot.width = votes.image.shape[:2]
    ballot.rows, ballot.columns = votes.weights.shape
    ballot.offsets = i32_data(votes.offsets)
    ballot.weights = f32_data(votes.weights)
    ballot.shift_x, ballot.shift_y = votes.shift
    ballot.backward = votes.backward
    cdef const void* image = any_data(votes.image)
    cdef bint is_float = votes.image.itemsize == 4
    with nogil:
        if is_float:
            _cast(tally, ballot, <const float*>image)
        else:
            _cast(tally, ballot, <const uint8_t*>image)


cdef inline void _count_row(
    Tally tally, int64_t row, const uint8_t* where, float* line, value* pixels, int64_t channels
) noexcept nogil:
    cdef const float* totals = tally.totals + row * (tally.size + tally.width) + tally.size
    cdef const float* sums = tally.sums + row * tally.stride
    cdef float rounding = 0 if value is float else 0.5, scale
    cdef int64_t x, tap, at
    for x in range(tally.width):
        line[x] = 0
    for tap in range(tally.size):
        for x in range(tally.width):
            line[x] += tally.taper[tap] * totals[x - tap]
    for x in range(tally.width):
        if line[x] > 0 and (where == NULL or where[x]):
            scale = 1 / line[x]
            for at in range(channels):
                pixels[x * channels + at] = <value>(sums[x * channels + at] * scale + rounding)


def count(band, where, line, canvas):
    """Write the mean vote to each pixel of the band's rows that has any, and is wanted."""
    cdef Tally tally = _as_tally(band)
    cdef const uint8_t* wanted = u8_data(where)
    cdef const uint8_t* mask = NULL
    cdef float* weights = f32_data(line)
    cdef void* pixels = any_data(canvas)
    cdef bint is_float = canvas.itemsize == 4
    cdef int64_t row, first
    with nogil:
        for row in range(tally.bottom - tally.top):
            first = row * tally.width * tally.channels
            if wanted != NULL:
                mask = wanted + row * tally.width
            if is_float:
                _count_row(tally, row, mask, weights, <float*>pixels + first, tally.channels)
            elif tally.channels == 4:  # A constant lets the compiler unroll the channels.
                _count_row(tally, row, mask, weights, <uint8_t*>pixels + first, 4)
            else:
                _count_row(tally, row, mask, weights, <uint8_t*>pixels + first, tally.channels)
