# Splatting, blurring and slicing. A vertex holds `width` floats: 1, 4, or whole vectors.
#
# A block's values are staged as rows `step` floats apart. Where that is under the width, rows
# overlap: the spare channels take in numbers that are never used, and give out numbers that the
# next row overwrites.

cdef inline void widen(
    const uint16_t* weights, int sides, float gain, const float* scales, int count, float* out
) noexcept nogil:
    """Turns a block's weights into floats, times any scales; past `count`, they are 0."""
    cdef float factors[BLOCK]
    cdef int64_t i, k
    for i in range(BLOCK):
        factors[i] = gain / <int>ONE if i < count else 0
    for i in range(count if scales else 0):
        factors[i] *= scales[i]
    for k in range(sides):
        i = 0
        while i < BLOCK:
            v.store_f32(
                out + k * BLOCK + i,
                v.to_f32(v.load_u16_i32(weights + k * BLOCK + i)) * v.load_f32(factors + i),
            )
            i += LANES32


cdef inline void aim(
    int sides, int64_t width, const uint16_t* corners, float* vertices, float** targets
) noexcept nogil:
    """Finds a point's vertices before any is written, so that no load waits on a store."""
    cdef int k
    for k in range(sides):
        targets[k] = vertices + width * corners[k * BLOCK]


cdef inline void splat_block(
    int sides, int64_t width, const uint16_t* corners, const float* weights,
    const float* rows, int64_t step, float* vertices
) noexcept nogil:
    """For up to GROUP of the sides."""
    cdef int64_t i, k, c
    cdef float* at[GROUP]
    cdef float single
    cdef f32x4 four
    cdef vf32 many
    if width == 1:
        for i in range(BLOCK):
            aim(sides, 1, corners + i, vertices, at)
            single = rows[i]
            for k in range(sides):
                at[k][0] += weights[k * BLOCK + i] * single
    elif width == 4:
        for i in range(BLOCK):
            aim(sides, 4, corners + i, vertices, at)
            four = v.load_f32x4(rows + i * step)
            for k in range(sides):
                v.store_f32x4(
                    at[k], v.load_f32x4(at[k]) + v.splat_f32x4(weights[k * BLOCK + i]) * four
                )
    else:
        for i in range(BLOCK):
            aim(sides, width, corners + i, vertices, at)
            c = 0
            while c < width:
                many = v.load_f32(rows + i * step + c)
                v.prefetch(rows + i * step + c + 1024)
                for k in range(sides):
                    v.store_f32(
                        at[k] + c,
                        v.load_f32(at[k] + c) + v.splat_f32(weights[k * BLOCK + i]) * many,
                    )
                c += LANES32


cdef inline void splat_sides(
    int sides, int64_t width, const uint16_t* corners, const float* weights,
    const float* rows, int64_t step, float* vertices
) noexcept nogil:
    """Takes the sides in groups of a constant size, whose addresses stay in registers."""
    cdef int group
    while sides:
        group = GROUP if sides >= GROUP else 3 if sides >= 3 else 1
        if group == GROUP:
            splat_block(GROUP, width, corners, weights, rows, step, vertices)
        elif group == 3:
            splat_block(3, width, corners, weights, rows, step, vertices)
        else:
            splat_block(1, width, corners, weights, rows, step, vertices)
        corners += group * BLOCK
        weights += group * BLOCK
        sides -= group


cdef inline void slice_block(
    int sides, int64_t width, int count, const uint16_t* corners, const int32_t* numbers,
    const float* weights, const float* vertices, float* rows, int64_t step
) noexcept nogil:
    cdef int64_t i, k, c
    cdef const float* at
    cdef float single
    cdef f32x4 four
    cdef vf32 first, second
    if width == 1:
        for i in range(count):
            single = 0
            for k in range(sides):
                single += weights[k * BLOCK + i] * vertices[numbers[corners[k * BLOCK + i]]]
            rows[i] = single
    elif width == 4:
        for i in range(count):
            four = v.splat_f32x4(0)
            for k in range(sides):
                at = vertices + 4 * <int64_t>numbers[corners[k * BLOCK + i]]
                four += v.splat_f32x4(weights[k * BLOCK + i]) * v.load_f32x4(at)
            v.store_f32x4(rows + i * step, four)
    else:
        # The last channels go first, as it is they that spill into the next row.
        c = width
        while c > LANES32:
            c -= 2 * LANES32
            for i in range(count):
                first = second = v.splat_f32(0)
                for k in range(sides):
                    at = vertices + width * numbers[corners[k * BLOCK + i]] + c
                    first += v.splat_f32(weights[k * BLOCK + i]) * v.load_f32(at)
                    second += v.splat_f32(weights[k * BLOCK + i]) * v.load_f32(at + LANES32)
                v.store_f32(rows + i * step + c, first)
                v.store_f32(rows + i * step + c + LANES32, second)
        for i in range(count if c else 0):
            first = v.splat_f32(0)
            for k in range(sides):
                at = vertices + width * numbers[corners[k * BLOCK + i]]
                first += v.splat_f32(weights[k * BLOCK + i]) * v.load_f32(at)
            v.store_f32(rows + i * step, first)


cdef inline void divide_by_last(float* rows, int64_t width) noexcept nogil:
    cdef int64_t i = 0, c
    cdef vf32 sums
    cdef float share
    if width == 4:
        while i < 4 * BLOCK:
            sums = v.load_f32(rows + i)
            v.store_f32(
                rows + i,
                sums / v.max_f32(v.permute_f32(sums, v.iota_i32() | 3), v.splat_f32(1e-35)),
            )
            i += LANES32
        return
    for i in range(BLOCK):
        share = 1 / max(rows[i * width + width - 1], <float>1e-35)
        for c in range(width):
            rows[i * width + c] *= share


