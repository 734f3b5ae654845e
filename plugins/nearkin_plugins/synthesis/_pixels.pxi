# Plain loops over the rows of an image, which the compiler turns into vectors.

cdef inline void _brightness(
    const uint8_t* colours, const uint8_t* hole, int64_t width, float* line
) noexcept nogil:
    """Write a row's sums of red, green and blue, which are negative in the hole."""
    cdef int64_t x
    for x in range(width):
        line[x] = colours[3 * x] + colours[3 * x + 1] + colours[3 * x + 2] - 1024 * hole[x]


cdef inline void _texture_row(
    const float* above, const float* line, const float* below, int64_t width, float gain,
    const uint8_t* colours, uint8_t* guide,
) noexcept nogil:
    cdef float near[4]
    cdef float total, known, count
    cdef int64_t x, side
    for x in range(width):
        near[0], near[1], near[2], near[3] = above[x], below[x], line[x - 1], line[x + 1]
        total = 0
        count = 1e-6
        for side in range(4):
            known = near[side] >= 0
            total += known * abs(near[side] - line[x])
            count += known
        for side in range(3):
            guide[4 * x + side] = colours[3 * x + side]
        guide[4 * x + 3] = min(<int>(gain * sqrtf(total / count)), 255)


def add_texture(image, hole, float gain, lines, guide, int64_t top, int64_t bottom):
    """Copy some RGB rows to a guide, with the root of each pixel's mean step to its neighbours.

    `lines` is (4, width + 2) and negative: a ring of three rows, and one for beyond the image.
    """
    cdef const uint8_t* colours = u8_data(image)
    cdef const uint8_t* unknown = u8_data(hole)
    cdef uint8_t* pixels = u8_data(guide)
    cdef float* ring = f32_data(lines) + 1
    cdef int64_t height = hole.shape[0], width = hole.shape[1], stride = width + 2, y
    with nogil:
        for y in range(max(top - 1, 0), bottom + 1):
            if y < height:
                _brightness(
                    colours + 3 * y * width, unknown + y * width, width, ring + y % 3 * stride
                )
            if y > top:
                _texture_row(
                    ring + ((y - 2) % 3 if y > 1 else 3) * stride,
                    ring + (y - 1) % 3 * stride,
                    ring + (y % 3 if y < height else 3) * stride,
                    width, gain, colours + 3 * (y - 1) * width, pixels + 4 * (y - 1) * width,
                )


cdef inline float _relaxed(
    float own, float neighbours, float force, float share, uint8_t free
) noexcept nogil:
    # A full step would leave a chequerboard undamped.
    return own + <float>0.8 * free * ((neighbours + force) * share - own)


def relax(before, forces, unknown, float decay, after, int64_t top, int64_t bottom):
    """Take a Jacobi step towards (4 + decay) u = the four neighbours + force, in some rows."""
    cdef const float* old = f32_data(before)
    cdef const float* force = f32_data(forces)
    cdef const uint8_t* free = u8_data(unknown)
    cdef float* new = f32_data(after)
    cdef int64_t height = before.shape[0], channels = before.shape[2]
    cdef int64_t length = before.shape[1] * channels, y, at, up, down, first, last, side, sideways
    cdef float share = 1 / (4 + decay), around
    with nogil:
        for y in range(top, bottom):
            up = length if y > 0 else 0
            down = length if y < height - 1 else 0
            first = y * length
            last = first + length - channels
            for at in range(first + channels, last):
                around = old[at - up] + old[at + down] + old[at - channels] + old[at + channels]
                new[at] = _relaxed(old[at], around, force[at], share, free[at])
            for side in range(2 * channels):
                at = first + side if side < channels else last + side - channels
                sideways = 0 if first == last else channels if side < channels else -channels
                around = old[at - up] + old[at + down] + old[at] + old[at + sideways]
                new[at] = _relaxed(old[at], around, force[at], share, free[at])


cdef inline void _sample(
    const value* image, int64_t height, int64_t width, int64_t channels, float x, float y,
    value* pixel,
) noexcept nogil:
    x = min(max(x, 0), width - 1)
    y = min(max(y, 0), height - 1)
    cdef int64_t left = min(<int64_t>x, width - 1), top = min(<int64_t>y, height - 1), at
    cdef int64_t right = channels if left < width - 1 else 0
    cdef int64_t down = width * channels if top < height - 1 else 0
    cdef const value* corner = image + (top * width + left) * channels
    cdef float rounding = 0 if value is float else 0.5, upper, lower
    x -= left
    y -= top
    for at in range(channels):
        upper = corner[at] + x * (corner[at + right] - corner[at])
        lower = corner[at + down] + x * (corner[at + down + right] - corner[at + down])
        pixel[at] = <value>(upper + y * (lower - upper) + rounding)


def warp(image, offsets, float scale, warped, int64_t top, int64_t bottom):
    """Read each pixel of some rows at its own place plus scale times its offset, bilinearly."""
    cdef const void* old = any_data(image)
    cdef const float* moves = f32_data(offsets)
    cdef void* new = any_data(warped)
    cdef int64_t height = image.shape[0], width = image.shape[1], channels = image.shape[2]
    cdef int64_t columns = offsets.shape[1], row, column, at
    cdef bint is_float = image.itemsize == 4
    cdef float x, y
    with nogil:
        for row in range(top, bottom):
            for column in range(columns):
                at = row * columns + column
                x = column + scale * moves[2 * at]
                y = row + scale * moves[2 * at + 1]
                at *= channels
                if is_float:
                    _sample(<float*>old, height, width, channels, x, y, <float*>new + at)
                else:
                    _sample(<uint8_t*>old, height, width, channels, x, y, <uint8_t*>new + at)