def splat(piece, values, point_scales, bint normalize, vertices):
    """Adds a piece's values to its vertices. To normalise, the spare channels get ones."""
    cdef const uint16_t* corners = u16_data(piece.corners)
    cdef const uint16_t* weights = u16_data(piece.weights)
    cdef const float* scales = f32_data(point_scales)
    cdef Pixels pixels = pixels_of(values)
    cdef float* target = f32_data(vertices)
    cdef int sides = piece.corners.shape[1], count
    cdef int64_t c, width = vertices.shape[1], first = piece.start, stop = piece.stop
    cdef int64_t step = width if normalize else pixels.channels, total = len(values)
    scratch = np.ones((BLOCK + 1) * width, np.float32)
    cdef float* staged = f32_data(scratch)
    cdef const float* rows
    cdef float shares[(MOST_AXES + 1) * BLOCK]
    with nogil:
        while first < stop:
            count = min(stop - first, <int64_t>BLOCK)
            if not normalize and first + 2 * BLOCK <= total:
                rows = <float*>pixels.data + first * step
            else:
                rows = staged
                for c in range(pixels.channels):
                    read_channel(&pixels, c, first, count, 1, staged + c, step)
            widen(weights, sides, 1, scales + first if scales else NULL, count, shares)
            splat_sides(sides, width, corners, shares, rows, step, target)
            corners += sides * BLOCK
            weights += sides * BLOCK
            first += BLOCK


def slice_(piece, vertices, float gain, point_scales, bint normalize, int64_t offset, out):
    """Writes the rows of `out` that are the piece's; row 0 is point `offset`, a block's first."""
    cdef int sides = piece.corners.shape[1], count
    cdef int64_t first = max(piece.start, offset), stop = min(piece.stop, offset + len(out))
    cdef int64_t skipped = (first - piece.start) * sides
    cdef const uint16_t* corners = u16_data(piece.corners) + skipped
    cdef const uint16_t* weights = u16_data(piece.weights) + skipped
    cdef const int32_t* numbers = i32_data(piece.numbers)
    cdef const float* scales = f32_data(point_scales)
    cdef const float* source = f32_data(vertices)
    cdef Pixels pixels = pixels_of(out)
    cdef int64_t c, width = vertices.shape[1], step = width if normalize else pixels.channels
    scratch = np.zeros((BLOCK + 1) * width, np.float32)
    cdef float* staged = f32_data(scratch)
    cdef float* rows
    cdef float shares[(MOST_AXES + 1) * BLOCK]
    with nogil:
        while first < stop:
            count = min(stop - first, <int64_t>BLOCK)
            if not normalize and first + 2 * BLOCK <= stop:
                rows = <float*>pixels.data + (first - offset) * step
            else:
                rows = staged
            widen(weights, sides, gain, scales + first if scales else NULL, count, shares)
            if sides == 6:  # Colour photos and plain grids get unrolled copies.
                slice_block(6, width, count, corners, numbers, shares, source, rows, step)
            elif sides == 3:
                slice_block(3, width, count, corners, numbers, shares, source, rows, step)
            else:
                slice_block(sides, width, count, corners, numbers, shares, source, rows, step)
            if normalize:
                divide_by_last(rows, width)
            for c in range(pixels.channels if rows == staged else 0):
                write_channel(&pixels, c, first - offset, count, rows + c, step)
            corners += sides * BLOCK
            weights += sides * BLOCK
            first += BLOCK


def add_rows(rows, numbers, vertices):
    """vertices[numbers] += rows"""
    cdef const float* source = f32_data(rows)
    cdef const int32_t* at = i32_data(numbers)
    cdef float* target = f32_data(vertices)
    cdef int64_t i, c, count = len(rows), width = rows.shape[1]
    cdef float* row
    with nogil:
        for i in range(count):
            row = target + at[i] * width
            if width == 1:
                row[0] += source[0]
            elif width == 4:
                v.store_f32x4(row, v.load_f32x4(row) + v.load_f32x4(source))
            else:
                c = 0
                while c < width:
                    v.store_f32(row + c, v.load_f32(row + c) + v.load_f32(source + c))
                    c += LANES32
            source += width


def blur(vertices, ahead, behind, out, int64_t start, int64_t stop):
    """Applies [1, 2, 1] / 4 along one direction, to a range of vertices."""
    cdef const float* source = f32_data(vertices)
    cdef const int32_t* forward = i32_data(ahead)
    cdef const int32_t* backward = i32_data(behind)
    cdef float* target = f32_data(out)
    cdef int64_t i, c, width = vertices.shape[1]
    cdef const float* centre
    cdef const float* after
    cdef const float* before
    cdef f32x4 four
    cdef vf32 many
    with nogil:
        for i in range(start, stop):
            centre = source + i * width
            after, before = source + forward[i] * width, source + backward[i] * width
            if width == 1:
                target[i] = (2 * centre[0] + after[0] + before[0]) / 4
            elif width == 4:
                four = (v.load_f32x4(after) + v.load_f32x4(before)) * v.splat_f32x4(0.25)
                v.store_f32x4(target + 4 * i, four + v.load_f32x4(centre) * v.splat_f32x4(0.5))
            else:
                c = 0
                while c < width:
                    many = (v.load_f32(after + c) + v.load_f32(before + c)) * v.splat_f32(0.25)
                    many += v.load_f32(centre + c) * v.splat_f32(0.5)
                    v.store_f32(target + i * width + c, many)
                    c += LANES32
